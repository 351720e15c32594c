"""A training step, and the names by which it is fed and read."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphwright.core.model import Model


@dataclass(frozen=True)
class TrainingStep:
    model: Model
    """Its first output is the loss."""
    prediction: str
    """The output of the inference model that the loss judges."""
    target: str | None
    gradients: Mapping[str, str]
    """From a weight to the output that holds its gradient."""
