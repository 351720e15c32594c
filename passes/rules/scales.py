"""Carries a single factor back through the layout nodes before it, to a weight that can hold it."""

from dataclasses import dataclass, field

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import UnprovedError, known, require
from graphwright.core.shapes.layout import split_sizes
from graphwright.passes.rewrite.proposal import New, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import (
    optional_bias,
    require_no_cancellation,
    scaled_weight,
    stored,
)
from graphwright.passes.rules.matching import modest_scaling, other_input, with_constant

_MAX_DISTANCE = 8


@rule(
    root=["Mul", "Div"],
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[S,2] x, float[S,3] k",
        constants="float[2,2] w = {2, 4, 6, 8}, float two = {2}, float[2,2] halved = {1, 2, 3, 4}",
        before="""q = MatMul(x, w)  t = Transpose<perm = [1, 0]>(q)
            scores = MatMul(t, k)  y = Div(scores, two)""",
        after="q = MatMul(x, halved)  t = Transpose<perm = [1, 0]>(q)  y = MatMul(t, k)",
    ),
)
def carry_scale_to_weights(node: Node, graph: GraphView) -> Proposal:
    """One factor commutes with layout nodes and with products, so a weight further up can hold it.

    This is how the scale of attention scores ends up in the weights of the queries.
    """
    source, factor = known(modest_scaling(graph, node))
    if graph.dtype(source) == dtypes.FLOAT16:
        return None
    carrier = _Carrier(graph, node.output)
    result = carrier.scaled(source, np.asarray(factor), _MAX_DISTANCE)
    return Replace(
        [node.output, *carrier.others], by=[result, *carrier.others.values()], only_if_smaller=True
    )


@dataclass
class _Carrier:
    graph: GraphView
    result: str
    others: dict[str, Value] = field(default_factory=dict)
    """The other pieces of a Split on the way, which keep their values."""

    def scaled(self, name: str, factor: Array, distance: int) -> Value:
        """`name * factor`, where the factor is one number or a list along the last axis."""
        graph = self.graph
        require(distance > 0 and graph.is_private(name))
        node = known(graph.producer(name))
        if node.op in ("MatMul", "Gemm", "Conv") and graph.constant(node.inputs[1]):
            return self._in_weights(node, factor)
        if node.op == "Add":
            variable, constant = known(with_constant(graph, node))
            require(graph.shape(variable) == graph.shape(name))
            addend = stored(self._bias(other_input(node, variable), factor), constant.dtype)
            return op.Add(self.scaled(variable, factor, distance - 1), addend)
        require(not factor.ndim)
        if node.op in RESHAPING or node.op == "Transpose":
            data = self.scaled(node.inputs[0], factor, distance - 1)
            return rebuilt(node, data, *node.inputs[1:])
        if node.op == "Split":
            return self._in_piece(node, name, factor, distance - 1)
        if node.op == "Gather":
            require(graph.constant(node.inputs[0]) is not None and graph.is_private(node.inputs[0]))
            return rebuilt(node, scaled_weight(graph, node.inputs[0], factor), node.inputs[1])
        require(node.op == "MatMul" and node.inputs[0] != node.inputs[1])
        try:
            return op.MatMul(self.scaled(node.inputs[0], factor, distance - 1), node.inputs[1])
        except UnprovedError:
            return op.MatMul(node.inputs[0], self.scaled(node.inputs[1], factor, distance - 1))

    def _in_weights(self, node: Node, factor: Array) -> New:
        graph = self.graph
        require(not factor.ndim or (node.op == "MatMul" and graph.rank(node.inputs[1]) == 2))
        require(node.inputs[0] != node.inputs[1])
        bias = self._bias(node.input(2), factor)
        addend = stored(bias, graph.dtype(node.output)) if node.input(2) else None
        return rebuilt(node, node.inputs[0], scaled_weight(graph, node.inputs[1], factor), addend)

    def _bias(self, name: str, factor: Array) -> Array:
        bias = optional_bias(self.graph, name)
        scaled: Array = bias * factor
        for terms in (bias, scaled):
            require_no_cancellation(self.graph, self.result, terms)
        return scaled

    def _in_piece(self, split: Node, piece: str, factor: Array, distance: int) -> Value:
        call = self.graph.call(split)
        sizes = [size for size in split_sizes(call) if isinstance(size, int)]
        require(call.axis(0) == len(call.shape()) - 1 and len(sizes) == len(split.outputs))
        factors = np.repeat([factor if name == piece else 1 for name in split.outputs], sizes)
        pieces = rebuilt(split, self.scaled(split.inputs[0], factors, distance), *split.inputs[1:])
        values = dict(zip(split.outputs, pieces.outputs, strict=True))
        self.others.update({name: value for name, value in values.items() if name != piece})
        return values[piece]
