"""Compares two decoders as they are used: each reads the same tokens through its own cache."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.compare.accuracy import Accuracy, measure_accuracy, verdict_on
from graphwright.runtime.compare.closeness import Gap, measure_gap
from graphwright.runtime.compare.metrics import MetricSource, metric_name
from graphwright.runtime.compare.reference import Reference, Start
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.decoding.decoder import Decoder, Tokens
from graphwright.runtime.decoding.quality import DecoderQuality
from graphwright.runtime.decoding.session import MOST_STEPS, DecodingSession, prompt_length
from graphwright.runtime.inputs.seeds import seeded, seeded_like
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.inputs.trials import Run
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import RunError, Session

_MOST_PADDING = 5
_NOISE = 1.1
"""Integer kernels round one token otherwise than many, which moves the KL by less than this."""


class DecoderPair:
    """Two models with the interface of one `decoder`. B runs on the `provider`."""

    def __init__(
        self, a: Model, b: Model, decoder: Decoder, context: int, provider: str, time_limit: float
    ) -> None:
        self._a, self._b = seeded(a), next(seeded_like(a, b))
        self.decoder, self._context, self._provider = decoder, context, provider
        self._start = partial(DecodingSession, decoder=decoder, time_limit=time_limit)
        self.notes: list[str] = []
        """What was left untried."""

    def texts(self, samples: Sequence[Trial]) -> list[Trial]:
        """What to decode: the first of the samples or else random tokens, and a padded batch."""
        decoder, length = self.decoder, self.decoder.length or self._context + MOST_STEPS
        fresh = (decoder.text_of(each.feed) for each in samples if decoder.starts_afresh(each.feed))
        starts = ((tokens[:, :length], mask[:, :length]) for tokens, mask in fresh)
        if start := next((each for each in starts if (each[1].sum(1) > 1).any()), None):
            tokens, mask = start
        else:
            size = decoder.rows or 1, length
            tokens = np.random.default_rng(0).integers(decoder.vocabulary, size=size)
            mask = np.ones_like(tokens)
        total = tokens.shape[1]
        prompt = prompt_length(decoder, total)
        steps = f" and {total - prompt} more through the cache" if decoder.cache else ""
        texts = [Trial(f"a prompt of {prompt:,} tokens{steps}", decoder.feed(tokens, mask))]
        if decoder.mask and decoder.rows != 1 and mask.all() and total > 3:
            texts.append(Trial(f"a padded batch{steps}", decoder.feed(*self._padded(tokens))))
        return texts

    def _padded(self, tokens: Tokens) -> tuple[Tokens, Tokens]:
        """The last row is shorter. Padding in front needs positions, to make up for it."""
        batch = np.resize(tokens, (max(2, len(tokens)), tokens.shape[1]))
        mask, padding = np.ones_like(batch), min(_MOST_PADDING, tokens.shape[1] // 4)
        mask[-1, -padding:] = 0
        if self.decoder.positions:
            batch[-1], mask[-1] = np.roll(batch[-1], padding), np.roll(mask[-1], padding)
        return batch, mask

    def verify(self, texts: Sequence[Trial], *, exact: bool) -> Verification:
        """Whether the logits are equal up to rounding. Raises RunError if A does not load."""
        with self._start(self._a) as session:
            runs = list(self._original_runs(session, texts))
        if not runs:
            return Verification("not verified", "the original does not decode")
        reference = Reference(self._a, runs, self._start, exact=exact)
        if self._provider != CPU:
            return reference.judge(self._b, self._as_deployed(self._provider))
        found = reference.judge(self._b)
        if found.status == "different":
            return found
        second = reference.judge_optimized(self._b, self._as_deployed(CPU), runs)
        reason = f"at ONNX Runtime's default optimization level, {second.reason}"
        return replace(second, reason=reason) if second.status == "different" else found

    def _as_deployed(self, provider: str) -> Start:
        return partial(self._start, optimized=True, provider=provider)

    def _original_runs(self, session: DecodingSession, texts: Sequence[Trial]) -> Iterator[Run]:
        for text in texts:
            try:
                outputs = session.run(text.feed)
            except RunError as error:
                self.notes.append(f"the original does not decode {text.label}: {error}")
                continue
            if np.isnan(outputs[self.decoder.logits]).any():
                self.notes.append(f"the original gives NaN on {text.label}")
            else:
                yield Run(text, outputs)

    def measure_logits(
        self, texts: Sequence[Trial], metric: MetricSource
    ) -> tuple[Verification, Accuracy | None]:
        """The error of the decoded logits, in a metric that knows nothing of decoders."""
        with self._start(self._a) as session:
            texts = [run.trial for run in self._original_runs(session, texts)]
        logits = {self.decoder.logits: self.decoder.logits}
        start_a, start_b = map(self._as_deployed, (CPU, self._provider))
        return measure_accuracy(
            self._a, self._b, texts, logits, metric, start_a=start_a, start_b=start_b
        )

    def measure(
        self, samples: Sequence[Trial], texts: Sequence[Trial]
    ) -> tuple[Verification, Accuracy | None]:
        """The KL on the samples, plus what decoding the `texts` adds to it.

        Both models are loaded at once, so that no logits have to be kept.
        """
        with ExitStack() as stack:
            try:
                ours = stack.enter_context(self._start(self._a, optimized=True))
            except RunError as error:
                reason = f"ONNX Runtime cannot load the original: {error}"
                return Verification("not verified", reason), None
            try:
                theirs = stack.enter_context(
                    self._start(self._b, optimized=True, provider=self._provider)
                )
            except RunError as error:
                reason = f"ONNX Runtime loads only the original: {error}"
                return Verification("different", reason), None
            measurement = _Measurement(self.decoder, ours, theirs)
            try:
                for done, trial in enumerate(samples):
                    report_progress("Measuring the error", done, len(samples))
                    measurement.read(trial, self._original_logits(ours, trial))
                report_progress("Decoding")
                for run in self._original_runs(ours, texts):
                    measurement.decode(trial := run.trial, run.outputs[self.decoder.logits])
            except RunError as error:
                reason = f"only the original runs on {trial.label}: {error}"
                return Verification("different", reason, counterexample=trial), None
        return measurement.result()

    def _original_logits(self, ours: DecodingSession, trial: Trial) -> Array:
        try:
            logits: Array = ours.session.run(trial.feed)[self.decoder.logits]
        except RunError as error:
            raise InputError(f"{self._a.name} does not run on {trial.label}: {error}") from error
        return logits

    def with_cache(self, text: Trial) -> Trial:
        """The end of a text as one run, with A's cache of the rest. Raises RunError."""
        decoder = self.decoder
        tokens, mask = decoder.text_of(text.feed)
        if not decoder.cache or not decoder.starts_afresh(text.feed) or tokens.shape[1] < 2:
            return text
        # Fused attention takes several tokens after a cache only for a single row.
        start = prompt_length(decoder, tokens.shape[1]) if len(tokens) == 1 else -1
        with Session(self._a) as session:
            outputs = session.run(decoder.feed(tokens[:, :start], mask[:, :start]))
        cache = decoder.next_cache(outputs)
        return Trial(f"the end of {text.label}", decoder.step_feed(tokens[:, start:], mask) | cache)


class _Measurement:
    """B's logits against A's, gathered over samples and over decoded texts."""

    def __init__(self, decoder: Decoder, ours: DecodingSession, theirs: DecodingSession) -> None:
        self._decoder, self._ours, self._theirs = decoder, ours, theirs
        self._read: dict[Trial, DecoderQuality] = {}
        self._decoded: dict[Trial, DecoderQuality] = {}
        self._added: dict[Trial, float] = {}
        self._gap = Gap()
        self._has_nan = False

    def read(self, trial: Trial, expected: Array) -> None:
        actual = self._theirs.session.run(trial.feed)[self._decoder.logits]
        self._widen_gap(expected, actual)
        quality = DecoderQuality.of(self._decoder, trial.feed, expected, actual)
        if quality.tokens:
            self._read[trial] = quality
        if quality.tokens and math.isinf(quality.kl):
            own = DecoderQuality.of(self._decoder, trial.feed, expected, expected)
            self._has_nan |= math.isinf(own.kl)

    def decode(self, text: Trial, expected: Array) -> None:
        """The decoded tokens are held against the same tokens, read at once and unpadded."""
        decoder = self._decoder
        actual = self._theirs.run(text.feed)[decoder.logits]
        self._widen_gap(expected, actual)
        tokens, mask = decoder.text_of(text.feed)
        start = prompt_length(decoder, tokens.shape[1]) if decoder.cache else 0
        if not mask[:, start:].any():
            return
        end = decoder.feed(tokens[:, start:], mask[:, start:])
        plain = (side.read_unpadded(tokens, mask)[:, start:] for side in (self._ours, self._theirs))
        at_once = DecoderQuality.of(decoder, end, *plain)
        decoded = DecoderQuality.of(decoder, end, expected[:, start:], actual[:, start:])
        self._decoded[text] = decoded
        self._added[text] = decoded.kl - at_once.kl if decoded.kl > _NOISE * at_once.kl else 0.0

    def _widen_gap(self, expected: Array, actual: Array) -> None:
        """Finding a gap is slow, and one that is past rounding settles that they differ."""
        if self._gap.is_rounding:
            gaps = self._gap, measure_gap(expected, actual)
            self._gap = max(gaps, key=lambda gap: (not gap.is_rounding, gap.worst, gap.compared))

    def result(self) -> tuple[Verification, Accuracy | None]:
        if self._has_nan or not self._read:
            return Verification("not verified", "the original's logits were empty or NaN"), None
        logits = self._decoder.logits
        found = verdict_on({logits: self._gap}, tuple(t.label for t in (*self._read, *self._added)))
        quality = DecoderQuality.joined(self._read.values())
        added = max(self._added.values(), default=0.0)
        errors = self._added if added > quality.kl else {t: q.kl for t, q in self._read.items()}
        worst = max(errors, key=errors.__getitem__)
        accuracy = Accuracy(
            "kl",
            metric_name("kl"),
            {logits: quality.kl + added},
            worst,
            quality=quality,
            decoded=DecoderQuality.joined(self._decoded.values()) if self._decoded else None,
            added_by_decoding=added,
        )
        return replace(found, counterexample=None if found.equal else worst), accuracy
