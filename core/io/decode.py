"""A ModelProto into a Model, refusing what could never run."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from graphwright.core.errors import InputError
from graphwright.core.io.sanity import require_sane
from graphwright.core.io.weights import WeightFinder
from graphwright.core.limits import MAX_NESTING, MAX_NODES, MAX_RANK
from graphwright.core.model import (
    DOMAIN_MARK,
    MAIN,
    Body,
    FunctionKey,
    Graph,
    GraphId,
    Model,
    Node,
    Port,
    RawAttribute,
)
from graphwright.core.names import Namer
from graphwright.core.order import running_order
from graphwright.core.remarks import readable
from graphwright.core.storage import SourceFile

Scope = ChainMap[str, str]
"""From a name in the file to its unique name, innermost graph first."""


def decode(
    proto: ModelProto,
    name: str = "model",
    file: SourceFile | None = None,
    fetch: Callable[[str], object] | None = None,
) -> Model:
    """Takes `proto` apart, so pass a copy of one that is still needed."""
    if not proto.HasField("graph"):
        raise InputError("it is not an ONNX model: it has no graph")
    if not all(output.name for output in proto.graph.output):
        raise InputError("one of its outputs has no name")
    weights = WeightFinder(file, fetch)
    decoder = _Decoder(proto, weights)
    decoder.graph(proto.graph, MAIN, ChainMap())
    for function in proto.functions:
        decoder.function(function)
    # Operator sets were optional before IR version 3.
    opsets = _opsets(proto.opset_import) or ({"": 1} if 0 < proto.ir_version < 3 else {})
    if not opsets:
        raise InputError("it names no operator set, so it may be cut short")
    ir_version = proto.ir_version
    model = Model(
        graphs=dict(sorted(decoder.graphs.items())),
        opsets=opsets,
        ir_version=ir_version,
        next_id=max(next(decoder.node_ids), next(decoder.graph_ids)),
        name=name,
        extras=decoder.remainder(proto, "graph", "functions", "opset_import", "ir_version"),
        spellings=decoder.spellings,
        has_external_data=bool(weights.data_files),
        files=(file, *weights.data_files.values()) if file else (),
        is_as_loaded=file is not None,
    )
    require_sane(model)
    return model


def function_defaults(function: Graph) -> dict[str, Any]:
    """The attributes that a function's callers may leave out."""
    decoder = _Decoder(ModelProto(), WeightFinder(None, None))
    defaults = FunctionProto.FromString(function.extras).attribute_proto
    if any(attribute.HasField("g") or attribute.graphs for attribute in defaults):
        raise ValueError("a default attribute holds a graph")
    return {attribute.name: decoder.attribute(attribute, ChainMap()) for attribute in defaults}


def _domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {_domain(_text(entry.domain)): entry.version for entry in imports}
    for version in opsets.values():
        if not 0 <= version < 1 << 31:  # Runtimes hold it in 32 bits.
            raise InputError(f"it names the impossible opset {version}")
    return opsets


def _text(value: str | bytes) -> str:
    """Protobuf hands over bytes where a name is not UTF-8."""
    if isinstance(value, bytes):
        raise InputError(f"the name {value[:40]!r} is not valid text, so the file is damaged")
    return value


class _Decoder:
    def __init__(self, proto: ModelProto, weights: WeightFinder) -> None:
        self._weights = weights
        self._weights_are_inputs = proto.ir_version < 4
        self._overridden = {f.name for f in proto.functions if not _domain(f.domain)}
        self._namer = Namer()
        self._node_total = 0
        self.node_ids = count()
        self.graph_ids = count(MAIN + 1)
        self.graphs: dict[GraphId, Graph] = {}
        self.spellings: dict[str, str] = {}

    def remainder(self, proto: Any, *read_fields: str) -> bytes:
        for field in read_fields:
            proto.ClearField(field)
        if not proto.ByteSize():
            return b""
        self._weights.embed(proto)
        return bytes(proto.SerializeToString())

    def graph(self, proto: GraphProto, graph_id: GraphId, outer: Scope) -> None:
        if len(outer.maps) > MAX_NESTING + 1:
            raise InputError(f"its bodies are nested more than {MAX_NESTING} levels deep")
        stored = [t.name for t in proto.initializer]
        stored += [t.values.name for t in proto.sparse_initializer]
        has_default = set(stored)
        fed = [info.name for info in proto.input if info.name not in has_default]
        scope = self._open_scope(outer, [*fed, *stored], proto.node)
        listed = self._ports(proto.input, scope)
        inputs = listed
        if self._weights_are_inputs:
            inputs = self._ports((i for i in proto.input if i.name not in has_default), scope)
        graph = Graph(
            id=graph_id,
            name=_text(proto.name),
            inputs=inputs,
            outputs=self._ports(proto.output, scope),
            nodes=self._nodes(proto.node, graph_id, scope),
            initializers={
                scope[t.name]: self._weights.tensor(t, keep_name=False) for t in proto.initializer
            },
            sparse_initializers={
                scope[t.values.name]: self.remainder(t) for t in proto.sparse_initializer
            },
            value_info=self._value_info(proto.value_info, scope),
            ir3_inputs=listed if self._weights_are_inputs else (),
        )
        read = (
            "name",
            "input",
            "output",
            "node",
            "initializer",
            "sparse_initializer",
            "value_info",
        )
        self._close(graph, self.remainder(proto, *read))

    def function(self, proto: FunctionProto) -> None:
        graph_id = next(self.graph_ids)
        scope = self._open_scope(ChainMap(), proto.input, proto.node)
        op = _domain(_text(proto.domain)) + DOMAIN_MARK + _text(proto.name)
        graph = Graph(
            id=graph_id,
            name=proto.name,
            inputs=tuple(map(Port, _resolve(proto.input, scope))),
            outputs=tuple(map(Port, _resolve(proto.output, scope))),
            nodes=self._nodes(proto.node, graph_id, scope),
            value_info=self._value_info(proto.value_info, scope),
            function=FunctionKey(op, _text(proto.overload)),
            opsets=_opsets(proto.opset_import),
        )
        read = ("name", "domain", "overload", "input", "output", "node", "value_info")
        self._close(graph, self.remainder(proto, *read, "opset_import"))

    def _open_scope(self, outer: Scope, given: Iterable[str], nodes: Any) -> Scope:
        self._node_total += len(nodes)
        if self._node_total > MAX_NODES:
            raise InputError(f"it has more than the limit of {MAX_NODES:,} nodes")
        local = {"": ""}
        for name in [*given, *(output for node in nodes for output in node.output if output)]:
            if name in local:
                raise InputError(f"the tensor name {name!r} is empty or defined twice")
            local[name] = unique = self._namer.fresh(_text(name))
            if unique != name:
                self.spellings[unique] = name
        return outer.new_child(local)

    def _close(self, graph: Graph, extras: bytes) -> None:
        ordered = running_order(graph.nodes, self.graphs)
        listed = None if ordered == graph.nodes else tuple(node.id for node in graph.nodes)
        self.graphs[graph.id] = replace(graph, nodes=ordered, file_order=listed, extras=extras)

    def _ports(self, infos: Iterable[onnx.ValueInfoProto], scope: Scope) -> tuple[Port, ...]:
        ports = tuple(Port.from_proto(info, *_resolve([info.name], scope)) for info in infos)
        for port in ports:
            if len(port.shape or ()) > MAX_RANK:
                raise InputError(f"{port.name!r} has more than the limit of {MAX_RANK} axes")
            for dim in port.shape or ():
                _text(dim or "")  # type: ignore[arg-type]
        return ports

    def _value_info(self, infos: Iterable[onnx.ValueInfoProto], scope: Scope) -> dict[str, Port]:
        ports = self._ports((info for info in infos if info.name and info.name in scope), scope)
        return {port.name: port for port in ports}

    def _nodes(self, protos: Any, graph_id: GraphId, scope: Scope) -> tuple[Node, ...]:
        # Ids are drawn before any body's, so that a main-graph node's id is its index in the file.
        ids = [next(self.node_ids) for _ in protos]
        return tuple(
            self._node(proto, node_id, graph_id, scope)
            for proto, node_id in zip(protos, ids, strict=True)
        )

    def _node(self, proto: NodeProto, node_id: int, graph_id: GraphId, scope: Scope) -> Node:
        op, domain = _text(proto.op_type), _domain(_text(proto.domain))
        if not op:
            raise InputError(f"the node {proto.name or node_id!r} names no operator")
        if domain or op in self._overridden:
            op = domain + DOMAIN_MARK + op
        inputs, outputs = _resolve(proto.input, scope), _resolve(proto.output, scope)
        name = _text(proto.name)
        attributes = {_text(a.name): self.attribute(a, scope) for a in proto.attribute}
        remarks = [(a.name, readable(a.doc_string)) for a in proto.attribute if a.doc_string]
        proto.ClearField("attribute")
        for attribute, remark in remarks:
            proto.attribute.add(name=attribute, doc_string=remark)
        extras = self.remainder(proto, "op_type", "domain", "input", "output", "name")
        return Node(node_id, op, inputs, outputs, attributes, name, graph_id, extras)

    def attribute(self, proto: AttributeProto, scope: Scope) -> Any:
        if not _text(proto.ref_attr_name):
            match proto.type:
                case AttributeProto.INT:
                    return proto.i
                case AttributeProto.INTS:
                    return tuple(proto.ints)
                case AttributeProto.FLOAT:
                    return proto.f
                case AttributeProto.FLOATS if proto.floats:
                    return tuple(proto.floats)
                case AttributeProto.STRING:
                    return proto.s.decode(errors="surrogateescape")
                case AttributeProto.STRINGS if proto.strings:
                    return tuple(s.decode(errors="surrogateescape") for s in proto.strings)
                case AttributeProto.TENSOR:
                    return self._weights.tensor(proto.t, keep_name=True)
                case AttributeProto.GRAPH:
                    return self._body(proto.g, scope)
                case AttributeProto.GRAPHS if proto.graphs:
                    return tuple(self._body(graph, scope) for graph in proto.graphs)
        return RawAttribute(self.remainder(proto), proto.ref_attr_name)

    def _body(self, proto: GraphProto, scope: Scope) -> Body:
        body = Body(next(self.graph_ids))
        self.graph(proto, body.graph, scope)
        return body


def _resolve(names: Iterable[str], scope: Scope) -> tuple[str, ...]:
    local = scope.maps[0]
    try:
        return tuple([local[name] if name in local else scope[name] for name in names])
    except KeyError as error:
        raise InputError(f"the tensor {error.args[0]!r} is read, but nothing produces it") from None
