"""Checks a part of a model against the whole: fed what the whole holds at the part's inputs,
it must give what the whole holds at its outputs."""

from collections.abc import Sequence

from onnx import ValueInfoProto

from graphwright.core.model import Model, Port
from graphwright.runtime.compare.closeness import Gap, measure_gap
from graphwright.runtime.compare.verification import OutputError, Verification
from graphwright.runtime.inputs.seeds import random_nodes, seeded, seeded_like
from graphwright.runtime.inputs.sizes import Dims, Shapes, given_sizes
from graphwright.runtime.inputs.supplied import Feed, Inputs
from graphwright.runtime.inputs.trials import Run, find_runs, supplied_trials
from graphwright.runtime.session import RunError, Session

_TRIALS = 3


def compare_part(
    whole: Model,
    part: Model,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    exact: bool = False,
) -> Verification:
    """`dims`, `shapes` and `inputs` are those of the whole."""
    given = given_sizes(whole, dims, shapes)
    supplied = supplied_trials(whole, given, inputs)
    is_random = bool(random_nodes(part))
    try:
        with Session(seeded(_exposing(whole, part))) as session:
            runs = find_runs(session, whole, given, supplied, _TRIALS).accepted
            if is_random:
                runs = [Run(run.trial, _answer(session, run.trial.feed, True)) for run in runs]
    except RunError as error:
        return Verification("not verified", f"the original cannot be run: {error}")
    try:
        with Session(next(seeded_like(whole, part))) as session:
            answers = [_answer(session, _feed_for(part, run), is_random) for run in runs]
    except RunError as error:
        return Verification("different", f"only the whole model runs: {error}")
    worst = {
        port.name: max(
            (
                measure_gap(run.outputs[port.name], answer[port.name])
                for run, answer in zip(runs, answers, strict=True)
            ),
            key=lambda gap: (gap.worst, gap.compared),
        )
        for port in part.graph.outputs
    }
    return _verdict(worst, [run.trial.label for run in runs], exact)


def _exposing(whole: Model, part: Model) -> Model:
    """The whole, with the part's interface among its outputs."""
    outputs = {port.name: port for port in whole.graph.outputs}
    fed = {port.name for port in whole.required_inputs}
    for port in (*(p for p in part.required_inputs if p.name not in fed), *part.graph.outputs):
        outputs.setdefault(port.name, Port.from_proto(ValueInfoProto(name=port.name)))
    graph = whole.graph
    return whole.with_graph(graph.with_nodes(graph.nodes, outputs=tuple(outputs.values())))


def _feed_for(part: Model, run: Run) -> Feed:
    held = {**run.outputs, **run.trial.feed}
    return {port.name: held[port.name] for port in part.graph.inputs if port.name in held}


def _answer(session: Session, feed: Feed, afresh: bool) -> Feed:
    """A random generator runs on from one call to the next, unless the model is loaded afresh."""
    if afresh:
        session.reload()
    return session.run(feed)


def _verdict(worst: dict[str, Gap], trials: Sequence[str], exact: bool) -> Verification:
    wrong = [name for name, gap in worst.items() if (gap.worst if exact else not gap.is_rounding)]
    outputs = tuple(
        OutputError(
            name,
            "different" if name in wrong else "equal",
            gap.absolute,
            gap.worst,
            gap.tolerance[0],
        )
        for name, gap in worst.items()
    )
    if wrong:
        reason = f"in the output {wrong[0]!r}, {worst[wrong[0]].detail}"
        return Verification("different", reason, outputs, tuple(trials))
    if not any(gap.compared for gap in worst.values()):
        return Verification("not verified", "the part's outputs were always empty or NaN", outputs)
    return Verification("equal", outputs=outputs, trials=tuple(trials))
