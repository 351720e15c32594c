"""The child process's half of decoding: the loop that feeds a model its own cache."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphwright.core.progress import report_progress
from graphwright.runtime import host, resident
from graphwright.runtime.decoding.decoder import Decoder, Tokens
from graphwright.runtime.errors import RunError, as_run_error

Logits = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class DecodingSpec:
    decoder: Decoder
    shares_buffer: bool
    """Whether the attention can append to its cache in place, with past and present as one."""


class Generation(NamedTuple):
    tokens: Tokens
    """The new ones."""
    choices: Tokens
    """The likeliest tokens at each step, as [steps, choices]. Of the first row."""
    probabilities: NDArray[np.float32]


class StepTimes(NamedTuple):
    first: float
    """Seconds from the prompt to the first new token."""
    later: list[float]
    ran: int
    waited: int


class TokenReader:
    """Reads a text piece by piece. The cache stays with ONNX Runtime in between."""

    def __init__(
        self, session: host.SessionSpec, spec: DecodingSpec, rows: int, capacity: int
    ) -> None:
        from onnxruntime import OrtValue

        self._session, self._decoder = host.loaded(session), spec.decoder
        self._binding = self._session.io_binding()
        self._shares_buffer = spec.shares_buffer
        self._tokens = self._mask = np.zeros((rows, 0), np.int64)
        self._buffers = [
            np.zeros(
                e.sized(rows, capacity if spec.shares_buffer else 0), spec.decoder.types[e.past]
            )
            for e in spec.decoder.cache
        ]
        self._cache = [OrtValue.ortvalue_from_numpy(buffer) for buffer in self._buffers]
        self._binding.bind_output(self._decoder.logits)  # It stays the first of the outputs.
        if spec.shares_buffer:
            for entry, value in zip(self._decoder.cache, self._cache, strict=True):
                self._binding.bind_ortvalue_input(entry.past, value)
                self._binding.bind_ortvalue_output(entry.present, value)

    def read(self, tokens: Tokens, mask: Tokens | None = None) -> Logits:
        """The logits after each of these tokens, which follow those that were read before.

        The array belongs to ONNX Runtime, and lasts only until the next call.
        """
        start = self._mask.shape[1]
        self._mask = np.hstack([self._mask, np.ones_like(tokens) if mask is None else mask])
        if self._decoder.cache:
            return self._run(self._decoder.step_feed(tokens, self._mask))
        self._tokens = np.hstack([self._tokens, tokens])
        end = self._tokens.shape[1]
        if end > (length := self._decoder.length or end):
            raise RunError(f"it reads at most {length:,} tokens")
        padded = (np.pad(each, ((0, 0), (0, length - end))) for each in (self._tokens, self._mask))
        return self._run(self._decoder.feed(*padded))[:, start:end]

    def _run(self, feed: dict[str, Any]) -> Logits:
        binding, decoder = self._binding, self._decoder
        with as_run_error():
            for name, value in feed.items():
                binding.bind_cpu_input(name, value)
            binding.bind_output(decoder.logits)
            if not self._shares_buffer:
                for entry, value in zip(decoder.cache, self._cache, strict=True):
                    # In this order, since binding the output anew frees what it held.
                    binding.bind_ortvalue_input(entry.past, value)
                    binding.bind_output(entry.present)
            self._session.run_with_iobinding(binding)
            logits, *presents = binding.get_outputs()
        if not self._shares_buffer:
            self._cache = presents
        scores: Logits = logits.numpy()
        if scores.shape[:2] != feed[decoder.tokens].shape:
            raise RunError(f"its logits have the shape {list(scores.shape)}")
        return scores


def read_in_pieces(
    session: host.SessionSpec, spec: DecodingSpec, tokens: Tokens, mask: Tokens, ends: list[int]
) -> Logits:
    """The logits of a given text, of which a piece is read up to each of the `ends`."""
    reader = TokenReader(session, spec, *tokens.shape)
    pieces = zip(np.hsplit(tokens, ends[:-1]), np.hsplit(mask, ends[:-1]), strict=True)
    return np.concatenate([reader.read(*piece).copy() for piece in pieces], axis=1)


def outputs_by_token(
    session: host.SessionSpec, decoder: Decoder, tokens: Tokens, mask: Tokens, start: int
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """For each step after a prompt of `start` tokens, all but its cache; and the last cache."""
    outputs, steps = host.run(session, decoder.feed(tokens[:, :start], mask[:, :start])), []
    for end in range(start + 1, tokens.shape[1] + 1):
        step = decoder.step_feed(tokens[:, end - 1 : end], mask[:, :end])
        outputs = host.run(session, step | decoder.next_cache(outputs))
        steps.append({name: outputs[name] for name in (decoder.logits, *decoder.other_outputs)})
    return steps, {entry.present: outputs[entry.present] for entry in decoder.cache}


def sample(
    session: host.SessionSpec, spec: DecodingSpec, starts: Tokens, length: int, seed: list[int]
) -> Tokens:
    """Each start, continued to `length` tokens by drawing from the model's own distribution."""
    reader, random = TokenReader(session, spec, len(starts), length), np.random.default_rng(seed)
    text = [starts]
    for done in range(starts.shape[1], length):
        report_progress("Sampling text from the model", done, length)
        totals = _weights(reader.read(text[-1]), spec.decoder).cumsum(1, dtype=np.float64)
        draws = random.random(len(starts)) * totals[:, -1]
        text.append(
            np.array([[row.searchsorted(draw)] for row, draw in zip(totals, draws, strict=True)])
        )
    return np.hstack(text)


def continue_greedily(
    session: host.SessionSpec, spec: DecodingSpec, prompt: Tokens, count: int, choices: int
) -> Generation:
    reader = TokenReader(session, spec, len(prompt), prompt.shape[1] + count)
    text, likeliest, probabilities = [prompt], [], []
    for done in range(count):
        report_progress("Continuing the prompt", done, count)
        weights = _weights(reader.read(text[-1]), spec.decoder)
        text.append(weights.argmax(1, keepdims=True))
        likeliest.append(np.argsort(-weights[0], kind="stable")[:choices])
        probabilities.append(weights[0, likeliest[-1]] / weights[0].sum())
    return Generation(np.hstack(text[1:]), np.array(likeliest), np.array(probabilities))


def _weights(logits: Logits, decoder: Decoder) -> NDArray[np.float32]:
    """The probabilities of each row's next token, up to a factor."""
    last = logits[:, -1, : decoder.vocabulary].astype(np.float32)
    best = last.max(1, keepdims=True)
    if not np.isfinite(best).all():
        raise RunError("its logits are not finite")
    return np.asarray(np.exp(last - best))


def time_steps(
    session: host.SessionSpec, spec: DecodingSpec, prompt: Tokens, count: int
) -> StepTimes:
    """Greedy decoding of the first token and `count` more."""
    ran, waited = resident.scheduler_times()
    marks = [time.perf_counter()]
    reader, tokens = TokenReader(session, spec, len(prompt), prompt.shape[1] + count), prompt
    for _ in range(count + 1):
        tokens = reader.read(tokens)[:, -1:, : spec.decoder.vocabulary].argmax(2)
        marks.append(time.perf_counter())
    ran_by_now, waited_by_now = resident.scheduler_times()
    first, *later = np.diff(marks).tolist()
    return StepTimes(first, later, max(0, ran_by_now - ran), max(0, waited_by_now - waited))
