"""A decoder that is loaded in a child process, and runs through its cache there."""

from collections import Counter
from typing import Any, Self

import numpy as np

from graphwright.core.model import Model
from graphwright.runtime.decoding import loop
from graphwright.runtime.decoding.decoder import Decoder, Tokens
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import Session

MOST_STEPS = 32
"""Of a given text, at most so many tokens are read through the cache."""
_CHUNK = 4
_IN_PLACE = "com.microsoft::GroupQueryAttention"


class DecodingSession:
    """`options` are those of `Session`. Every call starts with an empty cache."""

    def __init__(self, model: Model, decoder: Decoder, **options: Any) -> None:
        is_on_cpu = short_name(options.get("provider", CPU)) == CPU
        self.spec = loop.DecodingSpec(decoder, is_on_cpu and can_share_buffer(model, decoder))
        self.session = Session(model, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.__exit__()

    def run(self, feed: Feed) -> dict[str, Any]:
        """The logits of a text that is read as in generation: a prompt, then token by token.

        They are 0 at padding, where they mean nothing.
        """
        decoder = self.spec.decoder
        tokens, mask = decoder.text_of(feed)
        rows, length = tokens.shape
        ends = list(range(prompt_length(decoder, length), length + 1))
        if rows == 1 and len(ends) > 2 * _CHUNK:
            del ends[1:_CHUNK]  # Several tokens at once after a cache, as a chat's next turn is.
        logits = self.session.call(
            loop.read_in_pieces, self.spec, tokens, mask, ends, runs=len(ends)
        )
        logits[mask == 0] = 0
        return {decoder.logits: logits}

    def read_unpadded(self, tokens: Tokens, mask: Tokens) -> loop.Logits:
        """The logits when each row is read by itself, at once and without its padding."""
        found = []
        for row in np.flatnonzero(mask.any(1)):
            alone = np.tile(tokens[row, mask[row] != 0], (self.spec.decoder.rows or 1, 1))
            text = alone, np.ones_like(alone), [alone.shape[1]]
            found.append(self.session.call(loop.read_in_pieces, self.spec, *text, runs=1)[0])
        real = np.concatenate(found)
        logits = np.zeros((*tokens.shape, real.shape[1]), real.dtype)
        logits[mask != 0] = real
        return logits

    def sample(self, starts: Tokens, length: int, seed: list[int]) -> Tokens:
        return self.session.call(loop.sample, self.spec, starts, length, seed, runs=length)

    def continue_greedily(self, prompt: list[int], count: int, choices: int) -> loop.Generation:
        rows = np.tile(prompt, (self.spec.decoder.rows or 1, 1))
        return self.session.call(
            loop.continue_greedily, self.spec, rows, count, choices, runs=count
        )

    def time_steps(self, prompt: Tokens, count: int) -> loop.StepTimes:
        return self.session.call(loop.time_steps, self.spec, prompt, count, runs=count + 1)


def prompt_length(decoder: Decoder, length: int) -> int:
    """How much of a given text is read at once, before the rest goes through the cache."""
    return length - min(MOST_STEPS, length // 2) if decoder.cache else length


def can_share_buffer(model: Model, decoder: Decoder) -> bool:
    """Whether each past goes only into a GroupQueryAttention, which alone gives the present.

    That operator takes the cache's length from another input. Any other reader, even a Shape,
    would take the whole buffer for text.
    """
    readers = Counter(name for node in model.nodes.values() for name in node.inputs)
    in_place = {
        (node.input(3 + part), node.outputs[1 + part])
        for node in model.graph.nodes
        if node.op == _IN_PLACE and len(node.outputs) >= 3
        for part in (0, 1)
    }
    return bool(decoder.cache) and all(
        (entry.past, entry.present) in in_place
        and (readers[entry.past], readers[entry.present]) == (1, 0)
        for entry in decoder.cache
    )
