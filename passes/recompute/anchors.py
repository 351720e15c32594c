"""Ties each copy to the work before it, so that a runtime can neither merge it nor run it early.

An anchor is an empty tensor cut from each result that nothing has read yet. Appending it to the
shape of a copy's input changes nothing, but the runtime cannot know that: the copy now differs
from its original, and has to wait for everything that the plan puts before it.
"""

from collections.abc import Collection
from dataclasses import replace

from graphwright.core import dtypes
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.recompute.storage import VIEWS

_FIRST_SLICE_WITH_INPUTS = 10


def add_anchors(editor: Editor, copies: Collection[NodeId]) -> None:
    model = editor.model()
    dag = Dag.of(model)
    plain = {name for name, fact in infer_shapes(model).items() if fact.dtype in dtypes.NATIVE}
    awaited = plain & {*dag.readers, *dag.outputs}
    unread: dict[NodeId, str] = {}
    # What has been made since the last anchor, and already waits for it.
    waiting: set[str] = set()
    for node in model.graph.nodes:
        reads = dag.reads[node.id]
        if node.id not in copies and node.op not in VIEWS and node.op != "Constant":
            waiting.clear()
        is_loose = node.id in copies and waiting.isdisjoint(reads) and node.op not in VIEWS
        if is_loose and unread and node.input(0) in plain:
            editor.put(_tied(editor, node, list(unread.values()), model.opset))
            editor.commit("anchor", f"{node.label} now waits for the work before it.")
            unread.clear()
            waiting = set(node.outputs)
        elif not waiting.isdisjoint(reads):
            waiting.update(node.outputs)
        if node.op in VIEWS or node.op == "Constant":
            continue
        for earlier in _makers(model, dag, node.id):
            unread.pop(earlier, None)
        if results := [name for name in node.outputs if name in awaited]:
            unread[node.id] = results[0]


def _makers(model: Model, dag: Dag, reader: NodeId) -> list[NodeId]:
    """The nodes whose results this one reads, directly or through views."""
    found = list(dag.predecessors[reader])
    for node in found:  # The list grows as we go.
        if model.nodes[node].op in VIEWS:
            found.extend(dag.predecessors[node])
    return found


def _tied(editor: Editor, copy: Node, results: list[str], opset: int) -> Node:
    flat = editor.constant("anchor_flat", [-1])
    anchors = []
    for name in results:
        row = editor.add("Reshape", "anchor_row", name, flat)
        empty = _none_of(editor, row, opset)
        anchors.append(editor.add("Cast", "anchor", empty, to=dtypes.INT64))
    source = copy.inputs[0]
    own_shape = editor.add("Shape", "anchor_own_shape", source)
    shape = editor.add("Concat", "anchor_shape", own_shape, *anchors, axis=0)
    view = editor.add("Reshape", f"{source}_anchored", source, shape)
    return replace(copy, inputs=(view, *copy.inputs[1:]))


def _none_of(editor: Editor, row: str, opset: int) -> str:
    if opset < _FIRST_SLICE_WITH_INPUTS:
        return editor.add("Slice", "anchor_empty", row, starts=(0,), ends=(0,))
    zero = editor.constant("anchor_zero", [0])
    return editor.add("Slice", "anchor_empty", row, zero, zero)
