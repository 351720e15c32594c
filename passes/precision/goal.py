"""What a search is asked for."""

import math
from dataclasses import dataclass
from typing import Literal

from graphwright.core.errors import InputError
from graphwright.core.units import parse_bytes
from graphwright.passes.metric_options import MetricOptions
from graphwright.passes.options import option

High = Literal["float", "int16"]
Low = Literal["int8", "int4", "float16"]
Scheme = Literal["static", "dynamic", "rowwise", "float16", "weights8", "weights4"]
Objective = Literal["latency", "size"]
Reach = Literal["nodes", "depth"]
SideChoice = Literal["auto", "front", "back"]

WEIGHT_SCHEMES: tuple[Scheme, ...] = ("weights8", "weights4")
_LOW_OF_SCHEME: dict[Scheme | None, Low] = {"weights4": "int4", "float16": "float16"}

DEFAULT_RATIO = 0.5
DEFAULT_FLOAT16_ERROR = 0.01
"""As a share of the outputs' own size."""
DEFAULT_WEIGHTS8_ERROR = 0.02
"""8-bit weights alone do so little harm that half of it is not worth leaving layers in float."""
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
    max_size: int | str | None = option(
        None, "The most bytes that the written model may take, as 100MB or 25%.", metavar="SIZE"
    )
    high: High = option("float", "The precision of the nodes that stay precise.")
    low: Low = option(
        "int8", "The precision of the others. int4 is for weights alone; float16 needs no data."
    )
    scheme: Scheme | None = option(
        None, "Apply this scheme to every layer, with no search. Those of weights need no data."
    )
    objective: Objective | None = option(None, "By default latency for int8, and else size.")
    search: Reach = option("nodes", "Go on to single nodes, or stop at the best depth cut.")
    side: SideChoice = option("auto", "Which side of a depth cut stays precise.")
    scan: bool = option(False, "Also measure the other depth cuts.")
    max_evaluations: int = option(DEFAULT_EVALUATIONS, "The most models to build and run.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheme == "weights8" and self.low == "int4":  # It is the upper end of that search.
            object.__setattr__(self, "low", "int8")
        if self.scheme in _LOW_OF_SCHEME and self.low == "int8":
            object.__setattr__(self, "low", _LOW_OF_SCHEME[self.scheme])

    @property
    def minimizes(self) -> Objective:
        is_for_speed = self.low == "int8" and self.max_size is None
        return self.objective or ("latency" if is_for_speed else "size")

    @property
    def max_bytes(self) -> float:
        """Once a percentage has been turned into bytes."""
        return math.inf if self.max_size is None else parse_bytes(str(self.max_size))

    @property
    def has_error_target(self) -> bool:
        return self.ratio is not None or self.max_error is not None

    @property
    def asks_for_weights(self) -> bool:
        """Whether it asks for weights alone. With int8, the model may decide so too."""
        return self.low == "int4" or self.scheme in WEIGHT_SCHEMES

    def fixed_target(self, scale: float, *, weights_alone: bool = False) -> float | None:
        """The target, unless a ratio gives it. `scale` is an error of 100%."""
        if self.has_error_target:
            return self.max_error
        if self.max_size is not None:
            return math.inf
        if self.low == "float16":
            return DEFAULT_FLOAT16_ERROR * scale
        is_searched = weights_alone and self.low == "int8" and self.scheme is None
        return DEFAULT_WEIGHTS8_ERROR * scale if is_searched else None

    @property
    def wanted_ratio(self) -> float:
        """A scheme that was asked for is accepted as it is."""
        default = DEFAULT_RATIO if self.scheme is None else 1
        return default if self.ratio is None else self.ratio

    def validate(self) -> None:
        super().validate()
        if self.ratio is not None and self.max_error is not None:
            raise InputError("give a ratio or a maximum error, not both")
        if self.ratio is not None and not 0 <= self.ratio <= 1:
            raise InputError(f"the ratio must lie between 0 and 1, not at {self.ratio}")
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise InputError(f"the maximum error must be a number from 0, not {self.max_error}")
        if self.scheme is not None and self.low != _LOW_OF_SCHEME.get(self.scheme, "int8"):
            raise InputError(f"{self.scheme} is no scheme of {self.low}; leave --low out")
        if self.high != "float" and (self.low != "int8" or self.scheme not in (None, "static")):
            raise InputError(f"{self.scheme or self.low} mixes only with float, not with int16")
        if (self.asks_for_weights or self.scheme) and (self.search == "depth" or self.scan):
            raise InputError(f"{self.scheme or self.low} has no depth cuts to search or to scan")
        if self.low == "int4" and self.objective == "latency":
            raise InputError("int4 is searched by size, which a decoder's latency follows")
        if self.max_evaluations < _FEWEST_EVALUATIONS:
            raise InputError("a search needs at least 2 evaluations, one for each extreme")

    @property
    def minimum_opset(self) -> int:
        """Scales for each channel came in opset 13, and blocks and 16-bit integers in 21."""
        if self.low == "float16":
            return 7  # The oldest that ONNX Runtime has every kernel for.
        return 21 if self.high == "int16" or self.asks_for_weights else 13
