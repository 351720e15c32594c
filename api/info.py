"""`graphwright.info`."""

from graphwright.analysis.cost import measure_costs
from graphwright.analysis.summary import Info, summarize
from graphwright.core.io.load import Source, load
from graphwright.core.run.concrete import concrete_shapes
from graphwright.core.run.inputs import Inputs
from graphwright.core.run.sizes import Dims, Shapes, choose_sizes


def info(
    model: Source,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
) -> Info:
    """The model's interface, operators, parameters, FLOPs and size.

    The model is run only if `inputs` are given and some shapes depend on their values.
    """
    opened = load(model)
    sizes = choose_sizes(opened, dims, shapes, inputs)
    tensors = concrete_shapes(opened, sizes, inputs) if inputs else None
    return summarize(opened, sizes, measure_costs(opened, sizes.shapes, tensors))
