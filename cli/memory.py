"""`graphwright memory`."""

from typing import Any

import click

from graphwright.analysis.memory.result import MemoryResult
from graphwright.api.memory import memory
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.planning import measured_option, print_arena, seconds_option, streams_option
from graphwright.core.units import format_bytes

_SHOWN_TENSORS = 10


@click.command("memory")
@click.argument("model")
@streams_option("1")
@click.option(
    "--schedule", metavar="FILE", help="Plan for the streams that `streams -o` wrote to this file."
)
@click.option(
    "--alias/--no-alias",
    default=True,
    help="Let views, in-place results, Concat and Split use their inputs' bytes (the default).",
)
@click.option("--alignment", type=int, metavar="BYTES", help="Default: 64, or 1 for a plain graph.")
@click.option(
    "--lifelong", multiple=True, metavar="TENSOR", help="Keep a tensor for the whole run."
)
@measured_option
@seconds_option
@click.option("-o", "--output", metavar="OUT", help="Write the plan as .json, .csv or a C header.")
@size_options
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Plan one arena for the tensors of a model or a plain graph, safe on every interleaving."""
    with showing_progress():
        found = memory(model, **options)
    if as_json:
        print_json(found.to_json())
        return
    plan = found.plan
    aliases = sum(entry.alias is not None for entry in found.tensors.values())
    say(found.name)
    print_arena(found.arena_bytes, found.lower_bound_bytes, found.baseline_bytes, found.verdict)
    say(f"  without reuse   {format_bytes(plan.upper_bound)}")
    say(f"  tensors         {len(found.tensors):,}, of which aliases: {aliases:,}")
    say(f"  streams         {len(plan.schedule.streams):,}")
    if found.sizes.symbols:
        say(f"  at              {found.sizes.describe()}")
    if plan.bound_buffers:
        say()
        _print_bound(found)
    say()
    for caveat in found.caveats:
        say(caveat)
    for note in found.notes:
        say(f"Note: {note}.")
    if options["schedule"] is None:
        say("It is safe only on its own streams. For streams that you wrote out, give --schedule.")
    say("Inputs, weights and the kernels' own scratch memory lie outside the arena.")
    if options["output"]:
        say(f"Wrote {options['output']}")


def _print_bound(found: MemoryResult) -> None:
    buffers = sorted(
        (found.plan.buffers[i] for i in found.plan.bound_buffers), key=lambda b: -b.size
    )
    rows: list[tuple[str, str, int | str]] = [
        (b.tensors[0], format_bytes(b.size), b.offset) for b in buffers[:_SHOWN_TENSORS]
    ]
    if rest := buffers[_SHOWN_TENSORS:]:
        rows.append((f"and {len(rest):,} more", format_bytes(sum(b.size for b in rest)), ""))
    print_table(["What makes the bound", "Size", "Offset"], rows)
