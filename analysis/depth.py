"""Depth: the longest distance from the inputs, after Samsung ONE's DepthParameterizer.

Depth rises strictly along every edge. So nodes of one depth never wait for each other, and
cutting below any depth leaves two parts of which only the second needs the first.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from graphwright.analysis.violations import Violation
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step


@dataclass(frozen=True)
class Depths:
    level: Mapping[NodeId, int]
    """A node that no input reaches, such as one that only reshapes a weight, has none."""
    input_depth: int = 0

    @cached_property
    def deepest(self) -> int:
        return max(self.level.values(), default=self.input_depth)

    @cached_property
    def layers(self) -> Mapping[int, tuple[NodeId, ...]]:
        """The nodes of each depth, shallowest first."""
        found: list[list[NodeId]] = [[] for _ in range(self.input_depth, self.deepest)]
        for node, depth in self.level.items():
            found[depth - self.input_depth - 1].append(node)
        return dict(enumerate(map(tuple, found), self.input_depth + 1))


def measure_depths(dag: Dag, steps: Recorder = None, *, input_depth: int = 0) -> Depths:
    """Visit producers before readers, once each: O(nodes + edges)."""
    level: dict[NodeId, int] = {}
    made_at = dict.fromkeys(dag.inputs, input_depth)
    for node in dag.order:
        above = {name: made_at[name] for name in dag.reads[node] if name in made_at}
        if above:
            level[node] = max(above.values()) + 1
            made_at.update(dict.fromkeys(dag.writes[node], level[node]))
        if steps is not None:
            steps.append(_step(node, above))
    return Depths(level, input_depth)


def _step(node: NodeId, above: Mapping[str, int]) -> Step:
    if not above:
        sentence = "Nothing that it reads depends on an input, so it has no depth."
        return Step("constant", sentence, (node,), state={"depth": None})
    deepest = max(above, key=above.__getitem__)
    depth = above[deepest] + 1
    if depth == 0:
        action, why = "follow", "It waits for no other node"
    elif len(above) == 1:
        action, why = "follow", f"It reads {deepest!r}, which is at depth {depth - 1}"
    else:
        action = "join"
        why = (
            f"Of the {len(above)} tensors that it waits for, {deepest!r} is deepest, at {depth - 1}"
        )
    state = {"depth": depth, "reads": dict(above)}
    return Step(action, f"{why}, so its depth is {depth}.", (node,), (deepest,), state)


def check_depths(dag: Dag, depths: Depths) -> Iterator[Violation]:
    """Every edge must descend, and no node may sit deeper than an edge forces it to."""
    level = depths.level
    edges = [(level[source], target) for source, target in dag.edges() if source in level]
    edges += [(depths.input_depth, n) for name in dag.inputs for n in dag.readers.get(name, ())]
    justified = set()
    for above, target in edges:
        if level.get(target, above) <= above:
            yield Violation(target, f"must be deeper than {above}, the depth of something it reads")
        elif level[target] == above + 1:
            justified.add(target)
    for node in level.keys() - justified:
        yield Violation(node, "is too deep: nothing that it reads is one level above it")
