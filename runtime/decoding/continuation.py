"""What two versions of a decoder write after the same prompt, and where they part."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.loop import Generation
from graphwright.runtime.decoding.recognition import interface_of, why_unsupported
from graphwright.runtime.decoding.session import DecodingSession
from graphwright.runtime.decoding.vocabulary import Vocabulary, common_start

MOST_PROMPT_TOKENS = 2048
MOST_NEW_TOKENS = 1024
_MOST_CHARACTERS = 100_000
_CHOICES = 5


class TokenChoice(NamedTuple):
    text: str
    probability: float


@dataclass(frozen=True)
class Continuation:
    """One model's greedy text. It ends early at a special token, such as the end of a text."""

    text: str
    """All that follows the prompt."""
    tokens: tuple[int, ...]
    choices: tuple[TokenChoice, ...]
    """Its likeliest tokens where the two part, the best first. Empty if they never do."""


@dataclass(frozen=True)
class Continuations:
    prompt: str
    a: Continuation
    b: Continuation
    parting: int | None
    """How many new tokens the two share before they differ. None if they never do."""
    shared: str
    """The text of those tokens, with which both texts start."""


def continue_prompt(
    a: Model, b: Model, prompt: str, tokenizer: str | os.PathLike[str], count: int = 40
) -> Continuations:
    """Both choose their likeliest token `count` times. One model is in memory at a time."""
    if not 1 <= count <= MOST_NEW_TOKENS:
        raise InputError(f"the number of new tokens must be from 1 to {MOST_NEW_TOKENS:,}")
    decoders = [_required(a, Decoder.of(a)), _required(b, interface_of(b))]
    if decoders[0].vocabulary != decoders[1].vocabulary:
        raise InputError("the two models have vocabularies of different sizes")
    vocabulary = Vocabulary(DataFile.at(tokenizer), decoders[0])
    ids = vocabulary.opening + vocabulary.encode(prompt[:_MOST_CHARACTERS])
    most = min(MOST_PROMPT_TOKENS, *(each.length or MOST_PROMPT_TOKENS for each in decoders))
    if not 0 < len(ids) <= most or len(prompt) > _MOST_CHARACTERS:
        raise InputError(f"the prompt must have from 1 to {most:,} tokens")
    count = min(count, *(each.length - len(ids) + 1 if each.length else count for each in decoders))
    written = []
    for model, decoder in zip((a, b), decoders, strict=True):
        with DecodingSession(model, decoder, optimized=True) as session:
            written.append(session.continue_greedily(ids, count, _CHOICES))
    tokens = [vocabulary.until_special(each.tokens[0].tolist()) for each in written]
    pairs = enumerate(zip(*tokens, strict=False))
    parting = next((place for place, (one, other) in pairs if one != other), None)
    first, second = (
        Continuation(
            vocabulary.decode_after(ids, own),
            tuple(own),
            _choices(vocabulary, ids + own[:parting], each, parting),
        )
        for own, each in zip(tokens, written, strict=True)
    )
    # A token may end in the middle of a character, which then belongs to neither.
    texts = [vocabulary.decode_after(ids, tokens[0][:parting]), first.text, second.text]
    return Continuations(prompt, first, second, parting, common_start(*texts))


def _choices(
    vocabulary: Vocabulary, before: list[int], written: Generation, step: int | None
) -> tuple[TokenChoice, ...]:
    if step is None:
        return ()
    pairs = zip(written.choices[step].tolist(), written.probabilities[step].tolist(), strict=True)
    return tuple(TokenChoice(vocabulary.decode_after(before, [t]), share) for t, share in pairs)


def _required(model: Model, decoder: Decoder | None) -> Decoder:
    if decoder is None:
        raise InputError(why_unsupported(model) or f"{model.name} is not a decoder")
    return decoder
