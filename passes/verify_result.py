"""What `verify` returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from graphwright.analysis.layerwise.result import LayerComparison, LayerError
from graphwright.core.units import format_bytes, format_seconds
from graphwright.passes.contract import Result, Verdict
from graphwright.runtime.compare.accuracy import Accuracy
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.compare.verification import Verification, finite_or_none
from graphwright.runtime.decoding.speed import DecodingSpeed
from graphwright.runtime.providers import CPU

_FORMATS: dict[str, Callable[[float], str]] = {
    "error": format_error,
    "size": format_bytes,
    "latency": format_seconds,
}


@dataclass(frozen=True)
class LimitCheck:
    """A measured figure of B, and the most that it may be."""

    quantity: Literal["error", "size", "latency"]
    subject: str
    """What was measured, for a sentence."""
    value: float
    limit: float

    @property
    def met(self) -> bool:
        return self.value <= self.limit

    def __str__(self) -> str:
        value, limit = map(_FORMATS[self.quantity], (self.value, self.limit))
        return f"{self.subject} is {value}, {'within' if self.met else 'above'} {limit}"

    def to_json(self) -> dict[str, object]:
        return {"value": finite_or_none(self.value), "limit": self.limit, "met": self.met}


@dataclass(frozen=True, eq=False)
class Comparison(Verification):
    """It is true if the limits are met or, where none was set, if the models are equal."""

    accuracy: Accuracy | None = None
    limits: tuple[LimitCheck, ...] = ()
    met: bool | None = None
    """None if no limit was set. Unless one is on the error, the models must also be equal."""
    by_layer: LayerComparison | None = None
    provider: str = CPU
    """Where B ran."""
    speeds: tuple[DecodingSpeed, ...] = ()
    """Of A and B, if they are decoders."""

    def __bool__(self) -> bool:
        return self.equal if self.met is None else self.met

    @property
    def error(self) -> float | None:
        """Of the worst output, if it was measured."""
        return self.accuracy.error if self.accuracy else None

    @property
    def layers(self) -> tuple[LayerError, ...]:
        return self.by_layer.layers if self.by_layer else ()

    @property
    def first_difference(self) -> LayerError | None:
        return self.by_layer.first_difference if self.by_layer else None

    @property
    def is_gated(self) -> bool:
        """Whether a limit on the error decides, in the place of equality."""
        return any(each.quantity == "error" for each in self.limits)

    @property
    def summary(self) -> str:
        """With limits, it starts with "met" or "not met"."""
        if self.met is None:
            return super().summary
        parts = [str(each) for each in sorted(self.limits, key=lambda each: each.met)]
        if not self.is_gated:
            parts.insert(len(parts) if self.equal else 0, super().summary)
        elif self.interface:
            parts.insert(0, self.interface[0])
        return f"{'met' if self.met else 'not met'}: {'; '.join(parts)}"

    def findings(self) -> Iterator[str]:
        """What there is to say beside the summary."""
        if self.provider != CPU:
            yield f"B ran on {self.provider}, as far as that takes its nodes, and A on the CPU"
        if self.accuracy and not (self.is_gated or self.accuracy.quality):
            yield str(self.accuracy)
        if self.accuracy:
            yield from self.accuracy.findings()
        if self.by_layer:
            yield from self.by_layer.findings

    def to_json(self) -> dict[str, object]:
        return {
            **super().to_json(),
            "met": self.met,
            "provider": self.provider,
            "limits": {each.quantity: each.to_json() for each in self.limits},
            **(self.accuracy.to_json() if self.accuracy else {}),
            "decoding": [speed.to_json() for speed in self.speeds] or None,
            "layers": None,
            "first_difference": None,
            **(self.by_layer.to_json() if self.by_layer else {}),
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VerifyResult(Result):
    """The same as a step of a recipe."""

    verification: Comparison

    @property
    def verdict(self) -> Verdict:
        found = self.verification
        verdict = Verdict.of(found)
        if found.met is not None:
            verdict = Verdict("checked" if found.met else "missed", found.summary)
        why = () if found else found.findings()
        return Verdict(verdict.status, "; ".join([verdict.summary, *why]))

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "met": self.verification.met}
