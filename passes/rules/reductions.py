"""Simplifies reductions, and the nodes that only tidy up after them."""

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import REDUCTIONS, RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.compute import reduced_axes
from graphwright.core.shapes.dims import product
from graphwright.passes.rewrite.proposal import Proposal, Replace, op, rebuilt
from graphwright.passes.rewrite.rule import Example, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import is_close, scaling
from graphwright.passes.rules.reshaping import reshaped_by_constant


@rule(
    root=["ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"],
    example=Example(
        inputs="float[N,1] x",
        constants="int64[1] last = {1}",
        before="t = ReduceMean(x, last)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_unit_reduction(node: Node, graph: GraphView) -> Proposal:
    """The sum, mean, product, maximum or minimum of one element is that element."""
    data = node.inputs[0]
    shape, axes = graph.shape(data), reduced_axes(graph.call(node))
    if any(shape[axis] != 1 for axis in axes):
        return None
    graph.sensitivity.require_zero_sign_hidden(node.output)
    wanted = graph.shape(node.output)
    return Replace(node, by=known(reshaped_by_constant(graph, data, shape, wanted)))


@rule(
    root=RESHAPING,
    example=Example(
        inputs="float[N,4] x",
        constants="int64[1] last = {1}",
        before="t = ReduceSum<keepdims = 0>(x, last)  y = Unsqueeze(t, last)",
        after="y = ReduceSum<keepdims = 1>(x, last)",
    ),
)
def reshape_into_reduction(node: Node, graph: GraphView) -> Proposal:
    """Putting back the axes that a reduction dropped, or dropping those it kept, is its own job."""
    reduction = graph.producer(node.inputs[0], *REDUCTIONS)
    if reduction is None or not graph.is_private(reduction.output):
        return None
    shape, axes = graph.shape(reduction.inputs[0]), reduced_axes(graph.call(reduction))
    with_axes = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    without_axes = tuple(size for axis, size in enumerate(shape) if axis not in axes)
    wanted = graph.shape(node.output)
    if wanted not in (with_axes, without_axes):
        return None
    return Replace(node, by=rebuilt(reduction, *reduction.inputs, keepdims=wanted == with_axes))


@rule(
    root=["Mul", "Div"],
    accuracy="rounding",
    example=Example(
        inputs="float[N,4] x",
        constants="int64[1] last = {1}, float four = {4}",
        before="t = ReduceSum(x, last)  y = Div(t, four)",
        after="y = ReduceMean(x, last)",
    ),
)
def sum_to_mean(node: Node, graph: GraphView) -> Proposal:
    """A sum divided by the number of its terms is a mean, which is how normalizations are known."""
    if not any(graph.producer(name, "ReduceSum") for name in node.inputs):
        return None
    source, factor = known(scaling(graph, node))
    total = known(graph.producer(source, "ReduceSum"))
    data, axes = total.inputs[0], reduced_axes(graph.call(total))
    count = product(graph.shape(data)[axis] for axis in axes)
    require(bool(axes) and graph.dtype(data) == dtypes.FLOAT)
    if not isinstance(count, int) or not is_close(factor * count, 1, dtypes.FLOAT):
        return None
    mean = op.ReduceMean(data, axes=axes, keepdims=total.attributes.get("keepdims"))
    return Replace(node, by=mean, absorbing=[total])
