"""`graphwright streams`."""

from typing import Any

import click

from graphwright.analysis.streams.ancestry import name_streams
from graphwright.analysis.streams.result import StreamsResult
from graphwright.api.streams import streams
from graphwright.cli.options import flags_of, json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.planning import measured_option, streams_option
from graphwright.cli.verdict import print_verification
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.units import format_bytes
from graphwright.passes.contract import Pass
from graphwright.views.amounts import format_time

_SHOWN_STREAMS = 30
_SHOWN_CYCLES = 5


@click.command("streams")
@click.argument("model")
@streams_option("max")
@measured_option
@click.option("--sweep", is_flag=True, help="Add predicted time and arena for 1 to 8 streams.")
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    help="Write the model with every node named, and ONNX Runtime's partition file beside it.",
)
@size_options
@flags_of(Pass, "verify", "require_verified", "external_data")
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Assign the nodes of a model or a plain graph to streams, and find their ancestry."""
    with showing_progress():
        opened = load(model)
        found = streams(opened, **options)
    if as_json:
        print_json(found.to_json())
        return
    _print_summary(opened, found)
    say()
    _print_streams(opened, found)
    if found.sweep:
        say()
        print_table(
            ["Streams", "Synchronisations", "Predicted time", "Arena"],
            [
                (
                    p.streams,
                    p.syncs,
                    format_time(p.predicted_time, opened),
                    format_bytes(p.arena_bytes),
                )
                for p in found.sweep
            ],
        )
    if found.written:
        say(f"\nWrote {options['output']} and {found.written.path}")
        print_verification(found.written.verification)
        say(f"For a memory plan on these streams, give `memory` --schedule {found.written.path}")


def _print_summary(model: Model, found: StreamsResult) -> None:
    time, serial, critical = (
        format_time(time, model)
        for time in (found.timeline.length, found.serial_time, found.critical_time)
    )
    say(model.name)
    say(f"  streams           {len(found.schedule.streams):,}")
    say(f"  synchronisations  {len(found.schedule.syncs):,}")
    say(f"  predicted time    {time}, against {serial} on one stream; at best {critical}")
    say(f"                    from {found.basis} node times, with a processor for each stream")
    for cycle in found.ancestry.cycles[:_SHOWN_CYCLES]:
        say(f"  cycle             {name_streams(cycle)} feed each other")
    if found.sizes.symbols:
        say(f"  at                {found.sizes.describe()}")
    for note in found.notes:
        say(f"  note              {note}")


def _print_streams(model: Model, found: StreamsResult) -> None:
    listed, ancestry = found.schedule.streams, found.ancestry
    print_table(
        ["Stream", "Nodes", "Busy", "Fed by", "Ancestors"],
        [
            (
                index,
                len(nodes),
                format_time(found.timeline.busy(nodes), model),
                _numbers(ancestry.direct[index]),
                _numbers(ancestry.ancestors[index]),
            )
            for index, nodes in enumerate(listed[:_SHOWN_STREAMS])
        ],
    )
    if len(listed) > _SHOWN_STREAMS:
        say(f"These are the first {_SHOWN_STREAMS} streams; --json lists all of them.")


def _numbers(streams: tuple[int, ...]) -> str:
    return name_streams(streams).partition(" ")[2] if streams else "none"
