"""`graphwright recompute`."""

from typing import Any, get_args

import click

from graphwright.cli.options import json_option, output_option, size_options, write_options
from graphwright.cli.output import print_json, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.megengine import SEED
from graphwright.passes.recompute.recompute import recompute
from graphwright.passes.recompute.result import RecomputeResult, Strategy
from graphwright.passes.recompute.study import BudgetError
from graphwright.views.amounts import format_seconds, or_unknown

_LEAST_TELLING_RATIO = 1.1


def _parse_share(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise click.BadParameter(f"{text!r} should read like 30% or 0.3") from None


@click.command("recompute")
@click.argument("model")
@output_option()
@click.option(
    "--budget", metavar="SIZE", help="The real peak to fit, such as 300MiB. It is measured."
)
@click.option("--tensor-budget", metavar="SIZE", help="A limit on the predicted tensors alone.")
@click.option(
    "--extra-compute",
    metavar="SHARE",
    callback=_parse_share,
    help="With no budget, how many more FLOPs to spend on a lower peak (30%).",
)
@click.option(
    "--strategy",
    type=click.Choice(get_args(Strategy), case_sensitive=False),
    default="graphwright",
    help="Our planner (the default), or MegEngine's search over split points.",
)
@click.option("--keep", multiple=True, metavar="TENSOR", help="Never make this tensor twice.")
@click.option(
    "--anchors", is_flag=True, help="Keep part of the saving under default runtime settings too."
)
@click.option("--measure", is_flag=True, help="Also measure both models' real peak and time.")
@click.option("--threshold-tries", default=10, metavar="K", help="MegEngine: thresholds (10).")
@click.option("--generations", default=0, metavar="N", help="MegEngine: genetic rounds (0).")
@click.option("--pool-size", default=20, metavar="N", help="MegEngine: plans in each round (20).")
@click.option(
    "--endpoint",
    "endpoints",
    multiple=True,
    metavar="TENSOR",
    help="MegEngine: thresholds cut only after these tensors.",
)
@click.option("--seed", default=SEED, metavar="N", help=f"Of both searches ({SEED}).")
@size_options
@write_options
@json_option
def command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Trade compute for memory: free tensors early, and make them again when they are needed."""
    try:
        with showing_progress():
            result = recompute(model, output, **options)
    except BudgetError as error:
        if as_json:
            print_json(error.to_json())
        raise
    if as_json:
        print_json(result.to_json())
        return
    _print_plan(result)
    print_verification(result.verification)
    say(f"Wrote {output}. Load it with graphwright.open_session({output!r}), or else with:")
    say()
    for line in result.snippet(output).splitlines():
        say(f"    {line}".rstrip())


def _describe_saving(before: int, after: int) -> str:
    peaks = f"{format_bytes(before)} -> {format_bytes(after)}"
    if after and before / after >= _LEAST_TELLING_RATIO:
        return f"{peaks}, {before / after:.1f} times lower"
    return f"{peaks}, {format_bytes(before - after)} less"


def _print_plan(result: RecomputeResult) -> None:
    before, after = result.peak_before_bytes, result.peak_after_bytes
    name = result.original.name
    if after < before:
        say(f"{name}: predicted peak {_describe_saving(before, after)}")
        copies = f"{result.extra_compute:.1%} more FLOPs; nodes copied: {len(result.copies):,}"
        say(f"  cost      {copies if result.copies else 'none: reordering was enough'}")
    elif result.limit_bytes is not None:
        say(f"{name}: no change is needed; the predicted peak is {format_bytes(after)}")
    else:
        say(f"{name}: no gain; the predicted peak stays at {format_bytes(after)}")
    if result.budget_verdict:
        say(f"  budget    {result.budget_verdict}")
    say(f"  peak      {result.peak.describe()}")
    arenas = (format_bytes(arena.bytes) for arena in (result.arena_before, result.arena_after))
    say(f"  arena     {' -> '.join(arenas)} predicted, with the runtime's gaps between tensors")
    inputs, weights = format_bytes(result.input_bytes), format_bytes(result.weight_bytes)
    say(f"  besides   {inputs} of inputs and {weights} of weights")
    if result.sizes.symbols:
        say(f"  at        {result.sizes.describe()}")
    if result.measured:
        both = result.measured.before, result.measured.after
        peaks = " -> ".join(or_unknown(run.peak_bytes, format_bytes) for run in both)
        times = " -> ".join(format_seconds(run.seconds) for run in both)
        say(f"  measured  peak {peaks}, time {times} (both under the plan's settings)")
    for note in result.notes:
        say(f"  note      {note}")
