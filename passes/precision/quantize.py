"""The `quantize` pass."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from graphwright.analysis.violations import require_none
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.targets import TargetSource, load_target
from graphwright.core.units import parse_bytes
from graphwright.passes.contract import Pass, target_option
from graphwright.passes.data_options import DataOptions
from graphwright.passes.metric_options import AUTO
from graphwright.passes.options import option
from graphwright.passes.precision import written as checks
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.data import (
    NO_SAMPLES,
    Samples,
    generate_samples,
    self_written_samples,
)
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import WEIGHT_SCHEMES, Goal
from graphwright.passes.precision.half_error import Float16Evaluator
from graphwright.passes.precision.merged import is_merged, with_both_branches
from graphwright.passes.precision.pins import NodeName, pinned_nodes
from graphwright.passes.precision.preparation import (
    freeze_weights,
    is_for_weights,
    prepare,
    weights_goal,
)
from graphwright.passes.precision.result import QuantizeResult
from graphwright.passes.precision.scope import require_quantizable
from graphwright.passes.precision.search import SearchResult
from graphwright.passes.precision.searching import Searching
from graphwright.passes.verifier import parse_limit
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.placement import provider_notes
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import require_provider


@dataclass(frozen=True, kw_only=True)
class Quantize(Goal, DataOptions, Pass[QuantizeResult]):
    """Find the fastest, or smallest, mix of two precisions whose error on data meets a target.

    Weights alone can also go to 4 or 8 bits, in blocks, within an error or a size.
    The target is met if every output meets it, on the searched samples and on held-out ones.
    Otherwise nothing is written, unless a candidate was asked for by its number.
    """

    generated_data: bool = option(False, "Demonstrate on random inputs instead.")
    target: TargetSource | None = target_option()
    pin_high: Sequence[NodeName] = option(
        (), "Keep a node precise, by its name, its index or its operator.", metavar="NODE"
    )
    pin_low: Sequence[NodeName] = option((), "Lower a node in every candidate.", metavar="NODE")
    candidate: int | None = option(None, "Take this candidate, not the best.", metavar="N")
    candidate_for: str | None = option(
        None,
        "Take that candidate only for the model whose weights have this hash; else the best.",
        metavar="HASH",
    )
    optimize: bool = option(True, "Optimize first (the default).")
    freeze_weights: bool = option(False, "Make overridable weights constants.")
    reduce_range: bool | None = option(
        None,
        "7-bit weights, which an x86 CPU without VNNI needs (the default), or 8-bit ones.",
        flag="--reduce-range/--full-range",
    )
    threads: int = option(1, "Threads to measure latency with.")
    provider: str = option(CPU, "Measure on this execution provider.", metavar="P")

    keeps_results = False

    def validate(self) -> None:
        super().validate()
        if self.threads < 1:
            raise InputError("the number of threads must be at least 1")
        if self.data is not None and self.inputs:
            raise InputError("give the samples by --data or by --inputs, not by both")
        if self.max_size is not None and parse_limit(self.max_size, parse_bytes, 1.0) <= 0:
            raise InputError("the maximum size must be more than 0 bytes")
        if self._data is not None and self.generated_data:
            raise InputError("--generated-data is for use without --data")
        if self.target is not None:
            load_target(self.target)

    def run(self, model: Model) -> QuantizeResult:
        require_provider(self.provider)
        editor = self._editor_of(model)
        reference = editor.model()
        require_quantizable(reference)
        device = None if self.target is None else load_target(self.target)
        decoder = None if self._runs_nothing else Decoder.of(reference)
        goal = self._settled(reference, decoder)
        samples = None if self._runs_nothing else self._samples(reference, decoder)
        weights_alone = is_for_weights(self, reference, decoder, device)
        preparing = weights_goal(self, device) if weights_alone else self
        prepare(editor, preparing, device, should_optimize=self.optimize)
        prepared, history = editor.model(), editor.history()
        high, low = (pinned_nodes(history, prepared, n) for n in (self.pin_high, self.pin_low))
        evaluator = goal._evaluator(reference, samples, decoder) if samples else None
        room = checks.room_for(reference, goal.max_bytes, self.external_data)

        searching = Searching(prepared, goal, device, high, low, evaluator)
        found = searching.weights(room) if weights_alone else searching.layers(self.reduce_range)
        outcome, number = found.outcome, self._number_for(model)
        chosen = outcome.best if number is None else _numbered(outcome, number)
        if evaluator and not chosen.is_measured:
            chosen = chosen.measured(evaluator)
            outcome = outcome.with_measured(chosen)
        require_none(searching.violations(found, chosen), "the mixed-precision model")
        searched = QuantizeResult(
            model=prepared,
            history=history,
            preparation=history,
            chosen=chosen,
            goal=replace(goal, objective="size") if weights_alone else goal,
            samples=evaluator.samples.split if evaluator else NO_SAMPLES,
            outcome=outcome,
            original_latency=evaluator.original_latency if evaluator else math.inf,
            original_size=file_bytes(reference),
            room=room,
            threads=self.threads,
            provider=short_name(self.provider),
            was_busy=bool(evaluator and evaluator.was_disturbed),
            is_timed_by_token=bool(decoder and decoder.cache),
            beside_logits=decoder.other_outputs if decoder else (),
            reduce_range=found.reduce_range,
            device=device.name if device else None,
            ruled_out=found.ruled_out,
            scope=found.scope,
            pinned_low=found.pinned_low,
            evaluator=evaluator,
        )
        result = searched.with_candidate(chosen)
        placed = provider_notes(result.model, self.provider)
        return replace(result, notes=(*result.notes, *(f"Here {note}." for note in placed)))

    def check(self, result: QuantizeResult, written: Model) -> QuantizeResult:
        """A file gets its name only if it bears the search out, at ONNX Runtime's defaults.

        A candidate whose error was only predicted is measured here.
        """
        is_file = written is not result.model
        if is_file:
            checks.require_size(result, written)
        if not result.samples.used:
            return replace(result, loading=checks.require_loading(written, self.provider))
        evaluator = result.evaluator
        if evaluator is None and (is_file or not result.chosen.is_measured):
            evaluator = self._evaluator_again(result)
        if evaluator is None:
            return result
        if not result.chosen.is_measured:
            chosen = result.chosen.measured(evaluator)
            result = replace(result, outcome=result.outcome.with_measured(chosen))
            result = result.with_candidate(chosen)
        if is_file:
            checks.require_reported_errors(result, written, evaluator)
        checks.require_decoding(result, written, evaluator)
        return replace(result, evaluator=None)

    def is_worth_writing(self, result: QuantizeResult) -> bool:
        return super().is_worth_writing(result) or self._number_for(result.original) is not None

    def repeating(self, result: QuantizeResult) -> Self:
        """Options that give just this result, though which candidate is fastest varies by run.

        On another model, the number of the best one means nothing, so there they search anew.
        """
        is_best = result.chosen is result.outcome.best
        only_for = _hash_of_weights(result.original) if is_best else None
        return replace(self, candidate=result.chosen.number, candidate_for=only_for)

    @property
    def _data(self) -> Any:
        return self.inputs or self.data

    def _editor_of(self, model: Model) -> Editor:
        editor = Editor(model)
        if self.freeze_weights:
            freeze_weights(editor)
        return editor

    @property
    def _runs_nothing(self) -> bool:
        """Whether weights are rounded with no samples to calibrate on, and no error to meet."""
        has_samples = self._data is not None or self.generated_data
        return self.scheme in WEIGHT_SCHEMES and not has_samples and not self.has_error_target

    def _settled(self, model: Model, decoder: Decoder | None) -> Self:
        """The same options, less what depends on the model: the metric, and a size in percent."""
        # KL sees only the logits, so a search by it would be free to ruin any other output.
        suited = "kl" if decoder and not decoder.other_outputs else "l2"
        metric = suited if self.metric == AUTO else self.metric
        size = self.max_size and int(parse_limit(self.max_size, parse_bytes, file_bytes(model)))
        return replace(self, metric=metric, max_size=size)

    def _samples(self, model: Model, decoder: Decoder | None) -> Samples:
        dataset = replace(self, data=self._data).dataset(model)
        if dataset is not None:
            return Samples.of(dataset.feeds, dataset.available, notes=dataset.notes)
        if decoder and not self.generated_data:
            return self_written_samples(model, decoder, self.dims, self.shapes, self.max_samples)
        if self.low != "float16" and not self.generated_data:
            bits = 4 if self.low == "int4" else 8
            raise InputError(
                f"{bits}-bit needs samples of real inputs: give --data, or --generated-data to see "
                f"the search on random ones; --scheme weights{bits} with no error target needs none"
            )
        return generate_samples(model, self.dims, self.shapes, self.max_samples)

    def _evaluator(self, model: Model, samples: Samples, decoder: Decoder | None) -> Evaluator:
        if decoder and is_merged(model, decoder):
            samples = with_both_branches(samples, model, decoder)
        if self.low == "int4":
            samples = replace(samples, split=samples.split.with_calibrating())
        is_emulated = self.low == "float16" and short_name(self.provider) == CPU
        kind = Float16Evaluator if is_emulated else Evaluator
        return kind(model, samples, self.metric, self.threads, self.provider, decoder)

    def _evaluator_again(self, result: QuantizeResult) -> Evaluator:
        """For a result that has come from another process, or was checked before."""
        reference = self._editor_of(result.original).model()
        decoder = Decoder.of(reference)
        samples = self._samples(reference, decoder)
        return self._settled(reference, decoder)._evaluator(reference, samples, decoder)

    def _number_for(self, model: Model) -> int | None:
        applies = self.candidate_for is None or self.candidate_for == _hash_of_weights(model)
        return self.candidate if applies else None


def _hash_of_weights(model: Model) -> str:
    return hashlib.sha256(b"".join(sorted(t.digest for t in model.tensors()))).hexdigest()[:12]


def _numbered(outcome: SearchResult, number: int) -> Candidate:
    count = len(outcome.candidates)
    if not 0 <= number < count:
        raise InputError(f"there is no candidate {number}: they go from 0 to {count - 1}")
    return outcome.candidates[number]
