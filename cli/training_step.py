"""`graphwright training-step`."""

from graphwright.cli.output import say
from graphwright.cli.passes import command_of
from graphwright.core.units import format_count
from graphwright.passes.training.losses import LOSSES
from graphwright.passes.training.training_step import TrainingStep, TrainingStepResult
from graphwright.runtime.inputs.sizes import symbol_names


def _print_step(result: TrainingStepResult) -> None:
    step = result.model
    against = f" against the input {result.target}" if result.target else ""
    first = next(iter(result.gradients.values()))
    say(f"{step.name}: a training step of {step.node_count:,} nodes")
    say(f"  loss       {LOSSES[result.loss].description}, of {result.prediction}{against}")
    say(
        f"  gradients  {len(result.gradients):,}, such as {first}, "
        f"for {format_count(result.parameters)} parameters"
    )
    if step.opset != result.original.opset:
        say(f"  opset      raised from {result.original.opset} to {step.opset}")
    if result.fixed.symbols:
        say(f"  fixed      {result.fixed.describe()}")
    if dynamic := symbol_names(step):
        say(f"  dynamic    {', '.join(dynamic)} (fix them with --dim for a leaner step)")


command = command_of(TrainingStep, _print_step)
