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
from tempfile import mkdtemp

from graphwright.core.errors import InputError
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import listening, report_progress
from graphwright.core.storage import spilling_to
from graphwright.passes.precision.data import Samples
from graphwright.runtime.compare.metrics import (
    Distance,
    Metric,
    MetricSource,
    Outputs,
    StoredOutputs,
    flat_outputs,
    load_metric,
    output_scales,
)
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import RunError, Session
from graphwright.runtime.timing import Spread, time_in_turn

_ROUNDING = 1e-5
_RACE_ROUNDS = 14
_TIMED_SECONDS = 0.03
_RACE_WEIGHT = 7
"""A contender is timed for this many times as long as another candidate."""
_MOST_RACING_BYTES = 1 << 30
"""Contenders are loaded together only up to this size."""


@dataclass(frozen=True)
class Evaluation:
    error: float
    held_out_error: float | None
    latency: float
    """Seconds for the first sample: the least of several runs, since noise only ever adds."""
    telling_samples: tuple[int, ...] = ()
    """The two with the largest error and the middling one. Outliers often hurt only a few."""
    failure: str = ""
    """Why ONNX Runtime could not run the candidate."""


class Evaluator:
    def __init__(
        self,
        original: Model,
        samples: Samples,
        metric: MetricSource,
        threads: int,
        provider: str = CPU,
    ) -> None:
        self._samples, self._metric, self._threads = samples, load_metric(metric), threads
        self._original, self._provider = original, provider
        self._disturbances: list[bool] = []
        """For each timing, whether other work held it up."""
        self._timed_feed = samples.searched[0]
        self._expected: dict[int, StoredOutputs] = {}
        folder = Path(mkdtemp(prefix="graphwright-"))  # Large outputs wait on disk.
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with self._session(original) as session, spilling_to(folder):
                for done, (place, feed) in enumerate(samples.feeds.items()):
                    report_progress("Running the original", done, len(samples.feeds))
                    self._expected[place] = StoredOutputs(_outputs(session, feed))
                # The held-out samples must not sway the search, even by their size.
                self._searched_scales = output_scales(map(self._wanted, samples.split.searched))
                self._all_scales = output_scales(map(self._wanted, samples.feeds))
                self.original_latency = self._time(session)
                against_itself, _ = self._errors(session, samples.split.searched[:1], "l2")
        except RunError as error:
            raise InputError(f"{original.name} does not run on the data: {error}") from error
        if not any(a.size for place in self._expected for a in self._wanted(place).values()):
            raise InputError("the model's outputs hold no numbers, so there is nothing to compare")
        if against_itself > _ROUNDING:
            raise InputError(
                f"{original.name} gives other outputs each time on the same inputs, so no error "
                "can be measured; give data that turns its randomness off"
            )

    @property
    def searched_count(self) -> int:
        return len(self._samples.split.searched)

    @property
    def was_disturbed(self) -> bool:
        """Whether other work held up more than a quarter of the timing."""
        return self._disturbances.count(True) > len(self._disturbances) / 4

    @property
    def scale(self) -> float:
        """What an error of 100% of the smallest output is in this metric."""
        if self._metric != "mae":
            return 1.0
        return min(filter(None, self._searched_scales.values()), default=1.0)

    def measure(self, model: Model) -> Evaluation:
        searched = self._samples.split.searched
        try:
            with self._session(model) as session:
                error, errors = self._errors(session, searched, self._metric)
                latency = self._time(session)
                held_out_error = self._held_out_error(session)
        except RunError as failure:
            return Evaluation(math.inf, None, math.inf, searched[:1], str(failure))
        worst_first = sorted(errors, key=lambda place: -errors[place])
        telling = tuple({*worst_first[:2], worst_first[len(errors) // 2]})
        return Evaluation(error, held_out_error, latency, telling)

    def errors_by_default(self, model: Model) -> tuple[float, float | None]:
        """On the searched samples and the held-out ones, with the default number of threads too."""
        with Session(model, optimized=True, provider=self._provider) as session:
            error, _ = self._errors(session, self._samples.split.searched, self._metric)
            return error, self._held_out_error(session)

    def probe(self, model: Model, places: Iterable[int]) -> float:
        """A rough error. One layer seldom changes a top-1 answer, so that metric gives way."""
        metric: Metric = "mae" if self._metric == "mae" else "l2"
        try:
            with self._session(model) as session:
                error, _ = self._errors(session, places, metric)
        except RunError:
            return math.inf
        return error

    def race(self, models: Sequence[Model]) -> list[Spread]:
        """Latencies from runs taken in turn, so that a busy spell slows all of them alike.

        The original runs too, which renews `original_latency`.
        """
        spreads = []
        for heat in _heats([self._original, *models]):
            with ExitStack() as stack:
                timed = [(stack.enter_context(self._session(m)), self._timed_feed) for m in heat]
                seconds = _RACE_WEIGHT * len(timed) * _TIMED_SECONDS
                spreads += time_in_turn(timed, seconds, _RACE_ROUNDS)
        self._disturbances += [spread.is_disturbed for spread in spreads] * _RACE_WEIGHT
        self.original_latency = min(self.original_latency, spreads[0].least)
        return spreads[1:]

    def _session(self, model: Model) -> Session:
        with listening(lambda _: None):  # "Writing the model" would hide how far the search is.
            return Session(model, optimized=True, threads=self._threads, provider=self._provider)

    def _time(self, session: Session) -> float:
        with listening(lambda _: None):
            (spread,) = time_in_turn([(session, self._timed_feed)], _TIMED_SECONDS, 0)
        self._disturbances.append(spread.is_disturbed)
        return spread.least

    def _wanted(self, place: int) -> Outputs:
        return self._expected[place].read()

    def _errors(
        self, session: Session, places: Iterable[int], metric: Metric
    ) -> tuple[float, dict[int, float]]:
        """The error over some of the searched samples, and that of each."""
        together, each = Distance(metric, self._searched_scales), {}
        for place in places:
            expected, actual = self._wanted(place), _outputs(session, self._samples.feeds[place])
            alone = Distance(metric, self._searched_scales)
            alone.add(expected, actual)
            together.include(alone)
            each[place] = alone.error
        return together.error, each

    def _held_out_error(self, session: Session) -> float | None:
        """A failure here is a miss, and no reason for the search to choose otherwise."""
        if not self._samples.split.held_out:
            return None
        distance = Distance(self._metric, self._all_scales)
        try:
            for place in self._samples.split.held_out:
                distance.add(self._wanted(place), _outputs(session, self._samples.feeds[place]))
        except RunError:
            return math.inf
        return distance.error


def _heats(models: Sequence[Model]) -> list[list[Model]]:
    """The models in order, in groups that may be in memory together."""
    heats: list[list[Model]] = []
    room = 0
    for model in models:
        size = file_bytes(model)
        if size > room:
            heats.append([])
            room = _MOST_RACING_BYTES
        heats[-1].append(model)
        room -= size
    return heats


def _outputs(session: Session, feed: Feed) -> Outputs:
    return flat_outputs(session.run(feed))
