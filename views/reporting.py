"""Gathers all that can be said of two models into one HTML report."""

from collections.abc import Sequence

from graphwright.analysis.diff import find_difference
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.summary import Info, summarize
from graphwright.core.errors import GraphwrightError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.core.units import capitalized
from graphwright.passes.contract import Pass, R, Verdict
from graphwright.runtime.compare.interface import interface_changes
from graphwright.runtime.compare.models import Verification, compare_models
from graphwright.runtime.inputs.sizes import Dims, Shapes, describe_symbols, symbol_names
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.timing import Timing, time_models
from graphwright.views.comparison import (
    PLAIN_GRAPH,
    counted_figures,
    describe_timing,
    timed_figures,
    timing_doubts,
)
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.report import Report, report_html

_TIMING_SECONDS = 1.0


def report_of(step: Pass[R], result: R) -> str:
    """What a pass's `report` option writes."""
    return make_report(
        result.original,
        result.model,
        verification=result.verification,
        verdict=None if step.keeps_results else result.verdict,
        timings=None if step.keeps_results else (),
        steps=GroupedHistory(result.history).played,
        **step.sizes,
    )


def make_report(
    before: Model,
    after: Model,
    *,
    title: str | None = None,
    verification: Verification | None = None,
    verdict: Verdict | None = None,
    timings: Sequence[Timing] | None = None,
    steps: Sequence[Step] = (),
    commands: Sequence[str] = (),
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
) -> str:
    """The two are verified and timed here, unless the results are given."""
    if verification is None and (before.is_plain or after.is_plain):
        verification = PLAIN_GRAPH
    elif verification is None:
        verification = compare_models(before, after, dims=dims, shapes=shapes, inputs=inputs)
    summaries = summarize_both(before, after, dims=dims, shapes=shapes, inputs=inputs)
    figures, notes = counted_figures(*summaries), []
    if sizes := describe_symbols(summaries[0].sizes.symbols):
        notes.append(f"FLOPs are for one run at {sizes}.")
    if timings is None and verification.trials and not verification.interface:
        try:
            timings = time_models(
                [before, after], dims=dims, shapes=shapes, inputs=inputs, seconds=_TIMING_SECONDS
            )
        except GraphwrightError as error:
            notes.append(f"The two could not be timed: {error}")
    if timings:
        figures += timed_figures(timings)
        notes.append(describe_timing(timings[0]))
        notes += (f"{capitalized(doubt)}." for doubt in timing_doubts(timings))
    difference = find_difference(before, after)
    report_progress("Drawing the report")
    names = " → ".join(dict.fromkeys([before.name, after.name]))
    parts = difference, verification, figures, notes, steps, commands, verdict
    return report_html(Report(title or names, before, after, *parts))


def summarize_both(
    before: Model, after: Model, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()
) -> tuple[Info, Info]:
    """At the same sizes, as far as the second has kept the axes and inputs of the first."""
    first = summarize(SizedModel(before, dims, shapes, inputs, run="if quick"))
    if not interface_changes(before, after, first.sizes):
        return first, summarize(SizedModel(after, None, first.sizes.shapes, inputs, run="if quick"))
    kept = {n: size for n, size in first.sizes.symbols.items() if n in symbol_names(after)}
    return first, summarize(SizedModel(after, kept, run="if quick"))
