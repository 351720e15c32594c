"""The interface of a decoder, and the inputs that make it read some tokens.

The children that run models import this module, so it leaves `onnx` out of its imports.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from graphwright.core.model import Model

Tokens = NDArray[np.int64]
"""Token ids, as [rows, length]."""

ROW_LENGTH = 128
"""The tokens in a row of text, unless the model or the user says otherwise."""


@dataclass(frozen=True)
class CacheEntry:
    """An input with the keys or values of earlier tokens, and the output that extends it."""

    past: str
    present: str
    shape: tuple[int, ...]
    """For one row and no tokens."""
    batch_axis: int
    length_axis: int

    def sized(self, rows: int, length: int) -> tuple[int, ...]:
        sizes = {self.batch_axis: rows, self.length_axis: length}
        return tuple(sizes.get(axis, size) for axis, size in enumerate(self.shape))


@dataclass(frozen=True)
class Decoder:
    """The names of a language model's inputs and outputs, by what they mean."""

    tokens: str
    logits: str
    vocabulary: int
    types: Mapping[str, np.dtype[Any]]
    """Of each input."""
    mask: str | None = None
    positions: str | None = None
    segments: str | None = None
    """Token types, which are all 0."""
    cache: tuple[CacheEntry, ...] = ()
    """Empty if the model reads the whole text anew for each token."""
    cache_switch: str | None = None
    """The flag that tells a merged decoder whether its cache holds anything."""
    switch_shape: tuple[int, ...] = (1,)
    rows: int | None = None
    """The batch size, if the model fixes it."""
    length: int | None = None
    """The number of tokens, if the model fixes it. Only one without a cache may."""
    most_positions: int | None = None
    """The length of the table that the positions are looked up in, if there is one."""
    other_outputs: tuple[str, ...] = ()
    """Those beside the logits and the cache, of which KL says nothing."""

    @property
    def row_length(self) -> int:
        """The tokens in a row of text, unless the user says otherwise."""
        return min(ROW_LENGTH, self.most_positions or ROW_LENGTH)

    @staticmethod
    def of(model: "Model") -> "Decoder | None":
        """None if it is no decoder, or one that we cannot drive, as `why_unsupported` tells.

        A model without a cache looks just like a masked language model, so it is run once to
        see that its tokens do not depend on later ones.
        """
        from graphwright.runtime.decoding.recognition import recognise

        return recognise(model)

    def feed(self, tokens: Tokens, mask: Tokens | None = None) -> dict[str, Any]:
        """The inputs that read `tokens` with an empty cache. `mask` is 0 at padding."""
        empty = {
            entry.past: np.zeros(entry.sized(len(tokens), 0), self.types[entry.past])
            for entry in self.cache
        }
        return self.step_feed(tokens, np.ones_like(tokens) if mask is None else mask) | empty

    def text_of(self, feed: Mapping[str, Any]) -> tuple[Tokens, Tokens]:
        """The new tokens of a feed, and their part of its mask. One that broadcasts hides none."""
        tokens = feed[self.tokens].astype(np.int64)
        if self.mask and (mask := feed[self.mask][:, -tokens.shape[1] :]).shape == tokens.shape:
            return tokens, np.where(mask, 1, 0)
        return tokens, np.ones_like(tokens)

    def starts_afresh(self, feed: Mapping[str, Any]) -> bool:
        """Whether a feed's cache is empty."""
        return not any(feed[entry.past].size for entry in self.cache)

    def next_cache(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """The cache of the next run, from the outputs of one."""
        return {entry.past: outputs[entry.present] for entry in self.cache}

    def step_feed(self, tokens: Tokens, mask: Tokens) -> dict[str, Any]:
        """All inputs but the cache. `mask` covers the cached tokens, and then the new ones."""
        past = mask.shape[1] - tokens.shape[1]
        values = {
            self.tokens: tokens,
            self.mask: mask,
            self.positions: np.maximum(mask.cumsum(1) - 1, 0)[:, past:],
            self.segments: np.zeros_like(tokens),
            self.cache_switch: np.full(self.switch_shape, past > 0),
        }
        return {
            name: np.ascontiguousarray(value, self.types[name]).reshape(value.shape)
            for name, value in values.items()
            if name is not None
        }
