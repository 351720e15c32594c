"""Fits one running order into a budget, by playing it as a cache with a known future.

When a task does not fit, drop the buffer that frees the most bytes for the longest time at the
lowest price. When a task lacks a buffer, run its producer again. The price of a buffer is that of
its producer and of every absent buffer behind it, so the survivors become checkpoints by
themselves. This is the heuristic of Dynamic Tensor Rematerialization (Kirisame et al., 2021),
with the true time of the next read in place of its guess.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from graphwright.analysis.cost import FLOPS_PER_SECOND
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.problem import Problem, Schedule

_MAX_RUNS_PER_TASK = 4
_SPARE_RUNS = 200
"""A budget that needs more runs than these allow is thrashing, and counts as too small."""


@dataclass(frozen=True)
class Policy:
    """How to weigh a buffer. No one policy is best on every graph, so the planner tries many."""

    patience: float = 1.0
    """The power to which the wait until the next read is raised."""
    owed_share: float = 1.0
    """How much of the price counts for a task that has to run again anyway."""
    traffic: float = 0.1
    """How much a task's estimated time counts beside its FLOPs."""
    revival: float = 0.1
    """An input up to this share of the dropped buffer's size is kept instead of made again."""
    bias: Mapping[int, float] = field(default_factory=dict)
    """Factors on the appeal of single buffers."""


@dataclass(frozen=True)
class _Quote:
    """What dropping one buffer would take."""

    worth: float
    """Bytes freed for each unit of price."""
    revived: set[int]
    """Buffers already let go that must be held instead."""


class Evictor:
    """One pass. `work` then says how much effort it took, the same on every machine."""

    def __init__(
        self, problem: Problem, order: Schedule, budget: int, policy: Policy, steps: Recorder = None
    ) -> None:
        self._problem, self._order, self._budget = problem, order, budget
        self._policy, self._steps = policy, steps
        self._price = [
            task.flops + policy.traffic * task.seconds * FLOPS_PER_SECOND + 1e-3
            for task in problem.tasks
        ]
        # The places in the order that still read each buffer, the next one last.
        self._reads: list[list[int]] = [[] for _ in problem.sizes]
        for buffer in problem.outputs:
            self._reads[buffer].append(len(order))
        for place in reversed(range(len(order))):
            for buffer in problem.tasks[order[place]].reads:
                self._reads[buffer].append(place)
        # The tasks that must run again, by when; and the same seen from the buffers they read.
        self._owed: dict[int, int] = {}
        self._awaited: list[dict[int, int]] = [{} for _ in problem.sizes]
        self._held: set[int] = set()
        self._unread: set[int] = set()
        self._locks: Counter[int] = Counter()
        self._worth = np.zeros(len(problem.sizes))
        self._due = np.zeros(len(problem.sizes))
        self._load = self._now = self.work = 0
        self._schedule: list[int] = []

    def schedule(self) -> Schedule | None:
        """None if the budget is too small. Holding a revived buffer may overshoot it a little."""
        limit = _MAX_RUNS_PER_TASK * len(self._order) + _SPARE_RUNS
        for place, index in enumerate(self._order):
            self._now = place
            for buffer in self._problem.tasks[index].reads:
                self._reads[buffer].pop()
            self._owe(index, self._now)
            # Each entry is a task, and how many of its inputs are in memory and locked there.
            path = [(index, 0)]
            while path:
                waiting, secured = path.pop()
                reads = self._problem.tasks[waiting].reads
                while secured < len(reads) and reads[secured] in self._held:
                    self._locks[reads[secured]] += 1
                    secured += 1
                if secured < len(reads):
                    path += [(waiting, secured), (self._problem.producer[reads[secured]], 0)]
                elif len(self._schedule) < limit and self._make_room(waiting):
                    self._run(waiting)
                else:
                    return None
        return tuple(self._schedule)

    def _make_room(self, index: int) -> bool:
        task = self._problem.tasks[index]
        needed = self._problem.bytes_of(b for b in task.writes if b not in self._held)
        while self._load + needed - self._shared_bytes(index) > self._budget:
            choice = self._choose_victim(task.writes)
            if choice is None:
                return False
            self._drop(*choice, for_task=index)
        return True

    def _shared_bytes(self, index: int) -> int:
        buffer = self._problem.tasks[index].overwrites
        if buffer is None or self._reads[buffer] or len(self._awaited[buffer]) > 1:
            return 0
        return self._problem.sizes[buffer]

    def _run(self, index: int) -> None:
        task = self._problem.tasks[index]
        if self._steps is not None and index != self._order[self._now]:
            reader = self._problem.tasks[self._order[self._now]]
            self._record(
                "recompute", f"Run {task.label} again, on behalf of {reader.label}.", index
            )
        self._schedule.append(index)
        self.work += 3
        del self._owed[index]
        for buffer in task.writes:
            self._hold(buffer)
            self._unread.add(buffer)
            self._review(buffer)
        for buffer in task.reads:
            self._locks[buffer] -= 1
            self._unread.discard(buffer)
            del self._awaited[buffer][index]
            self._review(buffer)

    def _hold(self, buffer: int) -> None:
        if buffer not in self._held:
            self._held.add(buffer)
            self._load += self._problem.sizes[buffer]
        # A hopeful first guess. `_choose_victim` asks for the true worth when it matters.
        pinned = self._problem.tasks[self._problem.producer[buffer]].pinned
        self._worth[buffer] = np.inf if self._problem.sizes[buffer] and not pinned else 0

    def _release(self, buffer: int) -> None:
        self._held.remove(buffer)
        self._load -= self._problem.sizes[buffer]
        self._worth[buffer] = 0

    def _review(self, buffer: int) -> None:
        """Note when a held buffer is next read, or let it go if it never is."""
        times = [*self._reads[buffer][-1:], *self._awaited[buffer].values()]
        if times:
            self._due[buffer] = min(times)
        else:
            self._release(buffer)

    def _owe(self, index: int, due: int) -> None:
        """The task must run by then, and so must the producers of what it lacks."""
        pending = [index]
        while pending:
            index = pending.pop()
            if self._owed.get(index, due + 1) <= due:
                continue
            self.work += 1
            self._owed[index] = due
            for buffer in self._problem.tasks[index].reads:
                self._awaited[buffer][index] = due
                if buffer in self._held:
                    self._due[buffer] = min(self._due[buffer], due)
                else:
                    pending.append(self._problem.producer[buffer])

    def _choose_victim(self, spared: tuple[int, ...]) -> tuple[int, _Quote] | None:
        """Worth mostly falls as others are dropped, so only the leader needs a fresh quote."""
        wait = np.maximum(self._due - self._now, 0.5) ** self._policy.patience
        appeal = self._worth * wait
        quotes: dict[int, _Quote] = {}
        self.work += 5 + len(appeal) // 100
        while appeal[leader := int(appeal.argmax())] > 0:
            self.work += 1
            if leader in quotes:
                return leader, quotes[leader]
            if self._locks[leader] or leader in spared:
                appeal[leader] = 0
            else:
                quotes[leader] = self._quote(leader)
                self._worth[leader] = quotes[leader].worth
                appeal[leader] = quotes[leader].worth * wait[leader]
        return None

    def _quote(self, victim: int) -> _Quote:
        problem, policy = self._problem, self._policy
        maker, size = problem.producer[victim], problem.sizes[victim]
        # If nothing has read the buffer yet, its task is merely put off.
        price = 1e-3 if self._unread.issuperset(problem.tasks[maker].writes) else self._price[maker]
        revived: set[int] = set()
        seen, pending = {maker}, [maker]
        while pending:
            for buffer in problem.tasks[pending.pop()].reads:
                source = problem.producer[buffer]
                if buffer in self._held:
                    continue
                is_small = problem.sizes[buffer] <= policy.revival * size
                if problem.tasks[source].pinned or (is_small and source not in self._owed):
                    revived.add(buffer)
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
                    price += self._price[source] * (
                        policy.owed_share if source in self._owed else 1
                    )
        self.work += len(seen) // 2
        freed = max(size - problem.bytes_of(revived), 0)
        return _Quote(freed / price * policy.bias.get(victim, 1), revived)

    def _drop(self, victim: int, quote: _Quote, for_task: int) -> None:
        maker, due = self._problem.producer[victim], int(self._due[victim])
        if self._steps is not None:
            tasks = self._problem.tasks
            self._record(
                "drop",
                f"{tasks[for_task].label} does not fit in {format_bytes(self._budget)}. Drop "
                f"{self._problem.names[victim]} ({format_bytes(self._problem.sizes[victim])}): it "
                f"frees most for its price, and can wait until {tasks[self._order[due]].label}.",
                maker,
            )
        self._release(victim)
        for buffer in quote.revived:
            self._hold(buffer)
            self._due[buffer] = due
        self._owe(maker, due)

    def _record(self, action: str, sentence: str, index: int) -> None:
        assert self._steps is not None
        held = self._problem.nodes_of(self._problem.producer[b] for b in sorted(self._held))
        state = {"held": held, "bytes": self._load}
        self._steps.append(Step(action, sentence, self._problem.nodes_of([index]), state=state))
