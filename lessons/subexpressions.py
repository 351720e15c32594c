"""Common subexpressions: a value that is computed twice is computed once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphwright.analysis.sized import SizedModel
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import Model, Node
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking
from graphwright.lessons.listing import listing, short_name, spelt
from graphwright.lessons.prediction import Decision
from graphwright.lessons.rule_runs import (
    as_program,
    built_in,
    first_missed,
    next_node,
    run,
    run_at_sizes,
)
from graphwright.lessons.running import observe, verified
from graphwright.runtime.compare.closeness import measure_gap
from graphwright.runtime.inputs.trials import Run
from graphwright.views.animation import Animation, Frame
from graphwright.views.canvas.overlay import Overlay

NEW = "is new"
_MERGING, _MERGE = "merge-duplicate-nodes", "Merge into an earlier node"
_RULES = ("store-constants", "merge-duplicate-constants", _MERGING)


def play(sized: SizedModel) -> Animation:
    done = run_at_sizes(sized, built_in(_RULES))
    return as_program(done, [_MERGING], "No node of this model repeats another.")


def _earlier_alike(model: Model, node: Node) -> list[Node]:
    """The nodes before it that have its operator."""
    alike = [other for other in model.graph.nodes if other.op == node.op]
    return alike[: [other.id for other in alike].index(node.id)]


def decide(animation: Animation, done: int) -> Decision | None:
    staying = animation.frames[-1].model.nodes

    def objections(model: Model, node: Node) -> Mapping[str, str]:
        name, alike = short_name(node.output), _earlier_alike(model, node)
        twins = [other for other in alike if set(other.inputs) == set(node.inputs)]
        if alike and not twins:
            return {_MERGE: f"No earlier {node.op_type} reads the same tensors as {name}."}
        if twins and node.id in staying:
            twin = short_name(twins[0].output)
            why = "order, attributes and randomness count too"
            return {_MERGE: f"Node {name} reads the same tensors as {twin}, but {why}."}
        return {}

    return next_node(animation, done, {_MERGING: _MERGE}, objections)


def by_operator_and_set_of_inputs() -> Marking:
    model = load("sample:repeated_work")
    editor = Editor(model)
    seen: dict[tuple[str, frozenset[str]], Node] = {}
    for node in model.graph.nodes:
        first = seen.setdefault((node.op, frozenset(node.inputs)), node)
        if first is not node:
            editor.put(replace(node, op="Identity", inputs=first.outputs, attributes={}))
    editor.commit("merge", "Nodes with one operator and one set of inputs are merged.")
    return verified(model, editor.model())


def _options(model: Model, node: Node) -> dict[str, Node]:
    return {f"repeats {other.label}": other for other in _earlier_alike(model, node)}


def exercise(model: Model) -> Exercise:
    computing = [node for node in model.graph.nodes if node.op != "Constant"]
    nodes = [node for node in computing if _earlier_alike(model, node)]
    if not first_missed(run(model, built_in(_RULES)), nodes):
        raise InputError("no node of this graph repeats another, so there is no exercise")
    return Exercise(
        "Each of these nodes has the operator of an earlier one. Does it compute something new, "
        "or repeat that node for every input? A Softmax that names no axis uses the axis -1.",
        Frame(model, table=listing(model, computing)),
        [Choice(spelt(model, node), [NEW, *_options(model, node)]) for node in nodes],
        partial(_mark, model, nodes),
    )


def _mark(model: Model, nodes: Sequence[Node], answers: Answers) -> Marking:
    claims = list(zip(nodes, answers, strict=True))
    merged = [(node, _options(model, node)[answer]) for node, answer in claims if answer != NEW]
    runs, kept = observe(model), [node for node, answer in claims if answer == NEW]
    notes = {node.id: f"is {twin.label}" for node, twin in merged}
    return Marking(
        list(_wrongly_merged(merged, runs)) or first_missed(run(model, built_in(_RULES)), kept),
        Frame(model, overlay=Overlay(dimmed=list(notes), notes=notes)),
        f"Each pair had equal values in all {len(runs)} runs of the model, and the optimizer "
        "finds no other.",
    )


def _wrongly_merged(pairs: Sequence[tuple[Node, Node]], runs: Sequence[Run]) -> Iterator[str]:
    for node, twin in pairs:
        gaps = (measure_gap(each.outputs[node.output], each.outputs[twin.output]) for each in runs)
        if gap := next((gap for gap in gaps if gap.worst), None):
            yield f"Node {node.label} does not repeat {twin.label}: in a run, {gap.detail}."


LESSON = Lesson(
    name="subexpressions",
    title="Common subexpressions",
    question="Which nodes compute the same value?",
    builds_on={"folding": "pure operators, and changes that allow further changes"},
    problem="""
Programs repeat themselves. A value that is computed in two places is a **common subexpression**.
We can keep the first node, let it serve the readers of both, and remove the second.

```text
p = Add(a, b)    u = Softmax<axis=0>(r)
q = Add(b, a)    v = Softmax<axis=1>(r)
r = Sub(p, a)    w = Softmax<axis=0>(t)
s = Sub(a, p)    y = Sum(s, u, v, w)
t = Sub(q, a)
```

A setting in angle brackets is an **attribute**: it is fixed, and says how the operator works.

No two lines are the same. Yet three of these nodes repeat an earlier one. Which?
""",
    sample="repeated_work",
    method="""
Take the nodes from first to last, and look each one up by its **operator and inputs**. The order
of the inputs is ignored only where it cannot matter, as in Add. If an earlier node is found and
has the same attributes, it serves for both. Its readers may then become repeats in their turn.
""",
    play=play,
    decide=decide,
    credit="""
Compilers call this **value numbering**. It is simple on a graph, because a tensor never changes
once it has been made.
""",
    temptation="""
**Merge nodes that have the same operator and read the same tensors.** That catches `q`, which only
swaps the inputs of `p`.

But it also merges `s` into `r`, though a − p is not p − a. And it merges `v` into `u`, which works
along another axis. Everything that can affect a result must be compared. Here an Identity node
stands in for each node that was merged.
""",
    give_in=by_operator_and_set_of_inputs,
    realistic_sample="transformer",
    in_practice="""
An exporter asks for a tensor's shape again wherever the Python code did. Equal constants, which
ONNX calls *initializers*, are merged first: nodes match only if they read the very same tensors.
""",
    command=("optimize", "-o", "merged.onnx", "--only", ",".join(_RULES)),
    exercise=exercise,
    exercise_graph="""
echoes (float[2,2] a, float[2,2] b) => (float[2,2] y) {
  [c] c = Mul(a, b)
  [d] d = Mul(b, a)
  [e] e = MatMul(c, a)
  [f] f = MatMul(a, d)
  [g] g = MatMul(d, a)
  [h] h = Softmax(e)
  [i] i = Softmax<axis = 0>(g)
  [j] j = Softmax<axis = -1>(g)
  [s] s = Sum(f, h, i, j)
  [k] k = RandomUniformLike(s)
  [m] m = RandomUniformLike(s)
  [y] y = Add(k, m)
}
""",
)
