"""The list of passes. A line here gives a pass its command, its function and its recipe step."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from graphwright.core.errors import unknown_name

if TYPE_CHECKING:
    from graphwright.passes.contract import Check, Pass

PASSES = {
    "optimize": "graphwright.passes.rewrite.optimize:Optimize",
    "edit": "graphwright.passes.edit.edit:EditModel",
    "quantize": "graphwright.passes.precision.quantize:Quantize",
    "extract": "graphwright.passes.extract.extract:Extract",
    "partition": "graphwright.passes.partition.partition:Partition",
    "training-step": "graphwright.passes.training.training_step:TrainingStep",
    "recompute": "graphwright.passes.recompute.recompute:Recompute",
}
"""Each is imported on first use, so that a command pays only for its own."""

CHECKS = {"verify": "graphwright.passes.verify:Verify"}
"""Steps of a recipe that judge the model and leave it as it is."""


def step_named(name: str) -> "type[Pass[Any]] | type[Check]":
    """In any letter case, and with underscores as in the function's name."""
    every = PASSES | CHECKS
    home = every.get(name.casefold().replace("_", "-"))
    if home is None:
        raise unknown_name("pass", name, every)
    found: type[Pass[Any]] | type[Check] = resolve_name(home)
    return found
