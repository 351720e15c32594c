"""Respells the nodes for which ONNX infers another shape than ONNX Runtime computes.

The runtime plans its buffers by ONNX's inference. A model with such a node runs only while too
little is known of its shapes, and any rewrite or fixed size may end that. So no option leaves
these rules out. Each keeps what the runtime computes, in a spelling on which the two agree.
"""

from dataclasses import replace

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.slices import FAR, INT32_END
from graphwright.core.tensor import Tensor
from graphwright.passes.lowering.einsum import einsum_labels
from graphwright.passes.lowering.respelling import overhangs
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import PREPARATION_SET, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView

_POOLS_AGREE_FROM = 22


@rule(
    root="Slice",
    priority=Priority.FRONT,
    example=Example(
        inputs="float[N] x",
        constants=f"""int64[1] back = {{-1}}, int64[1] axes = {{0}},
            int64[1] largest = {{{FAR}}}, int64[1] smallest = {{{-FAR - 1}}}""",
        before="y = Slice(x, back, largest, axes, back)",
        after="y = Slice(x, back, smallest, axes, back)",
    ),
)
def respell_backward_slice(node: Node, graph: GraphView) -> Proposal:
    """A backward Slice that ends at the largest integer is made to end at the smallest.

    ONNX Runtime runs it through to the first element, and ONNX takes it to be empty.
    """
    ends, steps = (known(graph.fact(node.input(index)).ints) for index in (2, 4))
    dtype = graph.dtype(node.inputs[2])
    smallest = np.iinfo(dtypes.numpy_type(dtype)).min
    agreed = tuple(
        smallest if step < 0 and end in (INT32_END, FAR) else end
        for end, step in zip(ends, steps, strict=True)
    )
    require(agreed != ends)
    data, starts, _, *others = node.inputs
    return Replace(node, by=rebuilt(node, data, starts, Tensor.of(agreed, dtype), *others))


@rule(
    root="Squeeze",
    priority=Priority.FRONT,
    example=Example(
        inputs="float[1,3] x",
        constants="int64[0] none = {}",
        before="y = Squeeze(x, none)",
        after="y = Squeeze(x)",
    ),
)
def respell_empty_squeeze(node: Node, graph: GraphView) -> Proposal:
    """A Squeeze with an empty list of axes is given no list.

    ONNX Runtime then drops every axis of size 1, and ONNX drops none.
    """
    require(graph.fact(node.input(1)).size == 0 or node.attributes.get("axes") == ())
    return Replace(node, by=op.Squeeze(node.inputs[0]))


@rule(
    root="Einsum",
    priority=Priority.FRONT,
    accuracy="rounding",
    example=Example(
        inputs="float[1,3] a, float[2,3] b",
        constants="int64[1] first = {0}",
        before='y = Einsum<equation = "ij,ij->i">(a, b)',
        after='row = Squeeze(a, first)  y = Einsum<equation = "j,ij->i">(row, b)',
    ),
)
def respell_stretching_einsum(node: Node, graph: GraphView) -> Proposal:
    """An axis of size 1 that an Einsum stretches is squeezed out of its operand.

    ONNX Runtime broadcasts it, and ONNX gives a letter the first size that it meets.
    """
    equation, shapes = node.attributes["equation"], [graph.shape(n) for n in node.inputs]
    terms, result = einsum_labels(equation, list(map(len, shapes)))
    for letter in filter(str.isalpha, result):
        holders = [index for index, term in enumerate(terms) if letter in term]
        first, *others = (shapes[index][terms[index].index(letter)] for index in holders)
        if first == 1 and any(size != 1 for size in others):
            if not all(graph.at_least(size, 1) for shape in shapes for size in shape):
                return Decline("an operand may be empty, on which ONNX Runtime could then crash")
            index, texts = holders[0], equation.split(",")
            texts[index] = texts[index].replace(letter, "")
            inputs: list[Value] = list(node.inputs)
            axes = [axis for axis, label in enumerate(terms[index]) if label == letter]
            inputs[index] = op.Squeeze(inputs[index], axes=axes)
            return Replace(node, by=op.Einsum(*inputs, equation=",".join(texts)), rounds=())
    return None


@rule(
    root=["AveragePool", "LpPool", "MaxPool"],
    priority=Priority.FRONT,
    accuracy="rounding",
    example=Example(
        inputs="float[1,1,3] x",
        before="y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        after="y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1]>(x)",
    ),
)
def respell_ceil_mode(node: Node, graph: GraphView) -> Proposal:
    """A pool whose last window would lie wholly in the padding does without `ceil_mode`.

    ONNX Runtime drops that window, and ONNX counts it until opset 22. On the other axes, more
    padding keeps the last window.
    """
    settings = node.attributes
    require(graph.opset < _POOLS_AGREE_FROM and bool(settings.get("ceil_mode")))
    require(settings.get("auto_pad", "NOTSET") == "NOTSET")
    require(all(isinstance(size, int) for size in graph.shape(node.inputs[0])[2:]))
    reaches = list(overhangs(graph.call(node)))
    require(any(overhang > room for overhang, room in reaches))
    kernel = settings["kernel_shape"]
    added = [0] * len(kernel) + [overhang if overhang <= room else 0 for overhang, room in reaches]
    pads = np.add(settings.get("pads", 0), added)
    if any(added) and (settings.get("count_include_pad") or np.any(pads >= kernel * 2)):
        return Decline("more padding would not keep the last window of another axis as it is")
    floored = rebuilt(node, *node.inputs, pads=pads.tolist(), ceil_mode=None)
    return Replace(node, by=floored, rounds=())


RESPELLING = tuple(
    replace(each, set=PREPARATION_SET)
    for each in (
        respell_backward_slice,
        respell_empty_squeeze,
        respell_stretching_einsum,
        respell_ceil_mode,
    )
)
