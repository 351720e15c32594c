"""Runs candidates as a user would: from a file, with ONNX Runtime's default optimizations.

Those optimizations fuse each quantized pattern into an integer kernel, which is where the speed
comes from, and they change the last digits too. So error and latency are both measured with them.
"""

import math
import shutil
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import listening, report_progress
from graphwright.core.run.inputs import Feed
from graphwright.core.run.session import RunError, Session
from graphwright.core.run.trials import arrays_in
from graphwright.core.storage import spilling_to
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.metrics import Metric, sample_error

_ROUNDING = 1e-5
_RACE_ROUNDS = 7
_TIMED_SECONDS = 0.03
_MOST_TIMED_RUNS = 200


@dataclass(frozen=True)
class Measurement:
    error: float
    held_out_error: float | None
    latency: float
    """Seconds for the first sample: the least of several runs, since noise only ever adds."""
    telling_samples: tuple[int, ...] = ()
    """The two with the largest error and the middling one. Outliers often hurt only a few."""
    failure: str = ""
    """Why ONNX Runtime could not run the candidate."""


class Bench:
    def __init__(self, original: Model, samples: Samples, metric: Metric, threads: int) -> None:
        self._samples, self._metric, self._threads = samples, metric, threads
        self._original = original
        self._timed_feed = samples.searched[0]
        self._expected: dict[int, list[Tensor]] = {}
        folder = Path(mkdtemp(prefix="graphwright-"))  # Large outputs wait on disk.
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with self._session(original) as session, spilling_to(folder):
                for done, (place, feed) in enumerate(samples.feeds.items()):
                    report_progress("Running the original", done, len(samples.feeds))
                    self._expected[place] = list(map(Tensor.of, _outputs(session, feed)))
                self.original_latency = self._time(session)
                (against_itself,) = self._errors(session, samples.split.searched[:1], "l2").values()
        except RunError as error:
            raise InputError(f"{original.name} does not run on the data: {error}") from error
        if not any(tensor.size for tensors in self._expected.values() for tensor in tensors):
            raise InputError("the model's outputs hold no numbers, so there is nothing to compare")
        if against_itself > _ROUNDING:
            raise InputError(
                f"{original.name} gives other outputs each time on the same inputs, so no error "
                "can be measured; give data that turns its randomness off"
            )

    @property
    def scale(self) -> float:
        """What an error of 100% is in this metric."""
        if self._metric != "mae":
            return 1.0
        outputs = [tensor.numpy() for tensor in self._expected[self._samples.split.searched[0]]]
        return sample_error("mae", outputs, [np.where(np.isfinite(o), 0, o) for o in outputs])

    def measure(self, model: Model) -> Measurement:
        split = self._samples.split
        try:
            with self._session(model) as session:
                errors = self._errors(session, split.searched, self._metric)
                held_out = self._errors(session, split.held_out, self._metric)
                latency = self._time(session)
        except RunError as failure:
            return Measurement(math.inf, None, math.inf, split.searched[:1], str(failure))
        worst_first = sorted(errors, key=lambda place: -errors[place])
        telling = tuple({*worst_first[:2], worst_first[len(errors) // 2]})
        held_out_error = fmean(held_out.values()) if held_out else None
        return Measurement(fmean(errors.values()), held_out_error, latency, telling)

    def probe(self, model: Model, places: Iterable[int]) -> float:
        """A rough error. One layer seldom changes a top-1 answer, so that metric gives way."""
        metric: Metric = "mae" if self._metric == "mae" else "l2"
        try:
            with self._session(model) as session:
                return fmean(self._errors(session, places, metric).values())
        except RunError:
            return math.inf

    def race(self, models: Sequence[Model]) -> list[float]:
        """Latencies from runs taken in turn, so that a busy spell slows all of them alike.

        The original runs too, which renews `original_latency`.
        """
        models = [self._original, *models]
        best = [math.inf] * len(models)
        with ExitStack() as open_sessions:
            sessions = [open_sessions.enter_context(self._session(model)) for model in models]
            for done in range(_RACE_ROUNDS):
                report_progress("Timing the best candidates", done, _RACE_ROUNDS)
                best = [
                    min(so_far, self._time(s)) for so_far, s in zip(best, sessions, strict=True)
                ]
        self.original_latency = min(self.original_latency, best[0])
        return best[1:]

    def _session(self, model: Model) -> Session:
        with listening(lambda _: None):  # "Writing the model" would hide how far the search is.
            return Session(model, optimized=True, threads=self._threads)

    def _time(self, session: Session) -> float:
        first = min(session.time_runs(self._timed_feed, 2))
        count = min(_MOST_TIMED_RUNS, int(_TIMED_SECONDS / max(first, 1e-9)))
        return min([first, *session.time_runs(self._timed_feed, count)]) if count else first

    def _errors(self, session: Session, places: Iterable[int], metric: Metric) -> dict[int, float]:
        errors = {}
        for place in places:
            expected = [tensor.numpy() for tensor in self._expected[place]]
            actual = _outputs(session, self._samples.feeds[place])
            is_comparable = len(actual) == len(expected)
            errors[place] = sample_error(metric, expected, actual) if is_comparable else math.inf
        return errors


def _outputs(session: Session, feed: Feed) -> list[Array]:
    arrays = arrays_in(list(session.run(feed).values()))
    return [array for array in arrays if array.dtype.kind in "biuf"]
