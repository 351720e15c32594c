"""Runs candidates as a user would: from a file, with ONNX Runtime's default optimizations.

Those optimizations fuse each quantized pattern into an integer kernel, which is where the speed
comes from, and they change the last digits too. So error and latency are both measured with them.
"""

import math
import shutil
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from graphwright.core.errors import InputError
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import listening, report_progress
from graphwright.core.storage import spilling_to
from graphwright.passes.precision import merged
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.expected import Answers, Score, expect
from graphwright.runtime.compare.metrics import Metric, MetricSource, load_metric
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.quality import DecoderQuality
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
    quality: DecoderQuality | None = None
    """Of a decoder, on the held-out samples if there are any."""


@dataclass(frozen=True, eq=False)
class _Reading:
    """One way of running the samples, which has an error of its own."""

    run: Callable[[Session, Feed], Mapping[str, Any]]
    feeds: Mapping[int, Feed]
    judged: Mapping[int, Feed]
    """The part of each feed that the outputs are for."""

    def answers(self, session: Session, places: Sequence[int], stage: str = "") -> Answers:
        for done, place in enumerate(places):
            if stage:
                report_progress(stage, done, len(places))
            if place in self.feeds:
                yield place, self.run(session, self.feeds[place])


class Evaluator:
    def __init__(
        self,
        original: Model,
        samples: Samples,
        metric: MetricSource,
        threads: int,
        provider: str = CPU,
        decoder: Decoder | None = None,
    ) -> None:
        self.samples, self.metric, self.decoder = samples, load_metric(metric), decoder
        self._original, self._provider, self._threads = original, provider, threads
        self._disturbances: list[bool] = []
        """For each timing, whether other work held it up."""
        self._timed_feed = _one_step(decoder, samples)
        folder = Path(mkdtemp(prefix="graphwright-"))  # Large outputs wait on disk.
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        searched = samples.split.searched
        try:
            with self._session(original) as session, spilling_to(folder):
                judged = (*searched, *samples.split.held_out)
                self._expected = {
                    reading: expect(
                        reading.answers(session, judged, "Running the original"),
                        self.metric,
                        reading.judged,
                        [place for place in searched if place in reading.feeds],
                        decoder,
                    )
                    for reading in _readings(samples, decoder)
                }
                self.original_latency = self._time(session)
                expected = next(iter(self._expected.values()))
                self._rough_metric = expected.rough_metric
                smooth = "kl" if expected.rough_metric == "kl" else "l2"
                against_itself = self._score(session, searched[:1], smooth).error
        except RunError as error:
            raise InputError(f"{original.name} does not run on the data: {error}") from error
        if not expected.has_numbers:
            raise InputError("the model's outputs hold no numbers, so there is nothing to compare")
        if against_itself > _ROUNDING:
            raise InputError(
                f"{original.name} gives other outputs each time on the same inputs, so no error "
                "can be measured; give data that turns its randomness off"
            )

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Its files last only as long as it does, so another process gets None."""
        return type(None), ()

    @property
    def searched_count(self) -> int:
        return len(self.samples.split.searched)

    @property
    def was_disturbed(self) -> bool:
        """Whether other work held up more than a quarter of the timing."""
        return self._disturbances.count(True) > len(self._disturbances) / 4

    @property
    def scale(self) -> float:
        """What an error of 100% of the smallest output is in this metric."""
        return next(iter(self._expected.values())).scale

    def measure(self, model: Model) -> Evaluation:
        try:
            with self._session(model) as session:
                score = self._searched_score(session)
                latency = self._time(session)
                held_out = self._held_out_score(session)
        except RunError as failure:
            first = self.samples.split.searched[:1]
            return Evaluation(math.inf, None, math.inf, first, str(failure))
        worst_first = sorted(score.each, key=lambda place: -score.each[place])
        telling = tuple({*worst_first[:2], worst_first[len(worst_first) // 2]})
        held_out_error, quality = held_out.error if held_out else None, (held_out or score).quality
        return Evaluation(score.error, held_out_error, latency, telling, quality=quality)

    def errors_by_default(self, model: Model) -> tuple[float, float | None]:
        """On the searched samples and the held-out ones, with the default number of threads too."""
        with Session(model, optimized=True, provider=self._provider) as session:
            score, held_out = self._searched_score(session), self._held_out_score(session)
        return score.error, held_out.error if held_out else None

    def probe(self, model: Model, places: Sequence[int]) -> float:
        """A rough error, on some of the searched samples."""
        try:
            with self._session(model) as session:
                return self._score(session, places, self._rough_metric).error
        except RunError:
            return math.inf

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

    def _score(
        self, session: Session, places: Sequence[int], metric: Metric, *, held_out: bool = False
    ) -> Score:
        """That of the worst reading. In a mean, one branch could make up for the other."""
        scores = [
            expected.score(reading.answers(session, places), metric, held_out=held_out)
            for reading, expected in self._expected.items()
            if not reading.feeds.keys().isdisjoint(places)
        ]
        each = {place: max(score.each.get(place, 0.0) for score in scores) for place in places}
        return replace(max(scores, key=lambda score: score.error), each=each)

    def _searched_score(self, session: Session) -> Score:
        return self._score(session, self.samples.split.searched, self.metric)

    def _held_out_score(self, session: Session) -> Score | None:
        """A failure here is a miss, and no reason for the search to choose otherwise."""
        if not self.samples.split.held_out:
            return None
        try:
            return self._score(session, self.samples.split.held_out, self.metric, held_out=True)
        except RunError:
            return Score(math.inf, {})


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


def _readings(samples: Samples, decoder: Decoder | None) -> list[_Reading]:
    """The samples as they are. A merged decoder reads each text in each of its branches."""
    feeds = samples.feeds
    if decoder is None or not samples.further:
        return [_Reading(Session.run, feeds, feeds)]
    uncached = {place: merged.uncached_feed(decoder, feed) for place, feed in feeds.items()}
    cached = {place: feed for place, feed in feeds.items() if feed is not uncached[place]}
    ends = {place: merged.decoded_part(decoder, feed) for place, feed in feeds.items()}
    return [
        _Reading(Session.run, uncached, uncached),
        _Reading(Session.run, cached, cached),
        _Reading(lambda session, feed: merged.decode(session, decoder, feed), feeds, ends),
    ]


def _one_step(decoder: Decoder | None, samples: Samples) -> Feed:
    """What is timed. A decoder with a cache spends its time on single tokens."""
    first = samples.split.searched[0]
    if samples.further:
        return samples.further[first][0]
    if decoder is None or not decoder.cache:
        return samples.feeds[first]
    return decoder.feed(decoder.text_of(samples.feeds[first])[0][:, :1])
