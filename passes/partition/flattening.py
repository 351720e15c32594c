"""Passes a tensor of unknown rank between pieces as its elements and its shape.

ONNX demands a rank of every input and output of a model, and those two always have one.
"""

from collections.abc import Mapping

from graphwright.core import dtypes
from graphwright.core.builder import Builder
from graphwright.core.model import Model, Port

_FIRST_OPSET_WITH_ALLOWZERO = 14


def carriers_for(model: Model, ports: Mapping[str, Port]) -> dict[str, tuple[Port, Port]]:
    names, fed = Builder(model).names, {port.name for port in model.graph.inputs}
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
    builder = Builder(piece)
    exact = {"allowzero": 1} if piece.opset >= _FIRST_OPSET_WITH_ALLOWZERO else {}

    def add(op: str, output: str, *inputs: str, **attributes: int) -> None:
        builder.add(op, output, *inputs, **attributes)
        builder.rename_last((output,))

    inputs: list[Port] = []
    for port in graph.inputs:
        inputs += carriers.get(port.name, (port,))
        if port.name in carriers:
            add("Reshape", port.name, *(each.name for each in carriers[port.name]), **exact)
    builder.nodes += graph.nodes
    outputs: list[Port] = []
    for port in graph.outputs:
        outputs += carriers.get(port.name, (port,))
        if port.name in carriers:
            elements, shape = carriers[port.name]
            add("Reshape", elements.name, port.name, builder.constant("flat", [-1]))
            add("Shape", shape.name, port.name)
            if port.name in returned:
                outputs.append(returned[port.name])
    return builder.model(inputs=tuple(inputs), outputs=tuple(outputs))
