"""`graphwright optimize`."""

from collections import Counter
from typing import Any

import click

from graphwright.cli.options import (
    json_option,
    output_option,
    rules_option,
    size_options,
    target_option,
    write_options,
)
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.io.save import file_bytes
from graphwright.core.units import format_bytes
from graphwright.passes.rewrite.optimize import Optimized, optimize


@click.command("optimize")
@click.argument("model")
@output_option()
@click.option("--opset", type=int, metavar="N", help="Raise the opset first, for more fusions.")
@target_option
@click.option("--only", multiple=True, metavar="RULE", help="Run only these rules or sets.")
@click.option("--skip", multiple=True, metavar="RULE", help="Leave out a rule or a set.")
@click.option("--enable", multiple=True, metavar="RULE", help="Add one that is off by default.")
@rules_option
@click.option("--inline-functions", is_flag=True, help="Replace local functions by their nodes.")
@click.option("--keep", multiple=True, metavar="TENSOR", help="It survives under its name.")
@click.option("--boundary", multiple=True, metavar="TENSOR", help="Rewrite nothing upstream of it.")
@click.option("--stop-after", type=int, metavar="N", help="Write the model as it is after N steps.")
@click.option(
    "--max-growth",
    metavar="SIZE",
    help="How much the file may grow, as 20MiB or unlimited. The default is 10% and 1 MiB.",
)
@click.option("--report", metavar="R.html", help="Also write a self-contained report.")
@size_options
@write_options
@json_option
def command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Rewrite MODEL until no rule applies, and verify the result.

    --dim and --shape fix those axes in the result.
    """
    with showing_progress():
        result = optimize(model, output, **options)
    if as_json:
        print_json(result.to_json())
        return
    _print_summary(result)
    print_verification(result.verification)
    say(f"Wrote {output}")


def _print_summary(result: Optimized) -> None:
    if counts := result.history.counts:
        print_table(["Rule", "Steps"], counts.items())
        say()
    say(
        f"Nodes: {result.nodes_before:,} -> {result.nodes_after:,} in {len(result.history):,} steps"
    )
    say(f"Size: {format_bytes(result.bytes_before)} -> {format_bytes(file_bytes(result.model))}")
    unlocks = Counter((miss.unlock, miss.rule) for miss in result.near_misses if miss.unlock)
    for (unlock, rule), count in unlocks.most_common(8):
        places = f"{count:,} places" if count > 1 else "1 place"
        say(f"Near miss: {rule} in {places}. {unlock.describe()}.")
    for warning in result.warnings:
        say(f"Warning: {warning}")
