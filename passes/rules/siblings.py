"""Merges layers that read the same tensor into one wider layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import with_constant

_MAX_MERGED_BYTES = 1 << 30
"""One tensor must stay well inside a protobuf's 2 GB."""


@dataclass(frozen=True)
class _Layer:
    node: Node
    weight: Tensor
    bias: Tensor | None
    result: str
    width: int


@rule(
    root=["MatMul", "Gemm", "Conv"],
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="float[B,S,2] x",
        constants="""float[2,1] wq = {1, 2}, float[2,1] wk = {3, 4}, float[2,1] wv = {5, 6},
            float[2,3] all = {1, 3, 5, 2, 4, 6}, int64[3] sizes = {1, 1, 1}""",
        before="q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)",
        after="t = MatMul(x, all)  q, k, v = Split<axis = 2>(t, sizes)",
        outputs="q, k, v",
    ),
)
def merge_sibling_layers(node: Node, graph: GraphView) -> Proposal:
    """Products of one tensor with several weights are one product and a Split, as for Q, K and V.

    The weights are set side by side, and so are the biases. Convolutions are merged only along
    one axis: for images, runtimes use blocked layouts that a Split would break.
    """
    data = node.inputs[0]
    others = graph.readers(data, node.op)
    first = _layer(graph, node) if len(others) > 1 else None
    if first is None:
        return None
    axis = _width_axis(node)
    candidates = (_layer(graph, other) for other in others if other.inputs[0] == data)
    layers = [layer for layer in candidates if layer and _are_alike(first, layer, axis)]
    separate_biases = sum(layer.result != layer.node.output for layer in layers)
    is_smaller = len(layers) + separate_biases > (3 if separate_biases else 2)
    if not is_smaller or sum(layer.weight.nbytes for layer in layers) > _MAX_MERGED_BYTES:
        return None
    weight, bias = _joined([layer.weight for layer in layers], axis), _joined_biases(layers)
    whole: Value
    if node.op == "MatMul":
        whole = op.Add(op.MatMul(data, weight), bias) if bias else op.MatMul(data, weight)
    else:
        whole = rebuilt(node, data, weight, bias)
    widths = [layer.width for layer in layers]
    result_axis = 1 if node.op == "Conv" else graph.rank(node.output) - 1
    pieces = op.Split(whole, axis=result_axis, split=widths, outputs=len(widths))
    return Replace([layer.result for layer in layers], by=pieces.outputs)


def _width_axis(node: Node) -> int:
    """The axis of the weight that has an entry for each output channel."""
    return 0 if node.op == "Conv" or node.attributes.get("transB") else 1


def _layer(graph: GraphView, node: Node) -> _Layer | None:
    weight = graph.constant(node.inputs[1])
    if weight is None or weight.dtype not in dtypes.FLOATS or not graph.is_private(node.inputs[1]):
        return None
    is_conv = node.op == "Conv"
    rank = 3 if is_conv else 2
    if not weight.size or weight.rank != rank or node.attributes.get("group", 1) != 1:
        return None
    width = weight.shape[_width_axis(node)]
    if node.input(2):
        bias = graph.constant(node.inputs[2])
        fits = bias is not None and bias.shape == (width,)
        return _Layer(node, weight, bias, node.output, width) if fits else None
    added = graph.only_reader(node.output, "Add") if node.op == "MatMul" else None
    if added and (found := with_constant(graph, added)) and found[1].shape == (width,):
        return _Layer(node, weight, found[1], added.output, width)
    return _Layer(node, weight, None, node.output, width)


def _are_alike(first: _Layer, second: _Layer, axis: int) -> bool:
    def rest(weight: Tensor) -> tuple[int, ...]:
        return weight.shape[:axis] + weight.shape[axis + 1 :]

    same_settings = first.node.attributes == second.node.attributes
    return same_settings and rest(first.weight) == rest(second.weight)


def _joined(weights: Sequence[Tensor], axis: int) -> Tensor:
    """A few rows at a time, so that the result never has to fit in memory."""
    shape = list(weights[0].shape)
    shape[axis] = sum(weight.shape[axis] for weight in weights)
    if axis == 0:
        blocks = (weight.rows(*rows) for weight in weights for rows in weight.row_blocks())
    else:
        widest = max(weights, key=lambda weight: weight.nbytes)
        blocks = (np.hstack([w.rows(*rows) for w in weights]) for rows in widest.row_blocks())
    return Tensor.of_blocks(weights[0].dtype, tuple(shape), blocks)


def _joined_biases(layers: Sequence[_Layer]) -> Tensor | None:
    if not any(layer.bias for layer in layers):
        return None
    parts = [layer.bias.numpy() if layer.bias else np.zeros(layer.width) for layer in layers]
    return Tensor.of(np.concatenate(parts), layers[0].weight.dtype)
