"""`graphwright info`."""

from typing import Any

import click

from graphwright.analysis.summary import Info
from graphwright.api.info import info
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.units import counted, format_bytes, format_count


@click.command("info")
@click.argument("model")
@size_options
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Show a model's interface, operators, parameters and FLOPs."""
    with showing_progress():
        found = info(model, **options)
    if as_json:
        print_json(found.to_json())
        return
    if found.opsets:
        _print_model(found)
    else:
        say(f"{found.name}: a plain graph of {counted(found.nodes, 'node')}")
    say()
    print_table(["Operator", "Nodes"], found.operators.items())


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
    sides = {"input": found.inputs, "optional": found.optional_inputs, "output": found.outputs}
    say()
    print_table(
        ["Interface", "Name", "Type"],
        [(side, *port) for side, ports in sides.items() for port in ports],
    )
