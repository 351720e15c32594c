"""Compares two models by running them, and finds the step of a history that broke one."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphwright.core.model import Model
from graphwright.core.operators import schema_of
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder
from graphwright.runtime.compare.interface import interface_changes
from graphwright.runtime.compare.narration import bisection_step
from graphwright.runtime.compare.reference import Reference, Start
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.edge_cases import is_bulky, is_cheap
from graphwright.runtime.inputs.seeds import random_nodes, seeded, seeded_like, with_own_draws
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs, Trial
from graphwright.runtime.inputs.trials import Run, Runs, find_runs, may_not_end, supplied_trials
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import TIME_LIMIT, RunError, Session

__all__ = ["Verification", "compare_models", "compare_run", "first_failing"]

_DRAWS = 4
"""A mismatch may show only under some of the noise that a model can draw."""
_CANDIDATE_PATIENCE = 2
"""A model that only just met the time limit must not make its equal look endless."""
_LEAST_LOOP_SECONDS = 10.0
_LOOP_PATIENCE = 50
"""A Loop that takes this many times the original's slowest run is taken to be endless."""


def compare_models(
    original: Model,
    candidate: Model,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    exact: bool = False,
    time_limit: float = TIME_LIMIT,
    in_process: bool = False,
    may_refuse_empty: bool | None = None,
    provider: str = CPU,
    steps: Recorder = None,
) -> Verification:
    """Run both on `inputs`, or else on generated ones, with graph optimizations off and on.

    `dims` and `shapes` hold those axes at one size, and the candidate may have fixed them.
    With `may_refuse_empty`, a candidate that refuses generated empty tensors can still be equal,
    and the summary says so. By default, that holds if it has kernels from a later opset.
    On another `provider` the candidate runs only as users run it, with the optimizations on.
    """
    for model in (original, candidate):
        model.require_onnx("run")
    given = given_sizes(original, dims, shapes)
    supplied = supplied_trials(original, given, inputs)
    interface = tuple(interface_changes(original, candidate, given))
    start = partial(Session, time_limit=time_limit, in_process=in_process)
    report_progress("Running the model")
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        original = with_own_draws(original, Path(folder, "original.onnx"))
        try:
            session = start(seeded(original))
        except RunError as error:
            found = Verification("not verified", f"ONNX Runtime cannot load the original: {error}")
        else:
            runs, obstacle = _run_original(session, original, given, supplied)
            if may_refuse_empty is None:
                may_refuse_empty = _has_later_kernels(original, candidate)
            patient = partial(start, time_limit=_patience(time_limit, candidate, runs.accepted))
            judge = _Judge(original, runs.accepted, patient, exact, may_refuse_empty, Path(folder))
            found = judge.of(candidate, provider, steps)
            # Without a single run, the candidate can still be found not to load.
            if obstacle and found.status != "different":
                found = Verification("not verified", obstacle)
            found = _with_runs(found, runs)
    if interface:
        # A run that failed only because of the interface shows nothing more.
        found = found if found.outputs else Verification("different")
        found = replace(found, status="different", reason=interface[0], interface=interface)
    return replace(found, exact=exact, given=given)


def compare_run(
    original: Model,
    start: Start,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
) -> Verification:
    """Holds another way to run a model, such as in pieces or on streams, against a plain session.

    `start` is given the model with seeds for its random operators.
    """
    given = given_sizes(original, dims, shapes)
    supplied, baseline = supplied_trials(original, given, inputs), seeded(original)
    try:
        runs, obstacle = _run_original(Session(baseline), original, given, supplied)
    except RunError as error:
        return Verification("not verified", f"ONNX Runtime cannot load the original: {error}")
    if obstacle:
        return Verification("not verified", obstacle)
    found = Reference(baseline, runs.accepted, Session, exact=False).judge(baseline, start)
    return replace(_with_runs(found, runs), given=given)


def _with_runs(found: Verification, runs: Runs) -> Verification:
    trials = found.trials or tuple(run.trial.label for run in runs.accepted)
    return replace(found, trials=trials, notes=(*found.notes, *runs.notes))


def _run_original(
    session: Session, original: Model, given: Sizes, supplied: list[Trial]
) -> tuple[Runs, str]:
    """The original's runs, or else why there are none. It closes the session, to free memory."""
    with session:
        try:
            runs = find_runs(session, original, given, supplied)
        except RunError as error:
            return Runs(), f"ONNX Runtime cannot run the original: {error}"
    if random_nodes(original):
        runs.notes.append("matching random operators were given equal seeds")
    return runs, ""


def _has_later_kernels(original: Model, candidate: Model) -> bool:
    """Operators that the original's opset lacks, or Attention, whose kernel takes nothing empty."""
    had = {node.op for node in original.nodes.values()}
    new = {node.op for node in candidate.nodes.values() if node.is_standard} - had
    return any(op == "Attention" or schema_of(op, original.opset) is None for op in new)


def _patience(time_limit: float, model: Model, runs: Sequence[Run]) -> float:
    """The seconds that a model gets for inputs on which the original has finished."""
    limit = time_limit * _CANDIDATE_PATIENCE
    if not may_not_end(model):
        return limit
    slowest = max((run.seconds for run in runs), default=0.0)
    return min(limit, max(_LEAST_LOOP_SECONDS, _LOOP_PATIENCE * slowest))


def first_failing(
    count: int,
    model_at: Callable[[int], Model],
    original: Model,
    verification: Verification,
    steps: Recorder = None,
) -> int | None:
    """The step, from 1 to `count`, whose model shows the mismatch while the one before does not.

    It bisects, on the counterexample alone. None means that no step is to blame: the mismatch
    is there before the first, or comes after the last.
    """
    if verification.interface:
        given = verification.given
        return _bisect(count, lambda n: bool(interface_changes(original, model_at(n), given)))
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        inlined = with_own_draws(original, Path(folder, "original.onnx"))
        baseline, runs = seeded(inlined), []
        if trial := verification.counterexample:
            trials = [trial] * (_DRAWS if random_nodes(inlined) else 1)
            with Session(baseline) as session:
                runs = find_runs(session, inlined, verification.given, trials).accepted
        start = partial(Session, time_limit=_patience(TIME_LIMIT, original, runs))
        # If the mismatch is a wrong answer, a step that only refuses these inputs is not its cause.
        may_refuse_empty = bool(verification.outputs)
        judge = _Judge(inlined, runs, start, verification.exact, may_refuse_empty, Path(folder))
        return _bisect(count, lambda step: judge.of(model_at(step)).status == "different", steps)


def _bisect(count: int, fails: Callable[[int], bool], steps: Recorder = None) -> int | None:
    def probe(number: int) -> bool:
        has_failed = fails(number)
        if steps is not None:
            steps.append(bisection_step(number, has_failed))
        return has_failed

    step = bisect_left(range(count + 1), True, key=probe)
    return step if 1 <= step <= count else None


class _Judge:
    """Holds candidates against the original's runs: as written, and then as users run them."""

    def __init__(
        self,
        original: Model,
        runs: Sequence[Run],
        start: Callable[..., Session],
        exact: bool,
        may_refuse_empty: bool,
        folder: Path,
    ) -> None:
        self._original = original
        self._runs = runs
        self._start_optimized = partial(start, optimized=True)
        self._folder = folder
        self._reference = Reference(
            seeded(original), runs, start, exact=exact, may_refuse_empty=may_refuse_empty
        )

    def of(self, candidate: Model, provider: str = CPU, steps: Recorder = None) -> Verification:
        """Under each way of pairing the random nodes, until one agrees."""
        candidate = with_own_draws(candidate, self._folder / "candidate.onnx")
        on_provider = None if provider == CPU else partial(self._start_optimized, provider=provider)
        first = None
        for paired in seeded_like(self._original, candidate):
            found = self._reference.judge(paired, on_provider, steps)
            if found.status != "different":
                return found if on_provider else self._at_default_level(paired, found)
            first = found if first is None else first
        assert first is not None
        return first

    def _at_default_level(self, candidate: Model, found: Verification) -> Verification:
        report_progress("Running the result as ONNX Runtime optimizes it")
        second = self._reference.judge_optimized(candidate, self._start_optimized, self._sample())
        if second.status == "different":
            reason = f"at ONNX Runtime's default optimization level, {second.reason}"
            return replace(second, reason=reason)
        return replace(found, refuses_empty=found.refuses_empty or second.refuses_empty)

    def _sample(self) -> Sequence[Run]:
        """Special values are left out, because the runtime regroups arithmetic itself."""
        runs = [run for run in self._runs if run.trial.edge != "values"]
        if not runs:
            return runs
        first = runs[0].trial.feed
        count = 1 if is_bulky(first) else 3
        if random_nodes(self._original):
            return self._runs[:count]  # Its series of inputs may end early, but not have gaps.
        if is_cheap(self._original, first):
            return runs
        return [run for index, run in enumerate(runs) if index < count or run.trial.edge]
