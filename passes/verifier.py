"""One run of `verify`: which checks it makes, and in what order."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from graphwright.analysis.layerwise.compare import compare_layers
from graphwright.analysis.layerwise.rounding import is_lossier
from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.units import counted, parse_bytes, parse_seconds, parse_share
from graphwright.passes.metric_options import AUTO
from graphwright.passes.verify_result import Comparison, LimitCheck
from graphwright.runtime.compare.accuracy import Accuracy, measure_accuracy
from graphwright.runtime.compare.interface import (
    interface_changes,
    paired_outputs,
    with_outputs,
)
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.reference import Start
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.inputs.trials import find_runs, supplied_trials
from graphwright.runtime.placement import provider_notes
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import RunError, Session, require_provider
from graphwright.runtime.timing import BUSY, time_models

if TYPE_CHECKING:
    from graphwright.passes.verify import Verify


class Verifier:
    """One run of `Verify`, on two models."""

    def __init__(self, options: "Verify", a: Model, b: Model, history: History | None) -> None:
        self._options, self._a, self._b, self._history = options.with_metric_for(a), a, b, history
        self._has_own_metric = options.metric not in (AUTO, "l2")
        self._provider = short_name(options.provider or CPU)
        require_provider(self._provider)
        self._outputs = paired_outputs(a, b, options.output)
        self._given = given_sizes(a, options.dims, options.shapes)
        dataset = options.dataset(a)
        self._notes = list(dataset.notes if dataset else ())
        self._trials = list(dataset.trials.values()) if dataset else []
        self._trials += supplied_trials(a, self._given, options.inputs)
        self._is_supplied = bool(self._trials)
        if dataset and len(dataset.trials) < dataset.available:
            used = f"{len(dataset.trials):,} of {dataset.available:,} samples"
            self._notes.append(f"{used} were used; --max-samples takes more")

    def run(self) -> Comparison:
        options = self._options
        is_measured = options.max_error is not None
        found = self._measured() if is_measured else _as_comparison(self._verified())
        # The outputs of a quantized model always differ, and the question is by how much and why.
        is_lossy = found.status == "different" and is_lossier(self._b, self._a)
        if not is_measured and found.outputs and (is_lossy or self._has_own_metric):
            measured = self._measured()
            # Ordinary inputs say more of a lossy model than the edge case on which it does worst.
            is_clearer = is_lossy and measured.status == "different"
            found = measured if is_clearer else replace(found, accuracy=measured.accuracy)
            if is_lossy:
                self._notes.append(
                    "B has a lower precision than A; judge it by --max-error and --data"
                )
        found = replace(self._with_limits(found), provider=self._provider)
        if options.layers or (is_lossy and found.accuracy and not found):
            found = self._with_layers(found)
        with suppress(RunError):  # The verdict says that B does not load.
            self._notes += provider_notes(self._b, self._provider)
        return replace(found, notes=(*found.notes, *self._notes))

    def _chosen(self) -> tuple[Model, Model]:
        """Both with the chosen outputs, under A's names."""
        if not self._options.output:
            return self._a, self._b
        own_names = {name: name for name in self._outputs}
        return with_outputs(self._a, own_names), with_outputs(self._b, self._outputs)

    def _verified(self) -> Verification:
        options = self._options
        if self._provider != CPU:
            # No edge cases: a device may treat a NaN or an empty tensor in its own way.
            with suppress(RunError):
                self._ordinary_trials()
        return compare_models(
            *self._chosen(),
            dims=options.dims,
            shapes=options.shapes,
            inputs=self._compared_trials(),
            exact=options.exact,
            time_limit=options.time_limit,
            provider=self._provider,
        )

    def _compared_trials(self) -> Sequence[Trial]:
        return self._trials

    def _start(self, provider: str, *, optimized: bool) -> Start:
        limit = self._options.time_limit
        return partial(Session, provider=provider, optimized=optimized, time_limit=limit)

    def _ordinary_trials(self) -> list[Trial]:
        """The user's, or else one generated set of ordinary values. Raises RunError."""
        if not self._trials:
            with Session(self._a, time_limit=self._options.time_limit) as session:
                runs = find_runs(session, self._a, self._given, (), count=1).accepted
            self._trials = [run.trial for run in runs]
        return self._trials

    def _measured(self) -> Comparison:
        options = self._options
        try:
            trials = self._ordinary_trials()
        except RunError as error:
            return Comparison("not verified", f"ONNX Runtime cannot run the original: {error}")
        found, accuracy = self._accuracy(trials)
        if interface := tuple(interface_changes(*self._chosen(), self._given)):
            found = replace(found, status="different", reason=interface[0], interface=interface)
        return replace(
            _as_comparison(found), accuracy=accuracy, exact=options.exact, given=self._given
        )

    def _accuracy(self, trials: Sequence[Trial]) -> tuple[Verification, Accuracy | None]:
        return measure_accuracy(
            self._a,
            self._b,
            trials,
            self._outputs,
            self._options.metric,
            start_a=self._start(CPU, optimized=True),
            start_b=self._start(self._provider, optimized=True),
        )

    @property
    def _measured_on(self) -> str:
        return counted(len(self._trials), "sample") if self._is_supplied else "random inputs"

    def _with_limits(self, found: Comparison) -> Comparison:
        options = self._options
        if (options.max_error, options.max_size, options.max_latency) == (None, None, None):
            return found
        limits = tuple(self._limits(found))
        is_measured = found.accuracy is not None and not found.interface
        is_sound = found.equal if options.max_error is None else is_measured
        met = is_sound and all(each.met for each in limits)
        return replace(found, limits=limits, met=met)

    def _limits(self, found: Comparison) -> Iterator[LimitCheck]:
        options, a, b = self._options, self._a, self._b
        if options.max_error is not None and (accuracy := found.accuracy):
            subject = (
                f"on {self._measured_on}, the {accuracy.metric_name} of {accuracy.worst_output!r}"
            )
            yield LimitCheck("error", subject, accuracy.error, options.max_error)
        if options.max_size is not None:
            limit = parse_limit(options.max_size, parse_bytes, file_bytes(a))
            yield LimitCheck("size", "the size", file_bytes(b), limit)
        if options.max_latency is not None and found.trials and not found.interface:
            inputs = self._trials[:1] if self._is_supplied else ()
            timings = time_models(
                [a, b],
                dims=options.dims,
                shapes=options.shapes,
                inputs=inputs,
                providers=[CPU, self._provider],
            )
            if any(timing.latency.is_disturbed for timing in timings):
                self._notes.append(BUSY)
            before, after = (timing.latency.median for timing in timings)
            limit = parse_limit(options.max_latency, parse_seconds, before)
            yield LimitCheck("latency", "the median latency on this machine", after, limit)

    def _with_layers(self, found: Comparison) -> Comparison:
        by_layer = None
        try:
            for trial in self._telling_trials(found):
                by_layer = compare_layers(
                    self._a,
                    self._b,
                    trial,
                    outputs=self._outputs,
                    history=self._history,
                    start_a=self._start(CPU, optimized=False),
                    start_b=self._start(self._provider, optimized=False),
                )
                if by_layer.first_difference or found.accuracy:
                    break
        except RunError as error:
            self._notes.append(f"the layers could not be compared: {error}")
        if by_layer and found.equal:
            by_layer = by_layer.without_differences()
        return replace(found, by_layer=by_layer)

    def _telling_trials(self, found: Comparison) -> Iterator[Trial]:
        """An edge case comes last, since special values hide how the layers usually do."""
        worst = found.counterexample
        if found.accuracy:
            worst = found.accuracy.worst_trial if self._is_supplied else None
        if worst is None or worst.edge:
            yield self._ordinary_trials()[0]
        if worst:
            yield worst


def _as_comparison(found: Verification) -> Comparison:
    return Comparison(**vars(found))


def parse_limit(written: int | str, parse: Callable[[str], float], original: float) -> float:
    """A percentage is of the original's figure."""
    text = str(written)
    if "%" not in text:
        return parse(text)
    if not 0 <= parse_share(text) < math.inf:
        raise InputError(f"{text!r} should read like 80%")
    return parse_share(text) * original
