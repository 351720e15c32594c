"""A lower bound that respects streams: the heaviest set of buffers that all conflict.

"Precedes" is a partial order, and such a set is an antichain of it. Let every buffer hand its
bytes on to buffers that it precedes. By Dilworth's theorem, the bytes that not even a maximum
flow can hand on weigh as much as the heaviest antichain, and the minimum cut names it.

The flow is Dinic's. What a buffer precedes on one stream is a tail of that stream, so the edges,
of which there may be a billion, are never listed.
"""

from bisect import bisect_left

import numpy as np

from graphwright.analysis.memory.problem import AllocationProblem

Takers = dict[int, list[int]]
"""For each stream, buffers in order of birth."""


def heaviest_antichain(problem: AllocationProblem) -> list[int]:
    flow = _Flow(problem)
    while True:
        givers, takers = flow.find_levels()
        reached = {b for level in takers for listed in level.values() for b in listed}
        if not any(flow.wanted[buffer] for buffer in reached):
            return sorted(givers.keys() - reached)
        flow.saturate(givers, takers)


class _Flow:
    """Every buffer appears twice: as a giver of its bytes, and as a taker of others'."""

    def __init__(self, problem: AllocationProblem) -> None:
        self.problem = problem
        self.spare: list[int] = problem.size.tolist()
        self.wanted: list[int] = problem.size.tolist()
        self.taken: list[dict[int, int]] = [{} for _ in self.spare]
        """For each taker, how much it has from which giver."""
        self.birth: list[int] = problem.birth.tolist()
        self.by_birth: list[int] = np.argsort(problem.birth, kind="stable").tolist()
        # Those that die last have the fewest takers, so they choose first.
        self.latest_first: list[int] = np.argsort(-problem.death, kind="stable").tolist()

    def find_levels(self) -> tuple[dict[int, int], list[Takers]]:
        """Search breadth-first from the spare bytes: each giver's level, each level's takers."""
        unreached: Takers = {}
        streams = self.problem.stream.tolist()
        for buffer in self.by_birth:
            unreached.setdefault(streams[buffer], []).append(buffer)
        frontier = [buffer for buffer in self.latest_first if self.spare[buffer]]
        givers = dict.fromkeys(frontier, 0)
        takers: list[Takers] = []
        while frontier:
            release = self.problem.release[frontier].min(axis=0).tolist()
            level: Takers = {}
            frontier = []
            for stream, waiting in unreached.items():
                cut = bisect_left(waiting, release[stream], key=self.birth.__getitem__)
                if cut < len(waiting):
                    level[stream] = waiting[cut:]
                    del waiting[cut:]
            takers.append(level)
            # A taker that is offered bytes can give back those that it has.
            for giver in (g for listed in level.values() for b in listed for g in self.taken[b]):
                if giver not in givers:
                    givers[giver] = len(takers)
                    frontier.append(giver)
        return givers, takers

    def saturate(self, givers: dict[int, int], takers: list[Takers]) -> None:
        """Push bytes down the levels until no path is left. Dead ends are struck out."""
        for source in [giver for giver, level in givers.items() if level == 0]:
            path = [source]  # Givers and takers in turn.
            while path and self.spare[source]:
                last, level = path[-1], (len(path) - 1) // 2
                if len(path) % 2:
                    following = self._taker_for(last, takers[level])
                    if following is None:
                        del givers[last]
                elif self.wanted[last]:
                    self._push(path)
                    path = [source]
                    continue
                else:
                    further = (g for g in self.taken[last] if givers.get(g) == level + 1)
                    following = next(further, None)
                    if following is None:
                        self._strike_out(last, takers[level])
                if following is None:
                    path.pop()
                else:
                    path.append(following)

    def _taker_for(self, giver: int, level: Takers) -> int | None:
        """If a giver cannot reach the last taker of a stream, it reaches none there."""
        release = self.problem.release[giver]
        for stream, listed in level.items():
            if release[stream] <= self.birth[listed[-1]]:
                return listed[-1]
        return None

    def _strike_out(self, taker: int, level: Takers) -> None:
        stream = int(self.problem.stream[taker])
        level[stream].pop()
        if not level[stream]:
            del level[stream]

    def _push(self, path: list[int]) -> None:
        givers, takers = path[::2], path[1::2]
        given_back = list(zip(givers[1:], takers, strict=False))
        limits = [self.taken[taker][giver] for giver, taker in given_back]
        amount = min(self.spare[givers[0]], self.wanted[takers[-1]], *limits)
        self.spare[givers[0]] -= amount
        self.wanted[takers[-1]] -= amount
        for giver, taker in zip(givers, takers, strict=True):
            self.taken[taker][giver] = self.taken[taker].get(giver, 0) + amount
        for giver, taker in given_back:
            self.taken[taker][giver] -= amount
            if not self.taken[taker][giver]:
                del self.taken[taker][giver]
