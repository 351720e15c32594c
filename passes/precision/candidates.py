"""The candidates of one search: each is built and measured once, within a cap on evaluations."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import Scheme
from graphwright.passes.precision.lowerings import Lowerings
from graphwright.passes.precision.stitch import LoweredUnit
from graphwright.passes.precision.weights.packing import PackedWeight
from graphwright.runtime.decoding.quality import DecoderQuality

LEAST_NOISE, MOST_NOISE = 0.03, 0.1
"""Two loads of one model differ by the first. Beyond the second, a busy machine is no excuse."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model that was built and, if `is_measured`, run on the samples and timed here."""

    number: int
    """Its place in the search, which does not depend on timing, and so can be repeated."""
    origin: str
    """The stage that asked for it: "extreme", "cut", "scheme", "rank", "fill" or "scan"; for
    weights alone "extreme", "curve" or "allocation"."""
    scheme: Scheme
    low: Nodes = field(repr=False)
    size: int
    """In bytes."""
    model: Model = field(repr=False)
    pieces: tuple[LoweredUnit, ...] = field(default=(), repr=False)
    weights: tuple[PackedWeight, ...] = field(default=(), repr=False)
    """A scheme of weights alone has these in the place of pieces."""
    is_measured: bool = False
    predicted_error: float | None = None
    """Only of one that is not measured. No verdict rests on it."""
    error: float = math.inf
    held_out_error: float | None = None
    quality: DecoderQuality | None = field(default=None, repr=False)
    """Of a decoder, on the held-out samples."""
    latency: float = math.inf
    """In seconds."""
    failure: str = ""
    """Why ONNX Runtime could not run it. Its error and latency are then infinite."""
    telling_samples: tuple[int, ...] = field(default=(), repr=False)
    noise: float = 0.0
    """By what share of `latency` its median run was slower, if it was a finalist."""

    @property
    def worst_error(self) -> float:
        """The larger of its errors on the searched samples and on the held-out ones."""
        return max(self.error, self.held_out_error or 0.0)

    def measured(self, evaluator: Evaluator) -> Self:
        found = evaluator.measure(self.model)
        return replace(self, is_measured=True, predicted_error=None, **vars(found))


def weights_candidate(
    number: int, origin: str, scheme: Scheme, weights: tuple[PackedWeight, ...], model: Model
) -> Candidate:
    low = frozenset(node for weight in weights for node in weight.matrix.nodes)
    return Candidate(number, origin, scheme, low, file_bytes(model), model, weights=weights)


def smallest_as_fast(fastest: Candidate, contenders: Iterable[Candidate]) -> Candidate:
    """The smallest of those that timing cannot tell from the fastest."""
    slowest = fastest.latency * (1 + min(max(fastest.noise, LEAST_NOISE), MOST_NOISE))
    tied = (candidate for candidate in contenders if candidate.latency <= slowest)
    return min(tied, key=lambda candidate: (candidate.size, candidate.latency))


class OutOfEvaluationsError(Exception):
    """Ends a search, whose best candidate so far is then the result."""


class Candidates:
    def __init__(
        self, lowerings: Lowerings, evaluator: Evaluator, pinned_low: Nodes, limit: int
    ) -> None:
        self.evaluations = 0
        self._lowerings, self._evaluator = lowerings, evaluator
        self._pinned_low, self._limit = pinned_low, limit
        self._measured: dict[frozenset[LoweredUnit | PackedWeight], Candidate] = {}

    @property
    def all(self) -> tuple[Candidate, ...]:
        return tuple(self._measured.values())

    @property
    def evaluations_left(self) -> int:
        return self._limit - self.evaluations

    def get(self, scheme: Scheme, origin: str, low: Nodes) -> Candidate:
        low |= self._pinned_low
        pieces = self._lowerings.pieces(scheme, low)
        key = frozenset(pieces)
        if key not in self._measured:
            model = self._lowerings.stitcher.stitch(pieces)
            self.add(Candidate(0, origin, scheme, low, file_bytes(model), model, pieces))
        return self._measured[key]

    def add(self, candidate: Candidate) -> Candidate:
        """Number and measure it."""
        self._spend()
        report_progress("Measuring candidate", len(self._measured) + 1)
        measured = replace(candidate, number=len(self._measured)).measured(self._evaluator)
        self._measured[frozenset((*candidate.pieces, *candidate.weights))] = measured
        return measured

    def error(self, scheme: Scheme, origin: str, low: Nodes) -> float:
        return self.get(scheme, origin, low).error

    def probe(self, whole: Candidate, low: Nodes) -> float:
        """The rough error with only some of a candidate's nodes lowered. It is no candidate."""
        self._spend()
        pieces = (self._lowerings.low[whole.scheme][unit] for unit in low)
        return self._evaluator.probe(self._lowerings.stitcher.stitch(pieces), whole.telling_samples)

    def race(self, numbers: Iterable[int]) -> None:
        """Time some again, in turns. A latency can only fall, so no other overtakes the winner."""
        wanted = set(numbers)
        runners = {k: c for k, c in self._measured.items() if c.number in wanted and not c.failure}
        spreads = self._evaluator.race([runner.model for runner in runners.values()])
        for (key, runner), spread in zip(runners.items(), spreads, strict=True):
            latency = min(runner.latency, spread.least)
            self._measured[key] = replace(
                runner, latency=latency, noise=spread.median / latency - 1
            )

    def _spend(self) -> None:
        if not self.evaluations_left:
            raise OutOfEvaluationsError
        self.evaluations += 1
