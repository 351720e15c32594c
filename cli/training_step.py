"""`graphwright training-step`."""

from typing import Any

import click

from graphwright.cli.options import json_option, output_option, size_options, write_options
from graphwright.cli.output import print_json, say, showing_progress
from graphwright.core.units import format_count
from graphwright.passes.training.losses import LOSSES
from graphwright.passes.training.training_step import training_step
from graphwright.runtime.inputs.sizes import symbol_names


@click.command("training-step")
@click.argument("model")
@output_option()
@click.option(
    "--loss",
    type=click.Choice(list(LOSSES), case_sensitive=False),
    default="mse",
    help="What to minimise (mse). All but mean-square add an input for the target.",
)
@click.option(
    "--prediction", metavar="OUTPUT", help="The output to judge; by default the first of floats."
)
@click.option(
    "--train",
    multiple=True,
    metavar="WEIGHT",
    help="Train only these: a name, or a pattern such as 'head.*'.",
)
@click.option("--freeze", multiple=True, metavar="WEIGHT", help="Do not train these.")
@size_options
@write_options
@json_option
def command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Make one graph of a model, a loss and the gradients of its weights."""
    with showing_progress():
        result = training_step(model, output, **options)
    if as_json:
        print_json(result.to_json())
        return
    step = result.model
    against = f" against the input {result.target}" if result.target else ""
    first = next(iter(result.gradients.values()))
    say(f"{step.name}: a training step of {step.node_count:,} nodes")
    say(f"  loss       {LOSSES[result.loss].description}, of {result.prediction}{against}")
    say(
        f"  gradients  {len(result.gradients):,}, such as {first}, "
        f"for {format_count(result.parameters)} parameters"
    )
    if step.opset != result.opset_before:
        say(f"  opset      raised from {result.opset_before} to {step.opset}")
    if result.fixed.symbols:
        say(f"  fixed      {result.fixed.describe()}")
    if dynamic := symbol_names(step):
        say(f"  dynamic    {', '.join(dynamic)} (fix them with --dim for a leaner step)")
    for note in result.notes:
        say(f"  note       {note}")
    summary = result.check.summary
    say(summary[0].upper() + summary[1:])
    say(f"Wrote {output}")
