"""Sums the gradients of repeated lookups safely.

ONNX Runtime shares a ScatterND's rows out among threads, and two that add into the same row at
once lose a term. Its ScatterElements adds along one axis in order, so that is used instead.
"""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.editor import Editor
from graphwright.core.model import Node
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.proved import ranked_shapes


def order_sums(editor: Editor) -> None:
    model = editor.model()
    facts = ranked_shapes(model)
    for node in model.graph.nodes:
        is_sum = node.op == "ScatterND" and node.attributes.get("reduction") == "add"
        is_float = is_sum and facts[node.output].dtype in (dtypes.FLOAT, dtypes.DOUBLE)
        if is_float and _may_repeat(facts[node.inputs[1]]):
            editor.remove(node)
            _sum_in_order(editor, node, facts[node.inputs[1]])
            editor.commit("sum-in-order", f"The terms of {node.output} are added in order.")


def _may_repeat(lookups: Fact) -> bool:
    if not lookups.shape or not isinstance(depth := lookups.shape[-1], int) or not depth:
        return False
    if lookups.constant:
        rows = lookups.constant.numpy().reshape(-1, depth)
        return len(np.unique(rows, axis=0)) < len(rows)
    return lookups.size != depth


def _sum_in_order(editor: Editor, scatter: Node, fact: Fact) -> None:
    """The table is flattened to a matrix, with a row for each place that can be looked up."""
    table, lookups, updates = scatter.inputs
    *each_lookup, depth = fact.shape or ()
    assert isinstance(depth, int)
    shape = editor.add("Shape", "table_shape", table)
    row = ""
    for axis in range(depth):
        index = editor.constant("lookup_axis", axis)
        size = editor.add("Gather", "axis_size", shape, index)
        place = editor.add("Gather", "lookup_place", lookups, index, axis=-1)
        place = editor.add("Mod", "place_from_start", place, size)
        if row:
            place = editor.add("Add", "row", editor.add("Mul", "rows_before", row, size), place)
        row = place
    column = editor.add("Flatten", "row_column", row, axis=len(each_lookup))
    terms = editor.add("Flatten", "row_terms", updates, axis=len(each_lookup))
    rows = editor.add("Expand", "row_of_term", column, editor.add("Shape", "term_shape", terms))
    matrix = editor.add("Flatten", "table_rows", table, axis=depth)
    sums = editor.add("ScatterElements", "row_totals", matrix, rows, terms, reduction="add")
    editor.add("Reshape", scatter.outputs, sums, shape, allowzero=1)
