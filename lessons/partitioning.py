"""Partitioning: groups of nodes that can each become one node."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from graphwright.analysis.partition.check import check_fusion, check_maximal
from graphwright.analysis.partition.kinds import FusionKind
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.order import Turn
from graphwright.analysis.sized import SizedModel
from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking, in_words
from graphwright.lessons.prediction import Decision
from graphwright.passes.partition.partition import Partition, partition_steps
from graphwright.passes.partition.result import PartitionResult
from graphwright.views.animation import Animation, Frame, Frames, Table
from graphwright.views.partition.diagram import group_diagram
from graphwright.views.partition.overlays import partition_overlay
from graphwright.views.partition.replay import GroupReplay, replay, step_overlay
from graphwright.views.text import visible

_ALONE = "alone"
_HEADERS = ("Node", "Its group", "Must not join")
_FATES = {
    "join": "It joins the group of a node that it reads",
    "refuse": "It is kept out of the group of a node that it reads",
    "open": "It starts a new group",
    "exclude": "It stays outside all groups, as it is opaque",
    "merge": "It unites its own group with another",
}


def _grouped(model: Model, layout: Partitioning) -> Frame:
    return Frame(model, overlay=partition_overlay({MAIN: layout}))


def play(sized: SizedModel) -> Animation:
    model = sized.model
    found = Partition(dims=sized.dims, inputs=sized.inputs).analyze(model)
    layout, steps = found.layouts[MAIN], partition_steps(found)
    frames = Frames(len(steps) + 2, partial(_frame, model, layout, tuple(steps)))
    steps.append(Step("finish", "Groups of one node are dissolved, and the rest numbered afresh."))
    fused = sum(map(len, layout.groups))
    outcome = (
        f"{fused} of {len(layout.dag)} nodes fuse into {counted(len(layout.groups), 'group')}."
    )
    caveat = "" if fused else "This model has no neighbouring nodes that can be fused."
    return Animation(steps, frames, outcome, caveat)


def _frame(model: Model, layout: Partitioning, steps: Sequence[Step], done: int) -> Frame:
    if not done:
        return _grouped(model, replace(layout, groups=()))
    if done > len(steps):
        return replace(_grouped(model, layout), table=_members(model, layout.groups))
    state, step = replay(steps, done), steps[done - 1]
    # The table has the excluded sets, which would crowd the picture.
    overlay = replace(step_overlay(layout, state, step), title="", notes={})
    return Frame(model, overlay=overlay, table=_sets(model, state), nodes=step.nodes[:1])


def decide(animation: Animation, done: int) -> Decision | None:
    step = animation.steps[done]
    if step.action not in _FATES:
        return None
    node = animation.frames[0].model.nodes[step.nodes[0]]
    question = f"The pass looks at the {node.op_type} node {node.label}. What happens to it next?"
    # A node may join one group and be kept out of another. Neither is a wrong answer.
    happen = {each.action for each in animation.steps[done:] if each.nodes[:1] == (node.id,)}
    rivals = {fate: "" for action, fate in _FATES.items() if action not in happen}
    return Decision(question, _FATES[step.action], rivals, [node.id])


def _sets(model: Model, state: GroupReplay) -> Table:
    rows = [
        (model.nodes[node].label, "–" if group is None else group, state.excluded(node) or "–")
        for node, group in state.group_of.items()
    ]
    return Table.log(_HEADERS, rows)


def _members(model: Model, groups: Sequence[Sequence[NodeId]]) -> Table:
    names = (", ".join(model.nodes[node].label for node in group) for group in groups[:10])
    return Table(("Group", "Nodes"), list(enumerate(visible(each, 80) for each in names)))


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
        "Put the compatible nodes into groups of two or more, and make the groups as large as you "
        "can. Each group must be connected, and no data may leave a group and come back to it.",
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
    builds_on={"depth": "one pass in running order"},
    problem="""
Operators such as Add and Relu treat each element on its own, and spend most of their time reading
and writing memory. If we **fuse** several into one loop, the tensors between them need never be
written down.

So we want large, connected **groups** of such nodes, which we call *compatible*. A Softmax needs a
whole row at once. It is *opaque*, and joins no group.

A group runs as one node: it starts only when all of its inputs are there. If data leaves a group
and comes back, the group waits on itself. Which of these nodes can go together?
""",
    sample="late_cycle",
    method="""
Visit the nodes in running order. Each joins the groups of the nodes that it reads, unless they are
in its **excluded set**: the groups that also reach it by way of a node outside them. A node
inherits the sets of those that it reads. They are written as ranges: [0,2] is groups 0, 1 and 2.
""",
    play=play,
    decide=decide,
    credit="""
From the framework **Apache MXNet**. Its version of the pass closes a cycle on this very graph, so
ours also checks before each join that no group would wait on itself.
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
In a transformer, the groups are the many small operations between the matrix products. Choose
**Refuse** in the list beside the slider to see the joins that would have closed a cycle.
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
