"""Options and lines that `streams`, `memory` and `allocate` share."""

from collections.abc import Callable

import click

from graphwright.analysis.memory.plan import describe_gap
from graphwright.cli.options import Command
from graphwright.cli.output import say
from graphwright.core.units import format_bytes


def _parse_count(_: click.Context, __: click.Parameter, text: str) -> int | None:
    if text.strip().lower() == "max":
        return None
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} should be a whole number, or max") from None


def streams_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--streams",
        default=default,
        metavar="K",
        callback=_parse_count,
        help=f"At most K streams, or max for as many as the graph can use. Default: {default}.",
    )


measured_option = click.option(
    "--measured", is_flag=True, help="Schedule by times measured in ONNX Runtime, not estimates."
)
seconds_option = click.option(
    "--seconds",
    type=float,
    metavar="S",
    help="Search for this long. Without it the work is fixed, and the result repeats exactly.",
)


def print_arena(arena: int, bound: int, baseline: int, verdict: str = "") -> None:
    exactly = f" ({arena:,} bytes)" if arena >= 1024 else ""
    verdict = verdict or describe_gap(arena, bound)
    say(f"  arena           {format_bytes(arena)}{exactly}, {verdict}")
    say(f"  lower bound     {format_bytes(bound)}")
    say(f"  SOMAS baseline  {format_bytes(baseline)}")
