"""Text that a decoder writes itself, for when the user has given none."""

import math

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.runtime.data.dataset import Dataset
from graphwright.runtime.decoding.decoder import Decoder, Tokens
from graphwright.runtime.decoding.rows import row_shape
from graphwright.runtime.decoding.session import DecodingSession
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Trial

_MOST_ROWS = 64
_MOST_CACHE_BYTES = 256 << 20
_UNCACHED_LENGTH = 32
_MOST_READ = 32_768
"""Tokens. A model without a cache reads its whole text for each new token, so it writes less."""
_LEAST_STARTS = 1000


def sampled_text(
    model: Model, decoder: Decoder, count: int, given: Sizes | None = None, *, seed: int = 0
) -> Dataset:
    """At most `count` samples, drawn at temperature 1. Raises RunError if the model fails.

    Text that judges a model needs another `seed` than the text that calibrated it.
    """
    rows, asked = row_shape(model, decoder, given or Sizes({}, {}))
    length = asked or (
        decoder.row_length if decoder.cache else min(decoder.row_length, _UNCACHED_LENGTH)
    )
    if not decoder.cache:
        read = rows * length * (decoder.length or length // 2)
        if read > _MOST_READ:
            raise InputError(f"{model.name} has no cache, and is too slow to write its own text")
        count = min(count, _MOST_READ // read)
    batch = decoder.rows or min(count * rows, _rows_that_fit(decoder, length))
    starts = _starts(decoder.vocabulary, math.ceil(count * rows / batch) * batch, seed)
    with DecodingSession(model, decoder, optimized=True) as session:
        written = [
            session.sample(each, length, [seed, number])
            for number, each in enumerate(starts.reshape(-1, batch, 1))
        ]
    samples = np.vstack(written)[: count * rows].reshape(count, rows, length)
    trials = {
        place: Trial(f"row {place * rows + 1:,} of the model's own text", decoder.feed(tokens))
        for place, tokens in enumerate(samples)
    }
    note = (
        f"no data was given, so the text is {samples.size:,} tokens that the model sampled itself; "
        "real text, with --data and --tokenizer, is a better guide"
    )
    return Dataset(trials, count, (note,))


def _rows_that_fit(decoder: Decoder, length: int) -> int:
    row_bytes = sum(
        math.prod(entry.sized(1, length)) * decoder.types[entry.past].itemsize
        for entry in decoder.cache
    )
    # Without a cache, the logits of the whole text are what takes room.
    row_bytes = row_bytes or 4 * length * decoder.vocabulary
    return max(1, min(_MOST_ROWS, _MOST_CACHE_BYTES // row_bytes))


def _starts(vocabulary: int, count: int, seed: int) -> Tokens:
    """Common tokens. Tokenizers number the special ones first, and then go by frequency."""
    end = min(vocabulary, max(_LEAST_STARTS, vocabulary // 8))
    return np.random.default_rng(seed).integers(vocabulary // 100, end, count)
