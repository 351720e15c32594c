"""Shape inference: running a model on descriptions of tensors, in place of the tensors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from graphwright.analysis.sized import SizedModel
from graphwright.core.editor import Editor
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.shapes.dims import (
    Dim,
    alternatives,
    is_unknown,
    product,
    symbol,
    terms_of,
    unknown,
    with_operands,
)
from graphwright.core.shapes.fact import Fact, Shape
from graphwright.core.shapes.infer import Inference, infer_shapes, input_dims
from graphwright.core.shapes.narration import describe_fact
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking
from graphwright.lessons.listing import short_name, spelt
from graphwright.lessons.prediction import Decision
from graphwright.lessons.running import observe, verified
from graphwright.views.animation import Animation, Frame, Frames, Table
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.text import visible

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_NOTE_LIMIT = 24
_MOST_WRONG_OPTIONS = 3


def _input_shapes(model: Model) -> dict[str, Shape]:
    """A proof keeps axes of one name apart. Numbering them, as n₁ and n₂, lets a reader see it."""
    declared = {name: dims for name, dims in input_dims(model).items() if dims is not None}
    uses = Counter(dim for dims in declared.values() for dim in dims)
    seen: Counter[str] = Counter()

    def size(dim: int | str) -> Dim:
        if isinstance(dim, int):
            return dim
        seen[dim] += 1
        return symbol(dim + str(seen[dim]).translate(_SUBSCRIPTS) if uses[dim] > 1 else dim)

    return {name: tuple(map(size, dims)) for name, dims in declared.items()}


def _infer(model: Model) -> tuple[list[Step], Mapping[str, Fact]]:
    """A Constant node is only a way to store a weight, so its step is left out."""
    model.require_onnx("infer the shapes of")
    steps: list[Step] = []
    facts = Inference(model, _input_shapes(model), steps=steps).facts
    steps = [s for s in steps if s.tensors and model.nodes[s.nodes[0]].op != "Constant"]
    return steps, {name: replace(fact, constant=None) for name, fact in facts.items()}


def _text(shape: Shape | None) -> str:
    return "?" if shape is None else f"[{', '.join(map(str, shape))}]"


def play(sized: SizedModel) -> Animation:
    """Chosen sizes play no part, since a shape must hold for every size."""
    model = sized.model
    steps, facts = _infer(model)
    names = [name for step in steps for name in step.tensors]
    steps = [replace(s, sentence=f"{short_name(s.tensors[0])}: {s.sentence}") for s in steps]
    proved = sum(len(step.tensors) for step in steps if step.action != "unknown")
    outcome = f"Of {counted(len(names), 'tensor')}, {proved} have a shape that is proved in full."
    return Animation(steps, Frames(len(steps) + 1, partial(_frame, model, steps, facts)), outcome)


def _frame(model: Model, steps: Sequence[Step], facts: Mapping[str, Fact], done: int) -> Frame:
    past, latest = steps[:done], steps[:done][-1:]
    names = [*(port.name for port in model.required_inputs), *(s.tensors[0] for s in past)]
    rows = [(short_name(name), describe_fact(facts[name])) for name in names[-10:]]
    overlay = Overlay(
        marks=[Mark("Visited now", nodes=step.nodes) for step in latest],
        dimmed=[step.nodes[0] for step in steps[done:] if done],
        notes={s.nodes[0]: visible(_text(facts[s.tensors[0]].shape), _NOTE_LIMIT) for s in past},
    )
    table = Table(("Tensor", "What is known"), rows, is_log=bool(done))
    return Frame(model, overlay=overlay, table=table, nodes=latest[0].nodes if latest else ())


def _facts(step: Step, which: str) -> Mapping[str, Fact]:
    return cast(Mapping[str, Fact], step.state[which])


def _rivals(step: Step, shape: Shape) -> Iterator[tuple[Shape, str]]:
    """Shapes that a reader might expect in place of this one, each with what is wrong with it."""
    operands = [fact.shape for fact in _facts(step, "reads").values() if fact.shape]
    sizes = list(dict.fromkeys(size for operand in operands for size in operand))
    for axis, size in enumerate(shape):
        others, why = alternatives(size), "Either size may be 1, and is then stretched."
        if is_unknown(size):
            others, why = tuple(sizes), "That size does not follow from the shapes alone."
        yield from (((*shape[:axis], other, *shape[axis + 1 :]), why) for other in others)
    yield from ((operand, "That is the shape of an operand.") for operand in operands)
    yield shape[::-1], "Those are the right sizes in the wrong order."
    for axis in range(len(shape)):
        for other in (*sizes, 1):
            yield (
                (*shape[:axis], other, *shape[axis + 1 :]),
                f"Look again at axis {axis}, counting from 0.",
            )


def decide(animation: Animation, done: int) -> Decision | None:
    step, model = animation.steps[done], animation.frames[0].model
    shape = _facts(step, "found")[step.tensors[0]].shape
    if not shape:
        return None
    rivals: dict[str, str] = {}
    for rival, why in _rivals(step, shape):
        rivals.setdefault(_text(rival), why)
    reads = (f"{short_name(n)} is {describe_fact(f)}" for n, f in _facts(step, "reads").items())
    question = f"Next is {spelt(model, model.nodes[step.nodes[0]])}, where {' and '.join(reads)}."
    return Decision(f"{question} Which shape can be proved?", _text(shape), rivals, step.nodes)


def by_believing_names() -> Marking:
    model = load("sample:two_lengths")
    editor, believed = Editor(model), infer_shapes(model)
    for node in model.graph.nodes:
        if node.op == "Expand" and believed[node.inputs[0]].shape == believed[node.output].shape:
            editor.put(replace(node, op="Identity", inputs=node.inputs[:1]))
    editor.commit("drop-expand", "An Expand to the shape that a tensor has already does nothing.")
    return verified(model, editor.model())


@dataclass(frozen=True)
class _Observation:
    """One real run: the sizes of the inputs' axes, and the shape of every tensor."""

    sizes: Mapping[str, int]
    shapes: Mapping[str, tuple[int, ...]]

    def refutes(self, name: str, claim: Shape) -> bool:
        real = self.shapes[name]
        pairs = zip(map(self._evaluated, claim), real, strict=False)
        return len(claim) != len(real) or any(isinstance(a, int) and a != b for a, b in pairs)

    def _evaluated(self, dim: Dim) -> Dim:
        return sum(
            factor
            * product(
                self.sizes[atom.text]
                if atom.kind == "input" and atom.text in self.sizes
                else with_operands(atom, [self._evaluated(each) for each in atom.operands])
                for atom in atoms
            )
            for atoms, factor in terms_of(dim)
        )


def _observations(model: Model) -> list[_Observation]:
    inputs = _input_shapes(model)
    return [
        _Observation(
            {
                str(dim): size
                for name in inputs.keys() & run.trial.feed.keys()
                for dim, size in zip(inputs[name], np.shape(run.trial.feed[name]), strict=False)
                if not isinstance(dim, int)
            },
            {name: np.shape(v) for name, v in run.outputs.items() if isinstance(v, np.ndarray)},
        )
        for run in observe(model)
    ]


def exercise(model: Model) -> Exercise:
    """Each offers a shape that says nothing, the proved one, and some that a run has refuted."""
    (steps, facts), runs = _infer(model), _observations(model)
    options: dict[str, dict[str, Shape]] = {}
    for step in steps:
        name = step.tensors[0]
        if shape := facts[name].shape:
            rivals = dict.fromkeys(rival for rival, _ in _rivals(step, shape))
            wrong = [rival for rival in rivals if any(run.refutes(name, rival) for run in runs)]
            offered = sorted([shape, *wrong[:_MOST_WRONG_OPTIONS]], key=_text)
            options[name] = {
                _text(each): each for each in [(unknown(name),) * len(shape), *offered]
            }
    makers = {step.tensors[0]: model.nodes[step.nodes[0]] for step in steps}
    given = (f"{port.name} is {_text(facts[port.name].shape)}" for port in model.required_inputs)
    return Exercise(
        f"Here {', '.join(given)}. For each tensor, choose the most precise shape that holds in "
        "every run. A question mark claims nothing about its axis.",
        Frame(model),
        [Choice(spelt(model, makers[name]), list(each)) for name, each in options.items()],
        partial(_mark, model, facts, runs, options),
    )


def _mark(
    model: Model,
    facts: Mapping[str, Fact],
    runs: Sequence[_Observation],
    options: Mapping[str, Mapping[str, Shape]],
    answers: Answers,
) -> Marking:
    claims = dict(zip(options, answers, strict=True))
    faults, vague = [], []
    for name, claim in claims.items():
        if run := next((run for run in runs if run.refutes(name, options[name][claim])), None):
            sizes = ", ".join(f"{axis} = {size}" for axis, size in sorted(run.sizes.items()))
            where = f"In a run with {sizes}" if sizes else "In a run"
            faults.append(f"{where}, {name} had the shape {_text(run.shapes[name])}, not {claim}.")
        elif claim != _text(facts[name].shape):
            vague.append(name)
    notes = {node.id: claims[node.output] for node in model.graph.nodes if node.output in claims}
    praise = f"Each shape held in all {len(runs)} runs of the model, and inference proves no more."
    if vague:
        faults.append(f"What you say of {', '.join(vague)} is true, but more can be proved.")
    return Marking(faults, Frame(model, overlay=Overlay(notes=notes)), praise)


LESSON = Lesson(
    name="shapes",
    title="Shape inference",
    question="What do we know of a tensor without running the model?",
    builds_on={"depth": "one pass in running order", "folding": "sizes that are known in advance"},
    problem="""
A tensor's **shape** lists its size along each axis. Many rewrites are right only for certain
shapes, but the optimizer has no input to run the model on. It does not even know all the sizes:
the file says that `x` has `n` rows and `w` has `n` elements, and the caller chooses how many.

So we run the model on *descriptions* of tensors. A description may hold numbers, formulas such as
`2*n`, and `?` for a size that we cannot know. This is **abstract interpretation**. A description
may be vague, but it must be **sound**: true in every run.

`MatMul` multiplies matrices, `Concat` joins tensors, and `NonZero` lists where the elements are
that are not 0. `Shape` lists a tensor's sizes, `Expand` repeats an axis of size 1 to reach a given
shape, and `ReduceSum` adds up each axis, which leaves it with size 1. What can you say of the shape
of `hits`? And of `wide`?
""",
    sample="two_lengths",
    method="""
Give each free axis of an input a symbol of its own: n₁ and n₂, though the file calls both n. Then
visit the nodes in running order. Each operator has a function from the descriptions of its inputs
to that of its output. Where a size of 1 may be stretched to fit another, we write max(n₁,n₂).
""",
    play=play,
    decide=decide,
    credit="""
**Abstract interpretation** was set out by Patrick and Radhia Cousot in 1977. Type checkers and
range analyses work in the same way, with other descriptions.
""",
    temptation="""
**Believe the names.** The file says that `x` has `n` rows and `w` has `n` elements. Then `wide`
expands `w` from `n` to `n`, which does nothing, and the Expand can go.

But a name is only a comment, and no runtime checks it. A caller may pass one `w` for all the rows,
and the original model then repeats it. Without the Expand, the sum counts it once. An unsound
description has led to a wrong rewrite.
""",
    give_in=by_believing_names,
    realistic_sample="transformer",
    in_practice="""
A transformer computes shapes as it runs, so inference also follows the **elements** of short
integer tensors. You see the first pass. The optimizer then learns which sizes must be equal for
the model to run at all, and infers again.
""",
    command=("info",),
    exercise=exercise,
    exercise_graph="""
sizes (float[n,3] a, float[n,3] b, float[m,3] c) => (float[?,?] p, float[?,?] f, int64[?,?] z) {
  [t] t = Transpose(c)
  [p] p = MatMul(a, t)
  [j] j = Concat<axis = 0>(a, c)
  [f] f = Flatten<axis = 0>(j)
  [s] s = Add(a, b)
  [z] z = NonZero(s)
}
""",
)
