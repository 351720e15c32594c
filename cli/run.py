"""`graphwright run`."""

import click

from graphwright.api.run import run
from graphwright.cli.options import json_option, output_option
from graphwright.cli.output import print_json, say, showing_progress
from graphwright.cli.verdict import print_verdict
from graphwright.passes.contract import Pass


@click.command("run")
@click.argument("recipe")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@output_option(required=False)
@json_option
def command(recipe: str, models: tuple[str, ...], output: str | None, as_json: bool) -> None:
    """Run the passes and checks of a RECIPE on each MODEL.

    With several models, OUT is a folder. If a check fails, nothing is written.
    """
    with showing_progress():
        done = run(recipe, models, output)
    if as_json:
        print_json(done.to_json())
        return
    for each in done.runs:
        for number, (step, result) in enumerate(each.steps, 1):
            nodes = f": {result.nodes_before:,} -> {result.nodes_after:,} nodes"
            heading = f"{each.name}, step {number}, {step.command_name()}"
            say(heading + nodes if isinstance(step, Pass) else heading)
            print_verdict(result)
            say()
        if each.output:
            say(f"Wrote {each.output}")
