"""Orders the chains from left to right, with few crossings.

The method is sifting: take one chain, and put it where it crosses least. Long chains go first.
A graph that is too wide for that keeps the order of a spanning tree, which suits fans and trees.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush
from itertools import accumulate

from graphwright.views.canvas.layout.chains import Chains

_WORK_BUDGET = 1_500_000
"""Comparisons of two links, over all rounds."""
_WORK_PER_CHAIN = 60
_MOST_ROUNDS = 4


def order_chains(chains: Chains, earlier_xs: Mapping[int, int]) -> tuple[list[int], int]:
    """The chains from left to right, and the longest one, around which the others lie.

    Boxes that have `earlier_xs` keep that order, unless another has fewer crossings.
    """
    parents = _spanning_tree(chains)
    spine = next(iter(parents))
    sifter = _Sifter(chains, {chains.of_box[box]: x for box, x in earlier_xs.items()})
    most = _MOST_ROUNDS // 2 if earlier_xs else _MOST_ROUNDS
    rounds = min(most, _WORK_BUDGET // sifter.work_per_round())
    if not rounds:
        return _tree_order(parents), spine
    for _ in range(rounds):
        for chain in parents:
            sifter.sift(chain)
        order = sifter.renumber()
    return order, spine


def _spanning_tree(chains: Chains) -> dict[int, int | None]:
    """Each chain's parent, in an order that always takes the longest chain within reach."""
    neighbours: list[list[int]] = [[] for _ in chains.tops]
    for _, upper, lower in chains.links:
        neighbours[upper].append(lower)
        neighbours[lower].append(upper)
    shortness = [top - bottom for top, bottom in zip(chains.tops, chains.bottoms, strict=True)]
    parents: dict[int, int | None] = {}
    reached: set[int] = set()
    for root in sorted(range(len(shortness)), key=shortness.__getitem__):
        if root in reached:
            continue
        reached.add(root)
        frontier: list[tuple[int, int, int | None]] = [(0, root, None)]
        while frontier:
            _, chain, parent = heappop(frontier)
            parents[chain] = parent
            for other in neighbours[chain]:
                if other not in reached:
                    reached.add(other)
                    heappush(frontier, (shortness[other], other, chain))
    return parents


def _tree_order(parents: dict[int, int | None]) -> list[int]:
    """Children lie on both sides of a root, and on the outer side of any other chain."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for chain, parent in parents.items():
        children[parent].append(chain)

    def outwards(stack: list[int]) -> list[int]:
        found = []
        while stack:
            found.append(stack.pop())
            stack += children[found[-1]]
        return found

    order = []
    for root in children[None]:
        left, right = outwards(children[root][1::2]), outwards(children[root][::2])
        order += [*reversed(left), root, *right]
    return order


class _Sifter:
    def __init__(self, chains: Chains, earlier: dict[int, float]) -> None:
        self._chains = chains
        self._place = earlier
        self._settled = frozenset(earlier)
        self.renumber()
        self._below: list[list[tuple[int, int]]] = [[] for _ in chains.in_row]
        """The links below each row."""
        self._ends: list[list[tuple[int, int, bool]]] = [[] for _ in chains.tops]
        """For each chain's links: the row, the other chain, and whether that is the upper one."""
        for row, upper, lower in chains.links:
            self._below[row].append((upper, lower))
            self._ends[upper].append((row, lower, False))
            self._ends[lower].append((row, upper, True))

    def work_per_round(self) -> int:
        rows = zip(self._below, self._chains.in_row, strict=True)
        return _WORK_PER_CHAIN * len(self._ends) + sum(
            (3 * len(links) + 1) * (len(links) + len(row)) for links, row in rows
        )

    def renumber(self) -> list[int]:
        """Spread the places out again, since halving a gap does not work for ever."""
        order = sorted(self._place, key=self._place.__getitem__)
        self._place = {chain: float(index) for index, chain in enumerate(order)}
        return order

    def sift(self, chain: int) -> None:
        place = self._place
        before = place.pop(chain, None)
        partners = sorted(place[other] for _, other, _ in self._ends[chain] if other in place)
        if not partners:
            place[chain] = float(len(place)) if before is None else before
            return
        changes = self._crossing_changes(chain)
        changes.update({partner: changes[partner] for partner in partners})
        stops = sorted(changes)
        anchor = stops.index(partners[len(partners) // 2]) + 0.5
        # Gap i lies left of stops[i]. Among equals: near its partners, then on the emptier side.
        crossings = [0, *accumulate(map(changes.__getitem__, stops))]
        fewest = min(crossings)
        is_settled = chain in self._settled
        if is_settled and before is not None and crossings[bisect(stops, before)] == fewest:
            place[chain] = before
            return
        gap = min(
            (gap for gap, count in enumerate(crossings) if count == fewest),
            key=lambda gap: (abs(gap - anchor), -abs(gap - len(stops) / 2), -gap),
        )
        bounds = [stops[0] - 1, *stops, stops[-1] + 1]
        place[chain] = (bounds[gap] + bounds[gap + 1]) / 2

    def _crossing_changes(self, chain: int) -> dict[float, int]:
        """How the number of crossings changes as the chain moves rightwards past each place."""
        place, chains = self._place, self._chains
        top, bottom = chains.tops[chain], chains.bottoms[chain]
        changes: dict[float, int] = defaultdict(int)
        changes.update((place[other], 0) for other in chains.in_row[top] if other in place)
        for links in self._below[top:bottom]:
            for upper, lower in links:
                if upper in place and lower in place:
                    sign = 1 if place[upper] < place[lower] else -1
                    changes[place[upper]] += sign
                    changes[place[lower]] -= sign
        for row, partner, partner_is_upper in self._ends[chain]:
            if partner not in place:
                continue
            fixed = place[partner]
            for other in chains.in_row[row]:
                if other in place and chains.bottoms[other] > row and other != partner:
                    changes[place[other]] += 1 if place[other] > fixed else -1
            for upper, lower in self._below[row]:
                far, near = (upper, lower) if partner_is_upper else (lower, upper)
                if far in place and near in place and far != partner:
                    changes[place[near]] += 1 if place[far] > fixed else -1
        return changes
