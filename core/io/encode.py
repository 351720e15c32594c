"""A Model into a ModelProto."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
)

from graphwright.core.graph import DOMAIN_MARK, MAIN, Body, Graph, Node, Port, RawAttribute
from graphwright.core.names import Namer
from graphwright.core.tensor import Tensor

if TYPE_CHECKING:
    from graphwright.core.model import Model

StoreTensor = Callable[[Tensor], TensorProto]
"""Decides where a tensor's values go."""


def encode(model: "Model", store: StoreTensor = Tensor.to_proto) -> ModelProto:
    proto = ModelProto.FromString(model.extras)
    proto.ir_version = needed_ir_version(model)
    _add_opsets(proto, model.opsets)
    encoder = _Encoder(model, store, weights_are_inputs=proto.ir_version < 4)
    encoder.graph(model.graph, proto.graph)
    for function in model.functions.values():
        encoder.function(function, proto.functions.add())
    return proto


def encode_node(node: Node) -> NodeProto:
    """One node that has no body."""
    proto = NodeProto(op_type=node.op_type, domain=node.domain)
    proto.input.extend(node.inputs)
    proto.output.extend(node.outputs)
    for name, value in node.attributes.items():
        _set_attribute(proto.attribute.add(name=name), value, Tensor.to_proto)
    return proto


def needed_ir_version(model: "Model") -> int:
    """Version 3 lists every weight as an input, which a body's fixed signature has no room for."""
    for graph in model.graphs.values():
        listed = {port.name for port in graph.ir3_inputs}
        if graph.id != MAIN and graph.initializers.keys() - listed:
            return max(model.ir_version, 4)
    return model.ir_version


def _add_opsets(proto: ModelProto | FunctionProto, opsets: Mapping[str, int]) -> None:
    for domain, version in opsets.items():
        proto.opset_import.add(domain=domain, version=version)


def _restorable_spellings(model: "Model") -> dict[str, str]:
    """The file's own names for renamed tensors, wherever no graph could see two of a name."""
    if not model.spellings:
        return {}
    own: dict[int, Counter[str]] = {}
    nested: dict[int, set[str]] = {graph: set() for graph in model.graphs}
    enclosing: dict[int, list[int]] = {}
    for graph in model.graphs.values():
        own[graph.id] = Counter(model.spellings.get(n, n) for n in set(graph.defined_names()))
        enclosing[graph.id], inner = [], graph.id
        while owner := model.owners.get(inner):
            inner = owner.graph
            enclosing[graph.id].append(inner)
            nested[inner].update(own[graph.id])
    restorable = {}
    for graph in model.graphs.values():
        for name in model.spellings.keys() & graph.defined_names():
            spelling = model.spellings[name]
            outer = any(spelling in own[above] for above in enclosing[graph.id])
            if own[graph.id][spelling] == 1 and not outer and spelling not in nested[graph.id]:
                restorable[name] = spelling
    # A name that stays renamed must not meet a restored one that is spelt the same.
    staying = model.spellings.keys() - restorable.keys()
    return {} if staying & set(restorable.values()) else restorable


class _Encoder:
    def __init__(self, model: "Model", store: StoreTensor, *, weights_are_inputs: bool) -> None:
        self._model = model
        self._store = store
        self._weights_are_inputs = weights_are_inputs
        self._spellings = _restorable_spellings(model)

    def graph(self, graph: Graph, proto: GraphProto) -> None:
        proto.MergeFromString(graph.extras)
        proto.name = graph.name or "graph"
        inputs = _ir3_inputs(graph) if self._weights_are_inputs else graph.inputs
        proto.input.extend(map(self._port, inputs))
        proto.output.extend(map(self._port, graph.outputs))
        for name, tensor in graph.initializers.items():
            proto.initializer.append(self._store(tensor))
            proto.initializer[-1].name = self._spell(name)
        for name, serialized in graph.sparse_initializers.items():
            sparse = proto.sparse_initializer.add()
            sparse.MergeFromString(serialized)
            sparse.values.name = self._spell(name)
        self._contents(graph, graph.nodes, proto)

    def function(self, graph: Graph, proto: FunctionProto) -> None:
        assert graph.function is not None
        proto.MergeFromString(graph.extras)
        proto.domain, _, proto.name = graph.function.op.rpartition(DOMAIN_MARK)
        if graph.function.overload:
            proto.overload = graph.function.overload
        _add_opsets(proto, graph.opsets or {})
        proto.input.extend(self._spell(port.name) for port in graph.inputs)
        proto.output.extend(self._spell(port.name) for port in graph.outputs)
        # A function has no initializers.
        constants = [
            Node(-1, "Constant", (), (n,), {"value": t}) for n, t in graph.initializers.items()
        ]
        self._contents(graph, [*constants, *graph.nodes], proto)

    def _contents(
        self, graph: Graph, nodes: Iterable[Node], proto: GraphProto | FunctionProto
    ) -> None:
        proto.value_info.extend(map(self._port, graph.value_info.values()))
        # ONNX Runtime refuses a graph in which two nodes share a name.
        namer, seen = Namer(node.name for node in graph.nodes), set()
        for node in nodes:
            entry = proto.node.add()
            self._node(node, entry)
            if node.name:
                entry.name = namer.fresh(node.name) if node.name in seen else node.name
                seen.add(node.name)

    def _node(self, node: Node, proto: NodeProto) -> None:
        remarks = {}
        if node.extras:
            proto.MergeFromString(node.extras)
            remarks = {attribute.name: attribute.doc_string for attribute in proto.attribute}
            proto.ClearField("attribute")
        proto.op_type = node.op_type
        if not node.is_standard:
            proto.domain = node.domain
        proto.input.extend(map(self._spell, node.inputs))
        proto.output.extend(map(self._spell, node.outputs))
        for name, value in node.attributes.items():
            attribute = proto.attribute.add(name=name, doc_string=remarks.get(name))
            if isinstance(value, Body):
                attribute.type = AttributeProto.GRAPH
                self.graph(self._model.graphs[value.graph], attribute.g)
            elif isinstance(value, tuple) and value and isinstance(value[0], Body):
                attribute.type = AttributeProto.GRAPHS
                for body in value:
                    self.graph(self._model.graphs[body.graph], attribute.graphs.add())
            else:
                _set_attribute(attribute, value, self._store)

    def _spell(self, name: str) -> str:
        return self._spellings.get(name, name)

    def _port(self, port: Port) -> ValueInfoProto:
        info = port.to_proto()
        info.name = self._spell(port.name)
        return info


def _ir3_inputs(graph: Graph) -> list[Port]:
    """The fed inputs and every weight, in the order of the original file where it had them."""
    fed = {port.name: port for port in graph.inputs}
    listed = {p.name: p for p in graph.ir3_inputs if p.name in fed or p.name in graph.initializers}
    listed.update(fed)
    for name, tensor in graph.initializers.items():
        listed.setdefault(name, Port.of(name, tensor.dtype, tensor.shape))
    return list(listed.values())


def _set_attribute(proto: AttributeProto, value: Any, store: StoreTensor) -> None:
    match value:
        case int():
            proto.type, proto.i = AttributeProto.INT, int(value)
        case float():
            proto.type, proto.f = AttributeProto.FLOAT, value
        case str():
            proto.type, proto.s = AttributeProto.STRING, value.encode(errors="surrogateescape")
        case Tensor():
            proto.type = AttributeProto.TENSOR
            proto.t.CopyFrom(store(value))
        case RawAttribute():
            name = proto.name
            proto.MergeFromString(value.proto)
            proto.name = name
        case () | (int(), *_):
            proto.type = AttributeProto.INTS
            proto.ints.extend(value)
        case (float(), *_):
            proto.type = AttributeProto.FLOATS
            proto.floats.extend(value)
        case (str(), *_):
            proto.type = AttributeProto.STRINGS
            proto.strings.extend(text.encode(errors="surrogateescape") for text in value)
        case _:
            raise TypeError(f"the attribute {proto.name!r} cannot hold a {type(value).__name__}")
