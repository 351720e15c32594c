"""`graphwright allocate`."""

import click

from graphwright.api.allocate import allocate
from graphwright.cli.options import json_option, output_option
from graphwright.cli.output import print_json, say, showing_progress
from graphwright.cli.planning import print_arena, seconds_option


@click.command("allocate")
@click.argument("buffers", metavar="BUFFERS.csv")
@output_option(required=False)
@seconds_option
@json_option
def command(buffers: str, output: str | None, seconds: float | None, as_json: bool) -> None:
    """Find offsets for buffers with given lifetimes, in MiniMalloc's CSV format.

    The columns are id, lower, upper and size; OUT gets an offset column too.
    """
    with showing_progress():
        found = allocate(buffers, output, seconds=seconds)
    if as_json:
        print_json(found.to_json())
        return
    say(f"  buffers         {len(found.buffers):,}")
    print_arena(found.arena_bytes, found.lower_bound_bytes, found.baseline_bytes)
    if output:
        say(f"Wrote {output}")
