"""The `quantize` pass."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from graphwright.analysis.violations import Violation, require_none
from graphwright.core.editor import Editor
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.targets import Target, TargetSource, load_target
from graphwright.passes.contract import Pass, target_option
from graphwright.passes.data_options import DataOptions
from graphwright.passes.options import option
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.check import check_best_cut, check_mixed_model, check_split
from graphwright.passes.precision.data import Samples, generate_samples
from graphwright.passes.precision.device import rejected_nodes
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.lowerings import LoweringBuilder, Lowerings
from graphwright.passes.precision.pins import NodeName, pinned_nodes, pinned_units
from graphwright.passes.precision.preparation import freeze_weights, prepare
from graphwright.passes.precision.result import QuantizeResult
from graphwright.passes.precision.scope import require_quantizable
from graphwright.passes.precision.search import PrecisionSearch, SearchResult
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.placement import provider_notes
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import require_provider


@dataclass(frozen=True, kw_only=True)
class Quantize(Goal, DataOptions, Pass[QuantizeResult]):
    """Find the fastest, or smallest, mix of two precisions whose error on data meets a target.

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
        if self._data is None and self.low == "int8" and not self.generated_data:
            raise InputError(
                "8-bit needs samples of real inputs: give --data, or --generated-data "
                "to see the search on random ones"
            )
        if self._data is not None and self.generated_data:
            raise InputError("--generated-data is for use without --data")
        if self.target is not None:
            load_target(self.target)

    def run(self, model: Model) -> QuantizeResult:
        if (settled := self.with_metric_for(model)) is not self:
            return settled.run(model)
        require_provider(self.provider)
        editor = self._editor_of(model)
        reference = editor.model()
        require_quantizable(reference)
        device = None if self.target is None else load_target(self.target)
        samples = self._samples(reference)
        prepare(editor, self, device, should_optimize=self.optimize)
        prepared, history = editor.model(), editor.history()
        named_high = pinned_nodes(history, prepared, self.pin_high)
        named_low = pinned_nodes(history, prepared, self.pin_low)

        evaluator = Evaluator(reference, samples, self.metric, self.threads, self.provider)
        wanted_low = frozenset().union(*named_low.values())
        lowerings = LoweringBuilder(prepared, samples, self, wanted_low, device).make(
            self.reduce_range
        )
        pinned_high, pinned_low = pinned_units(lowerings, named_high, named_low)
        outcome = PrecisionSearch(lowerings, evaluator, self, pinned_high, pinned_low).run()
        number = self._number_for(model)
        chosen = outcome.best if number is None else _numbered(outcome, number)
        require_none(_violations(lowerings, outcome, chosen, device), "the mixed-precision model")
        searched = QuantizeResult(
            model=prepared,
            history=history,
            preparation=history,
            chosen=chosen,
            goal=self,
            samples=samples.split,
            outcome=outcome,
            original_latency=evaluator.original_latency,
            original_size=file_bytes(reference),
            threads=self.threads,
            provider=short_name(self.provider),
            was_busy=evaluator.was_disturbed,
            reduce_range=lowerings.reduce_range,
            device=device.name if device else None,
            ruled_out=lowerings.ruled_out,
            scope=lowerings.scope,
            pinned_low=pinned_low,
        )
        result = searched.with_candidate(chosen)
        placed = provider_notes(result.model, self.provider)
        return replace(result, notes=(*result.notes, *(f"Here {note}." for note in placed)))

    def check(self, result: QuantizeResult, written: Model) -> QuantizeResult:
        """A file gets its name only if it bears the search out, at ONNX Runtime's defaults."""
        if written is result.model:
            return result  # No file is written, and the search has measured this model.
        reference = self._editor_of(result.original).model()
        evaluator = Evaluator(
            reference, self._samples(reference), result.goal.metric, self.threads, self.provider
        )
        report_progress("Running the written file")
        reloaded = evaluator.errors_by_default(written)
        for found, reported in zip(reloaded, (result.error, result.held_out_error), strict=True):
            if found is None or reported is None:
                continue
            is_close = math.isclose(found, reported, rel_tol=1e-3, abs_tol=1e-7 * evaluator.scale)
            if not is_close or (result.met and found > result.target):
                raise CheckError(
                    f"the written file has the error {format_error(found)} instead of "
                    f"{format_error(reported)}; nothing was written"
                )
        return result

    def is_worth_writing(self, result: QuantizeResult) -> bool:
        return result.met or self._number_for(result.original) is not None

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

    def _samples(self, model: Model) -> Samples:
        dataset = replace(self, data=self._data).dataset(model)
        if dataset is None:
            return generate_samples(model, self.dims, self.shapes, self.max_samples)
        return Samples.of(dataset.feeds, dataset.available, notes=dataset.notes)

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


def _violations(
    lowerings: Lowerings, outcome: SearchResult, chosen: Candidate, device: Target | None
) -> Iterator[Violation]:
    for each in outcome.cuts:
        yield from check_split(outcome.depths, each.side, each.depth, each.low)
    if cut := outcome.cut:
        errors = {each.depth: each.error for each in outcome.cuts if each.side == cut.side}
        yield from check_best_cut(errors, outcome.limit, cut.side, cut.depth)
    if chosen.failure:
        yield Violation(f"candidate {chosen.number}", f"does not run: {chosen.failure}")
    before = lowerings.stitcher.model
    changed = {n for piece in lowerings.pieces(chosen.scheme, chosen.low) for n in piece.replaces}
    yield from check_mixed_model(before, chosen.model, changed)
    if device:
        for node, why in rejected_nodes(device, chosen.model).items():
            if node in changed or node not in before.nodes:
                yield Violation(node, f"cannot run on the target: {why}")
