"""Finds a plan whose measured peak in ONNX Runtime fits a budget.

A plan's tensors are known to the byte, and the arena's gaps are predicted. The kernels' own memory
and the runtime's code come on top, and only a run can tell those.
"""

from dataclasses import replace

from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.arena import best_arena
from graphwright.passes.recompute.measure import measure
from graphwright.passes.recompute.peak import explain_peak
from graphwright.passes.recompute.problem import Plan
from graphwright.passes.recompute.result import RecomputeResult, Strategy
from graphwright.passes.recompute.study import (
    BudgetError,
    Study,
    over_budget,
    planned_feed,
    result_of,
    search,
)
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.resident import can_measure_peak
from graphwright.runtime.session import RunError

_MOST_MEASUREMENTS = 6
_NOISE_BYTES, _NOISE_SHARE = 256 << 10, 0.01
"""Left free, since the peak differs a little from one process to the next."""


def fit_budget(
    study: Study,
    strategy: Strategy,
    budget: int,
    *,
    anchors: bool = False,
    record: bool = False,
    inputs: Inputs = (),
) -> RecomputeResult:
    """Measures plans from the cheapest on. Each miss corrects the prediction for the next."""
    problem = study.problem
    outcome = search(study, strategy, budget)
    if outcome.plan.peak > budget:
        raise over_budget(study, budget, explain_peak(problem, outcome.plan.schedule))
    if obstacle := _obstacle(study):
        raise _unconfirmed(study, budget, outcome.plan, obstacle)
    candidates = {plan for plan in (outcome.plan, *outcome.frontier) if plan.peak <= budget}
    arenas = {plan: best_arena(problem, plan).bytes for plan in candidates}
    leanest = min(candidates, key=lambda plan: (arenas[plan], plan.cost, plan.schedule))
    waiting = sorted(candidates, key=lambda plan: (plan.cost, plan.peak, plan.schedule))
    peaks: dict[Plan, int] = {}
    try:
        feed = planned_feed(study.original, study.sizes, inputs)
        while leanest not in peaks:
            beyond_arena = min((peak - arenas[plan] for plan, peak in peaks.items()), default=0)
            hopeful = (p for p in waiting if _with_noise(arenas[p] + beyond_arena) <= budget)
            plan = next(hopeful, leanest) if len(peaks) + 1 < _MOST_MEASUREMENTS else leanest
            waiting.remove(plan)
            report_progress(f"Measuring a plan of {format_bytes(plan.peak)}")
            result = result_of(study, strategy, replace(outcome, plan=plan), anchors=anchors)
            run = measure(result.model, feed, "planned", result.arena_after.shape)
            peaks[plan] = (run.peak_bytes or 0) + (study.other_data_bytes or 0)
            if _with_noise(peaks[plan]) <= budget:
                steps = _story(study, strategy, plan) if record else ()
                return replace(
                    result,
                    budget_bytes=budget,
                    measured_peak_bytes=run.peak_bytes,
                    search_steps=steps,
                )
    except RunError as error:
        raise _unconfirmed(study, budget, outcome.plan, f"it does not run: {error}") from error
    raise _missed(study, budget, leanest, peaks[leanest])


def _with_noise(peak: int) -> int:
    return peak + _NOISE_BYTES + int(peak * _NOISE_SHARE)


def _obstacle(study: Study) -> str | None:
    if study.other_data_bytes is None:
        return "the data decides some of its sizes, so one run does not tell the peak of another"
    return None if can_measure_peak() else "a peak can be measured only on Linux with glibc"


def _story(study: Study, strategy: Strategy, plan: Plan) -> tuple[Step, ...]:
    if strategy == "graphwright":
        return tuple(study.planner.story_of(plan))
    steps: list[Step] = []
    search(study, strategy, plan.peak, steps=steps)
    return tuple(steps)


def _unconfirmed(study: Study, budget: int, plan: Plan, why: str) -> BudgetError:
    message = (
        f"cannot confirm that {study.original.name} fits in {format_bytes(budget)}: {why}; "
        "--tensor-budget plans by the predicted tensors alone"
    )
    return over_budget(study, budget, explain_peak(study.problem, plan.schedule), message)


def _missed(study: Study, budget: int, plan: Plan, measured: int) -> BudgetError:
    # Twice, so that a second measurement of the same plan fits what is offered.
    enough = _with_noise(_with_noise(measured))
    peak = explain_peak(study.problem, plan.schedule)
    message = (
        f"no plan fits in {format_bytes(budget)}; the leanest peaks at {format_bytes(measured)} in "
        f"ONNX Runtime and needs a budget of {format_bytes(enough)} ({enough} bytes); "
        f"its tensors take {format_bytes(peak.bytes)}, {peak.describe()}"
    )
    error = over_budget(study, budget, peak, message)
    error.least_bytes = enough
    return error
