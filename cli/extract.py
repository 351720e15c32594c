"""`graphwright extract`."""

from typing import Any

import click

from graphwright.analysis.describe import describe_port
from graphwright.cli.options import json_option, output_option, size_options, write_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.units import counted
from graphwright.passes.extract.extract import extract


@click.command("extract")
@click.argument("model")
@click.option(
    "--from", "starts", multiple=True, metavar="TENSOR", help="Becomes an input. Repeatable."
)
@click.option(
    "--to",
    "ends",
    multiple=True,
    metavar="TENSOR",
    help="Becomes an output. Repeatable; by default the model's outputs.",
)
@output_option()
@size_options
@write_options
@json_option
def command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Cut the part between some tensors out, as a model of its own."""
    with showing_progress():
        result = extract(model, output, **options)
    if as_json:
        print_json(result.to_json())
        return
    part = result.model
    sides = {"input": part.required_inputs, "output": part.graph.outputs}
    print_table(
        ["Interface", "Name", "Type"],
        [(side, port.name, describe_port(port)) for side, ports in sides.items() for port in ports],
    )
    say()
    print_verification(result.verification)
    say(f"Wrote {output}, with {counted(part.node_count, 'node')}")
