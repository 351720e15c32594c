"""Follows a small change in a tensor downstream, to the node that would make it a large one.

Three changes are followed: one in the last bits, one in the sign of a zero, and an error that keeps
its size where the value is nearly 0. They pass through every node, body, function and sequence,
and end only at a wide layer of dense weights. Runtimes add up the terms of such a layer in any
order, so no model can rely on the last bit of its result.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from graphwright.core import dtypes
from graphwright.core.history import Edit
from graphwright.core.model import MAIN, GraphId, Node
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.magnifiers import (
    ends_change,
    offset_factor,
    rounding_factor,
    zero_sign_factor,
)
from graphwright.passes.rewrite.proposal import Decline
from graphwright.passes.rewrite.validity import VENDOR_SIGNATURES

MAX_MAGNIFICATION = 1000
"""The last bit of a float, magnified further than this, is no longer a rounding error."""
_MAX_PASSES = 8
_EXACT_TYPES = dtypes.INTEGERS | {dtypes.BOOL, dtypes.STRING}

Factor = Callable[[IndexedEditor, Node, str], float]
"""By how much a node magnifies a change in one of its inputs."""


class Magnification(NamedTuple):
    factor: float = 1
    node: Node | None = None
    """The node that does the most of it."""


class _Edge(NamedTuple):
    factor: float
    node: Node | None
    target: str = ""


class RoundingFlow:
    def __init__(self, editor: IndexedEditor) -> None:
        self._rounding = _Downstream(editor, rounding_factor)
        self._zero_sign = _Downstream(editor, zero_sign_factor)
        self._offset = _Downstream(editor, offset_factor, at_layers=0)

    def magnification(self, name: str) -> float:
        """How much a rounding error in the tensor may grow. At a Floor it is infinite."""
        return self._rounding.of(name).factor

    def require_rounding_hidden(self, name: str) -> None:
        factor, node = self._rounding.of(name)
        if node and factor > MAX_MAGNIFICATION:
            raise Decline(f"its result reaches {_described(node)}, where the last bit matters")

    def require_zero_sign_hidden(self, name: str) -> None:
        if node := self._zero_sign.of(name).node:
            raise Decline(f"it may change the sign of a zero, which {_described(node)} would show")

    def require_offset_hidden(self, name: str) -> None:
        """For a kernel that errs by the last bit of 1, however small its result is."""
        if node := self._offset.of(name).node:
            raise Decline(f"near 0 it would lose digits, which {_described(node)} may magnify")

    def forget(self, step: Edit) -> None:
        """Call it for each step that is applied."""
        for analysis in (self._rounding, self._zero_sign, self._offset):
            analysis.forget(step)


def may_hold_zero(tensor: Tensor | None, *, negative: bool = False) -> bool:
    """Whether it may hold any zero, or with `negative` a -0. None stands for a computed tensor."""
    if tensor is None or tensor.dtype not in dtypes.NATIVE:
        return True
    values = tensor.numpy()
    zeros = values[values == 0]
    return bool(np.signbit(zeros).any() if negative else zeros.size)


def _described(node: Node) -> str:
    return f"the {node.op} at {node.label}"


class _Downstream:
    """A backward data-flow analysis, solved on demand for the tensors below the one in question."""

    def __init__(self, editor: IndexedEditor, factor: Factor, at_layers: float = 1) -> None:
        """With `at_layers` of 0, only a change that can reach an output of the model counts."""
        self._editor = editor
        self._least = Magnification(at_layers)
        self._factor = factor
        self._known: dict[str, Magnification] = {}
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)

    def of(self, name: str) -> Magnification:
        if name not in self._known:
            self._solve(self._edges_below(name))
        return self._known[name]

    def forget(self, step: Edit) -> None:
        if step.frames:
            self._known.clear()
        pending = [n for node in (*step.removed, *step.added, *step.rewired) for n in node.inputs]
        while pending:
            name = pending.pop()
            if self._known.pop(name, None):
                pending.extend(self._dependents.pop(name, ()))

    def _edges_below(self, start: str) -> dict[str, list[_Edge]]:
        """Of the tensors that are not yet known, each after those that it leads to."""
        entered: dict[str, list[_Edge]] = {}
        finished: dict[str, list[_Edge]] = {}
        pending = [(start, False)]
        while pending:
            name, leaving = pending.pop()
            if leaving:
                finished[name] = entered[name]
            elif name not in entered and name not in self._known:
                entered[name] = list(self._edges(name))
                pending.append((name, True))
                for target in filter(None, (edge.target for edge in entered[name])):
                    self._dependents[target].add(name)
                    pending.append((target, False))
        return finished

    def _solve(self, edges: dict[str, list[_Edge]]) -> None:
        """One pass is enough, except around a loop. What keeps growing there has no bound."""
        known = self._known
        known.update(dict.fromkeys(edges, self._least))
        passes, has_changed = 0, True
        while has_changed:
            passes, has_changed = passes + 1, False
            for name, outgoing in edges.items():
                for found in map(self._along, outgoing):
                    if found.factor > known[name].factor:
                        is_unbounded = passes > _MAX_PASSES
                        known[name] = Magnification(math.inf, found.node) if is_unbounded else found
                        has_changed = True

    def _along(self, edge: _Edge) -> Magnification:
        below = self._known.get(edge.target, Magnification())
        if below.factor in (0, math.inf):
            return below
        most = edge.node if edge.factor > below.factor else below.node
        return Magnification(edge.factor * below.factor, most)

    def _edges(self, name: str) -> Iterator[_Edge]:
        editor = self._editor
        if editor.fact(name).dtype in _EXACT_TYPES:
            return
        for node in editor.readers(name).values():
            if function := editor.contents.header.function_called_by(node):
                ports = zip(node.inputs, editor.contents.frames[function.id].inputs, strict=False)
                yield from _unchanged(port.name for given, port in ports if given == name)
            elif node.id in editor.opaque and node.op not in VENDOR_SIGNATURES:
                yield _Edge(math.inf, node)
            elif node.bodies:
                yield from _unchanged(self._around(node))
            elif not ends_change(editor, node, name):
                factor = self._factor(editor, node, name)
                yield from (_Edge(factor, node, output) for output in node.outputs if output)
        if name in editor.exports:
            if editor.homes[name] == MAIN:
                yield _Edge(1, None)
            yield from _unchanged(self._receivers(name, editor.homes[name]))

    def _around(self, owner: Node) -> Iterator[str]:
        """Where a value that enters or leaves a body may turn up."""
        yield from owner.outputs
        for body in owner.bodies.values():
            yield from (port.name for port in self._editor.contents.frames[body].inputs)

    def _receivers(self, name: str, graph: GraphId) -> Iterator[str]:
        """The tensors that take over an output of a body or of a function."""
        editor = self._editor
        frame = editor.contents.frames[graph]
        if graph in editor.owners:
            yield from self._around(editor.nodes[editor.owners[graph]])
        elif frame.function:
            for node in map(editor.nodes.__getitem__, editor.opaque & editor.nodes.keys()):
                called = editor.contents.header.function_called_by(node)
                if called and called.id == graph:
                    ports = zip(node.outputs, frame.outputs, strict=False)
                    yield from (output for output, port in ports if port.name == name)


def _unchanged(names: Iterable[str]) -> Iterator[_Edge]:
    return (_Edge(1, None, name) for name in names if name)
