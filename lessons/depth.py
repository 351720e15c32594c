"""Depth: the longest distance from the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from graphwright.analysis.depth import Depths, check_depths, measure_depths
from graphwright.analysis.depth_result import depth_steps, input_depth_of
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.violations import Violation
from graphwright.core.dag import Dag
from graphwright.core.io.load import load
from graphwright.core.model import Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Exercise, Lesson, Marking, Number, in_words
from graphwright.lessons.prediction import Decision
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame, Frames, Table
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.depth import step_overlay


def play(sized: SizedModel) -> Animation:
    model = sized.model
    steps = [
        replace(step, sentence=f"Node {model.nodes[step.nodes[0]].label}. {step.sentence}")
        for step in depth_steps(model)
    ]
    frames = Frames(len(steps) + 1, partial(_frame, model, steps))
    layers = _depths(model).layers
    widest = counted(max(map(len, layers.values()), default=0), "node")
    return Animation(steps, frames, f"{counted(len(layers), 'layer')}; the widest has {widest}.")


def _frame(model: Model, steps: Sequence[Step], done: int) -> Frame:
    rows = [_row(model, step) for step in steps[:done][-10:]]
    return Frame(
        model,
        overlay=step_overlay(steps, done) if done else Overlay(),
        table=Table.log(("Node", "Reads, at depth", "Its depth"), rows),
        nodes=steps[done - 1].nodes if done else (),
    )


def decide(animation: Animation, done: int) -> Decision | None:
    step, model = animation.steps[done], animation.frames[0].model
    node, depth = model.nodes[step.nodes[0]], cast(int | None, step.state["depth"])
    if node.op == "Constant" and not model.is_plain:
        return None
    question, none = f"Next is the node {node.label}. What is its depth?", "It has none"
    if depth is None:
        rivals = dict.fromkeys("012", "Depth counts from the inputs, and none leads here.")
        return Decision(question, none, rivals, step.nodes)
    reads = cast(Mapping[str, int], step.state["reads"])
    rivals = {str(level + 1): "That follows a shorter path." for level in reads.values()}
    if depth:
        rivals.setdefault(str(depth - 1), "It must be deeper than all that it reads.")
    rivals |= {str(depth + 1): "That is deeper than it has to be.", none: "An input leads here."}
    return Decision(question, str(depth), rivals, step.nodes)


def _row(model: Model, step: Step) -> tuple[object, ...]:
    reads, depth = step.state.get("reads", {}), step.state["depth"]
    assert isinstance(reads, Mapping)
    above = ", ".join(f"{name}: {level}" for name, level in reads.items() if level >= 0)
    return model.nodes[step.nodes[0]].label, above or "–", "none" if depth is None else depth


def _depths(model: Model) -> Depths:
    return measure_depths(Dag.of(model), input_depth=input_depth_of(model))


def _judge(model: Model, level: Mapping[NodeId, int]) -> Marking:
    first_faults: dict[NodeId | str, Violation] = {}
    for each in check_depths(Dag.of(model), Depths(level, input_depth=input_depth_of(model))):
        first_faults.setdefault(each.subject, each)
    wrong = [node for node in level if node in first_faults]
    violations = [first_faults[node] for node in wrong]
    overlay = Overlay(
        marks=[Mark("The checker objects", palette.RED, wrong)] if wrong else [],
        notes={node: f"depth {depth}" for node, depth in level.items()},
    )
    praise = "Every edge leads downwards, and no node lies deeper than an edge forces it to."
    return Marking(in_words(model, violations), Frame(model, overlay=overlay), praise)


def by_breadth_first_search() -> Marking:
    import networkx as nx

    model = load("sample:shortcuts")
    dag = Dag.of(model)
    first = {node for name in dag.inputs for node in dag.readers[name]}
    waves = nx.bfs_layers(nx.DiGraph(dag.edges()), sorted(first))
    return _judge(model, {node: depth for depth, wave in enumerate(waves, 1) for node in wave})


def exercise(model: Model) -> Exercise:
    nodes = list(_depths(model).level)
    origin = "A node that waits for no other" if model.is_plain else "An input"
    task = f"Give each node its depth: its longest distance from the top. {origin} is at depth 0."
    questions = [Number(model.nodes[node].label) for node in nodes]
    return Exercise(task, Frame(model), questions, partial(_mark, model, nodes))


def _mark(model: Model, nodes: list[NodeId], answers: Answers) -> Marking:
    return _judge(model, dict(zip(nodes, answers, strict=True)))


LESSON = Lesson(
    name="depth",
    title="Depth",
    question="How far is each node from the inputs?",
    builds_on={},
    problem="""
A model is a **graph**. Each box is a **node**, which applies one **operator** such as Add. Each
arrow is an **edge**: it carries a **tensor**, an array of numbers, from the node that makes it, its
**producer**, to a node that reads it.

It often helps to sort the nodes into **layers**: to draw them, or to see what can run at once. For
that, each node needs a number, its **depth**, with two properties:

1. Every edge leads to a greater depth.
2. No node lies deeper than it must.

The input `x` is at depth 0. Before you go on, work out the depth of `e`, which reads both `a`
and `c`. And what about `root`, which no input reaches?
""",
    sample="shortcuts",
    method="""
Visit the nodes in **running order**, in which each comes after those that it reads. Each gets
**one more than the deepest thing that it reads**. That is one visit for each node and one look at
each edge.
""",
    play=play,
    decide=decide,
    credit="""
From **Samsung ONE**, a compiler that numbers a network's layers in this way to decide which of them
may use fewer bits. The last lesson does the same.
""",
    temptation="""
**Breadth-first search** is the usual way to find distances. Start at the input, and number each
node when you first reach it.

But that finds the *shortest* path. It reaches `y` through `d` at once, and gives it depth 2,
above the very node that it waits for. Run these layers in order, and `y` reads `g` before `g`
exists. Depth is the *longest* path.
""",
    give_in=by_breadth_first_search,
    realistic_sample="residual_cnn",
    in_practice="""
This image classifier is a *residual* network: each block of layers has a shortcut around it. Choose
**Join** in the list beside the slider to see the Adds where two paths meet. The longer path always
decides.
""",
    command=("depth",),
    exercise=exercise,
    exercise_graph="""
ladder (float[4] x) => (float[4] h) {
  [a] a = Relu(x)
  [b] b = Neg(x)
  [c] c = Tanh(a)
  [d] d = Add(b, c)
  [e] e = Abs(b)
  [f] f = Mul(x, d)
  [g] g = Sub(a, e)
  [h] h = Add(g, f)
}
""",
)
