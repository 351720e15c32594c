"""`graphwright.depth`."""

from graphwright.analysis.depth_result import DepthResult, analyze_depth
from graphwright.analysis.sized import SizedModel
from graphwright.core.io.load import Source, load
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs


def depth(
    model: Source,
    *,
    cut: int | None = None,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
) -> DepthResult:
    """Each node's longest distance from the inputs, the layers, and the critical path.

    `cut` asks for the tensors that pass from the layers up to that depth to those below.
    """
    return analyze_depth(SizedModel(load(model), dims, shapes, inputs, run="if quick"), cut)
