"""Declares the tensors at which a model is cut."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import onnx

from graphwright.core.errors import InputError
from graphwright.core.io.encode import encode
from graphwright.core.model import Model, Node, Port
from graphwright.core.operators import schema_of
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.fact import MAX_VALUES
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.tensor import Tensor


class PortMaker:
    """Only what holds for every input is declared, so a piece takes whatever the model took."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._facts = infer_shapes(model)
        self._interface = {port.name: port for port in (*model.graph.outputs, *model.graph.inputs)}

    def port(self, name: str) -> Port:
        fact = self._facts[name]
        if name in self._interface:
            return self._interface[name]
        if fact.dtype and fact.shape is not None:
            return Port.of(name, fact.dtype, tuple(map(_declared, fact.shape)))
        if name in self._inferred_by_onnx:
            return self._inferred_by_onnx[name]
        if dtype := fact.dtype or self._implied_types.get(name):
            return Port.of(name, dtype, None)
        raise InputError(
            f"cannot cut the model at {name!r}, whose type is unknown; declare it in value_info"
        )

    @cached_property
    def _inferred_by_onnx(self) -> Mapping[str, Port]:
        """ONNX also follows sequences, optionals, loops and function calls, which we do not."""
        inferred = onnx.shape_inference.infer_shapes(encode(self._model, _without_weights))
        typed = (info for info in inferred.graph.value_info if info.type.WhichOneof("value"))
        ports = (Port.from_proto(info) for info in typed)
        return {port.name: _without_sizes(port) for port in ports}

    @cached_property
    def _implied_types(self) -> Mapping[str, int]:
        """What a custom operator returns may follow from its readers, as a Relu keeps its type."""
        alike: dict[str, set[str]] = {}
        for node in self._model.graph.nodes:
            for first, *others in _of_one_type(node, self._model.opset):
                alike.setdefault(first, set()).update(others)
                for name in others:
                    alike.setdefault(name, set()).add(first)
        types = {name: self._facts[name].dtype for name in alike if self._facts[name].dtype}
        pending = list(types)
        for name in pending:  # The list grows as we go.
            untyped = alike[name].difference(types)
            types.update(dict.fromkeys(untyped, types[name]))
            pending += untyped
        return types


def _of_one_type(node: Node, opset: int) -> Iterable[list[str]]:
    """The node's tensors, grouped by the type variable that its schema gives them."""
    schema = schema_of(node.op, opset) if node.is_standard and not node.bodies else None
    if schema is None:
        return ()
    by_variable: dict[str, list[str]] = {}
    for names, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for name, formal in zip(names, formals, strict=False):
            if name:
                by_variable.setdefault(formal.type_str, []).append(name)
    return by_variable.values()


def _declared(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return dim.atom.text if dim.atom and dim.atom.kind == "input" else None


def _without_weights(tensor: Tensor) -> onnx.TensorProto:
    return tensor.to_proto() if tensor.size <= MAX_VALUES else tensor.header()


def _without_sizes(port: Port) -> Port:
    """ONNX believes the sizes that a file declares, and those are often stale."""
    return port if port.shape is None else port.with_shape((None,) * len(port.shape))
