"""Checking an optimizer: run both models, on inputs that are chosen to tell them apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import cast

import numpy as np

from graphwright.analysis.sized import SizedModel
from graphwright.core import dtypes
from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import capitalized
from graphwright.lessons.lesson import (
    Answers,
    Exercise,
    Lesson,
    Marking,
    Real,
    require_few_questions,
)
from graphwright.lessons.listing import spelt
from graphwright.lessons.prediction import Decision
from graphwright.lessons.rule_runs import built_in, run, run_at_sizes
from graphwright.lessons.running import both_outputs, first_difference, trial_of, verified
from graphwright.passes.rewrite.optimize import first_wrong_step
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.text_rules import parse_rules
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.inputs.supplied import Feed
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.rewrite import step_marks

RULES = """\
# Two negations cancel.
cancel (float[4] x) => (float[4] y)
before { t = Neg(x)  y = Neg(t) }
after  { y = Identity(x) }

# Multiplying is quicker than dividing.
third (float[4] x) => (float[4] y)
<float three = {3}, float third = {0.33333334}>
before { y = Div(x, three) }
after  { y = Mul(x, third) }

# What is not above is below.
not_above (float[4] a, float[4] b) => (bool[4] y)
before { t = Greater(a, b)  y = Not(t) }
after  { y = Less(a, b) }

# Adding a negation is subtracting.
subtract (float[4] a, float[4] b) => (float[4] y)
before { t = Neg(b)  y = Add(a, t) }
after  { y = Sub(a, b) }
"""
_ROUNDING_RULE = """\
# Adding a half and rounding down is just rounding to the nearest whole number.
nearest (float[4] x) => (float[4] y)
<float half = {0.5}>
before { t = Add(x, half)  y = Floor(t) }
after  { y = Round(x) }
"""
_SOFTMAX_RULE = """\
# A Softmax is each exponential divided by the sum of its row.
expand_softmax (float[2,4] x) => (float[2,4] y)
<int64[1] last = {-1}>
before { y = Softmax<axis = -1>(x) }
after  { e = Exp(x)  s = ReduceSum(e, last)  y = Div(e, s) }
"""
_RANDOM_TRIES = 1000
_AGREE, _DIFFER = "They agree, up to rounding", "They really differ"
_FINDINGS = {"identical": _AGREE, "rounding": _AGREE, "different": _DIFFER}
_WHY_NOT = {
    _AGREE: "These inputs hold a case that some rule overlooks.",
    _DIFFER: "Nothing in these inputs exposes a wrong rule.",
}
_VERDICTS = {False: "It is still right", True: "It is already wrong"}
_MOST_REWRITES_LISTED = 10


def play(sized: SizedModel) -> Animation:
    return play_with(sized, built_in())


def play_sample(sized: SizedModel) -> Animation:
    return play_with(sized, parse_rules(RULES))


def play_realistic(sized: SizedModel) -> Animation:
    return play_with(sized, [*built_in(), *parse_rules(_SOFTMAX_RULE)])


def play_with(sized: SizedModel, rules: Sequence[Rule]) -> Animation:
    """The runs of both models, and if they differ, the search for the rewrite that is to blame."""
    model, done, steps = sized.model, run_at_sizes(sized, rules), list[Step]()
    history = done.history
    verification = compare_models(
        model, done.model, dims=sized.dims, inputs=sized.inputs, steps=steps
    )
    new = [node for node in done.model.nodes if node not in model.nodes]
    result = Frame(done.model, overlay=Overlay(marks=[Mark("New", palette.ADDED, new)]))
    frames = [Frame(model, table=_rewrites(history, []))]
    frames += [replace(result, table=_trials(steps[:count])) for count in range(1, len(steps) + 1)]
    outcome, last = f"{capitalized(verification.summary)}.", frames[-1]
    probes: list[Step] = []
    if verification.status == "different":
        number = first_wrong_step(history, verification, probes)
        for count, probe in enumerate(probes, start=1):
            frames.append(_after(history, cast(int, probe.state["number"]), probes[:count]))
        if number:
            culprit, last = history.steps[number - 1], _after(history, number, probes)
            outcome = f"Step {number}, by the rule {culprit.rule}, is to blame: {culprit.why}"
    caveat = "" if len(history) else "No rule changes this model, so it is compared with itself."
    return Animation([*steps, *probes, Step("verdict", outcome)], [*frames, last], outcome, caveat)


def _trials(steps: Sequence[Step]) -> Table:
    rows = [(trial_of(s).label, s.state["count"], s.action) for s in steps]
    return Table.log(("Inputs", "Sets", "Outputs"), rows)


def _rewrites(history: History, probes: Sequence[Step]) -> Table:
    found = {step.state["number"]: "wrong" if step.state["fails"] else "right" for step in probes}
    rows = [(n, step.rule, found.get(n, "?")) for n, step in enumerate(history.steps, start=1)]
    if len(rows) > _MOST_REWRITES_LISTED:
        rows = [row for row in rows if row[0] in found or row[0] in (1, len(rows))]
    return Table(("Step", "Rule", "The model after it"), rows)


def _after(history: History, number: int, probes: Sequence[Step]) -> Frame:
    model = history.model_at(number)
    marks, nodes = step_marks(history.steps[number - 1], model) if number else ([], [])
    return Frame(model, {}, Overlay(marks=marks), _rewrites(history, probes), nodes)


def decide(animation: Animation, done: int) -> Decision | None:
    """If the models agree on all inputs, every answer would be the same, so none is asked for."""
    if all(step.action != "different" for step in animation.steps):
        return None
    step = animation.steps[done]
    if step.action in _FINDINGS:
        label = trial_of(step).label
        question = f"The next inputs are: {label}. How do the outputs of the two models compare?"
        return Decision(question, _FINDINGS[step.action], _WHY_NOT)
    if step.action == "bisect":
        question = (
            f"The verifier rebuilds the model as it was after step {step.state['number']}, and "
            "runs it on the input that showed the fault. What does it find?"
        )
        rivals = dict.fromkeys(_VERDICTS.values(), "")
        return Decision(question, _VERDICTS[bool(step.state["fails"])], rivals)
    return None


def by_random_inputs() -> Marking:
    model = load("sample:threshold")
    rewritten, random = run(model, parse_rules(RULES)).model, np.random.default_rng(0)
    feeds = [_drawn(_input_shapes(model), random) for _ in range(_RANDOM_TRIES)]
    by_chance = compare_models(model, rewritten, inputs=feeds, in_process=True)
    found = verified(model, rewritten)
    missed = f"The random inputs show nothing. Their verdict is “{by_chance.summary}”."
    return replace(found, faults=[missed, *found.faults] if by_chance.equal else found.faults)


def _input_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    for port in model.required_inputs:
        is_fixed = port.shape is not None and all(isinstance(size, int) for size in port.shape)
        if port.dtype != dtypes.FLOAT or not is_fixed:
            raise InputError("in such an exercise every input must be float, with fixed sizes")
    return {port.name: cast(tuple[int, ...], port.shape) for port in model.required_inputs}


def _drawn(shapes: Mapping[str, tuple[int, ...]], random: np.random.Generator) -> Feed:
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def exercise(model: Model, rule_text: str = _ROUNDING_RULE) -> Exercise:
    """It is set only if the verifier has found an answer that can be typed."""
    rules = parse_rules(rule_text)
    done, shapes = run(model, rules), _input_shapes(model)
    require_few_questions(sum(map(math.prod, shapes.values())))
    found = first_difference(model, done.model)
    if not found or not all(np.isfinite(value).all() for value in trial_of(found).feed.values()):
        raise InputError("no number was found that exposes these rules, so there is no exercise")
    start = _drawn(shapes, np.random.default_rng(0))
    claims = " ".join(rule.summary for rule in rules if rule.name in done.history.counts)
    sides = ([spelt(each, node) for node in each.graph.nodes] for each in (model, done.model))
    return Exercise(
        f"Somebody has extended the optimizer, and says: “{claims}” Find an input on which the "
        "rewritten model gives another result.",
        Frame(model, table=Table(("Before", "After"), list(zip_longest(*sides, fillvalue="")))),
        [
            Real(name if values.size == 1 else f"{name}{list(index)}", round(float(value), 2))
            for name, values in start.items()
            for index, value in np.ndenumerate(values)
        ],
        partial(_mark, model, done.model, shapes),
    )


def _mark(
    model: Model, rewritten: Model, shapes: Mapping[str, tuple[int, ...]], answers: Answers
) -> Marking:
    numbers = iter(answers)
    feed = {
        name: np.fromiter(numbers, np.float32, math.prod(shape)).reshape(shape)
        for name, shape in shapes.items()
    }
    verification = compare_models(model, rewritten, inputs=feed)
    frame = Frame(model, table=both_outputs(model, rewritten, feed))
    if verification.status == "different":
        return Marking([], frame, "Both models ran on your input, and their outputs differ.")
    is_identical = not any(output.absolute for output in verification.outputs)
    found = "give the same result" if is_identical else "differ by no more than rounding explains"
    hint = "Look for a value at which a result jumps, and try the jumps one by one."
    return Marking([f"On this input the two models {found}. {hint}"], frame)


LESSON = Lesson(
    name="checking",
    title="Checking an optimizer",
    question="Does the optimized model still compute the same?",
    builds_on={"rewriting": "rules, and the steps of a run", "shapes": "a rewrite that went wrong"},
    problem="""
Rules are written by people, and some are wrong. These four have each rewritten this graph once:

| Rule | Looks for | Puts there |
|---|---|---|
| cancel | −(−x) | x |
| third | x / 3 | x · 0.33333334 |
| not-above | not (a > b) | a < b |
| subtract | a + (−b) | a − b |

A **verifier** runs the model before and after on the same inputs, and compares the outputs. It
must forgive **rounding**, since floats keep only about seven digits. And it must choose its inputs
well: one **counterexample** proves a rule wrong, but no number of good runs proves it right.

`Where` gives `c` where `x` is not above 1.5, and else 1.5. Which rule is wrong, and on what input?
""",
    sample="threshold",
    method="""
Try random inputs of several kinds. Then try **edge cases**: the constants that the graph compares
with, and NaN, the float that is "not a number". If the outputs differ, **bisect**: test the model
as it was halfway through the rewrites, and go on in the half that holds the fault.
""",
    play=play,
    play_sample=play_sample,
    play_realistic=play_realistic,
    decide=decide,
    credit="""
Running two programs against each other is called **differential testing**. Graphwright does it to
every model that it optimizes, before the file is written.
""",
    temptation="""
**Try a great many random inputs.** If a thousand agree, surely the rules are right?

The rule `not-above` is wrong where `x` is exactly 1.5, and a random float almost never is. Real
data often is: it has been clipped, rounded or typed in. More random inputs hardly help. The
verifier has to read the graph, and aim at the values where its behaviour changes.
""",
    give_in=by_random_inputs,
    realistic_sample="transformer",
    in_practice="""
To the built-in rules, which the command runs, we have added one from the textbook: Softmax(x) is
exp(x) divided by the sum of exp(x) over its row. This language model's **mask** hides a word by
adding a huge negative number to its x. On which inputs does the new rule fail?
""",
    command=("optimize", "-o", "optimized.onnx"),
    exercise=exercise,
    exercise_graph="""
to_multiple_of_four (float[1] x) => (float[1] y)
<float four = {4}, float half = {0.5}>
{
  [t] t = Div(x, four)
  [u] u = Add(t, half)
  [v] v = Floor(u)
  [y] y = Mul(v, four)
}
""",
)
