"""`graphwright profile`."""

from typing import Any

import click

from graphwright.api.profile import ProfileResult, Totals, profile
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.io.load import load
from graphwright.core.units import format_bytes, format_count, format_seconds
from graphwright.views.amounts import or_unknown
from graphwright.views.text import visible


@click.command("profile")
@click.argument("model")
@click.option(
    "--measure/--no-measure",
    default=True,
    help="Time each node with ONNX Runtime's profiler (the default).",
)
@click.option("--top", type=click.IntRange(0), default=15, metavar="N", help="Nodes to list.")
@size_options
@json_option
def command(model: str, top: int, as_json: bool, **options: Any) -> None:
    """Show where a model's time, FLOPs, parameters and bytes go."""
    with showing_progress():
        opened = load(model)
        found = profile(opened, **options)
    if as_json:
        print_json(found.to_json())
        return
    costs = found.costs
    say(f"{opened.name}: {costs.flops_text} FLOPs, {format_count(costs.parameters)} parameters")
    if found.times:
        say(f"  measured  {format_seconds(found.times.total)} for a run, with no node fused")
    if found.sizes.symbols:
        say(f"  at        {found.sizes.describe()}")
    for note in costs.notes:
        say(f"  note      {note}")
    headers = ["FLOPs", "Parameters", "Output", *(["Time", "Share"] if found.times else [])]
    operators = found.by_operator().items()
    say()
    print_table(
        ["Operator", "Nodes", *headers],
        [(op, totals.nodes, *_cells(totals, found)) for op, totals in operators],
    )
    time = found.seconds or costs.time
    dearest = sorted(found.addresses, key=lambda node: -time.get(node, 0))[:top]
    if dearest:
        say()
        print_table(
            ["Node", "Operator", *headers],
            [
                (visible(node.label, 60), node.op, *_cells(found.totals([node.id]), found))
                for node in map(opened.nodes.__getitem__, dearest)
            ],
        )


def _cells(totals: Totals, found: ProfileResult) -> list[str]:
    cells = [
        or_unknown(totals.flops, format_count),
        or_unknown(totals.parameters, format_count),
        or_unknown(totals.output_bytes, format_bytes),
    ]
    if found.times:
        seconds = totals.seconds or 0
        cells += [format_seconds(seconds), f"{seconds / (found.times.total or 1):.1%}"]
    return cells
