"""`graphwright info`."""

from collections.abc import Iterator
from typing import Any

import click

from graphwright.analysis.repeats.blocks import Repeats
from graphwright.analysis.summary import Info
from graphwright.api.info import info
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_interface, print_json, print_table, say, showing_progress
from graphwright.core.io.load import load
from graphwright.core.units import counted, format_bytes, format_count


@click.command("info")
@click.argument("model")
@size_options
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Show a model's interface, operators, parameters, FLOPs and repeated blocks."""
    with showing_progress():
        opened = load(model)
        found = info(opened, **options)
    if as_json:
        print_json(found.to_json())
        return
    if found.opsets:
        _print_model(found)
        say()
        print_interface(opened, "optional")
    else:
        say(f"{found.name}: a plain graph of {counted(found.nodes, 'node')}")
    if found.repeats.blocks:
        say()
        print_table(["Repeated block", "Copies", "Nodes in each"], _block_rows(found.repeats))
    say()
    print_table(["Operator", "Nodes"], found.operators.items())


def _block_rows(repeats: Repeats) -> Iterator[tuple[str, int, int]]:
    for block in repeats.blocks:
        outer = "" if block.within is None else f", within {repeats.blocks[block.within].label}"
        yield block.label + outer, len(block.copies), len(block.copies[0])


def _print_model(found: Info) -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in found.opsets.items())
    say(f"{found.name}: IR version {found.ir_version}, opsets {opsets}")
    say(f"  nodes       {found.nodes:,}")
    say(f"  parameters  {format_count(found.parameters)}")
    say(f"  size        {format_bytes(found.file_bytes)}")
    left_out = (
        f" ({counted(found.flops_unknown, 'node')} not counted)" if found.flops_unknown else ""
    )
    say(f"  FLOPs       {found.flops_text}{left_out}")
    if found.sizes.symbols:
        say(f"  at          {found.sizes.describe()}")
    for note in found.notes:
        say(f"  note        {note}")
