"""Declares the tensors at which a model is cut."""

from collections.abc import Mapping
from functools import cached_property

import onnx

from graphwright.core.errors import InputError
from graphwright.core.io.encode import encode
from graphwright.core.model import Model, Port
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
        if fact.dtype:
            return Port.of(name, fact.dtype, None)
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


def _declared(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return dim.atom.text if dim.atom and dim.atom.kind == "input" else None


def _without_weights(tensor: Tensor) -> onnx.TensorProto:
    return tensor.to_proto() if tensor.size <= MAX_VALUES else tensor.header()


def _without_sizes(port: Port) -> Port:
    """ONNX believes the sizes that a file declares, and those are often stale."""
    return port if port.shape is None else port.with_shape((None,) * len(port.shape))
