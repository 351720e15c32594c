"""Compares two models by running them, and finds the step of a history that broke one."""

import tempfile
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.run.inputs import Inputs, Trial
from graphwright.core.run.interface import interface_changes
from graphwright.core.run.reference import Reference
from graphwright.core.run.seeds import random_nodes, seeded, seeded_like, with_own_draws
from graphwright.core.run.session import TIME_LIMIT, RunError, Session
from graphwright.core.run.sizes import Dims, Shapes, Sizes, given_sizes
from graphwright.core.run.trials import Runs, arrays_in, find_runs, supplied_trials
from graphwright.core.run.verdict import Verification

__all__ = ["Verification", "compare_models", "first_failing"]

_DRAWS = 4
"""A mismatch may show only under some of the noise that a model can draw."""
_CANDIDATE_PATIENCE = 2
"""A model that only just met the time limit must not make its equal look endless."""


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
) -> Verification:
    """Run both on `inputs`, or else on generated ones, with graph optimizations off.

    `dims` and `shapes` hold those axes at one size, and the candidate may have fixed them.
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
        baseline = seeded(original)
        try:
            session = start(baseline)
        except RunError as error:
            found = Verification("not verified", f"ONNX Runtime cannot load the original: {error}")
        else:
            runs, obstacle = run_original(session, original, given, supplied)
            if not supplied:
                runs = _without_refused_empty_batch(runs, original, candidate)
            patient = partial(start, time_limit=time_limit * _CANDIDATE_PATIENCE)
            reference = Reference(baseline, runs.accepted, patient, exact=exact)
            found = _judge(reference, original, candidate, Path(folder))
            # Without a single run, the candidate can still be found not to load.
            if obstacle and found.status != "different":
                found = Verification("not verified", obstacle)
            trials = tuple(run.trial.label for run in runs.accepted)
            found = replace(found, trials=trials, notes=(*found.notes, *runs.notes))
    if interface:
        # A run that failed only because of the interface shows nothing more.
        found = found if found.outputs else Verification("different")
        found = replace(found, status="different", reason=interface[0], interface=interface)
    return replace(found, exact=exact, given=given)


def run_original(
    session: Session, original: Model, given: Sizes, supplied: list[Trial]
) -> tuple[Runs, str]:
    """Its runs, or else why there are none. The session is closed, to free its memory."""
    with session:
        try:
            runs = find_runs(session, original, given, supplied)
        except RunError as error:
            return Runs(), f"ONNX Runtime cannot run the original: {error}"
    if random_nodes(original):
        runs.notes.append("matching random operators were given equal seeds")
    return runs, ""


def _without_refused_empty_batch(runs: Runs, original: Model, candidate: Model) -> Runs:
    """ONNX Runtime's Attention refuses a batch of 0. That is reported, but it is no wrong value."""
    had, has = (any(n.op == "Attention" for n in m.nodes.values()) for m in (original, candidate))
    if had or not has or len(runs.accepted) < 2:
        return runs
    *others, last = runs.accepted  # The empty batch is tried last.
    if not any(array.shape[:1] == (0,) for array in arrays_in(list(last.trial.feed.values()))):
        return runs
    note = (
        "a batch of 0 was left out: the original runs on one, but the Attention operator does not"
    )
    return Runs(others, [*runs.notes, note])


def first_failing(
    count: int, model_at: Callable[[int], Model], original: Model, verification: Verification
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
        reference = Reference(baseline, runs, Session, exact=verification.exact)

        def fails(step: int) -> bool:
            return _judge(reference, inlined, model_at(step), Path(folder)).status == "different"

        return _bisect(count, fails)


def _bisect(count: int, fails: Callable[[int], bool]) -> int | None:
    step = bisect_left(range(count + 1), True, key=fails)
    return step if 1 <= step <= count else None


def _judge(reference: Reference, original: Model, candidate: Model, folder: Path) -> Verification:
    """Under each way of pairing the random nodes, until one agrees."""
    first = None
    for paired in seeded_like(original, with_own_draws(candidate, folder / "candidate.onnx")):
        found = reference.judge(paired)
        if found.status != "different":
            return found
        first = found if first is None else first
    assert first is not None
    return first
