"""What a comparison of two models found."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from graphwright.core.dtypes import describe_shape
from graphwright.core.errors import one_line
from graphwright.core.units import counted
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Trial

Status = Literal["equal", "different", "not verified"]

_MOST_SHOWN = 32
"""Elements of an input that is shown in full."""


@dataclass(frozen=True)
class OutputError:
    """The largest errors of one output, over all the inputs on which it could be judged."""

    name: str
    status: Status
    absolute: float
    relative: float
    """Of an element, to its own magnitude plus the output's median magnitude."""
    tolerance: float
    """For `relative`."""
    sensitivity: float | None = None
    """How far a nudge moved the original, in the same terms. Measured only past the tolerance."""

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "status": self.status,
            "absolute_error": finite_or_none(self.absolute),
            "relative_error": finite_or_none(self.relative),
            "tolerance": self.tolerance,
            "sensitivity": finite_or_none(self.sensitivity),
        }


@dataclass(frozen=True)
class StepCoverage:
    """How many of the steps that made a model were also checked alone."""

    alone: int
    total: int

    @property
    def summary(self) -> str:
        if self.alone < self.total:
            return f"{self.alone:,} of {counted(self.total, 'step')} checked alone"
        steps = "the one step" if self.total == 1 else f"all {self.total:,} steps"
        return f"{steps} checked alone"


@dataclass(frozen=True, eq=False)
class Verification:
    """The result of running two models on the same inputs. It is true only if they are equal."""

    status: Status
    reason: str = ""
    """Why the models differ, or why they could not be compared."""
    outputs: tuple[OutputError, ...] = ()
    trials: tuple[str, ...] = ()
    """A label for each set of inputs that the original accepted."""
    interface: tuple[str, ...] = ()
    """Changes to the names, order, types or shapes of inputs and outputs."""
    notes: tuple[str, ...] = ()
    counterexample: Trial | None = field(default=None, repr=False)
    """Inputs on which the models differ."""
    exact: bool = False
    given: Sizes = field(default=Sizes({}, {}), repr=False)
    refuses_empty: bool = False
    """Whether the second model refuses empty tensors that the first takes, as it was allowed to."""
    unstable: int = 0
    """On so many further sets of inputs, rounding alone moves the original too far to judge."""
    steps: StepCoverage | None = None
    """`status` is of the whole model, whatever this says."""

    def __bool__(self) -> bool:
        return self.equal

    @property
    def equal(self) -> bool:
        return self.status == "equal"

    @property
    def summary(self) -> str:
        """One line, which starts with "verified", "different" or "not verified"."""
        return "; ".join([self._of_checks, *(self._exceptions if self.equal else ())])

    @property
    def _exceptions(self) -> Iterator[str]:
        if self.refuses_empty:
            yield "but the result refuses empty tensors, which the original takes"
        if self.unstable:
            yield f"the original is too unstable to judge on {counted(self.unstable, 'more set')}"

    @property
    def _of_checks(self) -> str:
        if self.steps is None or self.status == "different":
            return self._of_whole_model
        if not self.equal:
            return f"not verified as a whole: {self.reason}; {self.steps.summary}"
        return f"{self._of_whole_model} for the whole model; {self.steps.summary}"

    @property
    def _of_whole_model(self) -> str:
        if not self.equal:
            return f"{self.status}: {self.reason}"
        count = f"{counted(len(self.trials), 'set')} of inputs"
        if not any(output.relative for output in self.outputs):
            return f"verified: identical outputs on {count}"
        worst = max(self.outputs, key=lambda output: output.relative)
        return (
            f"verified: equal up to rounding on {count} "
            f"(largest error {worst.absolute:.1e}, relative {worst.relative:.1e})"
        )

    def shown_inputs(self) -> dict[str, str]:
        """The counterexample: small inputs with their values, and the others by shape."""
        feed = self.counterexample.feed if self.counterexample else {}
        return {name: _shown(value) for name, value in feed.items()}

    def to_json(self) -> dict[str, object]:
        failing = self.counterexample
        return {
            "equal": self.equal,
            "status": self.status,
            "reason": self.reason or None,
            "exact": self.exact,
            "outputs": [output.to_json() for output in self.outputs],
            "trials": list(self.trials),
            "interface": list(self.interface),
            "refuses_empty": self.refuses_empty,
            "notes": list(self.notes),
            "steps": self.steps and {"alone": self.steps.alone, "total": self.steps.total},
            "counterexample": failing and {"trial": failing.label, "inputs": self.shown_inputs()},
        }


def finite_or_none(number: float | None) -> float | None:
    """JSON has no infinity, which is the error of a NaN or of a wrong shape."""
    return number if number is not None and math.isfinite(number) else None


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return "absent" if value is None else f"a {type(value).__name__} of {len(value)}"
    kind = f"{value.dtype.name}{describe_shape(value.shape)}"
    if not 0 < value.size <= _MOST_SHOWN:
        return kind
    return f"{kind} {one_line(np.array2string(value, separator=', '), 600)}"
