"""Gets a model ready for `quantize`. Folding comes first: it changes both depths and ranges."""

from dataclasses import replace
from functools import partial

from graphwright.core.dtypes import FLOAT
from graphwright.core.model import Model
from graphwright.core.targets import Target
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.lineage import Lineage
from graphwright.passes.precision.scope import has_computed_weights
from graphwright.passes.rewrite.optimize import optimize
from graphwright.passes.rewrite.run import Settings, rewrite


def with_frozen_weights(model: Model) -> Model:
    """Some exporters list every weight as an input too. This takes the float ones off the list."""
    weights = {n for n, tensor in model.graph.initializers.items() if tensor.dtype == FLOAT}
    inputs = tuple(port for port in model.graph.inputs if port.name not in weights)
    return model.with_graph(replace(model.graph, inputs=inputs))


def prepare(
    original: Model, goal: Goal, device: Target | None, *, should_optimize: bool
) -> tuple[Model, Lineage]:
    """Nothing is verified here, since every candidate is run against the original."""
    opset = goal.minimum_opset if original.opset < goal.minimum_opset else None
    if not should_optimize:
        raised = rewrite(original, [], Settings(opset=opset))
        return raised.model, Lineage.of(original, raised.model, raised.history.steps)
    # An integer kernel needs its weights stored, even where that means storing them twice.
    is_integer = goal.low == "int8"
    skip = ["tie-transposed-weights"] if is_integer else []
    run = partial(optimize, target=device, skip=skip, inline_functions=True, verify=False)
    done = run(original, opset=opset)
    steps = list(done.history.steps)
    if is_integer and has_computed_weights(done.model):
        done = run(done.model, max_growth="unlimited")
        steps += done.history.steps
    return done.model, Lineage.of(original, done.model, steps)
