"""The original's answers, against which any number of candidates can be judged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.run.chaos import NUDGES, Nudge, is_blinding, is_explained
from graphwright.core.run.closeness import Gap, measure_gap, peak_of
from graphwright.core.run.inputs import Feed
from graphwright.core.run.interface import false_declaration
from graphwright.core.run.seeds import random_nodes
from graphwright.core.run.session import RunError, Session
from graphwright.core.run.trials import Run
from graphwright.core.run.verdict import OutputError, Status, Verification
from graphwright.core.shapes.infer import infer_shapes

Gaps = dict[str, Gap]
"""By output, for one set of inputs."""


@dataclass(frozen=True)
class _Finding:
    """One output on one set of inputs."""

    run: Run
    name: str
    gap: Gap
    status: Status
    sensitivity: float | None = None


class _CandidateError(Exception):
    def __init__(self, reason: str, run: Run | None = None) -> None:
        self.reason = reason
        self.run = run


class Reference:
    """Only one model is in memory at a time, and the original is run again only if need be.

    A random generator runs on from one call to the next, so a model that has one always gets the
    whole series of inputs. Once a shape differs, two such series are out of step, and they end.
    """

    def __init__(
        self, model: Model, runs: Sequence[Run], start: Callable[[Model], Session], *, exact: bool
    ) -> None:
        self._model = model
        self._runs = list(runs)
        self._start = start
        self._exact = exact
        self._is_random = bool(random_nodes(model))
        names = [port.name for port in model.graph.outputs]
        self._peaks = {name: peak_of(run.outputs[name] for run in runs) for name in names}
        self._movements: dict[Run, dict[Nudge, Gaps]] = {run: {} for run in runs}

    def judge(self, candidate: Model) -> Verification:
        try:
            gaps = self._measure(candidate)
        except _CandidateError as error:
            trial = error.run.trial if error.run else None
            return Verification("different", error.reason, counterexample=trial)
        if not self._exact:
            self._seek_excuses(gaps)
        return self._conclude([f for run in gaps for f in self._findings(run, gaps[run])])

    def _seek_excuses(self, gaps: Mapping[Run, Gaps]) -> None:
        """One nudge explains most rounding. After it, one run that resists all the rest decides."""
        self._move(NUDGES[0], self._suspects(gaps))
        while suspects := self._suspects(gaps):
            clearest = {suspects[0]: gaps[suspects[0]]}
            for nudge in NUDGES[1:]:
                self._move(nudge, self._suspects(clearest))
            if self._suspects(clearest):
                return

    def _measure(self, candidate: Model) -> dict[Run, Gaps]:
        taken = {port.name for port in candidate.graph.inputs}
        try:
            session = self._start(candidate)
        except RunError as error:
            raise _CandidateError(f"ONNX Runtime loads only the original: {error}") from error
        gaps = {}
        with session:
            for done, run in enumerate(self._runs):
                report_progress("Comparing the models", done, len(self._runs))
                feed = {name: value for name, value in run.trial.feed.items() if name in taken}
                try:
                    outputs = session.run(feed)
                except RunError as error:
                    reason = f"only the original runs on {run.trial.label}: {error}"
                    raise _CandidateError(reason, run) from error
                gaps[run] = self._gaps(run.outputs, outputs)
                if not _is_reshaped(gaps[run]):
                    self._require_true_declarations(candidate, run, outputs)
                elif self._is_random:
                    break
        return gaps

    def _require_true_declarations(self, candidate: Model, run: Run, outputs: Feed) -> None:
        ports = {port.name: port for port in self._model.graph.outputs}
        for port in candidate.graph.outputs:
            if fault := false_declaration(ports.get(port.name, port), port, outputs[port.name]):
                raise _CandidateError(f"the output {port.name!r} is wrong: {fault}", run)

    def _gaps(self, wanted: Feed, outputs: Feed) -> Gaps:
        gaps = {
            name: measure_gap(wanted[name], outputs[name], peak)
            for name, peak in self._peaks.items()
            if name in outputs
        }
        if self._exact:
            return {name: replace(gap, tolerance=(0.0, 0.0)) for name, gap in gaps.items()}
        return gaps

    def _move(self, nudge: Nudge, suspects: list[Run]) -> None:
        """Record how far the nudge moves the original. What fails to run excuses nothing."""
        if all(nudge in self._movements[run] for run in suspects):
            return
        report_progress("Measuring how far rounding moves the original")
        runs = self._runs if self._is_random else suspects
        for run in runs:
            self._movements[run][nudge] = {}
        with suppress(RunError), self._start(nudge.of_model(self._model)) as session:
            for run in runs:
                moved = self._gaps(run.outputs, session.run(nudge.of_feed(run.trial.feed)))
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
        notes = tuple(note for name, each in by_output.items() for note in _notes(name, each))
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
        return Verification("equal", outputs=outputs, notes=notes)

    def _can_hold_values(self) -> bool:
        facts = infer_shapes(self._model)
        return any(0 not in (facts[name].shape or ()) for name in self._peaks)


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


def _notes(name: str, findings: list[_Finding]) -> Iterator[str]:
    if not any(finding.gap.compared for finding in findings):
        yield f"the output {name!r} was always empty or NaN, so only its shape was compared"
    if any(f.status == "equal" and not f.gap.is_rounding for f in findings):
        yield f"the output {name!r} is past its tolerance, but rounding moves the original as far"
    if count := sum(finding.status == "not verified" for finding in findings):
        yield f"the output {name!r} was too unstable to judge on {count} of the sets of inputs"
