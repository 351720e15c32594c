"""`graphwright diff`."""

import click

from graphwright.analysis.diff import Difference
from graphwright.api.diff import diff
from graphwright.cli.options import json_option
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.views.diff import IDENTICAL, OPERATOR_HEADERS, describe_counts, operator_changes

_SHOWN_CHANGES = 30


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option("--report", metavar="R.html", help="Also run both, and write one HTML report.")
@json_option
def command(a: str, b: str, report: str | None, as_json: bool) -> None:
    """Show what differs between two models, matching nodes by structure and not by name."""
    with showing_progress():
        first, second = load(a), load(b)
        result = diff(first, second, report=report)
    if as_json:
        print_json(result.to_json())
        return
    if result.identical:
        say(IDENTICAL)
    else:
        _print_difference(first, second, result.difference)
    if report:
        say(f"Wrote {report}")


def _print_difference(first: Model, second: Model, found: Difference) -> None:
    say(f"{first.node_count:,} → {second.node_count:,} nodes: {describe_counts(found)}")
    for change in found.interface:
        say(f"  {change.describe()}")
    if rows := operator_changes(first, second, found):
        say()
        print_table(OPERATOR_HEADERS, rows)
    changes = [
        (first.nodes[node].label, change.describe())
        for node, each in found.changed.items()
        for change in each
    ]
    if changes:
        say()
        print_table(["Node", "Change"], changes[:_SHOWN_CHANGES])
    if len(changes) > _SHOWN_CHANGES:
        say(f"… and {len(changes) - _SHOWN_CHANGES:,} more; --json lists all of them.")
