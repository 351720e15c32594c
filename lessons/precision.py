"""Precision: the cut in depth that keeps least of a model in float."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from graphwright.analysis.sized import SizedModel
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking, in_words
from graphwright.lessons.prediction import Decision
from graphwright.passes.precision.bisection import Cut, verdict
from graphwright.passes.precision.check import check_best_cut
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.precision import describe_candidate, precision_overlay, step_nodes
from graphwright.views.precision_charts import depth_chart

_SAMPLES = 10
_RATIO = 0.7
_MOST_SCANNED_BYTES = 1 << 20
"""The whole curve takes a run at every depth, which only a small model can afford."""
_EXERCISE_SHARE = 0.8
"""The exercise's limit, as a share of the error with everything in 8 bits."""
_HEADERS = ("Float up to depth", "Error", "Limit", "The answer is")


def _is_scanned(model: Model) -> bool:
    return model.stored_bytes <= _MOST_SCANNED_BYTES


def _search(sized: SizedModel) -> QuantizeResult:
    """By size, which unlike latency is the same on every machine."""
    step = Quantize(
        dims=sized.dims,
        inputs=sized.inputs,
        generated_data=True,
        max_samples=_SAMPLES,
        ratio=_RATIO,
        objective="size",
        search="depth",
        side="front",
        scan=_is_scanned(sized.model),
    )
    return step.run(sized.model)


def _cuts(result: QuantizeResult) -> dict[int, Cut]:
    ordered = sorted(result.outcome.cuts, key=lambda cut: cut.depth)
    return {cut.depth: cut for cut in ordered}


def _frame(result: QuantizeResult, bare: Frame, low: frozenset[int]) -> Frame:
    """A node that the optimizer merged into several layers shows the depth of the last."""
    by_depth = sorted(result.outcome.depths.items(), key=lambda item: item[1])
    notes = {
        node: f"depth {depth}" for unit, depth in by_depth for node in result.originals([unit])
    }
    return replace(bare, overlay=replace(precision_overlay(result, low), notes=notes))


def _row(step: Step, limit: float) -> tuple[object, ...]:
    state: dict[str, Any] = dict(step.state)
    outcome = "within" if state["error"] <= limit else "above"
    interval = f"over {state['failing']}, at most {state['passing']}"
    return state["depth"], format_error(state["error"]), outcome, interval


def play(sized: SizedModel) -> Animation:
    result, bare = _search(sized), Frame(sized.model)
    steps = [step for step in result.outcome.steps if step.action == "cut"]
    rows = [_row(step, result.outcome.limit) for step in steps]
    frames = [replace(_frame(result, bare, frozenset()), chart=partial(depth_chart, result, ()))]
    for done, step in enumerate(steps, start=1):
        state: dict[str, Any] = dict(step.state)
        frames.append(
            replace(
                _frame(result, bare, state["low"]),
                table=Table.log(_HEADERS, rows[:done]),
                nodes=step_nodes(result, step),
                chart=partial(depth_chart, result, steps[:done]),
            )
        )
    found = result.chosen
    outcome = f"With {describe_candidate(result, found)}, {result.verdict_on(found)}."
    steps.append(Step("choose", outcome))
    frames.append(replace(frames[-1], overlay=_frame(result, bare, found.low).overlay))
    if not _is_scanned(sized.model):
        # The curve then has only the search's own points, which would show its steps in advance.
        frames[:-1] = [replace(frame, chart=None) for frame in frames[:-1]]
    caveat = "" if steps[1:] else "This model leaves no range of depths to search."
    return Animation(steps, frames, outcome, caveat)


def decide(animation: Animation, done: int) -> Decision | None:
    if not done or animation.steps[done].action != "cut":
        return None
    last: dict[str, Any] = dict(animation.steps[done - 1].state)
    depth, failing, passing = last["depth"], last["failing"], last["passing"]
    taken = cast(int, animation.steps[done].state["depth"])
    known = "The measurements so far have ruled that depth out."
    rivals = {str(2 * depth - taken): known}
    rivals |= dict.fromkeys(map(str, (failing + 1, passing - 1)), "That does not halve the range.")
    rivals[str(depth)] = "That depth has just been measured."
    question = "Up to which depth does the search keep float next? It rounds the middle down."
    return Decision(question, str(taken), rivals)


def _judge(result: QuantizeResult, limit: float, depth: int) -> Marking:
    model, cuts = result.original, _cuts(result)
    errors = {each: cut.error for each, cut in cuts.items()}
    faults = in_words(model, check_best_cut(errors, limit, "front", depth))
    frame = _frame(result, Frame(model), cuts[depth].low)
    praise = f"Here {verdict(errors[depth], limit)}. No smaller depth keeps within it."
    # One earlier cut is reason enough. The last one gives the least away.
    return Marking(faults[:1] if errors[depth] > limit else faults[-1:], frame, praise)


def by_lowering_everything() -> Marking:
    result = _search(SizedModel(load("sample:sensitive_layer")))
    judged = _judge(result, result.outcome.limit, 0)
    return replace(judged, frame=replace(judged.frame, chart=partial(depth_chart, result, ())))


def exercise(model: Model) -> Exercise:
    result = _search(SizedModel(model))
    cuts = _cuts(result)
    limit = _EXERCISE_SHARE * cuts[0].error
    return Exercise(
        f"All in 8 bits, the error is {format_error(cuts[0].error)}; the limit is "
        f"{limit:.3g}. Find the least depth up to which the layers must stay in float to keep "
        "within it. Each check tells you one measurement: how few do you need?",
        _frame(result, Frame(model), cuts[0].low),
        [Choice("Keep float up to depth", list(map(str, cuts)))],
        partial(_mark, result, limit),
    )


def _mark(result: QuantizeResult, limit: float, answers: Answers) -> Marking:
    return _judge(result, limit, int(answers[0]))


LESSON = Lesson(
    name="precision",
    title="Precision",
    question="How much of a model can be 8-bit?",
    builds_on={"depth": "a number for each layer", "checking": "measuring error, and bisection"},
    problem="""
A float takes 32 bits. **Quantizing** a layer stores its numbers in 8 bits, a quarter of the room,
but leaves only 256 levels for all the values of a tensor. Most layers hardly notice. Some do.

The **error** is how far the model's output then lies from the original's. Our **target** here is
70% of the error with everything in 8 bits. The search keeps to a somewhat lower **limit**, which
leaves a margin for inputs that it has not seen. Which layers must stay in float?

With n layers there are 2ⁿ choices, and judging one means running the model on sample inputs. We
can afford only a handful of runs.
""",
    sample="sensitive_layer",
    method="""
Keep the front of the model in float, or *precise*, **up to one depth**: the **cut**. Quantize the
rest. Now there is one number to find, and the error mostly falls as it grows. So **bisect**: try
the middle between a depth that fails and one that passes. The search knows only the numbered
points; on a small model, the blue curve is measured for you to see. At the end, samples that were
**held out** of the search test the target.
""",
    play=play,
    decide=decide,
    credit="""
From the compiler **Samsung ONE**, which bisects over depth to choose between 8 and 16 bits.
""",
    temptation="""
**Quantize everything.** Rounding errors are small, and ought to average out.

But one column of the second layer's output is forty times as large as the others. The 256 levels
must stretch to cover it, which leaves the other columns a handful each. That one tensor causes
most of the error: see where the curve drops.
""",
    give_in=by_lowering_everything,
    realistic_sample="transformer",
    in_practice="""
In a deeper network the halving pays: a few runs find the cut. The curve need not fall at every
step, though, so the answer is always a cut that was measured, and never one that was inferred.
""",
    command=(
        *("quantize", "-o", "mixed.onnx", "--generated-data", "--objective", "size"),
        *("--search", "depth", "--side", "front", "--max-samples", str(_SAMPLES)),
        *("--ratio", str(_RATIO)),
    ),
    realistic_flags=("--scan",),
    exercise=exercise,
    exercise_graph="sample:residual_cnn",
)
