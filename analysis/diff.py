"""What differs between two models: nodes, attributes, weights, wiring and the interface."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from graphwright.analysis.describe import describe_attribute, describe_port, describe_tensor
from graphwright.analysis.matching import (
    Vertex,
    comparable,
    match_vertices,
    node_pairs,
)
from graphwright.analysis.violations import Violation
from graphwright.analysis.weights import largest_difference
from graphwright.core.collector import collection_paused
from graphwright.core.model import Model, Node, NodeId, Port
from graphwright.core.progress import report_progress
from graphwright.core.tensor import Tensor

Input = tuple[Vertex, int] | Tensor | None


@dataclass(frozen=True)
class Change:
    kind: str
    """Of a node: "attribute", "weight" or "wiring". Else "input", "output" or "opset"."""
    subject: str
    before: str | None
    after: str | None
    largest_difference: float | None = None
    """Between two weights of one shape."""

    def describe(self) -> str:
        start = f"{self.kind} {self.subject}"
        if self.largest_difference is not None and self.before == self.after:
            return f"{start}: values differ by up to {self.largest_difference:.3g}"
        if self.kind == "wiring" and self.before == self.after:
            return f"{start}: {self.after} is now made by another node"
        if self.before == self.after:
            return f"{start}: values differ"
        return f"{start}: {self.before or 'none'} → {self.after or 'none'}"


@dataclass(frozen=True)
class Difference:
    """A Constant node counts as a weight of the nodes that read it."""

    pairs: Mapping[NodeId, NodeId]
    """From a node of the first model to the same node in the second."""
    removed: tuple[NodeId, ...]
    """Nodes of the first model."""
    added: tuple[NodeId, ...]
    """Nodes of the second model."""
    changed: Mapping[NodeId, tuple[Change, ...]]
    """By node of the first model."""
    interface: tuple[Change, ...]

    @property
    def is_empty(self) -> bool:
        return not (self.removed or self.added or self.changed or self.interface)


def find_difference(first: Model, second: Model) -> Difference:
    report_progress("Matching nodes")
    with collection_paused():
        ours, theirs = match_vertices(first, second)
    comparer = _Comparer()
    changed, interface = {}, list(_interface_changes(first, second))
    for done, vertex in enumerate(ours):
        if done % 256 == 0:
            report_progress("Comparing weights", done, len(ours))
        if not vertex.partner:
            continue
        changes = tuple(comparer.changes(vertex, vertex.partner))
        if vertex.node and changes:
            changed[vertex.node.id] = changes
        elif changes:
            interface += changes
    return Difference(node_pairs(ours), _alone(ours), _alone(theirs), changed, tuple(interface))


def _alone(vertices: list[Vertex]) -> tuple[NodeId, ...]:
    return tuple(v.node.id for v in vertices if v.node and not v.partner)


class _Comparer:
    def __init__(self) -> None:
        self._gaps: dict[tuple[Tensor, Tensor], float | None] = {}

    def changes(self, a: Vertex, b: Vertex) -> Iterator[Change]:
        if a.node and b.node:
            yield from self._attributes(a.node, b.node)
        for slot, (ours, theirs) in enumerate(zip_longest(a.sources, b.sources)):
            subject = f"at input {slot}" if a.node else f"of {_end(a)}"
            if isinstance(ours, Tensor) and isinstance(theirs, Tensor):
                yield from self._weight("weight", subject, ours, theirs)
            elif _is_rewired(ours, theirs):
                kind = "wiring" if tuple in (type(ours), type(theirs)) else "weight"
                yield Change(kind, subject, _origin(ours), _origin(theirs))

    def _attributes(self, a: Node, b: Node) -> Iterator[Change]:
        for name in sorted({*a.attributes, *b.attributes}):
            ours, theirs = a.attributes.get(name), b.attributes.get(name)
            if isinstance(ours, Tensor) and isinstance(theirs, Tensor):
                yield from self._weight("attribute", name, ours, theirs)
            elif comparable(ours) != comparable(theirs):
                yield Change("attribute", name, _shown(ours), _shown(theirs))

    def _weight(self, kind: str, subject: str, a: Tensor, b: Tensor) -> Iterator[Change]:
        if (a, b) not in self._gaps:
            self._gaps[a, b] = largest_difference(a, b)
        if (gap := self._gaps[a, b]) != 0:
            yield Change(kind, subject, describe_tensor(a), describe_tensor(b), gap)


def _is_rewired(ours: Input, theirs: Input) -> bool:
    """Reading from a node that was added or removed follows from that, and is no more news."""
    if any(isinstance(s, tuple) and s[0].node and not s[0].partner for s in (ours, theirs)):
        return False
    if isinstance(ours, tuple):
        return (ours[0].partner, ours[1]) != theirs
    return ours is not theirs


def _origin(source: Input) -> str | None:
    if not isinstance(source, tuple):
        return None if source is None else describe_tensor(source)
    vertex, index = source
    return vertex.node.outputs[index] if vertex.node else _end(vertex)


def _end(vertex: Vertex) -> str:
    assert isinstance(vertex.kind, tuple)
    side, role, place = vertex.kind
    return f"{side} {place}" + (f" of {getattr(role, 'op', role)}" if role else "")


def _shown(value: Any) -> str | None:
    return None if value is None else describe_attribute(value)


def _interface_changes(first: Model, second: Model) -> Iterator[Change]:
    if first.is_plain and second.is_plain:
        return
    yield from _port_changes("input", first.graph.inputs, second.graph.inputs)
    yield from _port_changes("output", first.graph.outputs, second.graph.outputs)
    for domain in sorted({*first.opsets, *second.opsets}):
        ours, theirs = first.opsets.get(domain), second.opsets.get(domain)
        if ours != theirs:
            yield Change("opset", domain or "ai.onnx", _shown(ours), _shown(theirs))


def _port_changes(kind: str, first: tuple[Port, ...], second: tuple[Port, ...]) -> Iterator[Change]:
    ours, theirs = ({port.name: describe_port(port) for port in ports} for ports in (first, second))
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            yield Change(kind, name, ours.get(name), theirs.get(name))
    if ours.keys() == theirs.keys() and list(ours) != list(theirs):
        yield Change(kind, "order", ", ".join(ours), ", ".join(theirs))


def check_difference(first: Model, second: Model, found: Difference) -> Iterator[Violation]:
    """Every node is accounted for once, and a pair shares its operator and listed attributes."""
    sides = (
        (first, [*found.pairs, *found.removed]),
        (second, [*found.pairs.values(), *found.added]),
    )
    for model, listed in sides:
        counts = Counter(listed)
        for node in model.nodes.values():
            if counts[node.id] != 1 and node.op != "Constant":
                yield Violation(node.id, f"is listed {counts[node.id]} times")
    for ours, theirs in found.pairs.items():
        a, b = first.nodes[ours], second.nodes[theirs]
        if a.op != b.op:
            yield Violation(ours, f"is a {a.op}, paired with a {b.op}")
        if ours not in found.changed and a.attributes.keys() != b.attributes.keys():
            yield Violation(ours, "is called unchanged, but has other attributes")
