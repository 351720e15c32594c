"""`verify`: the command, the function and the step of a recipe."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from graphwright.analysis.layerwise.compare import compare_layers
from graphwright.analysis.layerwise.rounding import is_lossier
from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.units import counted, parse_bytes, parse_seconds, parse_share
from graphwright.passes.contract import Check
from graphwright.passes.data_options import DataOptions
from graphwright.passes.metric_options import MetricOptions
from graphwright.passes.options import option
from graphwright.passes.verify_result import Comparison, LimitCheck, VerifyResult
from graphwright.runtime.compare.accuracy import measure_accuracy
from graphwright.runtime.compare.interface import (
    fixed_dims,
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
from graphwright.runtime.session import TIME_LIMIT, RunError, Session, require_provider
from graphwright.runtime.timing import BUSY, time_models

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
                _limit(written, parse, 1.0)

    def judge(self, original: Model, model: Model) -> VerifyResult:
        """An axis that an earlier step has fixed is held at that size."""
        held = replace(self, dims={**fixed_dims(original, model), **(self.dims or {})})
        found = held.compare(original, model)
        return VerifyResult(model=model, history=History(model, ()), verification=found)

    def compare(self, a: Model, b: Model | None, history: History | None = None) -> Comparison:
        """`history` leads from A to B, where that is known."""
        if b is None and self.provider is None:
            raise InputError("name a second model, or a --provider to hold against the CPU")
        return _Verifier(self, a, a if b is None else b, history).run()


class _Verifier:
    """One run of `Verify`, on two models."""

    def __init__(self, options: Verify, a: Model, b: Model, history: History | None) -> None:
        for model in (a, b):
            model.require_onnx("run")
        self._options, self._a, self._b, self._history = options, a, b, history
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
        found = self._measured() if is_measured else _extended(self._verified())
        # The outputs of a quantized model always differ, and the question is by how much and why.
        is_lossy = found.status == "different" and is_lossier(self._b, self._a)
        if not is_measured and found.outputs and (is_lossy or options.metric != "l2"):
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
            inputs=self._trials,
            exact=options.exact,
            time_limit=options.time_limit,
            provider=self._provider,
        )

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
        found, accuracy = measure_accuracy(
            self._a,
            self._b,
            trials,
            self._outputs,
            options.metric,
            start_a=self._start(CPU, optimized=True),
            start_b=self._start(self._provider, optimized=True),
        )
        if interface := tuple(interface_changes(*self._chosen(), self._given)):
            found = replace(found, status="different", reason=interface[0], interface=interface)
        return replace(_extended(found), accuracy=accuracy, exact=options.exact, given=self._given)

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
            samples = counted(len(self._trials), "sample") if self._is_supplied else "random inputs"
            subject = f"on {samples}, the {accuracy.metric_name} of {accuracy.worst_output!r}"
            yield LimitCheck("error", subject, accuracy.error, options.max_error)
        if options.max_size is not None:
            limit = _limit(options.max_size, parse_bytes, file_bytes(a))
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
            limit = _limit(options.max_latency, parse_seconds, before)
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


def _extended(found: Verification) -> Comparison:
    return Comparison(**vars(found))


def _limit(written: int | str, parse: Callable[[str], float], original: float) -> float:
    """A percentage is of the original's figure."""
    text = str(written)
    if "%" not in text:
        return parse(text)
    if not 0 <= parse_share(text) < math.inf:
        raise InputError(f"{text!r} should read like 80%")
    return parse_share(text) * original
