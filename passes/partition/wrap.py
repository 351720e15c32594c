"""Replaces each group by a call to a local function that holds its nodes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.scope import Group
from graphwright.analysis.partition.traffic import Boundary, runnable_boundaries
from graphwright.core.editor import Editor
from graphwright.core.model import DOMAIN_MARK, FunctionKey, Graph, GraphId, Model, Node, Port
from graphwright.core.names import Namer
from graphwright.core.order import nested_graphs
from graphwright.core.units import counted
from graphwright.passes.partition.ports import declare_tensors

DOMAIN = "graphwright.partition"
_FIRST_IR_WITH_FUNCTIONS = 8


def wrap_groups(editor: Editor, layouts: Mapping[GraphId, Partitioning]) -> None:
    """Weights are passed as arguments, and a tensor that leaves a group keeps its name."""
    model = editor.model()
    layouts = {graph: layout for graph, layout in layouts.items() if _can_call(model, graph)}
    if not any(layout.groups for layout in layouts.values()):
        return
    version = max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS)
    editor.set_header(opsets={**model.opsets, DOMAIN: 1}, ir_version=version)
    wrapper = _Wrapper(editor)
    for graph, layout in layouts.items():
        boundaries = runnable_boundaries(layout.dag, layout.groups)
        for group, boundary in zip(layout.groups, boundaries, strict=True):
            wrapper.wrap(graph, group, boundary, layout.noun)
    editor.set_header(spellings=wrapper.spellings)
    _declare_types_of_calls(editor, model)
    editor.commit("finish-functions", "Inside each function, tensors get their usual names back.")


def _can_call(model: Model, graph: GraphId) -> bool:
    """ONNX Runtime turns a SequenceMap into a Loop, in which it no longer finds local functions."""
    while owner := model.owners.get(graph):
        if owner.op == "SequenceMap":
            return False
        graph = owner.graph
    return True


def _declare_types_of_calls(editor: Editor, original: Model) -> None:
    """ONNX's checker forgives untyped tensors after a custom operator, but not after a call."""
    nodes = original.nodes.values()
    if all(node.is_standard or original.function_called_by(node) for node in nodes):
        return
    main = editor.model().graph
    declared = {*main.value_info, *(port.name for port in main.outputs)}
    results = [name for node in main.nodes if node.domain == DOMAIN for name in node.outputs]
    ports = declare_tensors(original, (name for name in results if name not in declared))
    types = {name: Port.of(name, port.dtype, None) for name, port in ports.items() if port.dtype}
    editor.set_interface(value_info={**main.value_info, **types})


class _Wrapper:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._model = editor, editor.model()
        self.spellings = dict(self._model.spellings)
        self._operators = Namer(key.op for key in self._model.functions)
        self._numbers = count()

    def wrap(self, graph_id: GraphId, group: Group, boundary: Boundary, noun: str) -> None:
        editor, nodes = self._editor, self._editor.contents.nodes
        name = f"{noun.title()}{next(self._numbers)}"
        op = self._operators.fresh(f"{DOMAIN}{DOMAIN_MARK}{name}")
        call = Node(editor.new_id(), op, boundary.inputs, boundary.outputs, graph=graph_id)
        editor.put(replace(call, name=call.op_type.lower()), made_from=group[-1])
        formal = {name: self._formal(name) for name in (*boundary.inputs, *boundary.outputs)}
        function = Graph(
            id=editor.new_id(),
            name=call.op_type,
            inputs=tuple(Port(formal[name]) for name in boundary.inputs),
            outputs=tuple(Port(formal[name]) for name in boundary.outputs),
            nodes=(),
            function=FunctionKey(op),
            opsets=self._model.opsets,
        )
        editor.put_frame(function)
        for member in map(nodes.__getitem__, group):
            editor.put(replace(member.renamed(formal), graph=function.id))
            for body in nested_graphs(member, editor.model().graphs) if member.bodies else ():
                self._rename_in(body, formal)
        why = f"The {counted(len(group), 'node')} of this {noun} move into the function {name}."
        editor.commit("wrap", why)

    def _rename_in(self, body: Graph, formal: Mapping[str, str]) -> None:
        for node in body.nodes:
            self._editor.put(replace(node.renamed(formal), graph=body.id))
        outputs = tuple(replace(p, name=formal.get(p.name, p.name)) for p in body.outputs)
        declared = {name: port for name, port in body.value_info.items() if name not in formal}
        self._editor.put_frame(replace(body, outputs=outputs, value_info=declared))

    def _formal(self, name: str) -> str:
        """Names are unique in memory. In the file a function has a scope, and the usual names."""
        fresh = self._editor.names.fresh(name)
        self.spellings[fresh] = self.spellings.get(name, name)
        return fresh
