"""Constant folding and dead code: work that can be done now, and work that need not be done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphwright.analysis.sized import SizedModel
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.operators import RANDOM, SHAPE_READERS
from graphwright.core.tensor import Tensor
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking
from graphwright.lessons.listing import short_name, spelt
from graphwright.lessons.rule_runs import (
    as_program,
    built_in,
    first_missed,
    next_node,
    run,
    run_at_sizes,
)
from graphwright.lessons.running import observe, shown, verified
from graphwright.runtime.compare.closeness import measure_gap
from graphwright.runtime.inputs.trials import Run
from graphwright.views.animation import Animation, Frame
from graphwright.views.canvas.overlay import Overlay

KEEP, FOLD, DELETE = "Keep", "Fold", "Delete"
_VERBS = {"fold-constants": FOLD, "fold-known-sizes": FOLD, "remove-dead-node": DELETE}
_RULES = ("store-constants", "drop-unused-constants", *_VERBS)
_SIZES = {"batch": 1, "sequence": 8}


def play(sized: SizedModel) -> Animation:
    caveat = (
        "This model has no node to fold, and no dead one. If its inputs have free sizes, setting "
        "them under Sizes may turn some nodes into constants."
    )
    return as_program(run_at_sizes(sized, built_in(_RULES)), _VERBS, caveat)


def play_realistic(sized: SizedModel) -> Animation:
    return play(replace(sized, dims=_SIZES))


def _objections(model: Model, node: Node) -> Mapping[str, str]:
    name, found = short_name(node.output), {}
    varying = [each for each in node.inputs if each and each not in model.constants]
    if node.op in RANDOM:
        found[FOLD] = f"Node {name} draws new numbers in every run."
    elif varying and node.op not in SHAPE_READERS:
        found[FOLD] = f"Node {name} reads {short_name(varying[0])}, which is not a constant."
    if readers := [other for other in model.graph.nodes if node.output in other.inputs]:
        found[DELETE] = f"Node {name} is still read by {short_name(readers[0].output)}."
    return found


def by_folding_whatever_reads_constants() -> Marking:
    model = load("sample:constant_work")
    editor, values = Editor(model), observe(model)[0].outputs
    known = set(model.constants)
    for node in model.graph.nodes:
        if known.issuperset(node.inputs):
            known.add(node.output)
            value = {"value": Tensor.of(values[node.output])}
            editor.put(replace(node, op="Constant", inputs=(), attributes=value))
    editor.commit("fold", "Every node that reads only constants becomes its value.")
    return verified(model, editor.model())


def exercise(model: Model) -> Exercise:
    nodes = [node for node in model.graph.nodes if node.op != "Constant"]
    if not first_missed(run(model, built_in(_RULES)), nodes):
        raise InputError("this graph has no node to fold or delete, so there is no exercise")
    return Exercise(
        "Leave as few nodes to run as you can. Fold a node to store its result as a constant, "
        "delete it if nothing that you keep reads it, and keep the rest.",
        Frame(model),
        [Choice(spelt(model, node), (KEEP, FOLD, DELETE)) for node in nodes],
        partial(_mark, model, nodes),
    )


def _mark(model: Model, nodes: Sequence[Node], answers: Answers) -> Marking:
    fates = {node.id: answer for node, answer in zip(nodes, answers, strict=True)}
    runs, kept = observe(model), [node for node in nodes if fates[node.id] == KEEP]
    faults = [*_wrongly_folded(model, fates, runs), *_wrongly_deleted(model, fates)]
    gone = {node: fate.lower() for node, fate in fates.items() if fate != KEEP}
    return Marking(
        faults or first_missed(run(model, built_in(_RULES)), kept),
        Frame(model, overlay=Overlay(dimmed=list(gone), notes=gone)),
        f"What you fold had one value in all {len(runs)} runs of the model, nothing that stays "
        "reads what you delete, and the optimizer removes no more.",
    )


def _wrongly_folded(
    model: Model, fates: Mapping[NodeId, str], runs: Sequence[Run]
) -> Iterator[str]:
    for node in (model.nodes[node] for node, fate in fates.items() if fate == FOLD):
        for name in filter(None, node.outputs):
            first, *others = (each.outputs[name] for each in runs)
            if changed := [other for other in others if measure_gap(first, other).worst]:
                yield (
                    f"Node {node.label} is no constant: one run gives {shown(first)}, "
                    f"and another {shown(changed[0])}."
                )


def _wrongly_deleted(model: Model, fates: Mapping[NodeId, str]) -> Iterator[str]:
    dag = Dag.of(model)
    for node in (model.nodes[node] for node, fate in fates.items() if fate == DELETE):
        readers = [reader for reader in dag.successors[node.id] if fates.get(reader) == KEEP]
        if set(node.outputs) & set(dag.outputs):
            yield f"Node {node.label} is not dead: it makes an output of the model."
        elif readers:
            reader = model.nodes[readers[0]].label
            yield f"Node {node.label} is not dead: you keep {reader}, which reads it."


LESSON = Lesson(
    name="folding",
    title="Folding and dead code",
    question="What can be computed now, and what not at all?",
    builds_on={"depth": "visiting each node after those that it reads"},
    problem="""
A model is optimized once and then run many times. So any work that the optimizer does in advance
is saved in every run.

A node is **constant** if it gives the same result in every run. The optimizer can compute that
result now, store it, and remove the node. This is **constant folding**.

A node is **dead** if no output of the model depends on it. It can simply be deleted.

Here `x` is the only input. `root` is the square root of a stored 64, `Size` counts the elements of
a tensor, and `noise` draws random numbers. How many of the eleven nodes must really run?
""",
    sample="constant_work",
    method="""
Take the nodes from first to last. **Fold** a node if all that it reads is constant, or if it only
asks for a size that is already known. **Delete** a node that nothing reads. Each change can allow
another: constants spread forwards, and whatever only a removed node needed goes with it.
""",
    play=play,
    play_realistic=play_realistic,
    decide=partial(next_node, verbs=_VERBS, objections=_objections),
    credit="""
Almost every compiler has these two passes. In a model they clear away what the exporter left
behind, so that later rules can recognise their patterns.
""",
    temptation="""
**Fold every node that reads only constants.** That sounds like the definition.

But `noise` reads a constant only to learn which shape to fill with random numbers. Once it is
folded, every run gets the same numbers. A node is constant only if its result depends on nothing
but what it reads. Such an operator is called **pure**.
""",
    give_in=by_folding_whatever_reads_constants,
    realistic_sample="transformer",
    in_practice="""
This small language model takes any number of texts of any length, so it computes sizes as it runs.
The first step fixes them at one text of eight words. The second stores its constants as
*initializers*, which is ONNX's word for weights. Notice how each fold then allows the next.
""",
    command=("optimize", "-o", "folded.onnx", "--only", ",".join(_RULES)),
    realistic_flags=tuple(word for n, size in _SIZES.items() for word in ("--dim", f"{n}={size}")),
    exercise=exercise,
    exercise_graph="""
leftovers (float[3] x) => (float[3] y)
<float two = {2}, float five = {5}>
{
  [a] a = Mul(two, five)
  [b] b = Add(x, two)
  [c] c = Exp(b)
  [d] d = Size(c)
  [e] e = Cast<to = 1>(d)
  [f] f = Neg(b)
  [g] g = Mul(f, a)
  [h] h = RandomNormalLike(five)
  [i] i = Add(a, h)
  [y] y = Sum(b, e, i)
}
""",
)
