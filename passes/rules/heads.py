"""Attention heads in other layouts: side by side in one axis, and in another order."""

from collections.abc import Sequence

import numpy as np

from graphwright.core.model import Node, NodeId
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.layout import split_sizes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, New, Value, op, rebuilt, standing_for
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import fixed_size, on_other_input, with_constant
from graphwright.passes.rules.reshaping import reshaped_by_constant
from graphwright.passes.rules.slicing import window_of

HEADS_FIRST = (0, 2, 1, 3)
_MAX_DEPTH = 10
"""Of the nodes between a projection and its attention. It bounds the recursion here."""


def unrepeated(graph: GraphView, name: str) -> str:
    """The tensor whose heads are each repeated to give this one."""
    merged = known(graph.producer(name, "Reshape"))
    repeated = known(graph.producer(merged.inputs[0], "Expand", "Tile"))
    source = known(graph.producer(repeated.inputs[0], *RESHAPING)).inputs[0]
    require(graph.rank(source) == 4 and graph.rank(repeated.output) == 5)
    (batch, heads, *rest), times = graph.shape(source), graph.shape(repeated.output)[2]
    require(graph.shape(repeated.inputs[0]) == (batch, heads, 1, *rest))
    require(graph.shape(repeated.output) == (batch, heads, times, *rest))
    require(graph.shape(name) == (batch, heads * times, *rest))
    return source


class JoinedHeads:
    """Computes `[batch, heads, length, size]` as `[batch, length, width]`, before it was cut."""

    def __init__(self, graph: GraphView) -> None:
        self._graph = graph
        self._splits: dict[NodeId, New] = {}

    def of(self, name: str, depth: int = _MAX_DEPTH) -> Value:
        graph = self._graph
        node = known(graph.producer(name) if depth else None)
        batch, heads, length, size = graph.shape(name)
        if node.op == "RotaryEmbedding":
            source = self.of(node.inputs[0], depth - 1)
            return rebuilt(node, source, *node.inputs[1:], num_heads=fixed_size(heads))
        if node.op == "Split":
            return self._split(node, depth).outputs[node.outputs.index(name)]
        if node.op == "Transpose":
            require(graph.call(node).permutation() == HEADS_FIRST)
            name = node.inputs[0]
        else:
            require(heads == 1 and node.op in RESHAPING)  # Turning one head moves nothing.
        cut = graph.producer(name, *RESHAPING)
        whole = cut.inputs[0] if cut else name
        joined = (batch, length, heads * size)
        return known(reshaped_by_constant(graph, whole, graph.shape(whole), joined))

    def _split(self, node: Node, depth: int) -> New:
        if node.id not in self._splits:
            require(self._graph.call(node).axis(0) == 1)
            shapes = map(self._graph.shape, node.outputs)
            widths = [fixed_size(heads * size) for _, heads, _, size in shapes]
            source = self.of(node.inputs[0], depth - 1)
            self._splits[node.id] = op.Split(source, axis=2, split=widths, outputs=len(widths))
        return self._splits[node.id]


def in_order(heads: Sequence[int], size: int) -> list[int]:
    """The positions of the heads' elements in an axis that holds them side by side."""
    return [head * size + offset for head in heads for offset in range(size)]


class ReorderedHeads:
    """Computes a projection with its heads in another order, by reordering its weights.

    The tensors are `[batch, length, width]` or `[batch, length, heads, size]`.
    """

    def __init__(self, graph: GraphView, size: int) -> None:
        self._graph = graph
        self._size = size
        self.siblings: dict[str, Value] = {}
        """The other pieces of a merged projection. They keep their values, from new nodes."""
        self.absorbed: list[Node] = []

    def of(self, name: str, heads: Sequence[int], depth: int = _MAX_DEPTH) -> Value:
        graph, size = self._graph, self._size
        node = graph.producer(name) if depth else None
        rest = graph.shape(name)[2:]
        require(rest in ((len(heads) * size,), (len(heads), size)))
        is_flat = len(rest) == 1
        if node is None:
            raise Decline("the queries do not come from a stored weight")
        self.absorbed.append(node)
        if node.op == "MatMul" and is_flat and (weight := graph.constant(node.inputs[1])):
            reordered = _with_columns(weight, in_order(heads, size))
            return standing_for(node, op.MatMul(node.inputs[0], reordered))
        if node.op == "Add" and is_flat and (found := with_constant(graph, node)):
            source, bias = found
            require(bias.shape == rest)
            moved = Tensor.of(bias.numpy()[in_order(heads, size)])
            return standing_for(node, op.Add(self.of(source, heads, depth - 1), moved))
        if node.op == "Split" and graph.call(node).axis(0) == 2:
            return self._piece(node, name, heads, depth)
        if self._treats_heads_alike(node, is_flat=is_flat):
            source = node.inputs[0]
            again = on_other_input(node, source, self.of(source, heads, depth - 1))
            return standing_for(node, again)
        raise Decline(f"the order of the query heads matters to the {node.op} that makes them")

    def _treats_heads_alike(self, node: Node, *, is_flat: bool) -> bool:
        graph = self._graph
        if node.op == "RotaryEmbedding":
            width = graph.shape(node.output)[2]
            return is_flat and node.attributes.get("num_heads", 0) * self._size == width
        if node.op in ("LayerNormalization", "RMSNormalization"):
            is_shared = all(graph.rank(name) <= 1 for name in node.inputs[1:] if name)
            return not is_flat and graph.call(node).axis(-1) == 3 and is_shared
        return node.op == "Reshape"

    def _piece(self, split: Node, name: str, heads: Sequence[int], depth: int) -> Value:
        graph = self._graph
        whole, _, start, _ = known(window_of(graph, name))
        step = self._size if graph.rank(name) == 3 else 1
        first, count = fixed_size(start), fixed_size(graph.shape(whole)[2])
        require(first % step == count % step == 0)
        order = list(range(count // step))
        order[first // step : first // step + len(heads)] = [first // step + h for h in heads]
        sizes = list(map(fixed_size, split_sizes(graph.call(split))))
        source = self.of(whole, order, depth - 1)
        again = standing_for(split, op.Split(source, axis=2, split=sizes, outputs=len(sizes)))
        pieces: dict[str, Value] = dict(zip(split.outputs, again.outputs, strict=True))
        piece = pieces.pop(name)
        self.siblings.update(pieces)
        return piece


def _with_columns(weight: Tensor, columns: Sequence[int]) -> Tensor:
    require(weight.rank == 2)
    blocks = (np.take(weight.rows(*rows), columns, axis=1) for rows in weight.row_blocks())
    return Tensor.of_blocks(weight.dtype, weight.shape, blocks)


def with_rows_of(weight: Tensor, heads: Sequence[int], size: int) -> Tensor:
    """The weight that reads the heads in this order."""
    blocks = (weight.rows(head * size, (head + 1) * size) for head in heads)
    return Tensor.of_blocks(weight.dtype, weight.shape, blocks)
