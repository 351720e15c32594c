"""Small recomputation problems, and their true optimum by exhaustive search."""

from heapq import heappop, heappush
from random import Random

from graphwright.passes.recompute.problem import Problem, Task


def training_chain(layers: int) -> Problem:
    """Forward a1..aN, then gN..g1, where g(i) reads g(i+1) and a(i). All sizes and costs are 1."""
    reads = [(), *((i,) for i in range(layers))]
    reads += [(layers - 2 - i, layers + i) for i in range(layers - 1)]
    names = [f"a{i + 1}" for i in range(layers)] + [f"g{layers - i}" for i in range(layers)]
    last = 2 * layers - 1
    tasks = (Task(i, names[i], reads[i], (i,), pinned=i == last) for i in range(last + 1))
    return Problem(tuple(tasks), (1,) * (last + 1), tuple(names), frozenset({last}))


def random_problem(seed: int, count: int, *, irregular: bool = False) -> Problem:
    """A chain with long skips. `irregular` adds pins, second outputs and work in place."""
    random = Random(seed)
    tasks, sizes, unread = [], [], set()
    for index in range(count):
        made = len(sizes)
        reads = {random.randrange(made) for _ in range(random.randint(0, 2))} if made else set()
        if made and random.random() < 0.8:
            reads.add(made - 1)
        is_last = index == count - 1
        if is_last and not irregular:
            reads |= unread
        sizes += random.choices((1, 2, 4, 8), k=1 + (irregular and random.random() < 0.2))
        writes = tuple(range(made, len(sizes)))
        unread = (unread - reads) | set(writes)
        alike = [b for b in sorted(reads) if sizes[b] == sizes[made]]
        effects = irregular and random.random() < 0.1
        tasks.append(
            Task(
                index,
                f"n{index}",
                tuple(sorted(reads)),
                writes,
                flops=random.choice((1, 2, 5, 20)),
                pinned=is_last or effects,
                has_effects=effects,
                overwrites=alike[0] if irregular and alike and not is_last else None,
            )
        )
    names = tuple(f"t{buffer}" for buffer in range(len(sizes)))
    return Problem(tuple(tasks), tuple(sizes), names, frozenset(tasks[-1].writes))


def fewest_added_flops(problem: Problem, budget: int) -> int | None:
    """Dijkstra over (tasks done, buffers held): any order, and any number of copies."""
    finished = (1 << len(problem.tasks)) - 1
    queue, seen = [(0, 0, ())], set()
    while queue:
        cost, done, held = heappop(queue)
        if (done, held) in seen:
            continue
        seen.add((done, held))
        if done == finished:
            return cost
        for buffer in set(held) - problem.outputs:
            heappush(queue, (cost, done, tuple(b for b in held if b != buffer)))
        for index, task in enumerate(problem.tasks):
            again = done >> index & 1
            after = tuple(sorted({*held, *task.writes}))
            allowed = not (again and task.pinned) and set(task.reads) <= set(held)
            if allowed and problem.bytes_of(after) <= budget:
                heappush(queue, (cost + again * task.flops, done | 1 << index, after))
    return None
