"""Depth bisection, after Samsung ONE's BisectionSolver.

Choosing a precision for each of n nodes has 2^n answers. Cutting the graph at one depth, and
keeping one side of the cut precise, leaves a single number to find. Error falls as that side
grows, so halving finds it in about log2(depth) evaluations.

It falls only roughly, though. So the answer is always the best cut that was measured, and never
one that the halving merely implies.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step
from graphwright.runtime.compare.metrics import format_error

Side = Literal["front", "back"]
Nodes = frozenset[NodeId]
ErrorOf = Callable[[Nodes], float]
"""The error when these nodes have the low precision, and the others the high one."""

SIDES: tuple[Side, Side] = ("front", "back")


@dataclass(frozen=True)
class Cut:
    side: Side
    """The precise side: nodes up to `depth` for the front, and from it on for the back."""
    depth: int
    low: Nodes
    error: float


def target_between(high_error: float, low_error: float, ratio: float) -> float:
    """Ratio 0 asks for the error of the high precision, and ratio 1 accepts that of the low."""
    return low_error if ratio == 1 else high_error + ratio * (low_error - high_error)


def verdict(error: float, limit: float) -> str:
    place = "within" if error <= limit else "above"
    return f"the error is {format_error(error)}, which is {place} the limit of {limit:.3g}"


class Bisection:
    """`error_of` may raise to end the search early: what was measured until then is kept."""

    def __init__(
        self,
        depths: Mapping[NodeId, int],
        output_depth: int,
        costs: Mapping[NodeId, float],
        error_of: ErrorOf,
        limit: float,
        steps: Recorder = None,
    ) -> None:
        """`depths` has the nodes to choose for, and `costs` what it costs to keep each precise."""
        self.cuts: dict[tuple[Side, int], Cut] = {}
        self._depths, self._costs = depths, costs
        self._error_of, self._limit, self._steps = error_of, limit, steps
        self._errors: dict[Nodes, float] = {}
        self._sides: tuple[Side, ...] = SIDES
        self._all_high = {"front": output_depth, "back": 0}
        self._all_low = {"front": 0, "back": output_depth}
        # For each side, the two cuts between which its answer lies.
        self._passing, self._failing = dict(self._all_high), dict(self._all_low)

    @property
    def best(self) -> Cut | None:
        """The cheapest measured cut whose error is at most the limit."""
        passing = (cut for cut in self.cuts.values() if cut.error <= self._limit)
        return min(passing, key=self._price, default=None)

    def run(self, side: Side | Literal["auto"] = "auto") -> Cut | None:
        self._sides = SIDES if side == "auto" else (side,)
        for each in self._sides:
            high = self._measure(each, self._all_high[each])
            low = self._measure(each, self._all_low[each])
        if low.error <= self._limit or high.error > self._limit:
            return self.best
        if side == "auto":
            self._search_both_sides()
        else:
            self._halve(side)
        return self.best

    def scan(self, evaluations: int) -> None:
        """Measure every cut on the sides that `run` searched or, if too many, an even spread."""
        depths = sorted(set(self._depths.values()))
        count = min(len(depths), evaluations // len(self._sides))
        for index in range(count):
            depth = depths[(2 * index + 1) * len(depths) // (2 * count)]
            for side in self._sides:
                self._measure(side, depth)

    def _search_both_sides(self) -> None:
        """The side that looks better is searched in full. The other only has to beat it."""
        middles = {side: self._probe(side, self._middle(side)) for side in SIDES}
        first, second = sorted(SIDES, key=lambda side: middles[side].error)
        self._halve(first)
        assert self.best
        rival = self._dearest_below(second, self._cost(self.best.low))
        bounds = sorted((self._passing[second], self._failing[second]))
        why = f"Only a {second} cut no dearer than this one could beat the best so far. "
        if bounds[0] < rival < bounds[1] and self._probe(second, rival, why).error <= self._limit:
            self._halve(second)

    def _halve(self, side: Side) -> None:
        while abs(self._passing[side] - self._failing[side]) > 1:
            self._probe(side, self._middle(side))

    def _middle(self, side: Side) -> int:
        return (self._passing[side] + self._failing[side]) // 2

    def _dearest_below(self, side: Side, cost: float) -> int:
        start, stop = self._all_low[side], self._all_high[side]
        growing = range(start, stop, 1 if start < stop else -1)
        count = bisect_left(growing, cost, key=lambda d: self._cost(self._low_side(side, d)))
        return growing[max(0, count - 1)]

    def _probe(self, side: Side, depth: int, why: str = "") -> Cut:
        is_known = self._low_side(side, depth) in self._errors
        cut = self._measure(side, depth)
        passes = cut.error <= self._limit
        (self._passing if passes else self._failing)[side] = depth
        if self._steps is not None:
            self._steps.append(self._step(cut, why, is_known))
        return cut

    def _measure(self, side: Side, depth: int) -> Cut:
        """Cuts at different depths may part the nodes alike, and then share one evaluation."""
        low = self._low_side(side, depth)
        if low not in self._errors:
            self._errors[low] = self._error_of(low)
        self.cuts[side, depth] = Cut(side, depth, low, self._errors[low])
        return self.cuts[side, depth]

    def _low_side(self, side: Side, cut: int) -> Nodes:
        if side == "front":
            return frozenset(node for node, depth in self._depths.items() if depth > cut)
        return frozenset(node for node, depth in self._depths.items() if depth < cut)

    def _cost(self, low: Nodes) -> float:
        return sum(self._costs[node] for node in self._depths if node not in low)

    def _price(self, cut: Cut) -> tuple[float, int, int]:
        return self._cost(cut.low), -len(cut.low), abs(cut.depth - self._all_low[cut.side])

    def _step(self, cut: Cut, why: str, is_known: bool) -> Step:
        passing, failing = self._passing[cut.side], self._failing[cut.side]
        kept = f"up to depth {cut.depth}" if cut.side == "front" else f"from depth {cut.depth} on"
        sentence = f"{why}With the nodes {kept} precise, {verdict(cut.error, self._limit)}"
        sentence += " (known from an equal cut). " if is_known else ". "
        if abs(passing - failing) > 1:
            first, last = sorted((passing, failing))
            sentence += f"The best {cut.side} cut lies between {first} and {last}."
        else:
            sentence += f"The best {cut.side} cut is at {passing}."
        state = {
            "side": cut.side,
            "depth": cut.depth,
            "low": cut.low,
            "error": cut.error,
            "passing": passing,
            "failing": failing,
        }
        return Step("cut", sentence, tuple(n for n in self._depths if n not in cut.low), (), state)


def reversals(cuts: tuple[Cut, ...]) -> list[Cut]:
    """The cuts whose error is above that of the measured cut with the next smaller precise side."""
    found = []
    for side in SIDES:
        growing = sorted((cut for cut in cuts if cut.side == side), key=lambda cut: -len(cut.low))
        found += [larger for smaller, larger in pairwise(growing) if larger.error > smaller.error]
    return found
