"""`verify`: the command, the function and the step of a recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.model import Model
from graphwright.core.units import parse_bytes, parse_seconds
from graphwright.passes.contract import Check
from graphwright.passes.data_options import DataOptions
from graphwright.passes.metric_options import MetricOptions
from graphwright.passes.options import option
from graphwright.passes.verifier import Verifier, parse_limit
from graphwright.passes.verify_decoder import DecoderVerifier
from graphwright.passes.verify_result import Comparison, VerifyResult
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import why_unsupported
from graphwright.runtime.decoding.speed import CONTEXT_HELP, require_context
from graphwright.runtime.session import TIME_LIMIT

_MOST_SECONDS = 86_400


@dataclass(frozen=True, kw_only=True)
class Verify(MetricOptions, DataOptions, Check):
    """Runs the model so far against the one that the recipe started from."""

    exact: bool = option(False, "Allow no difference at all, not even rounding.")
    max_error: float | None = option(
        None, "Ask for at most this error, and not for equality.", metavar="E"
    )
    max_size: int | str | None = option(
        None, "The most that B may take, as 25MB, or 30% of A.", metavar="SIZE"
    )
    max_latency: str | None = option(
        None, "The most that a run of B may take, as 20ms, or 80% of A's.", metavar="TIME"
    )
    output: Sequence[str] = option(
        (), "Compare only this output. OLD=NEW is for one that B has renamed.", metavar="NAME"
    )
    layers: bool = option(False, "Compare the inner tensors too, to find where the two part.")
    provider: str | None = option(
        None, "Run B on this execution provider, and A on the CPU.", metavar="P"
    )
    context: int | None = option(None, CONTEXT_HELP, metavar="N")
    timing: bool = option(True, "For a decoder: measure tokens a second (the default).")
    max_samples: int = option(256, "The most samples to use.")
    time_limit: float = option(TIME_LIMIT, "For one run of a model.", metavar="SECONDS")

    def validate(self) -> None:
        super().validate()
        if not 0 < self.time_limit <= _MOST_SECONDS:
            raise InputError(
                f"the time limit must be above 0 and at most {_MOST_SECONDS:,} seconds"
            )
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise InputError(f"the maximum error must be a number from 0, not {self.max_error}")
        if self.max_error is not None and self.exact:
            raise InputError("--exact and --max-error contradict each other")
        if self.data is not None and self.inputs:
            raise InputError("give the samples by --data or by --inputs, not by both")
        for written, parse in ((self.max_size, parse_bytes), (self.max_latency, parse_seconds)):
            if written is not None:
                parse_limit(written, parse, 1.0)

    def judge(self, original: Model, model: Model) -> VerifyResult:
        """An axis that an earlier step has fixed is held at that size."""
        held = replace(self, dims={**fixed_dims(original, model), **(self.dims or {})})
        found = held.compare(original, model)
        return VerifyResult(model=model, history=History(model, ()), verification=found)

    def compare(self, a: Model, b: Model | None, history: History | None = None) -> Comparison:
        """`history` leads from A to B, where that is known."""
        if b is None and self.provider is None:
            raise InputError("name a second model, or a --provider to hold against the CPU")
        other = a if b is None else b
        for model in (a, other):
            model.require_onnx("run")
        require_context(self.context, a)
        if decoder := Decoder.of(a):
            return DecoderVerifier(self, a, other, history, decoder).run()
        found = Verifier(self, a, other, history).run()
        return replace(found, notes=(*found.notes, *filter(None, [why_unsupported(a)])))
