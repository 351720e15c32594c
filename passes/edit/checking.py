"""Runs each edit against its definition. Only one model is in memory at a time."""

import math
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from graphwright.core import dtypes
from graphwright.core.errors import InputError, one_line
from graphwright.core.io.save import save
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.units import counted
from graphwright.passes.edit.catalogue import spelt
from graphwright.passes.edit.definitions import Batching, Definition, Expectation, Joining
from graphwright.passes.edit.undoing import AppliedEdit
from graphwright.runtime.compare.closeness import Gap, measure_gap, peak_of
from graphwright.runtime.compare.interface import false_declaration
from graphwright.runtime.compare.perturbation import NUDGES, Nudge, is_blinding, is_explained
from graphwright.runtime.inputs.landmarks import Landmarks
from graphwright.runtime.inputs.seeds import random_nodes, seeded
from graphwright.runtime.inputs.sizes import Dims, Shapes, describe_symbols, given_sizes
from graphwright.runtime.inputs.supplied import Feed, Inputs, Trial
from graphwright.runtime.inputs.trials import arrays_in, find_runs, supplied_trials, taken_by
from graphwright.runtime.session import RunError, Session

_TRIALS = 4

Status = Literal["verified", "checked", "not verified", "wrong"]


@dataclass(frozen=True)
class EditCheck:
    status: Status
    summary: str
    """Exactly what was compared, or how far the outputs moved."""
    trials: tuple[str, ...] = ()
    moved: Mapping[str, float | None] | None = None
    """For a change of meaning: each output's largest difference, or None if its shape changed."""

    def to_json(self) -> dict[str, Any]:
        return {"status": self.status, "summary": self.summary, "moved": self.moved}


class _LoadedModel:
    """A model that is loaded on first use. Its answers are kept, by the arrays that were fed."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.is_random = bool(random_nodes(model))
        self._stack = ExitStack()
        self._session: Session | None = None
        self._answers: dict[Hashable, tuple[Feed, Feed]] = {}

    def session(self) -> Session:
        if self._session is None:
            started = Session(seeded(self.model))
            self._session = self._stack.enter_context(started)
        return self._session

    def close(self) -> None:
        self._stack.close()
        self._session = None

    def restart_noise(self) -> None:
        """A random generator runs on from one call to the next, so two models start afresh."""
        if self.is_random and self._session:
            self._session.reload()

    def run(self, feed: Feed) -> Feed:
        feed = taken_by(self.model, feed)
        key = _identity(feed)
        if self.is_random or key not in self._answers:
            self._answers[key] = feed, self.session().run(feed)
        return self._answers[key][1]

    def samples(
        self, shapes: Shapes, dims: Dims = None, inputs: Inputs = (), count: int = _TRIALS
    ) -> list[Trial]:
        tensors = {port.name for port in self.model.graph.inputs if port.dtype}
        given = given_sizes(
            self.model, dims, {n: s for n, s in (shapes or {}).items() if n in tensors}
        )
        supplied = supplied_trials(self.model, given, inputs)
        runs = find_runs(self.session(), self.model, given, supplied, count).accepted
        for run in runs:
            feed = taken_by(self.model, run.trial.feed)
            self._answers[_identity(feed)] = feed, run.outputs
        return [run.trial for run in runs]


def _identity(feed: Feed) -> Hashable:
    return tuple((name, id(value)) for name, value in feed.items())


def check_edits(
    models: Sequence[Model],
    edits: Sequence[AppliedEdit],
    dims: Dims,
    shapes: Shapes,
    inputs: Inputs,
) -> list[EditCheck]:
    """`models` are the original and the model after each edit. It ends at the first wrong one.

    The sizes and inputs are the original's. Each edit hands them on in the form that it asks for.
    """
    loaded, checks = [_LoadedModel(model) for model in models], []
    with ExitStack() as cleanup:
        for each in loaded:
            cleanup.callback(each.close)
        trials: Sequence[Trial] = ()
        for number, edit in enumerate(edits):
            report_progress(f"Checking {one_line(spelt(edit.request), 60)}", number, len(edits))
            before, after = loaded[number : number + 2]
            try:
                if not trials:
                    trials = (
                        before.samples(None) if number else before.samples(shapes, dims, inputs)
                    )
                expectations = list(edit.definition.expectations(trials, before))
                before.restart_noise()
                wanted = [each.outputs(before.run) for each in expectations]
            except RunError as error:
                checks.append(
                    EditCheck("not verified", f"the model before it cannot be run: {error}")
                )
                trials = ()
                continue
            finally:
                before.close()
            trials = [
                Trial(each.trial.label, taken_by(after.model, each.trial.feed))
                for each in expectations
            ]
            check = _EditComparison(before, after, edit.definition, expectations, wanted).check(
                edit.keeps_meaning
            )
            if check.status != "wrong" and after is loaded[-1]:
                after.close()
                check = _fault_when_optimized(models[0], after, trials) or check
            checks.append(replace(check, trials=tuple(trial.label for trial in trials)))
            if check.status == "wrong":
                break
    return checks


@dataclass
class _EditComparison:
    before: _LoadedModel
    after: _LoadedModel
    definition: Definition
    expectations: Sequence[Expectation]
    wanted: Sequence[Feed]

    def check(self, keeps_meaning: bool) -> EditCheck:
        answers = []
        for each in self.expectations:
            try:
                answers.append(self.after.run(each.trial.feed))
            except RunError as error:
                return EditCheck("wrong", f"the result does not run on {each.trial.label}: {error}")
            if fault := self._false_declaration(answers[-1]):
                return EditCheck("wrong", fault)
        gaps = self._gaps(answers)
        if not keeps_meaning:
            return self._movement(gaps)
        check = self._equality(gaps)
        return (
            self._with_other_sizes(check)
            if self.definition.other_sizes and check.status != "wrong"
            else check
        )

    def _false_declaration(self, answer: Feed) -> str:
        """One that the edit has left as it was is not its fault."""
        for port in self.after.model.graph.outputs:
            if port not in self.before.model.graph.outputs:
                old = next(
                    (p for p in self.before.model.graph.outputs if p.proto == port.proto),
                    replace(port, shape=None),
                )
                if fault := false_declaration(old, port, answer[port.name]):
                    return f"the output {port.name!r} is wrong: {fault}"
        return ""

    def _gaps(self, answers: Sequence[Feed]) -> dict[tuple[int, str], Gap]:
        """By the number of the inputs and the name of the output."""
        return {
            (number, name): measure_gap(
                self._rounded(wanted[name]),
                self._rounded(answer[name]),
                peak_of(w[name] for w in self.wanted),
            )
            for number, (wanted, answer) in enumerate(zip(self.wanted, answers, strict=True))
            for name in wanted
            if name in answer
        }

    def _rounded(self, value: Any) -> Any:
        precision = self.definition.precision
        if precision is None or not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        with np.errstate(over="ignore"):
            return value.astype(dtypes.numpy_type(precision))

    def _equality(self, gaps: Mapping[tuple[int, str], Gap]) -> EditCheck:
        suspects = {key: gap for key, gap in gaps.items() if not gap.is_rounding}
        movements = self._movements() if suspects else []
        for (number, name), gap in suspects.items():
            moved = [each[number, name] for each in movements if (number, name) in each]
            label = self.expectations[number].trial.label
            place = f"in the output {name!r}, {gap.detail} (inputs: {label})"
            if self.before.is_random and isinstance(self.definition, Batching | Joining):
                return EditCheck(
                    "not verified",
                    f"the model draws noise, and {place}; give inputs that silence it",
                )
            if not is_explained(gap, moved):
                return EditCheck("wrong", f"it is not so that {self.definition.claim}: {place}")
            if is_blinding(moved):
                return EditCheck(
                    "not verified", f"{place}, but rounding alone moves the model as far"
                )
        if not any(gap.compared for gap in gaps.values()):
            return EditCheck(
                "not verified", "the outputs were empty or NaN; real inputs may settle it"
            )
        error = max(gap.absolute for gap in gaps.values())
        closeness = f"largest error {error:.1e}" if error else "exactly"
        if len(self.wanted) > 1 and len({_extremes(each) for each in self.wanted}) == 1:
            closeness += "; they all gave alike outputs, so this shows little"
        return EditCheck(
            "verified",
            f"{self.definition.claim} ({counted(len(self.wanted), 'set')} of inputs, {closeness})",
        )

    def _movements(self) -> list[dict[tuple[int, str], Gap]]:
        """How far the expected outputs move when the last bits of weights and inputs change."""
        self.after.close()
        landmarks, found = Landmarks(self.before.model), []
        for nudge in NUDGES[:2]:
            with (
                suppress(RunError),
                Session(seeded(nudge.of_model(self.before.model, landmarks))) as session,
            ):

                def run(feed: Feed, nudge: Nudge = nudge, session: Session = session) -> Feed:
                    return session.run(nudge.of_feed(taken_by(self.before.model, feed), landmarks))

                found.append(self._gaps([each.outputs(run) for each in self.expectations]))
        return found

    def _with_other_sizes(self, check: EditCheck) -> EditCheck:
        ran, failed = [], {}
        for dims in self.definition.other_sizes:
            try:
                (trial,) = self.after.samples(None, dims, count=1)
                if fault := self._false_declaration(self.after.run(trial.feed)):
                    return EditCheck("wrong", f"at {describe_symbols(dims)}, {fault}")
                ran.append(describe_symbols(dims))
            except (RunError, InputError) as error:
                failed[describe_symbols(dims)] = error
        if not ran:
            size, cause = list(failed.items())[-1]
            return EditCheck(
                "wrong", f"the result runs at no other size that was tried; at {size}: {cause}"
            )
        summary = f"{check.summary}; at {', '.join(ran)} it was only run"
        return replace(
            check,
            summary=f"{summary}; it does not run at {', '.join(failed)}" if failed else summary,
        )

    def _movement(self, gaps: Mapping[tuple[int, str], Gap]) -> EditCheck:
        self.after.close()
        if (fault := _checker_fault(self.after.model)) and not _checker_fault(self.before.model):
            return EditCheck("wrong", f"the result fails ONNX's checker: {fault}")
        moved: dict[str, float | None] = {}
        words = []
        for name in dict.fromkeys(name for _, name in gaps):
            worst = max(
                (gap for (_, n), gap in gaps.items() if n == name), key=lambda gap: gap.absolute
            )
            moved[name] = worst.absolute if math.isfinite(worst.absolute) else None
            peak = peak_of(each[name] for each in self.wanted)
            if moved[name] is None:
                words.append(f"in {name}, {worst.detail}")
            elif worst.absolute:
                beside = f", where its values reached {peak:.3g}" if peak else ""
                words.append(f"{name} moved by up to {worst.absolute:.3g}{beside}")
            else:
                words.append(f"{name} did not move")
        checker = "" if fault else "passes ONNX's checker and "
        ran = f"it {checker}runs on {counted(len(self.wanted), 'set')} of inputs"
        return EditCheck(
            "checked", f"{ran}; {'; '.join(words) or 'no output is left to compare'}", moved=moved
        )


def _extremes(outputs: Feed) -> tuple[object, ...]:
    arrays = [a for a in arrays_in(list(outputs.values())) if a.size and a.dtype.kind in "biuf"]
    return tuple((array.min(), array.max(), array.item(0), array.item(-1)) for array in arrays)


def _checker_fault(model: Model) -> str:
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, "model.onnx")
        save(model, path, external_data="always")
        try:
            onnx.checker.check_model(path, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return one_line(error)
    return ""


def _fault_when_optimized(
    original: Model, result: _LoadedModel, trials: Sequence[Trial]
) -> EditCheck | None:
    """By default the runtime believes what a file declares, which a wrong edit may leave stale."""
    try:
        with Session(seeded(result.model), optimized=True) as session:
            for trial in trials[: 1 if result.is_random else 2]:
                answer = session.run(trial.feed)
                for name, value in () if result.is_random else result.run(trial.feed).items():
                    if (gap := measure_gap(value, answer[name])).is_reshaped:
                        raise RunError(f"in the output {name!r}, {gap.detail}")
    except RunError as error:
        with suppress(RunError), Session(original, optimized=True):
            return EditCheck("wrong", f"at ONNX Runtime's default optimization level, {error}")
    return None
