"""`graphwright quantize`."""

import math
from collections import Counter

from graphwright.cli.output import print_table, say
from graphwright.cli.passes import command_of
from graphwright.core.units import counted, format_bytes, format_seconds
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error, metric_name
from graphwright.views.precision import describe_candidate, landmarks, speed_up


def _print_result(result: QuantizeResult) -> None:
    outcome, counts = result.outcome, Counter(result.precisions().values())
    mix = ", ".join(f"{count:,} {precision}" for precision, count in counts.most_common())
    say(f"{result.original.name}: {describe_candidate(result, result.chosen)}")
    say(f"  nodes    {mix}")
    if not result.samples.used:
        say(
            f"  size     {format_bytes(result.original_size)} to {format_bytes(result.chosen.size)}"
        )
        say()
        return
    if math.isfinite(result.target):
        say(f"  target   {metric_name(result.goal.metric)} of at most {result.target:.3g}")
    say(f"  data     {result.samples.describe()}")
    bisecting = f", {outcome.bisection_evaluations} to bisect" if outcome.cuts else ""
    say(f"  search   {counted(outcome.evaluations, 'evaluation')}{bisecting}")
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


command = command_of(Quantize, _print_result, logs_progress=True)
