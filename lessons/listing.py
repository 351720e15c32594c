"""A graph as lines of a program, since a box on the canvas shows no attributes or constants."""

from collections.abc import Sequence

import numpy as np

from graphwright.core.model import Model, Node, NodeId
from graphwright.core.names import shortened
from graphwright.views.animation import Table
from graphwright.views.text import visible

_MOST_LINES = 12
_MOST_OPERANDS = 8
_NAME_LIMIT = 30


def short_name(name: str) -> str:
    """Exporters' names are long paths, whose ends tell them apart."""
    return shortened(visible(name.removesuffix("_output_0")), _NAME_LIMIT)


def spelt(model: Model, node: Node) -> str:
    """As "y = Softmax<axis=0>(x)". A constant that is one number stands there as that number."""

    def operand(name: str) -> str:
        constant = model.constants.get(name)
        is_number = constant is not None and constant.shape == ()
        return str(constant.numpy()[()]) if constant and is_number else short_name(name)

    def setting(value: object) -> str:
        """ONNX stores floats in 32 bits, where 1e-05 would print as 9.999999747378752e-06."""
        return visible(str(np.float32(value) if isinstance(value, float) else value), _NAME_LIMIT)

    operands = [operand(name) for name in node.inputs[:_MOST_OPERANDS]]
    if node.inputs[_MOST_OPERANDS:]:
        operands.append("…")
    settings = ", ".join(
        f"{key}={setting(value)}"
        for key, value in node.attributes.items()
        if isinstance(value, int | float | str | tuple)
    )
    operator = f"{node.op_type}<{settings}>" if settings else node.op_type
    return f"{', '.join(map(short_name, node.outputs))} = {operator}({', '.join(operands)})"


def nodes_around(model: Model, places: Sequence[NodeId]) -> Sequence[Node]:
    """A few nodes in running order: all of a small graph, and else those near the first place."""
    nodes = [node for node in model.graph.nodes if node.op != "Constant"]
    middle = next((index for index, node in enumerate(nodes) if node.id in places), 0)
    start = max(0, min(middle - _MOST_LINES // 2, len(nodes) - _MOST_LINES))
    return nodes[start : start + _MOST_LINES]


def listing(model: Model, nodes: Sequence[Node]) -> Table:
    return Table(("The program",), [(spelt(model, node),) for node in nodes])
