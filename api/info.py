"""`graphwright.info`."""

from graphwright.analysis.summary import Info, summarize
from graphwright.analysis.survey import survey
from graphwright.core.io.load import Source, load
from graphwright.core.run.inputs import Inputs
from graphwright.core.run.sizes import Dims, Shapes


def info(model: Source, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()) -> Info:
    """The model's interface, operators, parameters, FLOPs and size."""
    opened = load(model)
    found = survey(opened, dims, shapes, inputs)
    return summarize(opened, found.sizes, found.costs)
