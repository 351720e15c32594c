"""`graphwright.info`."""

from graphwright.analysis.repeats.check import check_repeats
from graphwright.analysis.repeats.find import find_repeats
from graphwright.analysis.summary import Info, summarize
from graphwright.analysis.survey import survey
from graphwright.analysis.violations import require_none
from graphwright.core.io.load import Source, load
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs


def info(model: Source, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()) -> Info:
    """The model's interface, operators, parameters, FLOPs, size and repeated blocks."""
    opened = load(model)
    found = survey(opened, dims, shapes, inputs)
    repeats = find_repeats(opened)
    require_none(check_repeats(opened, repeats), "the repeated blocks")
    return summarize(opened, found.sizes, found.costs, repeats)
