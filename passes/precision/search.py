"""The whole search: the extremes, the best depth cut, the other schemes, then single layers.

Which candidates are tried depends only on errors and on estimates, never on a measured time. So
a search can be repeated, and a busy machine can at worst pick the wrong one of its finalists.

The search stays within a limit, which lies a margin below the target. It never chooses by a
held-out error, not even to try again after a miss: those samples could then no longer judge it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from graphwright.analysis.depth import measure_depths
from graphwright.core.dag import Dag
from graphwright.core.errors import CheckError
from graphwright.core.model import NodeId
from graphwright.core.steps import Step
from graphwright.passes.precision.bisection import Bisection, Cut, Nodes, target_between, verdict
from graphwright.passes.precision.candidates import (
    Candidate,
    Candidates,
    OutOfEvaluationsError,
    smallest_as_fast,
)
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import Goal, usable_share
from graphwright.passes.precision.lowerings import Lowerings
from graphwright.passes.precision.ranking import (
    MAX_SINGLE_TRIALS,
    Sensitivity,
    fill_the_gap,
    lower_in_order,
    measure_sensitivity,
)
from graphwright.runtime.compare.metrics import format_error

_FINALISTS = 2
"""So many by their first timing, by their estimate and by their size are timed once more."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    target: float
    limit: float
    """What the search held its own samples to: the target, less a margin."""
    candidates: tuple[Candidate, ...] = field(repr=False)
    """The first is all at the high precision and the next all at the low, pins apart."""
    best: Candidate
    sensitivities: tuple[Sensitivity, ...] = field(repr=False)
    steps: tuple[Step, ...] = field(repr=False)
    evaluations: int
    was_capped: bool
    bisected: Candidate | None = None
    """The result of depth bisection alone, if some cut is within the limit."""
    cut: Cut | None = field(default=None, repr=False)
    cuts: tuple[Cut, ...] = field(default=(), repr=False)
    depths: Mapping[NodeId, int] = field(default_factory=dict, repr=False)
    """Of the nodes that a cut chooses for."""
    bisection_evaluations: int = 0

    def with_measured(self, candidate: Candidate) -> "SearchResult":
        """With this in the place of the candidate that has its number."""
        found = tuple(candidate if c.number == candidate.number else c for c in self.candidates)
        evaluations = self.evaluations + 1
        return replace(
            self, candidates=found, best=found[self.best.number], evaluations=evaluations
        )


class PrecisionSearch:
    def __init__(
        self,
        lowerings: Lowerings,
        evaluator: Evaluator,
        goal: Goal,
        pinned_high: Nodes,
        pinned_low: Nodes,
        weights_alone: Callable[[], Candidate | None] | None = None,
    ) -> None:
        """`weights_alone` builds the candidate with 8-bit weights, if the model can have one."""
        self._lowerings, self._goal, self._weights_alone = lowerings, goal, weights_alone
        self._candidates = Candidates(lowerings, evaluator, pinned_low, goal.max_evaluations)
        self._free = {s: frozenset(p) - pinned_high - pinned_low for s, p in lowerings.low.items()}
        self._first = goal.scheme or next(iter(lowerings.low))
        self._steps: list[Step] = []
        self._sensitivities: list[Sensitivity] = []
        self._share = usable_share(evaluator.searched_count)
        self._target, self._limit = self._measure_extremes(evaluator.scale)
        depths = measure_depths(Dag.of(lowerings.stitcher.model))
        # A node that only rearranges a weight has no depth, and goes with the very front.
        self._depths = {u: depths.level.get(u, 1) for u in sorted(self._free[self._first])}
        self._origin = "cut"
        self._was_capped = False
        self._bisection = Bisection(
            self._depths,
            depths.deepest + 1,
            lowerings.savings,
            lambda low: self._candidates.error(self._first, self._origin, low),
            self._limit,
            self._steps,
        )

    def run(self) -> SearchResult:
        if self._goal.scheme is not None:
            return self._outcome(self._candidates.all[-1], None, None, 0)
        with self._within_the_cap():
            self._bisection.run(self._goal.side)
        cut, bisection_evaluations = self._bisection.best, self._candidates.evaluations
        with self._within_the_cap():
            if self._goal.search == "nodes":
                self._go_beyond_depth(cut)
            if self._goal.scan:
                self._origin = "scan"
                self._bisection.scan(self._candidates.evaluations_left)
        cut = self._bisection.best  # A scan may have found a dip that halving stepped over.
        return self._outcome(*self._choose(cut), cut, bisection_evaluations)

    def _outcome(
        self,
        best: Candidate,
        bisected: Candidate | None,
        cut: Cut | None,
        bisection_evaluations: int,
    ) -> SearchResult:
        return SearchResult(
            target=self._target,
            limit=self._limit,
            candidates=self._candidates.all,
            best=best,
            bisected=bisected,
            cut=cut,
            cuts=tuple(self._bisection.cuts.values()),
            depths=self._depths,
            sensitivities=tuple(self._sensitivities),
            steps=tuple(self._steps),
            evaluations=self._candidates.evaluations,
            bisection_evaluations=bisection_evaluations,
            was_capped=self._was_capped,
        )

    @contextmanager
    def _within_the_cap(self) -> Iterator[None]:
        try:
            yield
        except OutOfEvaluationsError:
            self._was_capped = True

    def _measure_extremes(self, scale: float) -> tuple[float, float]:
        """Returns the target and the limit."""
        goal = self._goal
        high = self._candidates.get(self._first, "extreme", frozenset())
        low = self._candidates.get(self._first, "extreme", self._free[self._first])
        if (target := goal.fixed_target(scale)) is not None:
            why = "as asked" if goal.max_error is not None else "the default"
            limit = target * self._share
        else:
            ratio = goal.wanted_ratio
            # The ratios 0 and 1 accept an extreme as it is, on the held-out samples too.
            errors = [each.worst_error if ratio in (0, 1) else each.error for each in (high, low)]
            for extreme, precision, error in zip(
                (high, low), (goal.high, goal.low), errors, strict=True
            ):
                if math.isinf(error):
                    cause = extreme.failure or "its outputs change shape, or are not finite"
                    raise CheckError(
                        f"a ratio needs the error of the model all in {precision}, which has none "
                        f"({cause}); give a maximum error instead"
                    )
            target = target_between(errors[0], errors[1], ratio)
            limit = target_between(high.error, low.error, 1 if ratio == 1 else ratio * self._share)
            why = f"{ratio:.0%} of the way from the one to the other"
        self._record("extreme", f"All in {goal.high}, the error is {_both_errors(high)}.", high)
        sentence = (
            f"All in {goal.low}, the error is {_both_errors(low)}. The target is {target:.3g}, "
            f"{why}. The search's own limit is {limit:.3g}."
        )
        self._record("extreme", sentence, low)
        return target, limit

    def _go_beyond_depth(self, cut: Cut | None) -> None:
        all_low = {}
        for scheme, free in self._free.items():
            all_low[scheme] = candidate = self._candidates.get(scheme, "scheme", free)
            if scheme != self._first:
                sentence = f"All in {scheme} 8-bit, {verdict(candidate.error, self._limit)}."
                self._record("scheme", sentence, candidate)
        if built := self._weights_alone and self._weights_alone():
            candidate = self._candidates.add(built)
            sentence = f"With 8-bit weights alone, {verdict(candidate.error, self._limit)}."
            self._record("scheme", sentence, candidate)
        failing = [candidate for candidate in all_low.values() if candidate.error > self._limit]
        # Once a scheme passes whole, only the one that came closest has a chance against it.
        if cut and failing:
            self._search_layers(min(failing, key=lambda candidate: candidate.error), cut)

    def _search_layers(self, all_low: Candidate, cut: Cut) -> None:
        candidates, limit, steps = self._candidates, self._limit, self._steps
        scheme = all_low.scheme
        layers = self._lowerings.scope.layers(self._free[scheme])
        reserve = 2 * len(layers).bit_length() + MAX_SINGLE_TRIALS
        probes = max(candidates.evaluations_left - reserve, candidates.evaluations_left // 2)
        if self._goal.scan and probes < len(layers):
            probes //= 2
        if len(layers) < 2:
            return
        if probes < 2:
            raise OutOfEvaluationsError
        probe = partial(candidates.probe, all_low)
        ranked = measure_sensitivity(layers, self._lowerings.savings, probe, probes, steps)
        self._sensitivities = ranked
        error_of = partial(candidates.error, scheme, "rank")
        found = [lower_in_order(frozenset(), ranked, error_of, limit, steps)]
        start = cut.low & self._free[scheme]
        if not start <= found[0] and error_of(start) <= limit:
            found.append(lower_in_order(start, ranked, error_of, limit, steps))
        better = max(found, key=self._saving)
        fill = partial(candidates.error, scheme, "fill")
        filled = fill_the_gap(better, ranked, fill, limit, steps)
        if self._goal.minimizes == "latency":
            # A table saves no time, so it ranks last, though it may be most of the file.
            units = self._lowerings.scope.units
            tables = {u for u in self._free[scheme] if all(n.op == "Gather" for n in units[u])}
            fill_the_gap(filled, [r for r in ranked if r.nodes & tables], fill, limit, steps)

    def _saving(self, low: Nodes) -> float:
        return sum(self._lowerings.savings.get(unit, 0) for unit in low)

    def _choose(self, cut: Cut | None) -> tuple[Candidate, Candidate | None]:
        """The best candidate, and that of the best cut."""
        measured = self._candidates.all
        passing = [candidate for candidate in measured if self._leaves_margin(candidate)]
        bisected = self._candidates.get(self._first, "cut", cut.low) if cut else None
        # The model without any low node was there already: it is only the last resort.
        contenders = [c for c in passing if c.low or c is bisected]
        if any(candidate.weights for candidate in contenders):
            contenders = [candidate for candidate in contenders if candidate.low]
        if self._goal.search == "depth":
            contenders = [bisected] if bisected else []
        contenders = contenders or [min(measured, key=lambda candidate: candidate.error)]
        if self._goal.max_size is not None:
            fitting = [c for c in contenders if c.size <= self._goal.max_bytes]
            contenders = fitting or [min(contenders, key=lambda candidate: candidate.size)]
            if not self._goal.has_error_target:
                contenders = [min(contenders, key=lambda candidate: candidate.error)]
        finalists = [
            *sorted(contenders, key=self._price)[:_FINALISTS],
            *sorted(contenders, key=lambda c: -self._saving(c.low))[:_FINALISTS],
            *sorted(contenders, key=lambda c: c.size)[:_FINALISTS],
            *measured[:2],
            *filter(None, [bisected]),
        ]
        self._candidates.race(candidate.number for candidate in finalists)
        timed = self._candidates.all
        contenders = [timed[candidate.number] for candidate in contenders]
        best = min(contenders, key=self._price)
        if self._goal.minimizes == "latency":
            best = smallest_as_fast(best, contenders)
        self._record("result", self._summary(best), best)
        return best, timed[bisected.number] if bisected else None

    def _leaves_margin(self, candidate: Candidate) -> bool:
        if self._goal.ratio == 1 and candidate.origin != "extreme":
            return candidate.error <= self._limit * self._share
        return candidate.error <= self._limit

    def _price(self, candidate: Candidate) -> tuple[float, float]:
        if self._goal.minimizes == "size":
            return candidate.size, candidate.error
        return candidate.latency, candidate.size

    def _summary(self, best: Candidate) -> str:
        if best.error > self._limit:
            return f"No candidate is within the limit. The nearest is number {best.number}."
        if self._goal.search == "depth":
            return f"Candidate {best.number} is the cheapest measured cut within the limit."
        if self._goal.minimizes == "size":
            return f"Candidate {best.number} is the smallest of those within the limit."
        return f"Candidate {best.number} is the smallest of the fastest within the limit."

    def _record(self, action: str, sentence: str, candidate: Candidate) -> None:
        state = {"low": candidate.low, "error": candidate.error}
        self._steps.append(Step(action, sentence, state=state))


def _both_errors(candidate: Candidate) -> str:
    if candidate.held_out_error is None:
        return format_error(candidate.error)
    return f"{format_error(candidate.error)} ({format_error(candidate.held_out_error)} held out)"
