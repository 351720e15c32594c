"""Removes nodes that hand on their input unchanged."""

from graphwright.core import operators
from graphwright.core.model import Node
from graphwright.core.shapes.call import require
from graphwright.core.shapes.layout import pad_widths
from graphwright.core.shapes.slices import slice_cuts
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import (
    either_way,
    is_float,
    keeps_shape,
    require_where_keeps_zeros,
    uniform_value,
)


@rule(
    root="Identity",
    priority=Priority.FRONT,
    example=Example(inputs="float[2] x", before="t = Identity(x)  y = Neg(t)", after="y = Neg(x)"),
)
def drop_identity(node: Node, graph: GraphView) -> Proposal:
    """An Identity is its input.

    It stays only between two names that are both part of the interface.
    """
    return Replace(node, by=node.inputs[0])


@rule(
    root="Dropout",
    priority=Priority.FRONT,
    example=Example(inputs="float[2] x", before="t = Dropout(x)  y = Neg(t)", after="y = Neg(x)"),
)
def drop_dropout(node: Node, graph: GraphView) -> Proposal:
    """Outside training, Dropout passes its input through."""
    if node.input(2) and graph.fact(node.inputs[2]).ints != (0,):
        return Decline("it is in training mode, or may be")
    return Replace(node, by=node.inputs[0])


@rule(
    root=["Cast", "CastLike"],
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x", before="t = Cast<to = 1>(x)  y = Neg(t)", after="y = Neg(x)"
    ),
)
def drop_same_type_cast(node: Node, graph: GraphView) -> Proposal:
    """A cast to the type that a tensor already has does nothing."""
    dtype = graph.dtype(node.inputs[0])
    return Replace(node, by=node.inputs[0]) if dtype and dtype == graph.dtype(node.output) else None


@rule(
    root=[*operators.RESHAPING, "Expand", "Tile"],
    priority=Priority.FRONT,
    example=Example(
        inputs="float[N,4] x",
        constants="int64[2] shape = {-1, 4}",
        before="t = Reshape(x, shape)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_same_shape(node: Node, graph: GraphView) -> Proposal:
    """Reshaping, expanding or tiling to the shape that a tensor already has does nothing."""
    same = graph.shape(node.inputs[0]) == graph.shape(node.output)
    return Replace(node, by=node.inputs[0]) if same else None


@rule(
    root="Transpose",
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2,3] x",
        before="t = Transpose<perm = [0, 1]>(x)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_idle_transpose(node: Node, graph: GraphView) -> Proposal:
    """A Transpose that leaves every axis in its place does nothing."""
    perm = graph.call(node).permutation()
    return Replace(node, by=node.inputs[0]) if perm == tuple(range(len(perm))) else None


@rule(
    root=["Slice", "Gather", "Pad"],
    priority=Priority.FRONT,
    example=Example(
        inputs="float[N,4] x",
        constants="int64[1] start = {0}, int64[1] end = {9223372036854775807}",
        before="t = Slice(x, start, end)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_whole_selection(node: Node, graph: GraphView) -> Proposal:
    """Slicing or gathering every element in order, or padding by nothing, does nothing."""
    call, shape = graph.call(node), graph.shape(node.inputs[0])
    if shape != graph.shape(node.output):
        return None
    if node.op == "Slice":
        is_whole = all(cut.step > 0 or shape[axis] == 1 for axis, cut in slice_cuts(call).items())
    elif node.op == "Pad":
        is_whole = all(widths == (0, 0) for widths in pad_widths(call))
    else:
        indices = call.fact(1).ints
        is_whole = bool(indices) and indices == tuple(range(len(indices or ())))
    return Replace(node, by=node.inputs[0]) if is_whole else None


@rule(
    root=["Concat", "Split", "Sum", "Mean", "Max", "Min"],
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x", before="t = Concat<axis = 0>(x)  y = Neg(t)", after="y = Neg(x)"
    ),
)
def drop_single_operand(node: Node, graph: GraphView) -> Proposal:
    """Joining, summing or comparing one tensor, or splitting it into one, gives that tensor."""
    count = len(node.outputs if node.op == "Split" else node.inputs)
    return Replace(node, by=node.inputs[0]) if count == 1 else None


_NEUTRAL = {
    "Add": 0,
    "Sub": 0,
    "Mul": 1,
    "Div": 1,
    "Pow": 1,
    "And": True,
    "Or": False,
    "Xor": False,
}


@rule(
    root=_NEUTRAL,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        constants="float one = {1}",
        before="t = Mul(x, one)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_neutral_operand(node: Node, graph: GraphView) -> Proposal:
    """Adding 0, or multiplying or dividing by 1, changes no value.

    The constant must be exactly neutral, and must not stretch the other operand to a larger
    shape. Adding 0 does turn -0.0 into 0.0, so it stays wherever a later division shows that.
    """
    if node.op == "Pow" and not is_float(graph, node.output):
        return None  # Runtimes raise integers in floating point, which rounds the large ones.
    for variable, other in either_way(node):
        if uniform_value(graph.constant(other)) == _NEUTRAL[node.op]:
            if not keeps_shape(graph, node, variable):
                return Decline("the constant changes no value, but may change the shape")
            if node.op in ("Add", "Sub", "Pow"):
                graph.sensitivity.require_zero_sign_hidden(node.output)
            return Replace(node, by=variable)
    return None


@rule(
    root="Where",
    example=Example(
        inputs="float[2] a, float[2] b",
        constants="bool[2] yes = {1, 1}",
        before="t = Where(yes, a, b)  y = Neg(t)",
        after="y = Neg(a)",
    ),
)
def drop_decided_where(node: Node, graph: GraphView) -> Proposal:
    """A Where that always picks the same operand is that operand."""
    condition, yes, no = node.inputs
    decided = True if yes == no else uniform_value(graph.constant(condition))
    if decided is None:
        return None
    picked = yes if decided else no
    if not keeps_shape(graph, node, picked):
        return Decline("the other operands may change the shape")
    require_where_keeps_zeros(graph, node.output, graph.constant(picked))
    return Replace(node, by=picked)


@rule(
    root="AveragePool",
    example=Example(
        inputs="float[1,2,4] x",
        before="t = AveragePool<kernel_shape = [1]>(x)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def drop_unit_pool(node: Node, graph: GraphView) -> Proposal:
    """Averaging over windows of one element, one step apart, does nothing."""
    sizes = (*node.attributes["kernel_shape"], *node.attributes.get("strides", ()))
    if set(sizes) != {1} or any(node.attributes.get("pads", ())):
        return None
    graph.sensitivity.require_zero_sign_hidden(node.output)
    return Replace(node, by=node.inputs[0])


@rule(
    root="Concat",
    example=Example(
        inputs="float[2] a, float[0] nothing, float[3] b",
        before="y = Concat<axis = 0>(a, nothing, b)",
        after="y = Concat<axis = 0>(a, b)",
    ),
)
def drop_empty_concat_inputs(node: Node, graph: GraphView) -> Proposal:
    """An input of length 0 adds nothing to a Concat."""
    axis = graph.call(node).axis(0)
    filled = [name for name in node.inputs if graph.shape(name)[axis] != 0]
    if not 0 < len(filled) < len(node.inputs):
        return None
    # If all inputs are empty they may disagree, and ONNX Runtime follows the first.
    first, result = graph.shape(filled[0]), graph.shape(node.output)
    decides_alike = (first[:axis], first[axis + 1 :]) == (result[:axis], result[axis + 1 :])
    require(decides_alike or filled[0] == node.inputs[0])
    return Replace(node, by=rebuilt(node, *filled))


@rule(
    root="ScatterND",
    example=Example(
        inputs="float[2,3] data, float[2,3] updates",
        constants="int64[2,1] rows = {0, 1}",
        before="t = ScatterND(data, rows, updates)  y = Neg(t)",
        after="y = Neg(updates)",
    ),
)
def drop_overwritten_data(node: Node, graph: GraphView) -> Proposal:
    """Scattering into every row in order, with no reduction, leaves only the updates."""
    data, indices, updates = node.inputs
    rows = graph.constant(indices)
    if rows is None or graph.shape(data) != graph.shape(updates) or not graph.rank(data):
        return None
    has_every_row = rows.shape == (graph.shape(data)[0], 1)
    if not has_every_row or rows.numpy().ravel().tolist() != list(range(rows.size)):
        return None
    if node.attributes.get("reduction", "none") != "none":
        return Decline("its reduction keeps the old data in the result")
    return Replace(node, by=updates)
