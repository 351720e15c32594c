"""Measures how far one model's outputs lie from another's, as users run them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.compare.closeness import Gap, measure_gap
from graphwright.runtime.compare.interface import feed_for
from graphwright.runtime.compare.metrics import (
    Distance,
    MetricSource,
    StoredOutputs,
    flat_outputs,
    format_error,
    load_metric,
    metric_key,
    metric_name,
    output_scales,
)
from graphwright.runtime.compare.reference import Start
from graphwright.runtime.compare.verification import OutputError, Verification, finite_or_none
from graphwright.runtime.decoding.quality import DecoderQuality
from graphwright.runtime.inputs.seeds import seeded, seeded_like
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.session import RunError

_LEAST_NAMED = 1e-6


@dataclass(frozen=True, eq=False)
class Accuracy:
    metric: str
    metric_name: str
    errors: Mapping[str, float]
    """Of each output, over all the samples."""
    worst_trial: Trial = field(repr=False)
    quality: DecoderQuality | None = None
    """Of a decoder that is judged by KL, on the samples."""
    decoded: DecoderQuality | None = None
    """The same for the tokens that went through its cache, or were in a padded batch."""
    added_by_decoding: float = 0.0
    """The KL that those tokens have beyond that of reading them at once. It is in the error."""

    @property
    def worst_output(self) -> str:
        return max(self.errors, key=self.errors.__getitem__)

    @property
    def error(self) -> float:
        return self.errors[self.worst_output]

    def __str__(self) -> str:
        return f"the {self.metric_name} of {self.worst_output!r} is {format_error(self.error)}"

    def to_json(self) -> dict[str, object]:
        return {
            "metric": self.metric,
            "error": finite_or_none(self.error),
            "errors": {name: finite_or_none(error) for name, error in self.errors.items()},
            "quality": self.quality and self.quality.to_json(),
            "decoded_quality": self.decoded and self.decoded.to_json(),
        }

    def findings(self) -> Iterator[str]:
        if self.quality:
            yield str(self.quality)
        if self.added_by_decoding >= _LEAST_NAMED:
            added = format_error(self.added_by_decoding)
            yield f"decoding through the cache or with padding adds {added} to that KL"


def measure_accuracy(
    a: Model,
    b: Model,
    trials: Sequence[Trial],
    outputs: Mapping[str, str],
    metric: MetricSource,
    *,
    start_a: Start,
    start_b: Start,
) -> tuple[Verification, Accuracy | None]:
    """Whether the `outputs` are equal in these runs, and their error if there is one to measure.

    One model is in memory at a time, and A's outputs wait on disk.
    """
    measure = load_metric(metric)
    try:
        expected = _stored_outputs(seeded(a), trials, outputs, start_a)
    except RunError as error:
        return Verification("not verified", f"ONNX Runtime cannot load the original: {error}"), None
    scales = output_scales(stored.read() for stored in expected)
    together = Distance(measure, scales)
    each: dict[Trial, float] = {}
    gaps: dict[str, Gap] = {}
    try:
        with start_b(next(seeded_like(a, b))) as session:
            for trial, stored in zip(trials, expected, strict=True):
                report_progress("Measuring the error", len(each), len(trials))
                answer = session.run(feed_for(b, a, trial.feed))
                want = stored.read()
                got = flat_outputs({name: answer[own] for name, own in outputs.items()})
                alone = Distance(measure, scales)
                alone.add(want, got)
                together.include(alone)
                each[trial] = alone.error
                for name in {**want, **got}:
                    gap = measure_gap(want.get(name), got.get(name))
                    gaps[name] = max(gap, gaps.get(name, gap), key=lambda g: (g.worst, g.compared))
    except RunError as error:
        failing = trials[len(each)]
        reason = f"only the original runs on {failing.label}: {error}"
        return Verification("different", reason, counterexample=failing), None
    found = verdict_on(gaps, tuple(trial.label for trial in trials))
    if found.status == "not verified" or not together.errors:
        return found, None
    worst = max(each, key=each.__getitem__)
    accuracy = Accuracy(metric_key(metric), metric_name(metric), together.errors, worst)
    return replace(found, counterexample=None if found.equal else worst), accuracy


def verdict_on(worst: Mapping[str, Gap], trials: tuple[str, ...]) -> Verification:
    outputs = tuple(
        OutputError(
            name,
            "equal" if gap.is_rounding else "different",
            gap.absolute,
            gap.worst,
            gap.tolerance[0],
        )
        for name, gap in worst.items()
    )
    for name, gap in worst.items():
        if not gap.is_rounding:
            return Verification(
                "different", f"in the output {name!r}, {gap.detail}", outputs, trials
            )
    if not any(gap.compared for gap in worst.values()):
        return Verification("not verified", "the original's outputs were empty or NaN")
    return Verification("equal", "", outputs, trials)


def _stored_outputs(
    model: Model, trials: Sequence[Trial], names: Mapping[str, str], start: Start
) -> list[StoredOutputs]:
    stored = []
    with start(model) as session:
        for done, trial in enumerate(trials):
            report_progress("Running the model", done, len(trials))
            try:
                answer = session.run(trial.feed)
            except RunError as error:
                raise InputError(f"{model.name} does not run on {trial.label}: {error}") from error
            stored.append(StoredOutputs(flat_outputs({name: answer[name] for name in names})))
    return stored
