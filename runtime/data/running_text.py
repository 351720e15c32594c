"""Running text as a decoder's input: cut into rows of tokens, each read with an empty cache."""

from collections.abc import Sequence

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.units import counted
from graphwright.runtime.data.dataset import Dataset, spread
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.data.text import SHOWN_TOKENS, TextLine
from graphwright.runtime.decoding.decoder import ROW_LENGTH, Decoder
from graphwright.runtime.decoding.rows import row_shape
from graphwright.runtime.decoding.vocabulary import Vocabulary
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Trial

_CHARACTERS_PER_TOKEN = 32
"""Far more than any tokenizer gives, so that this many characters are sure to fill a row."""
_LEAST_EXCERPTED = 1_000_000
"""Characters. Tokenizing all of a longer text would take long, to use only a little of it."""


def read_running_text(
    model: Model,
    decoder: Decoder,
    lines: Sequence[TextLine],
    tokenizer: DataFile,
    given: Sizes,
    limit: int,
) -> Dataset:
    """At most `limit` samples. Each row opens as the tokenizer opens a text."""
    vocabulary = Vocabulary(tokenizer, decoder)
    rows, asked = row_shape(model, decoder, given)
    text = "\n".join(line.text for line in lines)
    excerpts = _excerpts(text, limit, rows * (asked or ROW_LENGTH) * _CHARACTERS_PER_TOKEN)
    ids = [token for excerpt in excerpts for token in vocabulary.encode(excerpt)]
    opening = vocabulary.opening
    length = asked or min(decoder.row_length, len(opening) + len(ids) // rows)
    own = length - len(opening)
    if length < 2 or not 0 < rows * own <= len(ids):
        needed = counted(rows * max(own, 2), "token")
        raise InputError(f"it holds {counted(len(ids), 'token')}, and a sample takes {needed}")
    available = len(ids) // (rows * own)
    samples = np.reshape(ids[: available * rows * own], (available, rows, own))
    trials, previews = {}, {}
    for place in spread(available, limit):
        tokens = np.array([[*opening, *row] for row in samples[place]])
        trials[place] = Trial(f"row {place * rows + 1:,} of the text", decoder.feed(tokens))
        previews[place] = vocabulary.decode(tokens[0, :SHOWN_TOKENS].tolist()) + " …"
    source = "the text is" if len(excerpts) == 1 else f"{len(excerpts):,} excerpts of the text are"
    cache = ", each read with an empty cache" if decoder.cache else ""
    note = f"{source} cut into rows of {length:,} tokens{cache}"
    return Dataset(trials, available, (note,), previews)


def _excerpts(text: str, count: int, size: int) -> list[str]:
    """The whole text or, of a long one, `count` pieces that lie evenly apart."""
    if len(text) <= max(_LEAST_EXCERPTED, count * size):
        return [text]
    return [text[start : start + size] for start in spread(len(text), count)]
