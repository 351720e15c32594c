"""`graphwright draw`."""

from typing import Any

import click

from graphwright.api.draw import draw
from graphwright.cli.options import json_option, output_option
from graphwright.cli.output import print_json, say, showing_progress
from graphwright.core.units import format_bytes


@click.command("draw")
@click.argument("model")
@output_option()
@click.option(
    "--fold",
    type=int,
    metavar="LEVEL",
    help="Fold scopes of this depth, not repeated blocks; 0 draws every node.",
)
@click.option("--wrap/--no-wrap", default=True, help="Set a long graph in columns (the default).")
@click.option("--dark", is_flag=True, help="Use the dark theme.")
@json_option
def command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Draw a model or a plain graph to an .svg, .png, .dot or interactive .html file."""
    with showing_progress():
        drawing = draw(model, output, **options)
    if as_json:
        print_json(drawing.to_json())
    else:
        say(f"Wrote {drawing.path} ({format_bytes(drawing.bytes)})")
