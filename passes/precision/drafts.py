"""The nodes and weights of a piece while it is being written."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.names import Namer
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.passes.precision.stored import Axes


class PieceDraft:
    """Stands in for one node. Its own names are provisional: the stitcher gives the final ones."""

    def __init__(self, stitcher: Stitcher, node: Node) -> None:
        self.node, self._stitcher = node, stitcher
        self._names = Namer((*node.inputs, *node.outputs))
        self._nodes: list[Node] = []
        self._weights: dict[str, Tensor] = {}

    def store(self, wanted_name: str, values: Any, dtype: int = dtypes.FLOAT) -> str:
        name = self._names.fresh(wanted_name)
        self._weights[name] = values if isinstance(values, Tensor) else Tensor.of(values, dtype)
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_several(op, 1, *inputs, **attributes)[0]

    def add_several(self, op: str, count: int, *inputs: str, **attributes: Any) -> tuple[str, ...]:
        outputs = tuple(self._names.fresh(f"{self.node.output}_{op}") for _ in range(count))
        self._nodes.append(Node(-1, op, inputs, outputs, attributes))
        return outputs

    def cast(self, name: str, source: int, to: int) -> str:
        return name if source == to else self.add("Cast", name, to=to)

    def turned(self, name: str, layout: Axes, wanted: Axes) -> str:
        """A stored weight with its axes in another order. Runtimes fold this as they load."""
        if layout == wanted:
            return name
        return self.add("Transpose", name, perm=tuple(np.argsort(layout)[list(wanted)].tolist()))

    def repeat(self, inputs: Iterable[str], renamed: Iterable[int] = ()) -> tuple[str, ...]:
        """The node itself on other inputs, with new names for the outputs at these places."""
        outputs = list(self.node.outputs)
        for place in renamed:
            outputs[place] = self._names.fresh(f"{outputs[place]}_low")
        self._nodes.append(replace(self.node, inputs=tuple(inputs), outputs=tuple(outputs)))
        return tuple(outputs)

    def deliver(self, place: int = 0) -> None:
        """The result of the last node becomes that output of the node that is replaced."""
        self._nodes[-1] = replace(self._nodes[-1], outputs=(self.node.outputs[place],))

    def piece(self) -> LoweredUnit:
        return self._stitcher.adopt((self.node,), self._nodes, self._weights)
