"""The original's outputs on the samples, and how far another model's lie from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphwright.runtime.compare.metrics import (
    Distance,
    Metric,
    Part,
    StoredOutputs,
    flat_outputs,
    output_scales,
)
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.quality import DecoderQuality, StoredLogits
from graphwright.runtime.inputs.supplied import Feed

Answers = Iterable[tuple[int, Mapping[str, Any]]]
"""The place of each sample, with a model's outputs for it."""

_SQUARE_LIKE = ("kl", "cosine")


@dataclass(frozen=True)
class Score:
    error: float
    each: Mapping[int, float]
    """The error of each sample."""
    quality: DecoderQuality | None = None


def harm_power(metric: Metric) -> int:
    """The power of an error that adds up over independent causes."""
    return 1 if metric in _SQUARE_LIKE else 2


class ExpectedOutputs:
    """The worst output decides. `searched` are the samples that set the scale of an error."""

    def __init__(self, answers: Answers, metric: Metric, searched: Iterable[int]) -> None:
        self._stored = {place: StoredOutputs(flat_outputs(found)) for place, found in answers}
        self._metric, self._searched = metric, tuple(searched)
        self.rough_metric = "mae" if metric == "mae" else "l2"
        """One layer seldom changes a top-1 answer, so such metrics give way to a smooth one."""

    @property
    def has_numbers(self) -> bool:
        return any(array.size for each in self._stored.values() for array in each.read().values())

    @property
    def scale(self) -> float:
        """What an error of 100% of the smallest output is in this metric."""
        if self._metric != "mae":
            return 1.0
        return min(filter(None, self._searched_scales.values()), default=1.0)

    def score(self, answers: Answers, metric: Metric, *, held_out: bool = False) -> Score:
        # The held-out samples must not sway the search, even by their size.
        scales = self._all_scales if held_out else self._searched_scales
        together, each = Distance(metric, scales), {}
        for place, found in answers:
            alone = Distance(metric, scales)
            alone.add(self._stored[place].read(), flat_outputs(found))
            together.include(alone)
            each[place] = alone.error
        return Score(together.error, each)

    @cached_property
    def _searched_scales(self) -> dict[Part, float]:
        return output_scales(self._stored[place].read() for place in self._searched)

    @cached_property
    def _all_scales(self) -> dict[Part, float]:
        return output_scales(each.read() for each in self._stored.values())


class ExpectedLogits:
    """A decoder is judged by its logits alone, at the tokens that are no padding."""

    has_numbers, scale, rough_metric = True, 1.0, "kl"

    def __init__(
        self, answers: Answers, decoder: Decoder, feeds: Mapping[int, Feed], *, exact: bool
    ) -> None:
        keep = _ExactLogits if exact else StoredLogits
        self._stored = {place: keep(found[decoder.logits]) for place, found in answers}
        self._decoder, self._feeds = decoder, feeds

    def score(self, answers: Answers, metric: Metric, *, held_out: bool = False) -> Score:
        decoder = self._decoder
        qualities = {
            place: DecoderQuality.of(
                decoder, self._feeds[place], self._stored[place].read(), found[decoder.logits]
            )
            for place, found in answers
        }

        def error(quality: DecoderQuality) -> float:
            return quality.kl if metric == "kl" else 1 - quality.top_agreement

        together = DecoderQuality.joined(qualities.values())
        return Score(error(together), {p: error(each) for p, each in qualities.items()}, together)


class _ExactLogits:
    def __init__(self, logits: Any) -> None:
        self._logits = logits

    def read(self) -> Any:
        return self._logits


def expect(
    answers: Answers,
    metric: Metric,
    feeds: Mapping[int, Feed],
    searched: Iterable[int],
    decoder: Decoder | None,
    *,
    exact: bool = False,
) -> ExpectedOutputs | ExpectedLogits:
    """`exact` keeps logits in memory and unrounded, to tell tiny errors apart on few samples."""
    if decoder and metric in ("kl", "top1"):
        return ExpectedLogits(answers, decoder, feeds, exact=exact)
    return ExpectedOutputs(answers, metric, searched)
