"""Small and random graphs for the partition tests, and the slow reference."""

import re

from graphwright.analysis.partition.kinds import FusionKind, FusionProblem
from graphwright.core.dag import Dag

KINDS = {"C": FusionKind.COMPATIBLE, "S": FusionKind.START_ONLY, "O": FusionKind.OPAQUE}


def dag_of(producers):
    """Node i reads the nodes producers[i], or else the input."""
    nodes = range(len(producers))
    reads = {node: tuple(f"t{p}" for p in producers[node]) or ("x",) for node in nodes}
    return Dag(tuple(nodes), reads, {node: (f"t{node}",) for node in nodes}, ("x",))


def problem_from(text, **rules):
    """In "0C 1O(0) 2C(0,1)", node 2 is compatible and reads nodes 0 and 1."""
    nodes = re.findall(r"\d+([CSO])(?:\((.*?)\))?", text)
    producers = [[int(p) for p in listed.split(",") if p] for _, listed in nodes]
    kinds = {node: KINDS[letter] for node, (letter, _) in enumerate(nodes)}
    return FusionProblem(dag_of(producers), kinds, **rules)


def random_problem(rng, size, **rules):
    window = rng.choice([3, 8, 25, size])
    producers = []
    for node in range(size):
        recent = range(max(0, node - window), node)
        producers.append(rng.sample(recent, min(len(recent), rng.choice([0, 1, 1, 2, 2, 3]))))
    shares = [1, rng.choice([0, 0.1]), rng.uniform(0.05, 0.8)]
    kinds = dict(enumerate(rng.choices(list(FusionKind), shares, k=size)))
    dag = dag_of(producers)
    loss = rng.randrange(size)
    forward = dag.ancestors([loss]) | {loss} if rng.random() < 0.2 else set()
    return FusionProblem(dag, kinds, forward, **rules)


def reference_groups(problem):
    """Accept a join whenever the rules hold and nothing that leaves the group comes back to it."""
    dag, kinds = problem.dag, problem.kinds
    group_of = {node: frozenset([node]) for node in dag.order}
    for node in dag.order:
        for producer in dag.predecessors[node]:
            joined = group_of[node] | group_of[producer]
            if (
                kinds[node] is FusionKind.COMPATIBLE
                and kinds[producer] is not FusionKind.OPAQUE
                and (node in problem.forward) == (producer in problem.forward)
                and not any(_follows_its_producer(problem, member, joined) for member in joined)
                and not _comes_back(dag, group_of, joined)
            ):
                group_of.update(dict.fromkeys(joined, joined))
    return tuple(sorted({tuple(sorted(g)) for g in group_of.values() if len(g) > 1}))


def _follows_its_producer(problem, node, group):
    is_start_only = problem.kinds[node] is FusionKind.START_ONLY
    return is_start_only and not group.isdisjoint(problem.dag.predecessors[node])


def _comes_back(dag, group_of, group):
    seen = set()
    stack = [reader for node in group for reader in dag.successors[node] if reader not in group]
    while stack:
        node = stack.pop()
        if node in group:
            return True
        if node not in seen:
            seen |= group_of[node]
            stack += [reader for member in group_of[node] for reader in dag.successors[member]]
    return False
