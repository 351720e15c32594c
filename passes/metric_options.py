"""The option of every pass and check that measures an error."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.passes.options import Options, option
from graphwright.runtime.compare.metrics import METRIC_NAMES, MetricFunction
from graphwright.runtime.decoding.decoder import Decoder

AUTO = "auto"
METRIC_CHOICES = {**METRIC_NAMES, AUTO: "KL for a decoder, else L2"}


def _names_file(text: str) -> bool:
    return text.lower().endswith(".py")


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options):
    metric: str | os.PathLike[str] | MetricFunction = option(
        AUTO,
        f"How the error is measured: {', '.join(METRIC_CHOICES)}, or a .py file that defines "
        "metric(expected, actual). auto is kl for a decoder, and else l2.",
        metavar="M",
        reads=_names_file,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.metric, str) and not _names_file(self.metric):
            object.__setattr__(self, "metric", self.metric.casefold())

    @property
    def runs_python(self) -> bool:
        return not isinstance(self.metric, str) or _names_file(self.metric)

    def with_metric_for(self, model: Model) -> Self:
        """The same options, with the metric that "auto" stands for."""
        if self.metric != AUTO:
            return self
        return replace(self, metric="kl" if Decoder.of(model) else "l2")

    def validate(self) -> None:
        super().validate()
        if callable(self.metric) or self.metric in METRIC_CHOICES:
            return
        if not (isinstance(self.metric, str | os.PathLike) and _names_file(str(self.metric))):
            listed = ", ".join(METRIC_CHOICES)
            raise InputError(f"metric must be {listed} or a .py file, not {self.metric!r}")
        if not Path(self.metric).expanduser().is_file():
            raise InputError(f"cannot open the metric {self.metric}: there is no such file")
