"""Makes the gradient of a large embedding table without a second table of zeros.

onnx-ad adds each looked-up row's gradient into zeros the size of the table, so two such tables
are in memory when every other gradient is too. Here the rows in use are numbered from 1, the sums
go into a table of only that many rows, and one Gather spreads them out; row 0 stays zero.
"""

import math
from collections.abc import Mapping

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.model import Node
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.proved import ranked_shapes
from graphwright.core.tensor import Tensor

_LEAST_ROWS_FOR_EACH_LOOKUP = 2


def shrink_embedding_gradients(editor: Editor) -> None:
    """Leaves the nodes that it replaces unread, for the optimizer to remove."""
    model = editor.model()
    dag, facts = Dag.of(model), ranked_shapes(model)
    producers = {name: model.nodes[node] for name, node in dag.producer.items()}
    outputs = set(dag.outputs)
    for node in model.graph.nodes:
        is_final = node.op in operators.RESHAPING and node.output in outputs
        scatter = producers.get(node.input(0)) if is_final else None
        if scatter and _fills_few_rows(scatter, producers, facts, node.output):
            editor.remove(node)
            _spread_sums(editor, scatter, facts, node.output)
            why = f"Only the rows in use are summed for {node.output}, and then spread out."
            editor.commit("sum-used-rows", why)


def _fills_few_rows(
    scatter: Node, producers: Mapping[str, Node], facts: Mapping[str, Fact], gradient: str
) -> bool:
    if scatter.op != "ScatterND" or scatter.attributes.get("reduction") != "add":
        return False
    zeros = producers.get(scatter.input(0))
    if zeros is None or zeros.op != "ConstantOfShape":
        return False
    is_zero = not any(value.numpy().any() for value in zeros.attributes.values())
    table, lookups, final = (facts[n].static_shape for n in (*scatter.inputs[:2], gradient))
    if not (is_zero and table and lookups and final):
        return False
    is_sparse = 0 < math.prod(lookups) * _LEAST_ROWS_FOR_EACH_LOOKUP <= table[0]
    return is_sparse and lookups[-1] == 1 and final[0] == table[0]


def _spread_sums(editor: Editor, scatter: Node, facts: Mapping[str, Fact], gradient: str) -> None:
    zeros, lookups, updates = scatter.inputs
    rows, *row_shape = facts[zeros].static_shape or ()
    each_lookup = (facts[lookups].static_shape or ())[:-1]
    slot_count = math.prod(each_lookup) + 1

    def filled(name: str, shape: list[int], value: int, dtype: int) -> str:
        size = editor.constant(f"{name}_shape", np.array(shape, np.int64))
        return editor.add("ConstantOfShape", name, size, value=Tensor.of([value], dtype))

    none = filled("no_lookups", [rows], 0, dtypes.INT64)
    ones = filled("each_lookup", list(each_lookup), 1, dtypes.INT64)
    counts = editor.add("ScatterND", "row_lookups", none, lookups, ones, reduction="add")
    is_used = editor.add("Sign", "row_is_used", counts)
    numbers = editor.add("CumSum", "row_numbers", is_used, editor.constant("first_axis", 0))
    slots = editor.add("Mul", "row_slots", numbers, is_used)
    places = editor.add("Gather", "lookup_slots", slots, lookups)
    empty = filled("no_sums", [slot_count, *row_shape], 0, facts[zeros].dtype)
    sums = editor.add("ScatterND", "row_sums", empty, places, updates, reduction="add")
    shape = [slot_count, *(facts[gradient].static_shape or ())[1:]]
    table = editor.add("Reshape", "row_table", sums, editor.constant("row_table_shape", shape))
    editor.add("Gather", (gradient,), table, slots)
