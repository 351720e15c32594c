"""Finds one small graph in a model, and describes another to take its place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.core.model import Model, Node
from graphwright.core.operators import COMMUTATIVE, default_attributes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op
from graphwright.passes.rewrite.view import GraphView

Pairs = tuple[tuple[str, str], ...]
"""Tensors of the pattern, each with the tensor of the model that it would have to be."""


@dataclass(frozen=True)
class Pattern:
    """Two graphs with one signature. An input stands for any tensor of its type."""

    before: Model
    after: Model

    @property
    def root(self) -> Node:
        return self._producer(self.before.graph.outputs[0].name)

    def propose(self, node: Node, graph: GraphView) -> Proposal:
        result = self.before.graph.outputs[0].name
        index = self.root.outputs.index(result)
        bound = self._match(result, node.outputs[index], graph) if node.outputs[index:] else None
        if bound is None:
            return None
        made = (name for inner in self.before.graph.nodes for name in inner.outputs)
        computed = (name for name in made if name in bound and name not in self.before.constants)
        matched = filter(None, (graph.producer(bound[name]) for name in computed))
        return Replace(bound[result], by=self._replacement(bound), absorbing=matched)

    def _match(self, result: str, actual: str, graph: GraphView) -> dict[str, str] | None:
        """Walk up from the result, and go back where operands may come in either order."""
        attempts: list[tuple[Pairs, dict[str, str]]] = [(((result, actual),), {})]
        while attempts:
            pairs, bound = attempts.pop()
            if not pairs:
                return bound
            (wanted, found), rest = pairs[0], pairs[1:]
            # A constant is known by its value, so it may be another tensor each time.
            if wanted not in bound or wanted in self.before.constants:
                for more in self._ways(wanted, found, graph):
                    attempts.append((more + rest, {**bound, wanted: found}))
            elif bound[wanted] == found:
                attempts.append((rest, bound))
        return None

    def _ways(self, wanted: str, found: str, graph: GraphView) -> Iterator[Pairs]:
        """For each way in which `found` could be `wanted`, what must then match as well."""
        types = {port.name: port.dtype for port in self.before.graph.inputs}
        if not wanted or not found:
            if wanted == found:
                yield ()
        elif wanted in types:
            if graph.dtype(found) == types[wanted]:
                yield ()
        elif wanted in self.before.constants:
            if _is_same_constant(self.before.constants[wanted], graph.constant(found)):
                yield ()
        else:
            yield from self._ways_of_node(wanted, found, graph)

    def _ways_of_node(self, wanted: str, found: str, graph: GraphView) -> Iterator[Pairs]:
        inner = self._producer(wanted)
        node = graph.producer(found, inner.op)
        if (
            node is None
            or (len(node.inputs), len(node.outputs)) != (len(inner.inputs), len(inner.outputs))
            or node.outputs.index(found) != inner.outputs.index(wanted)
            or _settings(node, graph.opset) != _settings(inner, self.before.opset)
        ):
            return
        # The last way is tried first.
        if node.op in COMMUTATIVE and len(node.inputs) == 2:
            yield tuple(zip(inner.inputs, reversed(node.inputs), strict=True))
        yield tuple(zip(inner.inputs, node.inputs, strict=True))

    def _producer(self, name: str) -> Node:
        return next(node for node in self.before.graph.nodes if name in node.outputs)

    def _replacement(self, bound: Mapping[str, str]) -> Value:
        values: dict[str, Value] = dict(self.after.constants)
        values.update((p.name, bound[p.name]) for p in self.after.graph.inputs if p.name in bound)
        for node in self.after.graph.nodes:
            if node.op == "Identity":
                values[node.output] = values[node.inputs[0]]
            elif node.output not in self.after.constants:
                inputs = (values[name] if name else None for name in node.inputs)
                new = getattr(op, node.op)(*inputs, outputs=len(node.outputs), **node.attributes)
                values.update(zip(node.outputs, new.outputs, strict=True))
        return values[self.after.graph.outputs[0].name]


def _is_same_constant(wanted: Tensor, found: Tensor | None) -> bool:
    return (
        found is not None
        and (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        and np.array_equal(found.numpy(), wanted.numpy())
    )


def _settings(node: Node, opset: int) -> dict[str, Any]:
    """Attributes with their defaults filled in, since an exporter may state those or not."""
    settings = {**default_attributes(node.op, opset), **node.attributes}
    return {name: v.digest if isinstance(v, Tensor) else v for name, v in settings.items()}
