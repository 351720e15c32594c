"""Replaces each group by a call to a local function that holds its nodes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from graphwright.analysis.partition.layout import Layout
from graphwright.analysis.partition.scope import Group
from graphwright.analysis.partition.traffic import Boundary, runnable_boundaries
from graphwright.core.model import DOMAIN_MARK, MAIN, FunctionKey, Graph, GraphId, Model, Node, Port
from graphwright.core.names import Namer
from graphwright.core.order import nested_graphs, running_order
from graphwright.passes.partition.ports import declare_tensors

DOMAIN = "graphwright.partition"
_FIRST_IR_WITH_FUNCTIONS = 8


def wrap_groups(model: Model, layouts: Mapping[GraphId, Layout]) -> Model:
    """Weights are passed as arguments, and a tensor that leaves a group keeps its name."""
    layouts = {graph: layout for graph, layout in layouts.items() if _can_call(model, graph)}
    if not any(layout.groups for layout in layouts.values()):
        return model
    wrapper = _Wrapper(model)
    for graph, layout in layouts.items():
        wrapper.wrap(graph, layout)
    wrapper.graphs[MAIN] = _with_types_of_calls(wrapper.graphs[MAIN], model)
    return model.changed(
        graphs=wrapper.graphs,
        opsets={**model.opsets, DOMAIN: 1},
        ir_version=max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS),
        next_id=next(wrapper.ids),
        spellings=wrapper.spellings,
    )


def _can_call(model: Model, graph: GraphId) -> bool:
    """ONNX Runtime turns a SequenceMap into a Loop, in which it no longer finds local functions."""
    while owner := model.owners.get(graph):
        if owner.op == "SequenceMap":
            return False
        graph = owner.graph
    return True


def _with_types_of_calls(main: Graph, original: Model) -> Graph:
    """ONNX's checker forgives untyped tensors after a custom operator, but not after a call."""
    nodes = original.nodes.values()
    if all(node.is_standard or original.function_called_by(node) for node in nodes):
        return main
    declared = {*main.value_info, *(port.name for port in main.outputs)}
    results = [name for node in main.nodes if node.domain == DOMAIN for name in node.outputs]
    ports = declare_tensors(original, (name for name in results if name not in declared))
    types = {name: Port.of(name, port.dtype, None) for name, port in ports.items() if port.dtype}
    return replace(main, value_info={**main.value_info, **types})


class _Wrapper:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.graphs = dict(model.graphs)
        self.spellings = dict(model.spellings)
        self.ids = count(model.next_id)
        self._tensors = Namer(name for g in model.graphs.values() for name in g.defined_names())
        self._operators = Namer(key.op for key in model.functions)
        self._numbers = count()

    def wrap(self, graph_id: GraphId, layout: Layout) -> None:
        graph = self.graphs[graph_id]
        calls = {
            group[-1]: self._call(graph_id, group, boundary, layout.noun)
            for group, boundary in zip(
                layout.groups, runnable_boundaries(layout.dag, layout.groups), strict=True
            )
        }
        nodes = [
            calls.get(node.id, node)
            for node in graph.nodes
            if node.id in calls or node.id not in layout.group_of
        ]
        hidden = {name for node in layout.group_of for name in layout.dag.writes[node]}
        hidden.difference_update(name for call in calls.values() for name in call.outputs)
        # No member's place need suit the whole group, so the graph is sorted again.
        self.graphs[graph_id] = graph.with_nodes(
            running_order(nodes, self.graphs),
            value_info={n: port for n, port in graph.value_info.items() if n not in hidden},
        )

    def _call(self, graph_id: GraphId, group: Group, boundary: Boundary, noun: str) -> Node:
        op = self._operators.fresh(f"{DOMAIN}{DOMAIN_MARK}{noun.title()}{next(self._numbers)}")
        call = Node(next(self.ids), op, boundary.inputs, boundary.outputs, graph=graph_id)
        formal = {name: self._formal(name) for name in (*boundary.inputs, *boundary.outputs)}
        function_id = next(self.ids)
        members = [self._model.nodes[node] for node in group]
        for member in members:
            for body in nested_graphs(member, self.graphs) if member.attributes else ():
                self.graphs[body.id] = body.with_nodes(
                    tuple(_renamed(node, formal, body.id) for node in body.nodes),
                    outputs=tuple(
                        replace(p, name=formal.get(p.name, p.name)) for p in body.outputs
                    ),
                    value_info={n: p for n, p in body.value_info.items() if n not in formal},
                )
        self.graphs[function_id] = Graph(
            id=function_id,
            name=call.op_type,
            inputs=tuple(Port(formal[name]) for name in boundary.inputs),
            outputs=tuple(Port(formal[name]) for name in boundary.outputs),
            nodes=tuple(_renamed(member, formal, function_id) for member in members),
            function=FunctionKey(op),
            opsets=self._model.opsets,
        )
        return replace(call, name=call.op_type.lower())

    def _formal(self, name: str) -> str:
        """Names are unique in memory. In the file a function has a scope, and the usual names."""
        fresh = self._tensors.fresh(name)
        self.spellings[fresh] = self.spellings.get(name, name)
        return fresh


def _renamed(node: Node, names: Mapping[str, str], graph: GraphId) -> Node:
    inputs = tuple(names.get(name, name) for name in node.inputs)
    outputs = tuple(names.get(name, name) for name in node.outputs)
    return replace(node, inputs=inputs, outputs=outputs, graph=graph)
