"""Works out what an Inline comes to: a copy of a graph, in the place of the node that ran it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphwright.core.model import Body, Graph, GraphId, Node, Port, RawAttribute
from graphwright.core.operators import is_too_new, schema_of
from graphwright.core.shapes.fact import Fact
from graphwright.passes.rewrite.draft import Draft
from graphwright.passes.rewrite.proposal import Decline, Inline


def draft_inlining(draft: Draft, proposal: Inline) -> None:
    caller, body = proposal.node, proposal.body
    _import_opsets(draft, proposal)
    draft.remove(caller)
    copier = _Copier(draft, proposal)
    copier.names.update((port.name, caller.input(i)) for i, port in enumerate(body.inputs))
    computed = {name for node in body.nodes for name in node.outputs}
    copies = []
    for port, result in zip(body.outputs, caller.outputs, strict=False):
        if not result:
            continue
        if port.name in computed and port.name not in copier.names:
            copier.names[port.name] = result
        else:
            copies.append((port.name, result))
    copier.copy_contents(body, caller.graph, infer=True)
    for source, result in copies:
        inputs = (copier.names.get(source, source),)
        draft.add(Node(draft.new_id(), "Identity", inputs, (result,), graph=caller.graph))
    draft.sweep()


def _import_opsets(draft: Draft, proposal: Inline) -> None:
    """A function names its own operator sets, and its nodes must mean the same outside it."""
    own, outer = proposal.body.opsets, draft.editor.contents.header.opsets
    if own is None or not proposal.graphs:
        return
    for node in (node for graph in proposal.graphs.values() for node in graph.nodes):
        versions = own.get(node.domain, 0), outer.get(node.domain, own.get(node.domain, 0))
        schemas = (schema_of(node.op_type, version, node.domain) for version in versions)
        may_differ = versions[0] != versions[1] and is_too_new(node.op, max(versions))
        if may_differ or len({schema and schema.since_version for schema in schemas}) > 1:
            raise Decline(f"its {node.op_type} is of another opset than the model's")
    if own.keys() - outer.keys():
        draft.header["opsets"] = {**own, **outer}


class _Copier:
    """A function's tensors get new names, since it may be inlined many times. A branch's do not."""

    def __init__(self, draft: Draft, proposal: Inline) -> None:
        self._draft = draft
        self._proposal = proposal
        self._prefix = f"{proposal.node.label[-60:]}/" if proposal.body.function else ""
        self.names: dict[str, str] = {"": ""}

    def copy_contents(self, graph: Graph, into: GraphId, *, infer: bool) -> None:
        """Recurses on the nesting of bodies, which is limited."""
        if graph.sparse_initializers:
            raise Decline("it holds a sparse initializer")
        for name, tensor in graph.initializers.items():
            self._draft.store(self._define(name), tensor, into)
        for node in graph.nodes:
            copy = replace(
                node,
                inputs=tuple(self.names.get(name, name) for name in node.inputs),
                attributes=self._attributes(node.attributes),
                outputs=tuple(map(self._define, node.outputs)),
                id=self._draft.new_id(),
                name=node.name and self._prefix + node.name,
                graph=into,
            )
            self._draft.add(copy, infer=infer and not copy.bodies)
            for name in filter(None, copy.outputs):
                self._draft.learn(name, Fact())

    def _define(self, name: str) -> str:
        if name not in self.names:
            self.names[name] = self._draft.fresh(self._prefix + name) if self._prefix else name
        return self.names[name]

    def _attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        copied = {}
        for key, value in attributes.items():
            if isinstance(value, RawAttribute) and value.refers_to:
                value = self._proposal.attributes.get(value.refers_to)
            elif isinstance(value, Body):
                value = self._body(value)
            elif isinstance(value, tuple) and value and isinstance(value[0], Body):
                value = tuple(map(self._body, value))
            if value is not None:
                copied[key] = value
        return copied

    def _body(self, body: Body) -> Body:
        graph, graph_id = self._proposal.graphs[body.graph], self._draft.new_id()
        inputs = tuple(replace(port, name=self._define(port.name)) for port in graph.inputs)
        for port in inputs:
            self._draft.learn(port.name, Fact(port.dtype))
        self.copy_contents(graph, graph_id, infer=False)
        outputs = tuple(map(self._renamed, graph.outputs))
        declared = {port.name: port for port in map(self._renamed, graph.value_info.values())}
        self._draft.open_graph(
            Graph(
                graph_id, graph.name, inputs, outputs, (), value_info=declared, extras=graph.extras
            )
        )
        return Body(graph_id)

    def _renamed(self, port: Port) -> Port:
        return replace(port, name=self.names.get(port.name, port.name))
