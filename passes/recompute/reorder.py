"""Running orders that need less memory. Reordering costs no compute, so it comes first.

The best order is NP-hard to find. We start from a few natural ones, and improve each with two
moves: a task that takes memory waits until it is needed, and one that frees memory runs at once.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise
from random import Random

from graphwright.passes.recompute.problem import Problem, Schedule, live_bytes

_SHUFFLE_WORK = 3000
"""Tasks placed in random starting orders, which only small graphs can afford."""
_MAX_SHUFFLES = 40


def find_orders(problem: Problem, random: Random) -> list[Schedule]:
    """Distinct orders, best first. The model's own wins unless another has a lower peak."""
    own = tuple(range(len(problem.tasks)))
    orderer = _Orderer(problem)
    shuffles = min(_SHUFFLE_WORK // (len(own) + 1), _MAX_SHUFFLES)
    found = [own]
    for start in orderer.starting_orders(random, shuffles):
        for order in (start, orderer.postponed(start)):
            found += [order, orderer.hastened(order)]

    def rank(order: Schedule) -> tuple[int, bool, int]:
        loads = live_bytes(problem, order)
        return max(loads, default=0), order != own, sum(loads)

    distinct = dict.fromkeys(with_prompt_tasks_first(problem, order) for order in found)
    return sorted(distinct, key=rank)


def with_prompt_tasks_first(problem: Problem, order: Iterable[int]) -> Schedule:
    """The order in which the runtime would really run these tasks."""
    place: dict[int, tuple[int, int]] = {}
    for position, index in enumerate(order):
        task = problem.tasks[index]
        makers = (place[problem.producer[buffer]][0] for buffer in task.reads)
        place[index] = max(makers, default=-1) if task.is_prompt else position, position
    return tuple(sorted(place, key=place.__getitem__))


class _Orderer:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._before = [sorted({problem.producer[b] for b in task.reads}) for task in problem.tasks]
        effects = [index for index, task in enumerate(problem.tasks) if task.has_effects]
        for earlier, later in pairwise(effects):
            self._before[later] = sorted({*self._before[later], earlier})
        self._after: list[list[int]] = [[] for _ in problem.tasks]
        for index, needed in enumerate(self._before):
            for earlier in needed:
                self._after[earlier].append(index)

    def starting_orders(self, random: Random, shuffles: int) -> Iterator[Schedule]:
        own = range(len(self._before))
        yield tuple(own)
        leaves = [index for index in own if not self._after[index]]
        for ends in (leaves, leaves[::-1]):
            yield self._on_demand(ends, self._before)
            yield self._on_demand(ends, [needed[::-1] for needed in self._before])
        for _ in range(shuffles):
            before = [random.sample(needed, len(needed)) for needed in self._before]
            yield self._on_demand(random.sample(own, len(own)), before)

    def _on_demand(self, wanted: Iterable[int], before: Sequence[Sequence[int]]) -> Schedule:
        """Each wanted task in turn, just after whatever it still lacks."""
        placed: dict[int, None] = {}
        for goal in wanted:
            path = [(goal, iter(before[goal]))]
            while path:
                index, unseen = path[-1]
                lacking = next((earlier for earlier in unseen if earlier not in placed), None)
                if lacking is None:
                    placed[index] = None
                    path.pop()
                else:
                    path.append((lacking, iter(before[lacking])))
        return tuple(placed)

    def postponed(self, order: Schedule) -> Schedule:
        """A task that frees less than it takes moves down to its first reader."""
        problem = self._problem
        last_reader = {buffer: index for index in order for buffer in problem.tasks[index].reads}
        position = {index: place for place, index in enumerate(order)}

        def stays(index: int) -> bool:
            task = problem.tasks[index]
            freed = problem.bytes_of(b for b in task.reads if last_reader[b] == index)
            return not self._after[index] or freed > problem.bytes_of(task.writes)

        before = [sorted(needed, key=position.__getitem__) for needed in self._before]
        return self._on_demand(filter(stays, order), before)

    def hastened(self, order: Schedule) -> Schedule:
        """A task that frees as much as it takes runs as soon as it can."""
        problem = self._problem
        position = {index: place for place, index in enumerate(order)}
        unmet = [len(needed) for needed in self._before]
        unread = [set(readers) for readers in problem.readers]

        def entry(index: int) -> tuple[bool, int]:
            task = problem.tasks[index]
            last = (b for b in task.reads if len(unread[b]) == 1 and b not in problem.outputs)
            return problem.bytes_of(last) < problem.bytes_of(task.writes), position[index]

        ready = [entry(index) for index in order if not unmet[index]]
        heapify(ready)
        placed: dict[int, None] = {}
        while ready:
            index = order[heappop(ready)[1]]
            if index in placed:
                continue
            placed[index] = None
            changed = list(self._after[index])
            for later in changed:
                unmet[later] -= 1
            for buffer in problem.tasks[index].reads:
                unread[buffer].remove(index)
                if len(unread[buffer]) == 1:
                    changed.extend(unread[buffer])
            for other in changed:
                if not unmet[other]:
                    heappush(ready, entry(other))
        return tuple(placed)
