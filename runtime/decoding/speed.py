"""Tokens a second, and the time to the first, of decoders side by side."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.loop import StepTimes
from graphwright.runtime.decoding.recognition import why_unsupported
from graphwright.runtime.decoding.session import MOST_STEPS, DecodingSession
from graphwright.runtime.providers import CPU
from graphwright.runtime.timing import Spread, turns

CONTEXT = 64
"""The tokens of the prompt, unless the user says otherwise."""
MOST_CONTEXT = 32_768
CONTEXT_HELP = f"For a decoder: the tokens that it reads before it decodes (default {CONTEXT})."
_STEPS, _UNCACHED_STEPS = 16, 2
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 20
_MOST_LOGIT_BYTES = 4 << 30


@dataclass(frozen=True)
class DecodingSpeed:
    """What was measured of one decoder, which chose the likeliest token each time."""

    context: int
    first_token: Spread
    """The seconds to read the prompt and choose a token."""
    step: Spread
    """The seconds for each later token."""
    cache: str
    """It is "shared" if one buffer grows in place, "copied" on each step, or "none"."""
    threads: int = 0
    """0 if ONNX Runtime chose their number."""

    @classmethod
    def of(
        cls, context: int, threads: int, rounds: Sequence[StepTimes], session: DecodingSession
    ) -> Self:
        waited = sum(each.waited for each in rounds)
        waiting = waited / max(1, waited + sum(each.ran for each in rounds))
        cache = "copied" if session.spec.decoder.cache else "none"
        return cls(
            context,
            Spread.of([each.first for each in rounds], waiting),
            Spread.of([seconds for each in rounds for seconds in each.later], waiting),
            "shared" if session.spec.shares_buffer else cache,
            threads,
        )

    @property
    def tokens_per_second(self) -> float:
        return 1 / self.step.median

    def to_json(self) -> dict[str, object]:
        return {
            "context": self.context,
            "tokens_per_second": self.tokens_per_second,
            "first_token_seconds": self.first_token.to_json(),
            "step_seconds": self.step.to_json(),
            "cache": self.cache,
            "busy": self.step.is_disturbed,
        }


def require_context(context: int | None, model: Model) -> None:
    """Raises InputError unless the model could decode after the context that was asked for."""
    if context is None:
        return
    if not 1 <= context <= MOST_CONTEXT:
        raise InputError(f"the context must be from 1 to {MOST_CONTEXT:,} tokens, not {context}")
    if (decoder := Decoder.of(model)) is None:
        raise InputError(
            why_unsupported(model) or f"--context is for decoders, unlike {model.name}"
        )
    if 4 * context * decoder.vocabulary > _MOST_LOGIT_BYTES:
        raise InputError(f"the logits of {context:,} tokens take over 4 GiB; lower --context")


def context_for(decoder: Decoder, asked: int | None) -> int:
    """The prompt's length. A model of a limited length must have room left to decode."""
    room = (decoder.most_positions or MOST_CONTEXT) - MOST_STEPS
    if decoder.length:
        room = decoder.length - _UNCACHED_STEPS
    return asked or min(CONTEXT, max(1, room))


def time_decoding(
    models: Sequence[Model],
    decoder: Decoder,
    context: int | None = None,
    *,
    threads: int = 0,
    providers: Sequence[str] = (),
    seconds: float = 3.0,
) -> list[DecodingSpeed]:
    """Each decodes after the same prompt. They take turns, so a busy machine slows all alike."""
    context = context_for(decoder, context)
    rows = decoder.rows or 1
    prompt = np.random.default_rng(0).integers(decoder.vocabulary, size=(rows, context))
    steps = _STEPS if decoder.cache else _UNCACHED_STEPS
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(
                DecodingSession(model, decoder, optimized=True, threads=threads, provider=on)
            )
            for model, on in zip(models, providers or [CPU] * len(models), strict=True)
        ]
        for session in sessions:
            session.time_steps(prompt[:, :CONTEXT], 1)  # The first runs page the weights in.
        rounds: list[list[StepTimes]] = [[] for _ in sessions]
        deadline = time.monotonic() + seconds
        for done, index in turns(len(sessions), deadline, _LEAST_ROUNDS, _MOST_ROUNDS):
            report_progress("Timing the decoding", done)
            rounds[index].append(sessions[index].time_steps(prompt, steps))
    return [
        DecodingSpeed.of(context, threads, *each) for each in zip(rounds, sessions, strict=True)
    ]
