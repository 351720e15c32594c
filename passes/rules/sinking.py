"""Moves transposes through the nodes that can work in any layout, to where they cancel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphwright.core import dtypes, operators
from graphwright.core.model import Node
from graphwright.core.shapes.call import UnprovedError, known, require
from graphwright.core.shapes.compute import reduced_axes
from graphwright.core.shapes.layout import pad_widths
from graphwright.core.shapes.slices import slice_cuts
from graphwright.core.tensor import SPILL_BYTES, Tensor
from graphwright.passes.rewrite.proposal import New, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import SOFTMAX_ON_ONE_AXIS

_MAX_REGION = 256
_ALL_INPUTS = operators.BROADCASTING | {"Concat", "PRelu"}
_FIRST_INPUT = operators.UNARY | operators.REDUCTIONS | {"Clip", "Pad", "Slice", "Softmax", "Split"}
_SUMMING = operators.REDUCTIONS | {"Softmax"}
"""In another layout they take their terms in another order."""


@rule(
    root="Transpose",
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[1,4,4,3] a, float[1,4,4,3] b",
        before="""p = Transpose<perm = [0, 3, 1, 2]>(a)  q = Transpose<perm = [0, 3, 1, 2]>(b)
            sum = Add(p, q)  r = Relu(sum)  y = Transpose<perm = [0, 2, 3, 1]>(r)""",
        after="sum = Add(a, b)  y = Relu(sum)",
    ),
)
def sink_transposes(node: Node, graph: GraphView) -> Proposal:
    """A region of nodes that work in any layout takes the one that needs the fewest transposes.

    Element-wise nodes, Concat, Split, Slice, Pad and reductions only need their axes renumbered.
    The region below the Transpose is tried first, then all that is connected to it. It changes
    only if transposes are saved. A reduction over the last axes stays there, where it is fast.
    """
    if not graph.readers(node.output, *_ALL_INPUTS, *_FIRST_INPUT):
        return None
    perm = graph.call(node).permutation()
    for whole in (False, True):
        region = _Region(graph, perm)
        region.grow(node.output, whole=whole)
        if region.nodes and region.saving() > 0:
            return region.flipped()
    return None


@dataclass
class _Region:
    """Its tensors are now in the layout after `perm`, and would be in the one before it."""

    graph: GraphView
    perm: tuple[int, ...]
    nodes: dict[int, Node] = field(default_factory=dict)

    @property
    def inverse(self) -> list[int]:
        return [self.perm.index(axis) for axis in range(len(self.perm))]

    def grow(self, start: str, *, whole: bool) -> None:
        graph, pending = self.graph, [start]
        for name in pending:  # The list grows as we go.
            neighbours = [n for n in graph.readers(name) if name in self._data(n)]
            if whole and (producer := graph.producer(name)):
                neighbours.append(producer)
            for node in neighbours:
                if node.id in self.nodes or len(self.nodes) >= _MAX_REGION or not self._fits(node):
                    continue
                if whole or all(map(self._is_free, self._data(node))):
                    self.nodes[node.id] = node
                    pending.extend(node.outputs)
                    pending.extend(n for n in self._data(node) if whole and not self._is_loose(n))

    def _data(self, node: Node) -> Sequence[str]:
        """The inputs that change their layout with the node."""
        if node.op in _ALL_INPUTS:
            return node.inputs
        return node.inputs[:1] if node.op in _FIRST_INPUT else ()

    def _fits(self, node: Node) -> bool:
        graph, rank = self.graph, len(self.perm)
        data = self._data(node)
        if not data or any(graph.fact(name).rank != rank for name in node.outputs):
            return False
        # ONNX Runtime's answer for floats among which is a NaN depends on their order.
        if node.op in ("ReduceMax", "ReduceMin") and graph.dtype(data[0]) not in dtypes.INTEGERS:
            return False
        if not all(graph.fact(name).rank == rank or self._is_loose(name) for name in data):
            return False
        try:
            self._renumbered(node, list(node.inputs))
        except UnprovedError:
            return False
        return True

    def _is_loose(self, name: str) -> bool:
        """One number, or a constant that is cheap to rearrange."""
        constant = self.graph.constant(name)
        if constant and constant.dtype in dtypes.NATIVE and constant.nbytes <= SPILL_BYTES:
            return True
        return self.graph.fact(name).size == 1

    def _is_inside(self, name: str) -> bool:
        producer = self.graph.producer(name)
        return producer is not None and producer.id in self.nodes

    def _is_free(self, name: str) -> bool:
        return self._is_inside(name) or self._is_loose(name) or self._undone(name) == "cancels"

    def _undone(self, name: str) -> Literal["cancels", "merges"] | None:
        """What a Transpose that makes this tensor would do with the one that brings it in."""
        above = self.graph.producer(name, "Transpose")
        if above is None:
            return None
        return "cancels" if self.graph.call(above).permutation() == self.perm else "merges"

    def _outside_uses(self, name: str) -> tuple[list[Node], int]:
        """The transposes outside the region that read it, and the count of all other such uses."""
        readers = self.graph.readers(name)
        turning = [node for node in readers if node.op == "Transpose"]
        inside = sum(node.id in self.nodes for node in readers)
        return turning, self.graph.use_count(name) - inside - len(turning)

    def saving(self) -> int:
        saved = 0
        inputs = {name for node in self.nodes.values() for name in self._data(node)}
        for name in inputs:
            if not (self._is_inside(name) or self._is_loose(name)):
                how = self._undone(name)
                old_one_goes = how is not None and self._outside_uses(name) == ([], 0)
                new_one_comes = how != "cancels"
                saved += (1 if old_one_goes else 0) - (1 if new_one_comes else 0)
        for name in (name for node in self.nodes.values() for name in node.outputs):
            turning, others = self._outside_uses(name)
            perms = [list(self.graph.call(node).permutation()) for node in turning]
            saved += perms.count(self.inverse) - (1 if others else 0)
        return saved

    def flipped(self) -> Replace:
        values: dict[str, Value] = {}
        replacements: dict[str, Value] = {}
        for node in self.graph.in_running_order(self.nodes.values()):
            data = self._data(node)
            for name in data:
                if name not in values:
                    values[name] = self._brought_in(name)
            inputs = [*(values[name] for name in data), *node.inputs[len(data) :]]
            results = self._renumbered(node, inputs).outputs
            for name, value in zip(node.outputs, results, strict=True):
                values[name] = value
                turning, others = self._outside_uses(name)
                if others:
                    replacements[name] = op.Transpose(value, perm=self.perm)
                for reader in turning:
                    perm = [self.perm[axis] for axis in self.graph.call(reader).permutation()]
                    replacements[reader.output] = _transposed(value, perm)
        why = f"{len(self.nodes)} nodes change their layout, which saves {self.saving()} Transpose."
        sums = [node.output for node in self.nodes.values() if node.op in _SUMMING]
        new = list(replacements.values())
        return Replace(list(replacements), by=new, only_if_smaller=True, rounds=sums, why=why)

    def _brought_in(self, name: str) -> Value:
        graph = self.graph
        if graph.fact(name).size == 1:
            return name
        if self._is_loose(name):
            array = known(graph.constant(name)).numpy()
            padded = array.reshape((1,) * (len(self.perm) - array.ndim) + array.shape)
            return Tensor.of(padded.transpose(self.inverse))
        if above := graph.producer(name, "Transpose"):
            first = graph.call(above).permutation()
            return _transposed(above.inputs[0], [first[axis] for axis in self.inverse])
        return op.Transpose(name, perm=self.inverse)

    def _renumbered(self, node: Node, inputs: list[Value]) -> New:
        """Axis i of the present layout is axis `perm[i]` of the new one."""
        call, perm = self.graph.call(node), self.perm
        if node.op in ("Concat", "Split"):
            return rebuilt(node, *inputs, axis=perm[call.axis(0)])
        if node.op == "Softmax":
            require(call.opset >= SOFTMAX_ON_ONE_AXIS)
            return rebuilt(node, *inputs, axis=self._moved([call.axis(-1)])[0])
        if node.op in operators.REDUCTIONS:
            return rebuilt(node, inputs[0], axes=self._moved(known(reduced_axes(call) or None)))
        if node.op == "Slice":
            axes = [perm[axis] for axis in slice_cuts(call)]
            # The axes must be of the type that the starts have, which may be int32.
            index_type = known(call.fact(1).dtype or None) if node.input(1) else dtypes.INT64
            return rebuilt(node, *inputs, axes=Tensor.of(axes, index_type))
        if node.op == "Pad":
            widths = [pad_widths(call)[axis] for axis in self.inverse]
            pads = [pair[side] for side in (0, 1) for pair in widths]
            require(all(isinstance(pad, int) for pad in pads))
            return rebuilt(node, *inputs[:3], pads=pads)
        return rebuilt(node, *inputs)

    def _moved(self, axes: Sequence[int]) -> list[int]:
        moved = sorted(self.perm[axis] for axis in axes)
        last = list(range(len(self.perm) - len(axes), len(self.perm)))
        if sorted(axes) == last != moved:
            raise UnprovedError("it would no longer work on the last axes")
        return moved


def _transposed(value: Value, perm: Sequence[int]) -> Value:
    return value if list(perm) == sorted(perm) else op.Transpose(value, perm=perm)
