"""Adds nodes to a model's main graph, with ids and tensor names that are not taken yet."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from graphwright.core import dtypes
from graphwright.core.model import Model, Node
from graphwright.core.names import Namer
from graphwright.core.tensor import Tensor


class Builder:
    """`nodes` is the new running order. It starts empty; put the model's own nodes in it too."""

    def __init__(self, model: Model) -> None:
        self._model, self._next_id = model, model.next_id
        self._constants: dict[bytes, str] = {}
        self.names = Namer(
            name for graph in model.graphs.values() for name in graph.defined_names()
        )
        self.nodes: list[Node] = []
        self.initializers = dict(model.graph.initializers)

    def add(self, op: str, wanted_name: str, *inputs: str, **attributes: Any) -> str:
        """Append a node with one output, and return the name that this got."""
        output = self.names.fresh(wanted_name)
        self.nodes.append(Node(self._next_id, op, inputs, (output,), attributes))
        self._next_id += 1
        return output

    def rename_last(self, outputs: tuple[str, ...]) -> None:
        """Let the newest node write the outputs of the one that it stands in for."""
        self.nodes[-1] = replace(self.nodes[-1], outputs=outputs)

    def constant(self, wanted_name: str, values: ArrayLike, dtype: int = dtypes.INT64) -> str:
        tensor = Tensor.of(values, dtype)
        if tensor.digest not in self._constants:
            self._constants[tensor.digest] = self.names.fresh(wanted_name)
            self.initializers[self._constants[tensor.digest]] = tensor
        return self._constants[tensor.digest]

    def model(self, **graph_changes: Any) -> Model:
        graph = self._model.graph.with_nodes(
            tuple(self.nodes), initializers=self.initializers, **graph_changes
        )
        return self._model.with_graph(graph, next_id=self._next_id)
