"""Finds a weight that an exporter stored twice, the second time transposed."""

from collections import defaultdict

import numpy as np

from graphwright.core import dtypes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, op
from graphwright.passes.rewrite.rule import WHOLE_MODEL, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView

_SAMPLE = 4


@rule(
    root=WHOLE_MODEL,
    priority=Priority.LOW,
    example=Example(
        inputs="int64[N] ids",
        constants="float[3,2] table = {1, 2, 3, 4, 5, 6}, float[2,3] head = {1, 3, 5, 2, 4, 6}",
        before="e = Gather(table, ids)  y = MatMul(e, head)",
        after="e = Gather(table, ids)  t = Transpose<perm = [1, 0]>(table)  y = MatMul(e, t)",
    ),
)
def tie_transposed_weights(graph: GraphView) -> Proposal:
    """A weight that is the transpose of an embedding table is stored once.

    Language models share the table with their last layer, and exporters write it twice.
    The Transpose that is left has a constant input, so runtimes fold it while they load.
    """
    by_shape: defaultdict[tuple[int, tuple[int, ...]], dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in graph.initializers():
        if tensor.rank == 2 and tensor.size and tensor.dtype in dtypes.FLOATS:
            by_shape[tensor.dtype, tensor.shape][name] = tensor
    copies = {}
    for (dtype, shape), matrices in by_shape.items():
        for name, table in matrices.items():
            if name in copies or not is_embedding(graph, name):
                continue
            for other, matrix in by_shape.get((dtype, shape[::-1]), {}).items():
                if _can_give_way(graph, other, to=name) and is_transpose(matrix, table):
                    copies[other] = name
    if not copies:
        return None
    why = " ".join(f"{copy} is the transpose of {name}." for copy, name in copies.items())
    turned = [op.Transpose(name, perm=[1, 0]) for name in copies.values()]
    return Replace(list(copies), by=turned, why=why)


def _can_give_way(graph: GraphView, name: str, to: str) -> bool:
    is_fixed = graph.is_pinned(name) or graph.is_protected(name)
    return not is_fixed and not is_embedding(graph, name) and graph.is_in_sight(to, of=name)


def is_embedding(graph: GraphView, name: str) -> bool:
    """Whether rows of it are looked up at run time."""
    lookups = graph.readers(name, "Gather")
    return any(node.inputs[0] == name and not graph.constant(node.inputs[1]) for node in lookups)


def is_transpose(matrix: Tensor, table: Tensor) -> bool:
    if not _same_bits(matrix.rows(0, 1)[:, :_SAMPLE].T, table.rows(0, _SAMPLE)[:, :1]):
        return False
    # Columns are read with one seek for each row, so they come from the one with fewer rows.
    tall, wide = sorted([matrix, table], key=lambda tensor: -tensor.shape[0])
    return all(_same_bits(tall.rows(*rows), wide.columns(*rows).T) for rows in tall.row_blocks())


def _same_bits(first: dtypes.Array, second: dtypes.Array) -> bool:
    bits = f"u{first.itemsize}"
    return np.array_equal(first.view(bits), second.view(bits))
