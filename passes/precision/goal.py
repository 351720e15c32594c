"""What a search is asked for."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from graphwright.core.errors import InputError
from graphwright.passes.precision.metrics import Metric

High = Literal["float", "int16"]
Low = Literal["int8", "float16"]
Objective = Literal["latency", "size"]
Reach = Literal["nodes", "depth"]
SideChoice = Literal["auto", "front", "back"]

DEFAULT_RATIO = 0.5
DEFAULT_FLOAT16_ERROR = 0.01
"""As a share of the outputs' own size."""
DEFAULT_EVALUATIONS = 100
DEFAULT_SAMPLES = 32
_FEWEST_EVALUATIONS = 2


def usable_share(samples: int) -> float:
    """How much of the error budget a search on so many samples may spend. The rest is its margin.

    New data does worse than the samples that set the ranges and chose the layers. That gap, like
    the noise of any mean, shrinks with the square root of their number.
    """
    return 1 / (1 + 1 / math.sqrt(samples))


@dataclass(frozen=True)
class Goal:
    ratio: float | None = None
    max_error: float | None = None
    metric: Metric = "l2"
    high: High = "float"
    low: Low = "int8"
    objective: Objective = "latency"
    search: Reach = "nodes"
    side: SideChoice = "auto"
    scan: bool = False
    max_evaluations: int = DEFAULT_EVALUATIONS

    def __post_init__(self) -> None:
        choices = {
            "metric": Metric,
            "high": High,
            "low": Low,
            "objective": Objective,
            "search": Reach,
            "side": SideChoice,
        }
        for name, kind in choices.items():
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name} must be {' or '.join(get_args(kind))}, not {value!r}")
        if self.ratio is not None and self.max_error is not None:
            raise InputError("give a ratio or a maximum error, not both")
        if self.ratio is not None and not 0 <= self.ratio <= 1:
            raise InputError(f"the ratio must lie between 0 and 1, not at {self.ratio}")
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise InputError(f"the maximum error must be a number from 0, not {self.max_error}")
        if self.low == "float16" and self.high != "float":
            raise InputError("float16 mixes only with float, not with int16")
        if self.max_evaluations < _FEWEST_EVALUATIONS:
            raise InputError("a search needs at least 2 evaluations, one for each extreme")

    @property
    def minimum_opset(self) -> int:
        """Scales for each channel came in opset 13, and 16-bit integers in 21."""
        if self.low == "float16":
            return 7  # The oldest that ONNX Runtime has every kernel for.
        return 21 if self.high == "int16" else 13
