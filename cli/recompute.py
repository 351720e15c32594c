"""`graphwright recompute`."""

from graphwright.cli.output import say
from graphwright.cli.passes import command_of
from graphwright.core.units import format_bytes, format_seconds
from graphwright.passes.recompute.recompute import Recompute
from graphwright.passes.recompute.result import RecomputeResult
from graphwright.views.amounts import or_unknown

_LEAST_TELLING_RATIO = 1.1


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


def _print_usage(result: RecomputeResult, output: str) -> None:
    say(f"Load it with graphwright.open_session({output!r}), or else with:")
    say()
    for line in result.snippet(output).splitlines():
        say(f"    {line}".rstrip())


command = command_of(Recompute, _print_plan, _print_usage)
