"""The option of every pass and check that measures an error."""

import os
from dataclasses import dataclass
from pathlib import Path

from graphwright.core.errors import InputError
from graphwright.passes.options import Options, option
from graphwright.runtime.compare.metrics import METRIC_NAMES, MetricFunction


def _names_file(text: str) -> bool:
    return text.lower().endswith(".py")


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options):
    metric: str | os.PathLike[str] | MetricFunction = option(
        "l2",
        f"How the error is measured: {', '.join(METRIC_NAMES)}, or a .py file that defines "
        "metric(expected, actual).",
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

    def validate(self) -> None:
        super().validate()
        if callable(self.metric) or self.metric in METRIC_NAMES:
            return
        if not (isinstance(self.metric, str | os.PathLike) and _names_file(str(self.metric))):
            listed = ", ".join(METRIC_NAMES)
            raise InputError(f"metric must be {listed} or a .py file, not {self.metric!r}")
        if not Path(self.metric).expanduser().is_file():
            raise InputError(f"cannot open the metric {self.metric}: there is no such file")
