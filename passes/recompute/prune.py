"""Takes out every copy that the budget can do without, the dearest first.

Without a copy, its readers use the version before it, which then lives longer. Steps keep their
places while others are struck out, so a trial only touches the lifetimes that it changes.
"""

from bisect import bisect, insort
from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from graphwright.core.steps import Recorder, Step
from graphwright.passes.recompute.problem import Plan, Problem, Schedule, live_bytes, plan_of

_LONGEST_CASCADE = 10
"""Copies struck out in one trial. Any more that fall idle go in the next round."""


def prune(problem: Problem, schedule: Schedule, budget: int, steps: Recorder = None) -> Plan:
    """The peak may rise as far as the budget. If it is above that already, it does not rise."""
    while True:
        timeline = _Timeline(problem, _without_unread_runs(problem, schedule))
        budget = max(budget, timeline.peak)
        for place in timeline.dearest_copies():
            if (
                place not in timeline.struck
                and timeline.strike(place, budget)
                and steps is not None
            ):
                task = problem.tasks[timeline.schedule[place]]
                sentence = f"The plan fits without this copy of {task.label}, so it goes."
                steps.append(Step("prune", sentence, (task.node,)))
        schedule = timeline.remaining()
        if not timeline.struck:
            return plan_of(problem, schedule)


def _without_unread_runs(problem: Problem, schedule: Schedule) -> Schedule:
    """A task whose first result was dropped unread has simply moved to its second run."""
    runs = Counter(schedule)
    needed: set[int] = set()
    kept = []
    for index in reversed(schedule):
        task = problem.tasks[index]
        if runs[index] > 1 and needed.isdisjoint(task.writes):
            runs[index] -= 1
            continue
        needed.difference_update(task.writes)
        needed.update(task.reads)
        kept.append(index)
    return tuple(kept[::-1])


class _Timeline:
    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self._problem, self.schedule = problem, schedule
        self._loads = np.array(live_bytes(problem, schedule), np.int64)
        self.struck: set[int] = set()
        # The places, still standing and in rising order, of each task's runs and buffer's reads.
        self._runs: dict[int, list[int]] = defaultdict(list)
        self._reads: dict[int, list[int]] = defaultdict(list)
        for place, index in enumerate(schedule):
            self._runs[index].append(place)
            for buffer in problem.tasks[index].reads:
                self._reads[buffer].append(place)

    @property
    def peak(self) -> int:
        return int(self._loads.max(initial=0))

    def remaining(self) -> Schedule:
        return tuple(index for place, index in enumerate(self.schedule) if place not in self.struck)

    def dearest_copies(self) -> list[int]:
        def price(place: int) -> tuple[int, float, int]:
            task = self._problem.tasks[self.schedule[place]]
            return task.flops, task.seconds, place

        copies = (place for places in self._runs.values() for place in places[1:])
        return sorted(copies, key=price, reverse=True)

    def strike(self, place: int, budget: int) -> bool:
        """Strike out a copy, and the copies that only fed it, if the rest then fits."""
        loads, pending = self._loads.copy(), [place]
        doomed: list[int] = []
        while pending and len(doomed) < _LONGEST_CASCADE:
            doomed.append(pending.pop())
            pending += self._remove(doomed[-1], loads)
        if loads.max() <= budget:
            self._loads = loads
            self.struck.update(doomed)
            return True
        for spared in doomed:
            insort(self._runs[self.schedule[spared]], spared)
            for buffer in self._problem.tasks[self.schedule[spared]].reads:
                insort(self._reads[buffer], spared)
        return False

    def _remove(self, place: int, loads: NDArray[np.int64]) -> set[int]:
        """Returns the copies that are left with no reader."""
        problem, index = self._problem, self.schedule[place]
        task, runs = problem.tasks[index], self._runs[index]
        earlier = runs[runs.index(place) - 1]
        for buffer in task.writes:
            loads[place : self._stop(buffer, place)] -= problem.sizes[buffer]
        stops = {buffer: self._stop(buffer, earlier) for buffer in task.writes}
        runs.remove(place)
        for buffer, stop in stops.items():
            loads[stop : self._stop(buffer, earlier)] += problem.sizes[buffer]
        unread = set()
        for buffer in task.reads:
            maker = problem.producer[buffer]
            source = self._runs[maker][bisect(self._runs[maker], place) - 1]
            stop = self._stop(buffer, source)
            self._reads[buffer].remove(place)
            if (new_stop := self._stop(buffer, source)) < stop:
                loads[new_stop:stop] -= problem.sizes[buffer]
            writes = problem.tasks[maker].writes
            if source != self._runs[maker][0] and all(
                self._last_use(b, source) == source for b in writes
            ):
                unread.add(source)
        return unread

    def _last_use(self, buffer: int, born: int) -> int:
        """Of the version that is written at the place `born`."""
        runs, reads = self._runs[self.schedule[born]], self._reads[buffer]
        following = bisect(runs, born)
        count = bisect(reads, runs[following]) if following < len(runs) else len(reads)
        return max(reads[count - 1], born) if count else born

    def _stop(self, buffer: int, born: int) -> int:
        """The first place at which that version takes no memory."""
        if buffer in self._problem.outputs:
            return len(self.schedule)
        last = self._last_use(buffer, born)
        return last if self._problem.tasks[self.schedule[last]].overwrites == buffer else last + 1
