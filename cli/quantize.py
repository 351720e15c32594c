"""`graphwright quantize`."""

from collections import Counter
from collections.abc import Callable
from typing import Any, get_args

import click

from graphwright.cli.options import json_option, output_option, size_options, target_option
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.errors import CheckError
from graphwright.core.io.save import ExternalData
from graphwright.core.units import format_bytes
from graphwright.passes.precision import goal
from graphwright.passes.precision.metrics import METRIC_NAMES, Metric, format_error
from graphwright.passes.precision.quantize import quantize
from graphwright.passes.precision.result import QuantizeResult
from graphwright.views.amounts import format_seconds
from graphwright.views.precision import describe_candidate, landmarks, speed_up


def _choice(flag: str, kind: Any, explanation: str, *, is_set: bool = True) -> Callable[[Any], Any]:
    """The first choice is the default."""
    choices = get_args(kind)
    return click.option(
        flag,
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0] if is_set else None,
        show_default=is_set,
        help=explanation,
    )


@click.command("quantize")
@click.argument("model")
@output_option()
@click.option(
    "--data",
    metavar="PATH",
    help="Real inputs: an .npz or .npy of stacked samples, a folder of one file for each sample, "
    "or test_data_set_N folders.",
)
@click.option("--generated-data", is_flag=True, help="Demonstrate on random inputs instead.")
@click.option(
    "--ratio",
    type=float,
    metavar="R",
    help="The target, from 0 (the error at the high precision) to 1 (at the low).  [default: 0.5]",
)
@click.option("--max-error", type=float, metavar="E", help="The target as a number.")
@_choice("--metric", Metric, "Relative L2 error, mean absolute error, or top-1 disagreement.")
@_choice("--high", goal.High, "The precision of the nodes that stay precise.")
@_choice("--low", goal.Low, "The precision of the others. float16 needs no data.")
@_choice("--objective", goal.Objective, "By default latency; size for float16.", is_set=False)
@target_option
@_choice("--search", goal.Reach, "Go on to single nodes, or stop at the best depth cut.")
@_choice("--side", goal.SideChoice, "Which side of a depth cut stays precise.")
@click.option("--scan", is_flag=True, help="Also measure the other depth cuts.")
@click.option(
    "--pin-high",
    multiple=True,
    metavar="NODE",
    help="Keep a node precise, by its name, its index or its operator.",
)
@click.option("--pin-low", multiple=True, metavar="NODE", help="Lower a node in every candidate.")
@click.option(
    "--max-evaluations",
    default=goal.DEFAULT_EVALUATIONS,
    show_default=True,
    help="The most models to build and run.",
)
@click.option(
    "--max-samples",
    default=goal.DEFAULT_SAMPLES,
    show_default=True,
    help="The most samples to use.",
)
@click.option("--candidate", type=int, metavar="N", help="Write this candidate, not the best.")
@click.option("--optimize/--no-optimize", default=True, help="Optimize first (the default).")
@click.option("--freeze-weights", is_flag=True, help="Make overridable weights constants.")
@click.option(
    "--reduce-range/--full-range",
    default=None,
    help="7-bit weights (the default) are right on every CPU; 8-bit ones need VNNI on x86.",
)
@click.option("--threads", default=1, show_default=True, help="Threads to measure latency with.")
@size_options
@_choice("--external-data", ExternalData, "Whether weights go in a file of their own.")
@json_option
def command(
    model: str,
    output: str,
    data: str | None,
    inputs: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Find the fastest mix of 8-bit, or float16, and float within an error budget."""
    if data is not None and inputs:
        raise click.UsageError("give the samples by --data or by --inputs, not by both")
    with showing_progress():
        result = quantize(model, output, data=inputs or data, **options)
    is_written = result.met or options["candidate"] is not None
    if as_json:
        print_json({**result.to_json(), "output": output if is_written else None})
    else:
        _print_result(result)
        if is_written:
            say(f"Wrote {output}, which has these errors when reloaded.")
    if not result.met:
        ending = "" if is_written else "; nothing was written"
        raise CheckError(result.verdict(result.chosen) + ending)


def _print_result(result: QuantizeResult) -> None:
    outcome, counts = result.outcome, Counter(result.precisions().values())
    mix = ", ".join(f"{count:,} {precision}" for precision, count in counts.most_common())
    say(f"{result.lineage.original.name}: {describe_candidate(result, result.chosen)}")
    say(f"  nodes    {mix}")
    say(f"  target   {METRIC_NAMES[result.goal.metric]} of at most {result.target:.3g}")
    say(f"  verdict  {result.verdict(result.chosen)}")
    say(f"  data     {result.samples.describe()}")
    say(f"  search   {outcome.evaluations} evaluations, {outcome.bisection_evaluations} to bisect")
    say(f"  latency  {result.latency_label}")
    say()
    original = format_seconds(result.original_latency), "1.00×", format_bytes(result.original_size)
    print_table(
        ["Model", "Error", "Held out", "Latency", "Speed", "Size"],
        [("original", "0", "0", *original)]
        + [
            (
                f"{name} (candidate {each.number})",
                format_error(each.error),
                "-" if each.held_out_error is None else format_error(each.held_out_error),
                "-" if each.failure else format_seconds(each.latency),
                speed_up(result, each),
                format_bytes(each.size),
            )
            for name, each in landmarks(result).items()
        ],
    )
    say()
    for note in result.notes:
        say(note)
