"""Recomputation: free a tensor early, and make it again when it is needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from graphwright.analysis.sized import SizedModel
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import counted, format_bytes
from graphwright.lessons.lesson import Answers, Exercise, Lesson, Marking, Several, in_words
from graphwright.lessons.prediction import Decision
from graphwright.passes.recompute.blocks import Splits, plan_for_splits
from graphwright.passes.recompute.check import check_schedule
from graphwright.passes.recompute.megengine import SearchOptions, plan_like_megengine
from graphwright.passes.recompute.narration import describe_plan, plan_step
from graphwright.passes.recompute.problem import Plan, Problem, plan_of, unchanged
from graphwright.passes.recompute.study import Study, study_model
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.recompute import live_chart, load_of, split_nodes, step_overlay
from graphwright.views.text import visible

_GENERATIONS = 6
_MOST_NAMED = 4
_HEADERS = ("Split after", "Peak", "Copies")


def _study(sized: SizedModel) -> Study:
    study = study_model(sized, SearchOptions(generations=_GENERATIONS))
    if len(study.problem.tasks) < 2:
        raise InputError("this graph has too few nodes to recompute any")
    return study


def _frame(study: Study, bare: Frame, step: Step, budget: int | None = None) -> Frame:
    problem, plan = study.problem, cast(Plan, step.state["plan"])
    splits = split_nodes(problem, step)
    loads = {"Keeping everything": load_of(problem, unchanged(problem))}
    loads["This plan"] = load_of(problem, plan)
    chart = partial(live_chart, loads, study.model, budget)
    return replace(bare, overlay=step_overlay(problem, step), nodes=splits[:1], chart=chart)


def _row(problem: Problem, step: Step) -> tuple[object, ...]:
    plan, splits = cast(Plan, step.state["plan"]), cast(Splits, step.state["splits"])
    labels = [visible(problem.tasks[index].label, 16) for index in splits[:-1]]
    more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
    return ", ".join(labels[:_MOST_NAMED]) + more or "–", format_bytes(plan.peak), len(plan.copies)


def play(sized: SizedModel) -> Animation:
    study, steps = _study(sized), list[Step]()
    problem, bare = study.problem, Frame(study.model)
    plan = plan_like_megengine(problem, None, study.options, steps).plan
    rows = [_row(problem, step) for step in steps]
    before = {"Keeping everything": load_of(problem, unchanged(problem))}
    frames = [replace(bare, chart=partial(live_chart, before, study.model, None))]
    for done, step in enumerate(steps, start=1):
        frames.append(
            replace(_frame(study, bare, step), table=Table.log(_HEADERS, rows[:done], latest=6))
        )
    outcome = f"From {format_bytes(unchanged(problem).peak)} to {describe_plan(problem, plan)}."
    caveat = (
        "No split lowers this model's peak. Recomputation pays where tensors wait a long time for "
        "their readers, as in a training step."
    )
    return Animation(steps, frames, outcome, "" if plan.peak < unchanged(problem).peak else caveat)


def decide(animation: Animation, done: int) -> Decision | None:
    """The genetic search draws at random, so only a threshold can be predicted."""
    step = animation.steps[done]
    if step.action != "threshold":
        return None
    best = min(cast(Plan, each.state["plan"]).peak for each in animation.steps[:done])
    peak, splits = cast(Plan, step.state["plan"]).peak, cast(Splits, step.state["splits"])
    table = animation.frames[done + 1].table
    assert table
    question = (
        f"The search tries {counted(len(splits), 'block')} next, split after {table.rows[-1][0]}. "
        f"How does the peak compare with the best so far, {format_bytes(best)}?"
    )
    taken = "It is the same" if peak == best else "It is lower" if peak < best else "It is higher"
    why = "Count the tensors that are kept, and those that the largest block makes again."
    return Decision(
        question, taken, dict.fromkeys(("It is lower", "It is the same", "It is higher"), why)
    )


def _lowest_peak(study: Study) -> int:
    return plan_like_megengine(study.problem, None, study.options).plan.peak


def _judge(study: Study, plan: Plan, splits: Splits, budget: int) -> Marking:
    problem = study.problem
    step = plan_step(problem, "answer", "This gives", plan, splits=splits)
    faults = in_words(study.model, check_schedule(problem, plan.schedule, budget))[:1]
    frame = _frame(study, Frame(study.model), step, budget)
    return Marking([step.sentence, *faults] if faults else [], frame, step.sentence)


def by_repeating_the_forward_pass() -> Marking:
    study = _study(SizedModel(load("sample:checkpoints")))
    count = len(study.problem.tasks)
    forward, turn = range(count // 2), count // 2
    schedule = [*forward, turn, *forward[:-1], *range(turn + 1, count)]
    return _judge(study, plan_of(study.problem, schedule), (count - 1,), _lowest_peak(study))


def exercise(model: Model) -> Exercise:
    study = _study(SizedModel(model))
    budget, labels = _lowest_peak(study), [task.label for task in study.problem.tasks[:-1]]
    start = unchanged(study.problem).peak
    if budget == start:
        raise InputError("no split points lower this graph's peak, so it makes no exercise")
    return Exercise(
        f"Keeping everything takes {format_bytes(start)}. Cut the nodes into blocks so that the "
        f"peak falls to {format_bytes(budget)}. A block's last tensor is kept, and so is any that "
        "the very next block reads. The others are freed and made again, so you need three blocks "
        "or more.",
        Frame(study.model),
        [Several("End a block after", labels)],
        partial(_mark, study, labels, budget),
    )


def _mark(study: Study, labels: Sequence[str], budget: int, answers: Answers) -> Marking:
    splits = (*sorted(map(labels.index, answers[0])), len(labels))
    return _judge(study, plan_for_splits(study.problem, splits), splits, budget)


LESSON = Lesson(
    name="recomputation",
    title="Recomputation",
    question="What is worth computing twice, to save memory?",
    builds_on={"memory": "how long a tensor is in use", "subexpressions": "the reverse trade"},
    problem="""
To train a network, we run it **forward** to its result, and then **backward** to learn how each
layer should change. Each step backward reads a tensor from the way forward: here `g7` reads `a7`,
and so on down to `g1`, which reads `a1`.

So all of them are in memory at the turn. These tensors are 1 MiB each, and the **peak**, the most
memory in use at one time, is 9 MiB.

But `a1` need not sit there all that time. It could be freed, and **computed again** just before
`g1`. Which tensors should we keep as **checkpoints**, and which should we make twice?
""",
    sample="checkpoints",
    method="""
Cut the running order into **blocks**. Keep each block's last tensor, and any that the very next
block reads. Free the others, and make them again from the checkpoint before. A node that runs again
is a **copy**, and costs more **FLOPs**, or arithmetic operations. Try one **threshold** after
another for a block's bytes. Then a **genetic** search mixes the best cuts, and changes them at
random.
""",
    play=play,
    decide=decide,
    credit="""
From **MegEngine**'s sublinear memory optimizer, which builds on Chen, Xu, Zhang and Guestrin,
*Training Deep Nets with Sublinear Memory Cost*, 2016.
""",
    temptation="""
**Keep nothing.** Free each tensor on the way forward, and run the forward pass again when the
backward pass needs it.

The second run makes `a1` to `a7` at one go, and every one of them must wait for its reader. We
pay for almost a whole extra pass, and the peak has only moved. Checkpoints are what lets us bring
the tensors back *a few at a time*.
""",
    give_in=by_repeating_the_forward_pass,
    realistic_sample="training_step",
    in_practice="""
This is a real training step for twelve layers. Small blocks keep too many checkpoints, and large
ones bring too much back at once. The best lies in between: for n layers, blocks of about √n layers
need memory for about 2√n tensors.
""",
    command=("recompute", "-o", "lean.onnx", "--strategy", "megengine", "--generations", "6"),
    exercise=exercise,
    exercise_graph="""
seven_layers (float[512,512] x) => (float[512,512] g1) {
  [a1] a1 = Sin(x)       [a2] a2 = Sin(a1)      [a3] a3 = Sin(a2)      [a4] a4 = Sin(a3)
  [a5] a5 = Sin(a4)      [a6] a6 = Sin(a5)      [a7] a7 = Sin(a6)      [g7] g7 = Cos(a7)
  [g6] g6 = Mul(g7, a6)  [g5] g5 = Mul(g6, a5)  [g4] g4 = Mul(g5, a4)  [g3] g3 = Mul(g4, a3)
  [g2] g2 = Mul(g3, a2)  [g1] g1 = Mul(g2, a1)
}
""",
)
