"""The original's answers, against which any number of candidates can be judged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import counted
from graphwright.runtime.compare.closeness import Gap, measure_gap, peak_of
from graphwright.runtime.compare.interface import false_declaration
from graphwright.runtime.compare.narration import trial_step
from graphwright.runtime.compare.perturbation import NUDGES, Nudge, is_blinding, is_explained
from graphwright.runtime.compare.verification import OutputError, Status, Verification
from graphwright.runtime.inputs.landmarks import Landmarks
from graphwright.runtime.inputs.seeds import random_nodes
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.inputs.trials import Run, taken_by
from graphwright.runtime.session import RunError, Runner, TooSlowError

Gaps = dict[str, Gap]
"""By output, for one set of inputs."""
Start = Callable[[Model], Runner]

_BUFFER_CLASH = "attempting to re-use buffer"
_MAX_SESSIONS = 20
_FUSION_SLACK = 10
"""The runtime's fused kernels round in their own way, so the tolerances are this much wider."""


@dataclass(frozen=True)
class _Finding:
    """One output on one set of inputs."""

    run: Run
    name: str
    gap: Gap
    status: Status
    sensitivity: float | None = None


@dataclass
class _Answers:
    """What a model made of the runs."""

    gaps: dict[Run, Gaps] = field(default_factory=dict)
    refusals: dict[Run, str] = field(default_factory=dict)
    false_declarations: dict[Run, str] = field(default_factory=dict)


class Reference:
    """The original and its runs.

    Only one model is in memory at a time, and the original is run again only if need be.

    A random generator runs on from one call to the next, so a model that has one always gets the
    whole series of inputs. Once a shape differs, two such series are out of step, and they end.
    """

    def __init__(
        self,
        model: Model,
        runs: Sequence[Run],
        start: Start,
        *,
        exact: bool,
        may_refuse_empty: bool = False,
    ) -> None:
        self._model = model
        self._runs = list(runs)
        self._start = start
        self._exact = exact
        self._may_refuse = {"broadcast", "empty"} if may_refuse_empty else {"broadcast"}
        self._is_random = bool(random_nodes(model))
        names = [p.name for p in model.graph.outputs if all(p.name in r.outputs for r in runs)]
        # Special values can be huge, and must not make the other sets' errors look small.
        ordinary = [run for run in runs if run.trial.edge != "values"] or runs
        self._peaks = {name: peak_of(run.outputs[name] for run in ordinary) for name in names}
        self._movements: dict[Run, dict[Nudge, Gaps]] = {run: {} for run in runs}

    def judge(
        self, candidate: Model, start: Start | None = None, steps: Recorder = None
    ) -> Verification:
        """The verdict on the candidate, which runs as the original does unless `start` is given."""
        try:
            answers = self._measure(candidate, start or self._start, self._runs, tolerant=False)
        except RunError as error:
            return Verification("different", f"ONNX Runtime loads only the original: {error}")
        if (fault := self._first_fault(answers)) is not None:
            return fault
        if not self._exact:
            self._seek_excuses(answers.gaps)
        gaps = _scaled(answers.gaps, 0 if self._exact else 1)
        found = self._verdict(gaps)
        if steps is not None:
            steps.extend(self._steps(gaps))
        notes = [
            f"the result stops with an error on {run.trial.label}, where axes of one name differ"
            for run in answers.refusals
            if run.trial.edge == "broadcast"
        ]
        return replace(
            found, notes=(*found.notes, *notes[:1]), refuses_empty=_refuses_empty(answers)
        )

    def judge_optimized(self, candidate: Model, start: Start, runs: Sequence[Run]) -> Verification:
        """Whether the candidate goes wrong in the sessions of `start` where the original does not.

        The runtime's own optimizations have faults, which are none of the candidate's.
        """
        try:
            answers = self._measure(candidate, start, runs, tolerant=True)
        except RunError as error:
            with suppress(RunError), start(self._model):
                return Verification("different", f"ONNX Runtime loads only the original: {error}")
            return Verification("equal")
        gaps = _scaled(answers.gaps, _FUSION_SLACK)
        if not self._suspects(gaps) and self._first_fault(answers) is None:
            return Verification("equal", refuses_empty=_refuses_empty(answers))
        try:
            own = self._measure(self._model, start, runs, tolerant=True)
        except RunError:
            own = _Answers()
        answers.refusals = {run: why for run, why in answers.refusals.items() if run in own.gaps}
        for run in self._clashing_in_original(answers.refusals, start):
            del answers.refusals[run]
        if (fault := self._first_fault(answers)) is not None:
            return fault
        # Where the original fails, the candidate need not succeed. A wrong answer is worse, though.
        gaps = {
            run: {
                name: gap
                for name, gap in each.items()
                if name not in own.gaps.get(run, {}) or not is_explained(gap, [own.gaps[run][name]])
            }
            for run, each in gaps.items()
        }
        self._seek_excuses(gaps)
        if self._suspects(gaps):
            return self._verdict(gaps)
        return Verification("equal", refuses_empty=_refuses_empty(answers))

    def _clashing_in_original(self, refusals: Mapping[Run, str], start: Start) -> list[Run]:
        """The runs on which the original too fails in some sessions, over a shared buffer.

        The runtime shares buffers between axes of one name, in an order that varies by session.
        """
        clashing = passing = [run for run, why in refusals.items() if _BUFFER_CLASH in why]
        for _ in range(_MAX_SESSIONS):
            if passing:
                passing = list(self._measure(self._model, start, passing, tolerant=True).gaps)
        return [run for run in clashing if run not in passing]

    def _first_fault(self, answers: _Answers) -> Verification | None:
        for run, why in answers.refusals.items():
            if run.trial.edge not in self._may_refuse:
                reason = f"only the original runs on {run.trial.label}: {why}"
                return Verification("different", reason, counterexample=run.trial)
        for run, reason in answers.false_declarations.items():
            return Verification("different", reason, counterexample=run.trial)
        return None

    def _verdict(self, gaps: Mapping[Run, Gaps]) -> Verification:
        return self._conclude([f for run in gaps for f in self._findings(run, gaps[run])])

    def _steps(self, gaps: Mapping[Run, Gaps]) -> Iterator[Step]:
        """One for each kind of input, with its worst finding."""
        by_label: dict[str, list[_Finding]] = {}
        for run in gaps:
            by_label.setdefault(run.trial.label, []).extend(self._findings(run, gaps[run]))
        for findings in filter(None, by_label.values()):
            worst = max(findings, key=lambda each: (each.status == "different", each.gap.worst))
            count = len({each.run for each in findings})
            yield trial_step(worst.run.trial, count, worst.name, worst.gap, worst.status)

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(self._model)

    def _seek_excuses(self, gaps: Mapping[Run, Gaps]) -> None:
        """One nudge explains most rounding. After it, one run that resists all the rest decides."""
        self._move(NUDGES[0], self._suspects(gaps))
        while suspects := self._suspects(gaps):
            clearest = {suspects[0]: gaps[suspects[0]]}
            for nudge in NUDGES[1:]:
                self._move(nudge, self._suspects(clearest))
            if self._suspects(clearest):
                return

    def _measure(
        self, model: Model, start: Start, runs: Sequence[Run], *, tolerant: bool
    ) -> _Answers:
        """Raises RunError if it does not load. Unless `tolerant`, it ends at the first fault."""
        answers = _Answers()
        with start(model) as session:
            for done, run in enumerate(runs):
                report_progress("Comparing the models", done, len(runs))
                try:
                    outputs = session.run(taken_by(model, run.trial.feed))
                except RunError as error:
                    answers.refusals[run] = str(error)
                    goes_on = tolerant or run.trial.edge in self._may_refuse
                    if self._is_random or not goes_on or isinstance(error, TooSlowError):
                        break
                    continue
                answers.gaps[run] = self._gaps(run.outputs, outputs)
                if not _is_reshaped(answers.gaps[run]):
                    for fault in self._false_declarations(model, outputs):
                        answers.false_declarations.setdefault(run, fault)
                elif self._is_random:
                    break
        return answers

    def _false_declarations(self, candidate: Model, outputs: Feed) -> Iterator[str]:
        ports = {port.name: port for port in self._model.graph.outputs}
        for port in candidate.graph.outputs:
            if fault := false_declaration(ports.get(port.name, port), port, outputs.get(port.name)):
                yield f"the output {port.name!r} is wrong: {fault}"

    def _gaps(self, wanted: Feed, outputs: Feed) -> Gaps:
        return {
            name: measure_gap(wanted[name], outputs[name], peak)
            for name, peak in self._peaks.items()
            if name in outputs
        }

    def _move(self, nudge: Nudge, suspects: list[Run]) -> None:
        """Record how far the nudge moves the original. What fails to run excuses nothing."""
        if all(nudge in self._movements[run] for run in suspects):
            return
        report_progress("Measuring how far rounding moves the original")
        runs = self._runs if self._is_random else suspects
        for run in runs:
            self._movements[run][nudge] = {}
        nudged = nudge.of_model(self._model, self._landmarks)
        with suppress(RunError), self._start(nudged) as session:
            for run in runs:
                feed = taken_by(nudged, run.trial.feed)
                outputs = session.run(nudge.of_feed(feed, self._landmarks))
                moved = self._gaps(run.outputs, outputs)
                self._movements[run][nudge] = moved
                if self._is_random and _is_reshaped(moved):
                    break

    def _suspects(self, gaps: Mapping[Run, Gaps]) -> list[Run]:
        """The runs with a difference that nothing explains so far, the largest first."""
        findings = (finding for run in gaps for finding in self._findings(run, gaps[run]))
        wrong = [finding for finding in findings if finding.status == "different"]
        wrong.sort(key=lambda finding: -finding.gap.worst)
        return list(dict.fromkeys(finding.run for finding in wrong))

    def _findings(self, run: Run, gaps: Gaps) -> Iterator[_Finding]:
        for name, gap in gaps.items():
            if gap.is_rounding:
                yield _Finding(run, name, gap, "equal")
                continue
            movements = [moved[name] for moved in self._movements[run].values() if name in moved]
            status: Status = "different"
            if is_explained(gap, movements):
                status = "not verified" if is_blinding(movements) else "equal"
            sensitivity = max((movement.worst for movement in movements), default=None)
            yield _Finding(run, name, gap, status, sensitivity)

    def _conclude(self, findings: list[_Finding]) -> Verification:
        by_output: dict[str, list[_Finding]] = {}
        for finding in findings:
            by_output.setdefault(finding.name, []).append(finding)
        outputs = tuple(_summarize(name, each) for name, each in by_output.items())
        if wrong := [finding for finding in findings if finding.status == "different"]:
            # The clearest difference is the best guide to its cause.
            worst = max(wrong, key=lambda finding: finding.gap.worst)
            trial = worst.run.trial
            reason = f"in the output {worst.name!r}, {worst.gap.detail} (inputs: {trial.label})"
            return Verification("different", reason, outputs, counterexample=trial)
        notes = tuple(_notes(by_output))
        if unstable := {f.name for f in findings if f.status == "not verified"}:
            for output in outputs:
                if output.status == "not verified" and output.name in unstable:
                    reason = (
                        f"the output {output.name!r} differs, but rounding alone moves "
                        "the original as far; real inputs may settle it"
                    )
                    return Verification("not verified", reason, outputs)
        if all(output.status == "not verified" for output in outputs) and self._can_hold_values():
            reason = "the original's outputs were empty or NaN; real inputs may settle it"
            return Verification("not verified", reason, outputs)
        blind = {finding.run for finding in findings if finding.status == "not verified"}
        judged = dict.fromkeys(finding.run for finding in findings if finding.run not in blind)
        if blind and not judged:
            reason = "rounding alone moves the original too far on every set of inputs"
            return Verification("not verified", reason, outputs)
        trials = tuple(run.trial.label for run in judged)
        return Verification("equal", "", outputs, trials, notes=notes, unstable=len(blind))

    def _can_hold_values(self) -> bool:
        facts = infer_shapes(self._model)
        return any(0 not in (facts[name].shape or ()) for name in self._peaks)


def _refuses_empty(answers: _Answers) -> bool:
    return any(run.trial.edge == "empty" for run in answers.refusals)


def _scaled(gaps: Mapping[Run, Gaps], factor: int) -> dict[Run, Gaps]:
    """The same gaps, under tolerances that are `factor` times as wide."""
    return {
        run: {
            name: replace(gap, tolerance=(gap.tolerance[0] * factor, gap.tolerance[1] * factor))
            for name, gap in each.items()
        }
        for run, each in gaps.items()
    }


def _is_reshaped(gaps: Gaps) -> bool:
    return any(gap.is_reshaped for gap in gaps.values())


def _summarize(name: str, findings: list[_Finding]) -> OutputError:
    judged = [f for f in findings if f.status != "not verified" and f.gap.compared]
    status: Status = "equal" if judged else "not verified"
    if any(finding.status == "different" for finding in judged):
        status = "different"
    worst = max(judged or findings, key=lambda finding: finding.gap.worst)
    return OutputError(
        name,
        status,
        max(finding.gap.absolute for finding in judged or findings),
        worst.gap.worst,
        max(finding.gap.tolerance[0] for finding in findings),
        worst.sensitivity,
    )


def _notes(by_output: Mapping[str, list[_Finding]]) -> Iterator[str]:
    """One of each kind, since a decoder has dozens of outputs."""
    empty = [name for name, each in by_output.items() if not any(f.gap.compared for f in each)]
    findings = [finding for each in by_output.values() for finding in each]
    excused = [f.name for f in findings if f.status == "equal" and not f.gap.is_rounding]
    unstable = [f.name for f in findings if f.status == "not verified"]
    if empty:
        yield f"only shapes were compared in {_named(empty)}: the values were always empty or NaN"
    if excused:
        yield f"past the tolerance in {_named(excused)}, but rounding moves the original as far"
    if unstable:
        yield f"the original was at times too unstable to judge in {_named(unstable)}"


def _named(outputs: Sequence[str]) -> str:
    first, *others = dict.fromkeys(outputs)
    return f"the output {first!r}" + (f" and {counted(len(others), 'other')}" if others else "")
