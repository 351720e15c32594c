"""MegEngine's model of a plan: cut the running order into blocks, and the rest follows.

A block ends at each split point, and what its last task writes is a checkpoint. Other buffers
are freed at their longest wait, and made again from the checkpoints before the block.
"""

from bisect import bisect_left
from collections.abc import Collection
from itertools import pairwise

from graphwright.passes.recompute.problem import Plan, Problem, plan_of

Splits = tuple[int, ...]
"""Rising task indices. The last is always the last task."""


def split_at_threshold(problem: Problem, threshold: int, endpoints: Collection[int] = ()) -> Splits:
    """Cut where a block's live buffers reach the threshold; given `endpoints`, only there."""
    splits: list[int] = []
    start = held = 0
    for index, task in enumerate(problem.tasks[:-1]):
        held += problem.bytes_of(task.writes)
        for buffer in task.reads + task.writes:
            ends_here = (problem.readers[buffer] or [index])[-1] == index
            if ends_here and problem.producer[buffer] >= start and buffer not in problem.outputs:
                held -= problem.sizes[buffer]
        if held >= threshold and (not endpoints or index in endpoints):
            splits.append(index)
            start, held = index + 1, 0
    return (*splits, len(problem.tasks) - 1)


def plan_for_splits(problem: Problem, splits: Splits) -> Plan:
    """No task is copied twice, and the order of the originals never changes."""
    tails = _discard_tails(problem, splits)
    copied: set[int] = set()
    schedule: list[int] = []

    def needs_copy(buffer: int, now: int, home: int) -> bool:
        maker = problem.producer[buffer]
        is_live = tails.get(buffer, problem.readers[buffer][-1]) >= now
        return not (is_live or maker in copied or maker < home or problem.tasks[maker].pinned)

    for now, reader in enumerate(problem.tasks):
        for discarded in reader.reads:
            if tails.get(discarded, now) >= now:
                continue
            block = bisect_left(splits, problem.producer[discarded])
            home = splits[block - 1] + 1 if block else 0
            wanted = [discarded] if needs_copy(discarded, now, home) else []
            while wanted:
                maker = problem.producer[wanted[-1]]
                missing = [b for b in problem.tasks[maker].reads if needs_copy(b, now, home)]
                if missing:
                    wanted.append(missing[0])
                else:
                    wanted.pop()
                    copied.add(maker)
                    schedule.append(maker)
        schedule.append(now)
    return plan_of(problem, schedule)


def _discard_tails(problem: Problem, splits: Splits) -> dict[int, int]:
    """For each buffer that is freed early, the last task that sees the original."""
    tails = {}
    for buffer, maker in problem.producer.items():
        task, readers = problem.tasks[maker], problem.readers[buffer]
        block = bisect_left(splits, maker)
        end = splits[block]
        if task.pinned or maker == end or not readers or readers[-1] <= end:
            continue
        accesses = readers if len(task.writes) == 1 else [maker, *readers]
        waits = [
            (before, after)
            for before, after in pairwise(accesses)
            if after > end and after - before > len(problem.tasks[after].reads)
        ]
        if waits:
            before, after = max(waits, key=lambda wait: wait[1] - wait[0])
            if bisect_left(splits, after) != block + 1:
                tails[buffer] = before
    return tails
