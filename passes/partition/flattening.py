"""Passes a tensor of unknown rank between pieces as its elements and its shape.

ONNX demands a rank of every input and output of a model, and those two always have one.
"""

from collections.abc import Mapping

from graphwright.core import dtypes
from graphwright.core.editor import Editor
from graphwright.core.model import Model, Port
from graphwright.core.names import Namer

_FIRST_OPSET_WITH_ALLOWZERO = 14


def carriers_for(model: Model, ports: Mapping[str, Port]) -> dict[str, tuple[Port, Port]]:
    names, fed = Namer(model.defined_names()), {port.name for port in model.graph.inputs}
    return {
        name: (
            Port.of(names.fresh(f"{name}.elements"), port.dtype, (None,)),
            Port.of(names.fresh(f"{name}.shape"), dtypes.INT64, (None,)),
        )
        for name, port in ports.items()
        if port.dtype and port.shape is None and name not in fed
    }


def with_carriers(
    piece: Model, carriers: Mapping[str, tuple[Port, Port]], returned: Mapping[str, Port]
) -> Model:
    """`returned` are the whole model's outputs, which a piece must still give as they are."""
    graph = piece.graph
    if carriers.keys().isdisjoint(port.name for port in (*graph.inputs, *graph.outputs)):
        return piece
    editor = Editor(piece)
    exact = {"allowzero": 1} if piece.opset >= _FIRST_OPSET_WITH_ALLOWZERO else {}
    inputs: list[Port] = []
    for port in graph.inputs:
        inputs += carriers.get(port.name, (port,))
        if port.name in carriers:
            parts = (each.name for each in carriers[port.name])
            editor.add("Reshape", (port.name,), *parts, **exact)
    outputs: list[Port] = []
    for port in graph.outputs:
        outputs += carriers.get(port.name, (port,))
        if port.name in carriers:
            elements, shape = carriers[port.name]
            editor.add("Reshape", (elements.name,), port.name, editor.constant("flat", [-1]))
            editor.add("Shape", (shape.name,), port.name)
            if port.name in returned:
                outputs.append(returned[port.name])
    editor.set_interface(inputs=tuple(inputs), outputs=tuple(outputs))
    editor.commit("flatten", "A tensor of unknown rank passes as its elements and its shape.")
    return editor.model()
