"""Takes out every copy that the budget can do without, the dearest first.

Without a copy, its readers use the version before it, which then lives longer. Steps keep their
places while others are struck out, so a trial only touches the lifetimes that it changes.
"""

from collections import Counter, defaultdict

import numpy as np

from graphwright.core.steps import Recorder, Step
from graphwright.passes.recompute.problem import Plan, Problem, Schedule, live_bytes, plan_of

Span = tuple[int, int]
"""The steps, from and up to, during which one version of a buffer takes memory."""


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
        self._runs: dict[int, list[int]] = defaultdict(list)
        self._accesses: dict[int, list[int]] = defaultdict(list)
        for place, index in enumerate(schedule):
            self._runs[index].append(place)
            for buffer in problem.tasks[index].reads + problem.tasks[index].writes:
                self._accesses[buffer].append(place)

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
        doomed, pending = {place}, [place]
        touched: set[int] = set()
        while pending:
            task = self._problem.tasks[self.schedule[pending.pop()]]
            touched.update(task.reads + task.writes)
            for maker in {self._problem.producer[buffer] for buffer in task.reads}:
                for run in self._runs[maker][1:]:
                    if (
                        run not in self.struck
                        and run not in doomed
                        and not self._is_read(run, doomed)
                    ):
                        doomed.add(run)
                        pending.append(run)
        loads = self._loads.copy()
        for buffer in touched - self._problem.outputs:
            old, new = self._spans(buffer, set()), self._spans(buffer, doomed)
            for start, stop in old - new:
                loads[start:stop] -= self._problem.sizes[buffer]
            for start, stop in new - old:
                loads[start:stop] += self._problem.sizes[buffer]
        if loads.max() > budget:
            return False
        self._loads = loads
        self.struck |= doomed
        return True

    def _is_read(self, run: int, doomed: set[int]) -> bool:
        index = self.schedule[run]
        for buffer in self._problem.tasks[index].writes:
            later = (p for p in self._remaining_accesses(buffer, doomed) if p > run)
            if self.schedule[next(later, run)] != index:
                return True
        return False

    def _remaining_accesses(self, buffer: int, doomed: set[int]) -> list[int]:
        return [p for p in self._accesses[buffer] if p not in self.struck and p not in doomed]

    def _spans(self, buffer: int, doomed: set[int]) -> set[Span]:
        stops: dict[int, int] = {}
        born = 0
        for place in self._remaining_accesses(buffer, doomed):
            index = self.schedule[place]
            if index == self._problem.producer[buffer]:
                born = place
            stops[born] = place + (self._problem.tasks[index].overwrites != buffer)
        return set(stops.items())
