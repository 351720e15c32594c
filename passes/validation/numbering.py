"""Proves a claim without running anything, by value numbering.

Two tensors get one number if the same operator makes them from inputs with the same numbers.
That settles duplicates, copies, constants that only move, and inlined branches and functions.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from graphwright.core.model import Body, Graph, Node, RawAttribute, constant_of
from graphwright.core.operators import RANDOM
from graphwright.core.tensor import Tensor
from graphwright.passes.validation.claims import Claim, definition
from graphwright.passes.validation.replay import Replay, Side

_COMMUTING = frozenset({"Add", "And", "Equal", "Mul", "Or", "Xor"})


def has_same_numbers(claim: Claim, replay: Replay) -> bool:
    table: dict[Hashable, int] = {}
    opsets = claim.before.opsets(claim.graph)
    # A duplicate is replaced by a node that stays, so that one is numbered too.
    staying = _Numbering(table, claim.before, opsets, {})
    for name in claim.new:
        twin = replay.producers.get(claim.after.earlier_names.get(name, name))
        if twin and not claim.before.producer(twin.output) and is_pure(twin):
            staying.visit(twin)
    old = _Numbering(table, claim.before, opsets, staying.numbers)
    for node in claim.before.cone(claim.old).nodes:
        if not old.unfold(node):
            old.visit(node)
    new = _Numbering(table, claim.after, claim.after.opsets(claim.graph), staying.numbers)
    for node in claim.after.cone(claim.new).nodes:
        new.visit(node)
    return list(map(old.number, claim.old)) == list(map(new.number, claim.new))


def is_pure(node: Node) -> bool:
    """Whether it is a standard operator whose outputs follow from the inputs that it lists."""
    if not node.is_standard or may_draw(node):
        return False
    return not any(isinstance(v, Body | RawAttribute) for v in node.attributes.values())


def may_draw(node: Node) -> bool:
    return node.op in RANDOM or (node.op == "Dropout" and bool(node.input(2)))


def content(value: Any) -> Hashable:
    """Equal only for equal constants or attributes. It reads no weight."""
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.raw, value.data
    if isinstance(value, tuple) and value and isinstance(value[0], Tensor):
        return tuple(map(content, value))
    return repr(value)  # It tells 0.0 from -0.0.


class _Numbering:
    """Recurses on the nesting of bodies, which is limited."""

    def __init__(
        self,
        table: dict[Hashable, int],
        side: Side,
        opsets: Mapping[str, int],
        staying: Mapping[str, int],
    ) -> None:
        self.numbers: dict[str, int] = {}
        self._table = table
        self._side = side
        self._opsets = opsets
        self._staying = staying
        self._arguments: Mapping[str, Any] = {}
        """The attributes of the call whose function is being unfolded."""
        self._draws: Counter[Hashable] = Counter()
        self._depth = 0

    def number(self, name: str) -> int:
        if name in self.numbers:
            return self.numbers[name]
        if tensor := self._side.constant(name):
            return self._intern(content(tensor))
        name = self._side.earlier_names.get(name, name)
        return self._staying[name] if name in self._staying else self._intern(name)

    def visit(self, node: Node) -> None:
        attributes = (
            node.bound(self._arguments, ()).attributes if self._arguments else node.attributes
        )
        inputs = list(map(self.number, node.inputs))
        if node.op == "Identity" and len(inputs) == 1:
            self.numbers[node.output] = inputs[0]
            return
        if node.op == "Constant" and (tensor := constant_of(node)):
            self.numbers[node.output] = self._intern(content(tensor))
            return
        label: Hashable = (
            definition(node, self._opsets),
            node.overload,
            tuple(sorted(inputs) if node.op in _COMMUTING else inputs),
            tuple((key, self._attribute(value)) for key, value in sorted(attributes.items())),
            len(node.outputs),
        )
        if may_draw(node) or not node.is_standard:
            self._draws[label] += 1  # Two of these that look alike may still give two values.
            label = label, self._draws[label]
        for index, name in enumerate(node.outputs):
            if name:
                self.numbers[name] = self._intern((label, index))

    def unfold(self, node: Node) -> bool:
        """Number a call as its function, and an If with a constant condition as its branch."""
        side, outer = self._side, self._opsets
        if function := side.header.function_called_by(node):
            graph = side.graphs[function.id]
            for index, port in enumerate(graph.inputs):
                self.numbers[port.name] = self.number(node.input(index))
            self._arguments, self._opsets = node.attributes, graph.opsets or outer
        elif node.op == "If" and (condition := side.constant(node.input(0))):
            branch = "then_branch" if condition.numpy().all() else "else_branch"
            graph = side.graphs[node.bodies[branch]]
        else:
            return False
        results = zip(node.outputs, self._results(graph), strict=False)
        self.numbers.update((name, number) for name, number in results if name)
        self._arguments, self._opsets = {}, outer
        return True

    def _attribute(self, value: Any) -> Hashable:
        if not isinstance(value, Body):
            return content(value)
        graph = self._side.graphs[value.graph]
        self._depth += 1
        for index, port in enumerate(graph.inputs):
            self.numbers[port.name] = self._intern(("input of a body", self._depth, index))
        results = self._results(graph, bound=(port.name for port in graph.inputs))
        self._depth -= 1
        return results

    def _results(self, graph: Graph, bound: Iterable[str] = ()) -> tuple[int, ...]:
        for name in graph.initializers.keys() - set(bound):
            self.numbers[name] = self._intern(content(graph.initializers[name]))
        for node in graph.nodes:
            self.visit(node)
        return tuple(self.number(port.name) for port in graph.outputs)

    def _intern(self, term: Hashable) -> int:
        return self._table.setdefault(term, len(self._table))
