"""Checks each step of a history alone: the nodes removed against the nodes added.

This is translation validation, as Alive2 does it for LLVM, with tests in place of a solver. It
knows no rule. `claims` says what must hold, `numbering` proves what it can by structure, and the
rest is cut out (`regions`) and run (`comparing`).
"""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from graphwright.core.collector import collection_paused
from graphwright.core.history import Edit, History
from graphwright.core.progress import report_progress
from graphwright.core.shapes.fact import Fact
from graphwright.core.units import counted
from graphwright.passes.validation.claims import Claim, MalformedStepError, claims_of
from graphwright.passes.validation.comparing import Finding, compare_sides
from graphwright.passes.validation.numbering import has_same_numbers
from graphwright.passes.validation.regions import Cutter, Region
from graphwright.passes.validation.replay import Replay
from graphwright.runtime.process.child import ChildError
from graphwright.runtime.session import warm_child

Status = Literal["checked", "unchecked", "doubtful", "wrong"]
_WORST_FIRST: tuple[Status, ...] = ("wrong", "doubtful", "unchecked")

_TIME_LIMIT = 60.0
"""Seconds for one region."""
_MAX_FAILURES = 4
"""After this many crashes or hangs, nothing more is run."""
_MAX_WIDEST_REGIONS = 16
"""Each may cost as much as running the whole model."""
_PROGRESS_EVERY = 50


@dataclass(frozen=True, slots=True)
class StepCheck:
    status: Status
    """A doubtful step gave other results, but perhaps on values that it never gets."""
    detail: str
    """How it was checked, or what was found."""
    trials: int = 0
    """The sets of inputs that it was run on; 0 if its structure settles it."""
    always_runs: bool = True
    """Whether every run of the whole model executes it, unlike a step in a branch."""

    @property
    def summary(self) -> str:
        opening = "Checked alone" if self.status == "checked" else "Not checked alone"
        return f"{opening}: {self.detail}."

    def to_json(self) -> dict[str, object]:
        return {"status": self.status, "detail": self.detail, "trials": self.trials}


class StepChecker:
    """It remembers what it has run, so a second history with like steps costs little.

    Steps by the rules in `approximate` are meant to change values, and stay unchecked.
    `in_process` does without the child, and so without its protection.
    """

    def __init__(self, *, approximate: Container[str] = (), in_process: bool = False) -> None:
        self._approximate = approximate
        self._in_process = in_process
        self._findings: dict[Hashable, Finding] = {}
        self._failures = 0
        self._widest_regions = 0

    def check(self, history: History, facts: Sequence[Mapping[str, Fact]]) -> list[StepCheck]:
        """A check for each step. `facts` are the types and shapes that each step was based on."""
        checks: list[StepCheck] = []
        with collection_paused():
            replay = Replay(history.original)
            for step, known in zip(history.steps, facts, strict=True):
                if len(checks) % _PROGRESS_EVERY == 0:
                    report_progress("Checking each step", len(checks), len(history))
                checks.append(self._check_step(step, replay, known))
                if checks[-1].status == "wrong":
                    break
                replay.apply(step)
        skipped = StepCheck("unchecked", "an earlier step is wrong")
        return checks + [skipped] * (len(history) - len(checks))

    def _check_step(self, step: Edit, replay: Replay, facts: Mapping[str, Fact]) -> StepCheck:
        try:
            claims = claims_of(step, replay)
        except MalformedStepError as error:
            return StepCheck("wrong", str(error))
        if not claims:
            is_removal = step.removed or step.dropped
            what = "nothing reads what it removes" if is_removal else "it changes no computation"
            return StepCheck("checked", what)
        unproved = [claim for claim in claims if not has_same_numbers(claim, replay)]
        if not unproved:
            return StepCheck("checked", "the same operators meet the same inputs as before")
        if step.rule in self._approximate:
            always_runs = all(_always_runs(claim, replay) for claim in unproved)
            return StepCheck("unchecked", "the rule is approximate", 0, always_runs)
        checks = [self._check_claim(claim, replay, facts) for claim in unproved]
        for status in _WORST_FIRST:
            if found := [check for check in checks if check.status == status]:
                return min(found, key=lambda check: check.always_runs)
        return min(checks, key=lambda check: check.trials)

    def _check_claim(self, claim: Claim, replay: Replay, facts: Mapping[str, Fact]) -> StepCheck:
        """Widens the region until the sides agree. A difference counts only in a closed one."""
        cutter = Cutter(claim, replay, facts)
        fault = doubt = obstacle = ""
        for region in cutter.near_regions():
            found = self._run(region)
            if found.outcome == "same" and not fault:
                return _checked(found, region)
            if found.outcome == "different" and region.is_closed:
                fault = found.reason
            elif found.outcome == "not run":
                obstacle = obstacle or found.reason
            elif found.outcome != "same":
                doubt = found.reason
        if self._widest_regions < _MAX_WIDEST_REGIONS:
            region = cutter.widest_region()
            if region.key not in self._findings:
                self._widest_regions += 1
            found = self._run(region)
            if found.outcome == "same" and not fault:
                return _checked(found, region)
            if found.outcome == "different" and (fault or region.is_closed):
                return StepCheck("wrong", found.reason)
            if found.outcome == "not run" and fault:
                return StepCheck("wrong", fault)
            if found.outcome in ("different", "doubtful"):
                doubt = found.reason
        if fault or doubt:
            return StepCheck("doubtful", fault or doubt)
        return StepCheck("unchecked", obstacle, 0, _always_runs(claim, replay))

    def _run(self, region: Region) -> Finding:
        if region.key not in self._findings:
            run = compare_sides if self._in_process else self._run_in_child
            self._findings[region.key] = run(region)
        return self._findings[region.key]

    def _run_in_child(self, region: Region) -> Finding:
        if self._failures >= _MAX_FAILURES:
            return Finding("not run", "ONNX Runtime crashed or hung on earlier steps")
        with warm_child() as child:
            child.time_limit = _TIME_LIMIT
            try:
                return child.call(compare_sides, region)
            except ChildError as error:
                self._failures += 1
                return Finding("not run", str(error))


def _always_runs(claim: Claim, replay: Replay) -> bool:
    nodes = (*claim.before.cone(claim.old).nodes, *claim.after.cone(claim.new).nodes)
    has_bodies = any(node.bodies for node in nodes)
    return replay.always_runs(claim.graph) and not has_bodies


def _checked(found: Finding, region: Region) -> StepCheck:
    inputs = f"on {counted(found.trials, 'set')} of inputs" if region.inputs else "on its constants"
    upstream = len(region.upstream.graph.nodes)
    through = f", fed through {counted(upstream, 'node')} upstream" if upstream else ""
    short = ", with long axes shortened" if found.is_shortened else ""
    detail = f"the old and new nodes agree {inputs}{through}{short}"
    return StepCheck("checked", detail, found.trials)
