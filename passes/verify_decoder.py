"""What `verify` does besides, when the original is a decoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.model import Model
from graphwright.core.units import counted
from graphwright.passes.verifier import Verifier
from graphwright.passes.verify_result import Comparison
from graphwright.runtime.compare.accuracy import Accuracy
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.data.dataset import spread
from graphwright.runtime.decoding.comparison import DecoderPair
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import common_interface
from graphwright.runtime.decoding.sampling import sampled_text
from graphwright.runtime.decoding.speed import context_for, time_decoding
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import RunError
from graphwright.runtime.timing import BUSY

if TYPE_CHECKING:
    from graphwright.passes.verify import Verify

_OWN_SAMPLES = 16
_OWN_SEED = 1
"""Not that of the text on which `quantize` calibrates."""
_MOST_COMPARED_BYTES = 256 << 20
"""Of logits. The check for equality holds all of the original's outputs in memory."""
_LAYER_TOKENS = 32


class DecoderVerifier(Verifier):
    def __init__(
        self, options: "Verify", a: Model, b: Model, history: History | None, decoder: Decoder
    ) -> None:
        super().__init__(options, a, b, history)
        self._decoder = decoder
        self._pair = self._as_pair(decoder)
        self._has_own_text = False
        self._decoded: Sequence[Trial] = ()

    def _as_pair(self, decoder: Decoder) -> DecoderPair | None:
        """None if the two cannot decode in the same way."""
        if self._outputs.get(decoder.logits) != decoder.logits:
            return None
        if (both := common_interface(decoder, self._b)) is None:
            self._notes.append("B takes its tokens or its cache otherwise, so nothing was decoded")
            return None
        if self._given.shapes.get(decoder.tokens, (0,))[0] == 1:
            both = replace(both, rows=1)
        context = context_for(both, self._options.context)
        return DecoderPair(
            self._a, self._b, both, context, self._provider, self._options.time_limit
        )

    def run(self) -> Comparison:
        found = super().run()
        if self._pair is None:
            return found
        notes = list(dict.fromkeys(self._pair.notes))
        if self._options.timing and found.trials and not found.interface:
            models, providers = [self._a, self._b], [CPU, self._provider]
            try:
                speeds = time_decoding(
                    models, self._pair.decoder, self._options.context, providers=providers
                )
            except RunError as error:
                notes.append(f"decoding could not be timed: {error}")
            else:
                found = replace(found, speeds=tuple(speeds))
                if BUSY not in found.notes and any(each.step.is_disturbed for each in speeds):
                    notes.append(BUSY)
        return replace(found, notes=(*found.notes, *notes))

    def _texts(self, pair: DecoderPair) -> Sequence[Trial]:
        is_text = self._is_supplied or self._has_own_text
        self._decoded = pair.texts(self._trials if is_text else ())
        return self._decoded

    def _compared_trials(self) -> Sequence[Trial]:
        if self._options.data is None:
            return self._trials
        each = 4 * self._decoder.vocabulary * self._trials[0].feed[self._decoder.tokens].size
        places = spread(len(self._trials), max(1, _MOST_COMPARED_BYTES // max(1, each)))
        if len(places) < len(self._trials):
            compared = counted(len(places), "sample")
            self._notes.append(f"the logits are large, so equality was checked on {compared}")
        return [self._trials[place] for place in places]

    def _verified(self) -> Verification:
        found = super()._verified()
        if self._pair is None or not found.equal:
            return found
        decoded = self._pair.verify(self._texts(self._pair), exact=self._options.exact)
        if decoded.status == "not verified":
            self._notes.append(f"decoding was not verified: {decoded.reason}")
            return found
        outputs = {output.name: output for output in found.outputs}
        for output in decoded.outputs:
            if not decoded.equal or output.relative > outputs[output.name].relative:
                outputs[output.name] = output
        return replace(
            found,
            status=decoded.status,
            reason=decoded.reason,
            counterexample=decoded.counterexample,
            outputs=tuple(outputs.values()),
            trials=(*found.trials, *decoded.trials),
        )

    def _measured(self) -> Comparison:
        if self._pair and not self._is_supplied:
            count = min(_OWN_SAMPLES, self._options.max_samples)
            try:
                own = sampled_text(self._a, self._decoder, count, self._given, seed=_OWN_SEED)
            except (RunError, InputError) as error:
                self._notes.append(f"the original could not write its own text: {error}")
            else:
                self._trials, self._has_own_text = list(own.trials.values()), True
                self._notes += own.notes
        return super()._measured()

    @property
    def _measured_on(self) -> str:
        if self._has_own_text:
            return f"{counted(len(self._trials), 'sample')} of the original's own text"
        return super()._measured_on

    def _accuracy(self, trials: Sequence[Trial]) -> tuple[Verification, Accuracy | None]:
        pair, metric, logits = self._pair, self._options.metric, self._decoder.logits
        if pair is None:
            return super()._accuracy(trials)
        if metric == "kl" and not self._options.output:
            self._judge_only(logits)
        if metric == "kl" and list(self._outputs) == [logits]:
            return pair.measure(trials, self._texts(pair))
        found, accuracy = super()._accuracy(trials)
        if accuracy is None:
            return found, None
        after, decoded = pair.measure_logits(self._texts(pair), metric)
        if decoded is None:
            return (after, None) if after.status == "different" else (found, accuracy)
        errors = {**accuracy.errors, logits: max(accuracy.errors.get(logits, 0), decoded.error)}
        worse = max(accuracy, decoded, key=lambda each: each.error)
        verdict = after if found.equal and after.status == "different" else found
        trials_run = (*found.trials, *after.trials)
        return replace(verdict, trials=trials_run), replace(worse, errors=errors)

    def _judge_only(self, logits: str) -> None:
        """A softmax over keys or hidden states means nothing. Decoding tests the cache."""
        presents = {entry.present for entry in self._decoder.cache}
        if others := [name for name in self._outputs if name not in {logits, *presents}]:
            self._notes.append(f"KL judges only the logits; --metric l2 judges {others[0]!r} too")
        self._outputs = {logits: self._outputs[logits]}

    def _telling_trials(self, found: Comparison) -> Iterator[Trial]:
        """A fault of decoding shows only with a cache. Of a long text, the start tells enough."""
        decoder = self._decoder
        worst = found.accuracy.worst_trial if found.accuracy else found.counterexample
        if self._pair and worst and worst in self._decoded:
            yield self._pair.with_cache(worst)
            return
        for trial in super()._telling_trials(found):
            is_long = trial.feed[decoder.tokens].shape[1] > _LAYER_TOKENS
            if found.accuracy and is_long and self._is_cut_freely(trial):
                start = (each[:, :_LAYER_TOKENS] for each in decoder.text_of(trial.feed))
                yield Trial(f"the start of {trial.label}", decoder.feed(*start))
            else:
                yield trial

    def _is_cut_freely(self, trial: Trial) -> bool:
        is_dynamic = self._pair is not None and self._pair.decoder.length is None
        return is_dynamic and self._decoder.starts_afresh(trial.feed)
