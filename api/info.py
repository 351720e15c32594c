"""`graphwright.info`."""

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.summary import Info, summarize
from graphwright.core.io.load import Source, load
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs


def info(model: Source, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()) -> Info:
    """The model's interface, operators, parameters, FLOPs, size and repeated blocks."""
    return summarize(SizedModel(load(model), dims, shapes, inputs, run="if quick"))
