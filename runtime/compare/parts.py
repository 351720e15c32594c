"""Checks a part of a model against the whole: fed what the whole holds at the part's inputs,
it must give what the whole holds at its outputs."""

from dataclasses import replace

from graphwright.core.model import Model
from graphwright.core.shapes.proved import declaring
from graphwright.runtime.compare.reference import Reference
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.seeds import seeded, seeded_like
from graphwright.runtime.inputs.sizes import Dims, Shapes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.inputs.trials import Run, find_runs, supplied_trials
from graphwright.runtime.probe import whole_value, with_probes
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
    """The verdict on the part. `dims`, `shapes` and `inputs` are those of the whole."""
    given = given_sizes(whole, dims, shapes)
    supplied = supplied_trials(whole, given, inputs)
    ends = dict.fromkeys((port.name for port in part.graph.outputs), whole_value)
    fed = {port.name for port in whole.required_inputs}
    starts = {port.name: whole_value for port in part.required_inputs if port.name not in fed}
    try:
        with Session(seeded(with_probes(whole, starts | ends).model)) as session:
            found = find_runs(session, whole, given, supplied, _TRIALS).accepted
    except RunError as error:
        return Verification("not verified", f"the original cannot be run: {error}")
    runs = [Run(replace(r.trial, feed={**r.outputs, **r.trial.feed}), r.outputs) for r in found]
    reference = Reference(seeded(with_probes(whole, ends).model), runs, Session, exact=exact)
    paired = next(seeded_like(whole, part))
    # The part inherits declared shapes from the whole, true or not, so they are not judged.
    return reference.judge(declaring(paired, {}), lambda _: Session(paired))
