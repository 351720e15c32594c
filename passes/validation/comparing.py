"""Runs the two sides of a region on the same inputs, and tells a fault from rounding."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from graphwright.core.shapes.fact import Fact
from graphwright.core.units import format_bytes
from graphwright.passes.validation.regions import Region
from graphwright.passes.validation.running import LoadError, RegionRunner, Values
from graphwright.passes.validation.samples import KINDS, Kind, Sampler
from graphwright.passes.validation.shortening import shortened
from graphwright.passes.validation.sizing import RegionSizes
from graphwright.runtime.compare.closeness import Gap, measure_gap, peak_of
from graphwright.runtime.compare.perturbation import is_blinding, is_explained
from graphwright.runtime.errors import RunError
from graphwright.runtime.inputs.trials import arrays_in

_MAX_WEIGHT_BYTES = 2 << 30
_MAX_ELEMENTS = 1 << 26
_MAX_ROOMY_ELEMENTS = 1 << 21
_MAX_FURTHER_ELEMENTS = 1 << 18
"""Once one set of sizes has run, larger ones than this are left out."""
_LARGE_ELEMENTS = 1 << 16
_KINDS_FOR_LARGE = 2
_FEW_ELEMENTS = 24
_ROUNDS_FOR_FEW = 4
_MAX_SHAPES = 4
_FIRST_KINDS: tuple[Kind, ...] = ("ordinary", "positive", "large")
_WORDS: dict[Kind, str] = {"constants": "values at and beside its constants"}


@dataclass(frozen=True)
class Finding:
    outcome: Literal["same", "different", "doubtful", "not run"]
    """A doubtful region differs, but perhaps only because one side overflows or rounds more."""
    reason: str = ""
    trials: int = 0
    is_shortened: bool = False


class _FoundError(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def compare_sides(region: Region) -> Finding:
    """It is called in a child process, since ONNX Runtime may crash or hang."""
    weights = sum(tensor.nbytes for model in region.models for tensor in model.tensors())
    if weights > _MAX_WEIGHT_BYTES:
        return Finding(
            "not run", f"it reads more than {format_bytes(_MAX_WEIGHT_BYTES)} of weights"
        )
    for shorter in shortened(region):
        if (found := _compare(shorter)).outcome == "same":
            return replace(found, is_shortened=True)
    return _compare(region)


def _compare(region: Region) -> Finding:
    with ExitStack() as stack, np.errstate(all="ignore"):
        runners = [stack.enter_context(closing(RegionRunner(model))) for model in region.models]
        try:
            return _Comparison(region, *runners).finding()
        except _FoundError as found:
            return found.finding


class _Comparison:
    def __init__(
        self, region: Region, upstream: RegionRunner, old: RegionRunner, new: RegionRunner
    ) -> None:
        self._region = region
        self._upstream, self._old, self._new = upstream, old, new
        self._sampler = Sampler(region)
        self._trials = 0
        self._empty_trials = 0
        self._elements = 0
        """Of the last results."""
        self._doubt = ""
        self._obstacle = ""

    def finding(self) -> Finding:
        covered = [self._try_call(facts) for facts in self._sampler.calls()]
        if self._doubt:
            return Finding("doubtful", self._doubt)
        if not all(covered):
            return Finding("not run", self._obstacle or "no sizes fit what is known of its inputs")
        return Finding("same", trials=self._trials)

    def _try_call(self, facts: dict[str, Fact]) -> bool:
        """With the first type that runs, and a few of the shapes."""
        self._empty_trials = 0
        for guesses in self._sampler.guesses(facts):
            if list(islice(filter(self._try_sizes, guesses), _MAX_SHAPES)):
                return True
        # Where no size gives an element, equal shapes are all that there is to compare.
        self._trials += self._empty_trials
        return self._empty_trials > 0

    def _try_sizes(self, facts: dict[str, Fact]) -> bool:
        has_run = False
        largest = _MAX_ELEMENTS
        for layouts in self._sampler.layouts(facts):
            for layout in layouts:
                if layout.elements > (_MAX_FURTHER_ELEMENTS if has_run else largest):
                    self._obstacle = self._obstacle or "its inputs would be too large"
                elif has_run:
                    self._try(layout, "ordinary")
                elif any(self._try(layout, kind) for kind in _FIRST_KINDS):
                    has_run = True
                    for kind in self._further_kinds(layout):
                        self._try(layout, kind)
            if has_run:
                return True
            largest = _MAX_ROOMY_ELEMENTS
        return False

    def _further_kinds(self, layout: RegionSizes) -> Sequence[Kind]:
        if not self._sampler.has_free_values:
            return ()
        weights = sum(tensor.size for tensor in self._region.new.tensors())
        if max(self._elements, weights) > _LARGE_ELEMENTS:
            return KINDS[:_KINDS_FOR_LARGE]
        is_few = min(layout.elements, self._elements) < _FEW_ELEMENTS
        return KINDS * _ROUNDS_FOR_FEW if is_few else KINDS

    def _try(self, layout: RegionSizes, kind: Kind) -> bool:
        """Whether the trial counts. Inputs that the old nodes reject show nothing."""
        region = self._region
        values: dict[str, Any] = self._sampler.feed(layout, kind)
        try:
            names = (port.name for port in region.upstream.graph.outputs)
            values.update(zip(names, self._upstream.run(values), strict=True))
            wanted = self._old.run(values)
        except RunError as error:
            self._obstacle = f"ONNX Runtime cannot run the old nodes: {error}"
            return False
        renamed = {**values, **{new: values[old] for new, old in region.earlier_names.items()}}
        inputs = f" (inputs: {layout.describe()}, {_WORDS.get(kind, f'{kind} values')})"
        inputs = inputs if layout.inputs else ""
        try:
            got = self._new.run(renamed)
        except LoadError as error:
            reason = f"ONNX Runtime loads only the old nodes: {error}"
            raise _FoundError(Finding("doubtful", reason)) from error
        except RunError as error:
            if layout.stretches_an_axis:
                return False
            reason = f"only the old nodes run{inputs}: {error}"
            raise _FoundError(Finding("different", reason)) from error
        self._elements = sum(array.size for array in arrays_in(wanted))
        gaps = _gaps(wanted, got, kind)
        if not all(gap.is_rounding for gap in gaps):
            if not self._is_excused(gaps, wanted, got, (values, renamed), kind, inputs):
                return False
        elif layout.inputs and not any(gap.compared for gap in gaps):
            if self._elements:
                self._obstacle = "the old nodes gave only NaN"
            else:
                self._empty_trials += 1
            return False
        self._trials += 1
        return True

    def _is_excused(
        self,
        gaps: list[Gap],
        wanted: list[Any],
        got: list[Any],
        feeds: tuple[Values, Values],
        kind: Kind,
        inputs: str,
    ) -> bool:
        """Whether the old nodes' own rounding explains the gaps. Raises if nothing does."""
        old_noise = self._noise(self._old, feeds[0], wanted, kind)
        new_noise = None
        is_excused = True
        for index, gap in enumerate(gaps):
            if gap.is_rounding:
                continue
            reason = gap.detail + inputs
            if is_explained(gap, old_noise[index]) and not gap.is_reshaped:
                is_excused = is_excused and not is_blinding(old_noise[index])
                if not gap.tolerance[0]:
                    self._doubt = f"rounding decides a result that must be exact: {reason}"
                continue
            is_excused = False
            new_noise = new_noise or self._noise(self._new, feeds[1], got, kind)
            if not gap.is_reshaped and _is_overflow(wanted[index], got[index], kind):
                self._doubt = f"the two sides overflow in different places: {reason}"
            elif is_explained(gap, (*old_noise[index], *new_noise[index])):
                self._doubt = f"the new nodes lose more digits than the old ones: {reason}"
            else:
                raise _FoundError(Finding("different", reason))
        self._obstacle = "rounding alone moves the old nodes' results too far to compare them"
        return is_excused

    def _noise(
        self, runner: RegionRunner, feed: Values, plain: list[Any], kind: Kind
    ) -> list[list[Gap]]:
        """For each output, how far rounding errors move it. What fails to run excuses nothing."""
        runs: list[list[Gap]] = []
        with suppress(RunError):
            runs.extend(_gaps(plain, moved, kind) for moved in runner.noisy_runs(feed))
        return [[run[index] for run in runs] for index in range(len(plain))]


def _gaps(wanted: Iterable[Any], got: Iterable[Any], kind: Kind) -> list[Gap]:
    """Kernels approximate to within a few bits of 1. Only small inputs are held to less."""
    peak = 0.0 if kind == "small" else 1.0
    return [measure_gap(want, found, peak) for want, found in zip(wanted, got, strict=True)]


def _is_overflow(want: Any, got: Any, kind: Kind) -> bool:
    """Whether two results differ only where one has left the range of its type."""
    if not isinstance(want, np.ndarray) or want.dtype.kind != "f":
        return False
    finite = np.isfinite(want) & np.isfinite(got)
    if not measure_gap(want[finite], got[finite], peak_of([want])).is_rounding:
        return False
    # On moderate values, a NaN is no overflow: it is part of what the nodes mean.
    return kind in ("huge", "constants") or bool(np.isinf(want).any() or np.isinf(got).any())
