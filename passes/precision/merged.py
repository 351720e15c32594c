"""Samples for both branches of a merged decoder: one reads a prompt, the other the later tokens.

Text with an empty cache takes only the first. So each text is also decoded, as a program that
generates would: the model reads its start at once, and the rest through its own cache.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Model
from graphwright.core.progress import report_progress
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.scope import HEAVY
from graphwright.passes.precision.stored import layer_nodes
from graphwright.runtime.compare.metrics import flat_outputs
from graphwright.runtime.decoding.decoder import Decoder, Tokens
from graphwright.runtime.decoding.loop import outputs_by_token
from graphwright.runtime.decoding.session import prompt_length
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.session import RunError, Session

_SEVERAL_AT_ONCE = (1, 2, 66)
_ONE_BY_ONE = range(1, 10)
"""Where the pieces of a text end that calibrate. Some cached branches take only single tokens."""
_NOTE = "each text is also decoded through the cache, and the branch with the larger error counts"


def is_merged(model: Model, decoder: Decoder) -> bool:
    """Whether a run with a cache may take other nodes than one without, by a flag or otherwise."""
    has_inner_layers = any(node.op in HEAVY and node.graph != MAIN for node in layer_nodes(model))
    return bool(decoder.cache) and (decoder.cache_switch is not None or has_inner_layers)


def with_both_branches(samples: Samples, model: Model, decoder: Decoder) -> Samples:
    """The samples, each with further inputs that calibrate the branch that it does not take."""
    further = {}
    with Session(model) as session:
        for done, (place, feed) in enumerate(samples.feeds.items()):
            report_progress("Filling the original's cache", done, len(samples.feeds))
            try:
                cached = _cached_feeds(session, decoder, feed)
            except RunError as error:
                raise InputError(
                    f"{model.name} does not run through its cache, so the error of that branch "
                    f"cannot be measured: {error}"
                ) from error
            uncached = uncached_feed(decoder, feed)
            further[place] = cached if uncached is feed else [*cached, uncached]
    split = replace(samples.split, notes=(*samples.split.notes, _NOTE))
    return replace(samples, split=split, further=further)


def uncached_feed(decoder: Decoder, feed: Feed) -> Feed:
    """The feed itself if it takes the branch without a cache, and else its new tokens alone."""
    is_switched = decoder.cache_switch is not None and feed[decoder.cache_switch].any()
    if decoder.starts_afresh(feed) and not is_switched:
        return feed
    return decoder.feed(*decoder.text_of(feed))


def decoded_part(decoder: Decoder, feed: Feed) -> Feed:
    """The tokens and the mask that `decode` gives the outputs for."""
    tokens, mask = _text(decoder, feed)
    start = prompt_length(decoder, tokens.shape[1])
    return decoder.step_feed(tokens[:, start:], mask)


def decode(session: Session, decoder: Decoder, feed: Feed) -> dict[str, Any]:
    """The outputs for the end of a text, read token by token, and the cache after the last."""
    tokens, mask = _text(decoder, feed)
    start = prompt_length(decoder, tokens.shape[1])
    runs = 1 + tokens.shape[1] - start
    found, cache = session.call(outputs_by_token, decoder, tokens, mask, start, runs=runs)
    steps = [flat_outputs(outputs) for outputs in found]
    return {name: _joined([step[name] for step in steps]) for name in steps[0]} | cache


def _text(decoder: Decoder, feed: Feed) -> tuple[Tokens, Tokens]:
    """Without the padding that all rows have. A lone token is repeated, to have one to decode."""
    tokens, mask = decoder.text_of(feed)
    used = np.flatnonzero(mask.any(0))
    columns = np.resize(used, max(2, len(used)))
    return tokens[:, columns], mask[:, columns]


def _joined(parts: Sequence[Array]) -> Array:
    """Along the axis of the tokens. An output that has none, or that grows, becomes a vector."""
    if len({part.shape for part in parts}) == 1 and parts[0].ndim > 1:
        return np.concatenate(parts, axis=1)
    return np.concatenate(parts, axis=None)


def _cached_feeds(session: Session, decoder: Decoder, feed: Feed) -> list[Feed]:
    """Pieces of the text, each with the cache of those before it. The first is one token."""
    tokens, mask = _text(decoder, feed)

    def pieces(ends: Sequence[int]) -> list[Feed]:
        feeds: list[Feed] = []
        outputs = session.run(decoder.feed(tokens[:, :1], mask[:, :1]))
        for start, end in pairwise(ends):
            if start < tokens.shape[1]:
                step = decoder.step_feed(tokens[:, start:end], mask[:, :end])
                feeds.append(step | decoder.next_cache(outputs))
                outputs = session.run(feeds[-1])
        return feeds

    try:
        return pieces(_SEVERAL_AT_ONCE)
    except RunError:
        return pieces(_ONE_BY_ONE)
