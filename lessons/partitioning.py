"""Partitioning: groups of nodes that can each become one node."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from graphwright.analysis.partition.check import check_fusion, check_maximal
from graphwright.analysis.partition.kinds import FusionKind
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.order import Turn
from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking, in_words
from graphwright.passes.partition.partition import Partition, partition_steps
from graphwright.passes.partition.result import PartitionResult
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.partition.diagram import group_diagram
from graphwright.views.partition.overlays import partition_overlay
from graphwright.views.partition.replay import GroupReplay, replay, step_overlay

_ALONE = "alone"
_HEADERS = ("Node", "Its group", "Must not join")


def _grouped(model: Model, layout: Partitioning) -> Frame:
    return Frame(model, overlay=partition_overlay({MAIN: layout}))


def play(model: Model) -> Animation:
    found = Partition().analyze(model)
    layout, steps = found.layouts[MAIN], partition_steps(found)
    result = _grouped(model, layout)
    frames = [replace(result, overlay=partition_overlay({MAIN: replace(layout, groups=())}))]
    for done, step in enumerate(steps, start=1):
        state = replay(steps, done)
        # The table has the excluded sets, which would crowd the picture.
        overlay = replace(step_overlay(layout, state, step), title="", notes={})
        table = _sets(model, state)
        frames.append(replace(result, overlay=overlay, table=table, nodes=step.nodes[:1]))
    steps.append(Step("finish", "Groups of one node are dissolved, and the rest numbered afresh."))
    frames.append(replace(result, table=_members(model, layout.groups)))
    fused = sum(map(len, layout.groups))
    outcome = (
        f"{fused} of {len(layout.dag)} nodes fuse into {counted(len(layout.groups), 'group')}."
    )
    return Animation(steps, frames, outcome)


def _sets(model: Model, state: GroupReplay) -> Table:
    rows = [
        (model.nodes[node].label, "–" if group is None else group, state.excluded(node) or "–")
        for node, group in state.group_of.items()
    ]
    return Table.log(_HEADERS, rows)


def _members(model: Model, groups: Sequence[Sequence[NodeId]]) -> Table:
    names = (", ".join(model.nodes[node].label for node in group) for group in groups)
    return Table(("Group", "Nodes"), list(enumerate(names)))


def _judge(found: PartitionResult, groups: Sequence[Sequence[NodeId]]) -> Marking:
    model, layout = found.original, replace(found.layouts[MAIN], groups=tuple(map(tuple, groups)))
    assert layout.problem
    violations = list(check_fusion(layout.problem, groups)) or check_maximal(layout.problem, groups)
    boxes: list[Turn] = list(enumerate(layout.groups))
    boxes += [(None, (node,)) for node in layout.dag.order if node not in layout.group_of]
    diagram = partial(group_diagram, model, layout, boxes, found.tensor_bytes)
    praise = "The graph of groups has no cycle, and no group could grow without closing one."
    frame = replace(_grouped(model, layout), diagram=diagram)
    return Marking(in_words(model, violations), frame, praise)


def by_convex_groups() -> Marking:
    model = load("sample:crossing")
    named = {node.name: node.id for node in model.graph.nodes}
    groups = [(named["left"], named["left_add"]), (named["right"], named["right_mul"])]
    return _judge(Partition().analyze(model), groups)


def exercise(model: Model) -> Exercise:
    found = Partition().analyze(model)
    layout = found.layouts[MAIN]
    assert layout.problem
    nodes = [node for node, kind in layout.problem.kinds.items() if kind is not FusionKind.OPAQUE]
    options = [_ALONE, *(f"group {letter}" for letter in ascii_uppercase[: len(nodes) // 2])]
    return Exercise(
        "Group the compatible nodes. Each group must be connected, no group may wait on itself, "
        "and no further join may be possible.",
        _grouped(model, replace(layout, groups=())),
        [Choice(model.nodes[node].label, options) for node in nodes],
        partial(_mark, found, nodes),
    )


def _mark(found: PartitionResult, nodes: list[NodeId], answers: Answers) -> Marking:
    groups: dict[str, list[NodeId]] = {}
    for node, group in zip(nodes, answers, strict=True):
        if group != _ALONE:
            groups.setdefault(group, []).append(node)
    return _judge(found, [groups[name] for name in sorted(groups)])


LESSON = Lesson(
    name="partitioning",
    title="Partitioning",
    question="Which nodes can fuse without closing a cycle?",
    problem="""
Pointwise operators such as Add and Relu spend their time on reading and writing memory. **Fuse**
several into one kernel, and the tensors between them never leave the registers.

So we want large, connected **groups** of such *compatible* nodes. The Softmax nodes are *opaque*,
and join no group.

A group runs as one node: it starts only when all of its inputs are there. If data leaves a group
and comes back, the group waits on itself. Which of these nodes can go together?
""",
    sample="late_cycle",
    method="""
One pass in running order. Each node joins the groups of its producers, unless they are in its
**excluded set**: the groups that reach it by way of a node outside them. Nodes inherit these
sets, which are kept as intervals of group numbers: [0,2] stands for 0, 1 and 2.
""",
    play=play,
    credit="""
From **Apache MXNet**, whose pointwise fusion pass keeps excluded sets as intervals. Its version
closes a cycle on this very graph, so ours also confirms each join on the graph of groups.
""",
    temptation="""
**Check each group on its own.** A group is *convex* if no path leaves it and comes back. Surely
convex groups are safe?

In this smaller graph, both groups are convex. Yet the first feeds the second through one Softmax,
and the second feeds the first through the other. Once each is a single node, neither can start.
A cycle can run through several groups, so they must be checked together.
""",
    give_in=by_convex_groups,
    realistic_sample="transformer",
    in_practice="""
In a transformer the groups are what lies between the matrix products: the parts of a layer
normalization, the activation, the mask. Stop only at **Refuse** to see the joins that would have
closed a cycle.
""",
    command=("partition",),
    exercise=exercise,
    exercise_graph="""
detours (float[2,4] x) => (float[2,4] f, float[2,4] h) {
  [a] a = Relu(x)
  [b] b = Tanh(a)
  [s] s = Softmax(b)
  [c] c = Add(b, s)
  [d] d = Neg(c)
  [e] e = Exp(a)
  [t] t = Softmax(d)
  [f] f = Mul(d, t)
  [h] h = Add(e, c)
}
""",
)
