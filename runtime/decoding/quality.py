"""How closely one decoder predicts what another does."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.tensor import Tensor
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.compare.verification import finite_or_none
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.inputs.supplied import Feed

_BLOCK = 1 << 18
"""Logits that are worked on at once, so that they stay in the processor's cache."""
_LEAST_LOGIT = -6e4
"""Below a row's best. It stands for minus infinity, and fits in a float16."""


@dataclass(frozen=True, eq=False)
class DecoderQuality:
    """A candidate's predictions against the original's. Each array has a value for each token."""

    divergences: Array
    """KL of the candidate's next-token distribution from the original's, in nats."""
    agreements: Array
    original_losses: Array
    """The negative log-probability of the true next token, for the tokens that have one."""
    losses: Array

    @classmethod
    def of(cls, decoder: Decoder, feed: Feed, expected: Array, actual: Array) -> Self:
        """From both models' logits for one feed. Padding does not count."""
        tokens, mask = decoder.text_of(feed)
        is_text = mask != 0
        has_next = np.pad(is_text[:, 1:], ((0, 0), (0, 1)))[is_text]
        following = np.roll(tokens, -1, axis=1)[is_text] % expected.shape[-1]
        if actual.shape != expected.shape:
            actual = np.broadcast_to(np.float32(math.nan), expected.shape)
        rows, columns = np.nonzero(is_text)
        found = np.zeros((4, len(rows)))
        size = max(1, _BLOCK // expected.shape[-1])
        for start in range(0, len(rows), size):
            block = slice(start, start + size)
            places = rows[block], columns[block]
            found[:, block] = _compared(expected[places], actual[places], following[block])
        return cls(found[0], found[1], found[2, has_next], found[3, has_next])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Over several samples, of which there is at least one."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def tokens(self) -> int:
        return len(self.divergences)

    @property
    def kl(self) -> float:
        """Infinite where either model gives a NaN."""
        return _mean(self.divergences)

    @property
    def top_agreement(self) -> float:
        """The share of the tokens after which both find the same token likeliest."""
        return float(self.agreements.mean()) if self.tokens else 0.0

    @property
    def original_perplexity(self) -> float:
        return _perplexity(self.original_losses)

    @property
    def perplexity(self) -> float:
        return _perplexity(self.losses)

    def __str__(self) -> str:
        before, after = map(format_perplexity, (self.original_perplexity, self.perplexity))
        return (
            f"on {self.tokens:,} tokens, KL {format_error(self.kl)}, the same top token for "
            f"{self.top_agreement:.1%}, perplexity {after} against the original's {before}"
        )

    def to_json(self) -> dict[str, object]:
        return {
            "tokens": self.tokens,
            "kl": finite_or_none(self.kl),
            "top_agreement": self.top_agreement,
            "original_perplexity": finite_or_none(self.original_perplexity),
            "perplexity": finite_or_none(self.perplexity),
        }


class StoredLogits:
    """The original's logits for one feed, on disk at half their size.

    A softmax ignores a shift, so each row is stored relative to its best logit. The likely tokens
    then lie near 0, where float16 is finest, and the rounding adds a KL of under 1e-6.
    """

    def __init__(self, logits: Array) -> None:
        self._stored = Tensor.of(_below_best(logits).astype(np.float16))

    def read(self) -> Array:
        return self._stored.numpy()


def format_perplexity(perplexity: float) -> str:
    return f"{perplexity:,.2f}" if perplexity < 1e6 else format_error(perplexity)


def _compared(expected: Array, actual: Array, following: Array) -> tuple[Array, ...]:
    """The four figures of `DecoderQuality`, for logits of the shape [tokens, vocabulary]."""
    want, got = _below_best(expected), _below_best(actual)
    weights = np.exp(want)
    want_total, got_total = (w.sum(1, dtype=np.float64) for w in (weights, np.exp(got)))
    gaps = (weights * (want - got)).sum(1, dtype=np.float64) / want_total
    each = np.arange(len(following))
    return (
        np.maximum(gaps + np.log(got_total / want_total), 0),
        (want.argmax(1) == got.argmax(1)) & np.isfinite(got_total),
        np.log(want_total) - want[each, following],
        np.log(got_total) - got[each, following],
    )


def _below_best(logits: Array) -> Array:
    wide = logits.astype(np.float32, copy=False)
    with np.errstate(all="ignore"):
        return np.asarray(np.maximum(wide - wide.max(-1, keepdims=True), _LEAST_LOGIT))


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size and np.isfinite(values).all() else math.inf


def _perplexity(losses: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(_mean(losses)))
