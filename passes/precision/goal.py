"""What a search is asked for."""

import math
from dataclasses import dataclass
from typing import Literal

from graphwright.core.errors import InputError
from graphwright.passes.metric_options import MetricOptions
from graphwright.passes.options import option

High = Literal["float", "int16"]
Low = Literal["int8", "float16"]
Objective = Literal["latency", "size"]
Reach = Literal["nodes", "depth"]
SideChoice = Literal["auto", "front", "back"]

DEFAULT_RATIO = 0.5
DEFAULT_FLOAT16_ERROR = 0.01
"""As a share of the outputs' own size."""
DEFAULT_EVALUATIONS = 100
_FEWEST_EVALUATIONS = 2


def usable_share(samples: int) -> float:
    """How much of the error budget a search on so many samples may spend. The rest is its margin.

    New data does worse than the samples that set the ranges and chose the layers. That gap, like
    the noise of any mean, shrinks with the square root of their number.
    """
    return 1 / (1 + 1 / math.sqrt(samples))


@dataclass(frozen=True, kw_only=True)
class Goal(MetricOptions):
    """The options of `quantize` that steer its search."""

    ratio: float | None = option(
        None,
        "The target, from 0 (the error at the high precision) to 1 (at the low); 0.5 by default.",
        metavar="R",
    )
    max_error: float | None = option(None, "The target as a number.", metavar="E")
    high: High = option("float", "The precision of the nodes that stay precise.")
    low: Low = option("int8", "The precision of the others. float16 needs no data.")
    objective: Objective | None = option(None, "By default latency; size for float16.")
    search: Reach = option("nodes", "Go on to single nodes, or stop at the best depth cut.")
    side: SideChoice = option("auto", "Which side of a depth cut stays precise.")
    scan: bool = option(False, "Also measure the other depth cuts.")
    max_evaluations: int = option(DEFAULT_EVALUATIONS, "The most models to build and run.")

    @property
    def minimizes(self) -> Objective:
        return self.objective or ("size" if self.low == "float16" else "latency")

    def validate(self) -> None:
        super().validate()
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
