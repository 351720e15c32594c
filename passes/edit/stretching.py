"""Makes an axis dynamic whose size the exporter baked into the model, such as a length.

The axis gets a symbol, and the shapes are inferred again, node by node. Two things are mended on
the way. A node that states the old size, such as a Reshape, is made to state the new one. And a
tensor of the old size that meets the axis on a lane, such as a mask, is stretched to fit it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.dtypes import Array
from graphwright.core.editor import Editor
from graphwright.core.model import Node, NodeId
from graphwright.core.order import captures
from graphwright.core.shapes.call import Call, UnprovedError, known
from graphwright.core.shapes.dims import Dim, exact_quotient, floor_divide, product, terms_of
from graphwright.core.shapes.equalities import demands
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, Shape
from graphwright.core.shapes.infer import Inference
from graphwright.core.shapes.proved import declaring
from graphwright.core.shapes.slices import FAR, slice_cuts
from graphwright.core.tensor import Tensor
from graphwright.passes.edit.lanes import RECURRENT, Lane, lanes_of
from graphwright.passes.edit.sizing import SizeBuilder
from graphwright.passes.edit.surgery import following, with_list, with_size

Factor = tuple[Dim, Dim]
"""A size before the edit, and after it."""

_MAX_DEPTH = 100
"""Of the nodes that compute one mask or table. Stretching recurses through them."""


class Stretcher:
    def __init__(self, editor: Editor, axes: Mapping[str, int], size: Dim, is_batch: bool) -> None:
        self._editor, self._model, self._is_batch = editor, editor.model(), is_batch
        self._inference = Inference(declaring(self._model, {}), believe_declared=True)
        self.facts = self._inference.facts
        self._old = dict(self.facts)
        self._sizes = SizeBuilder(editor)
        self._producers: dict[str, Node] = {}
        self._fixed = set(self._model.constants)
        """Tensors that are the same in every run."""
        self._factors: dict[Dim, list[Factor]] = {}
        """The axes that a Reshape has merged into each size, so that another can part them."""
        self._stretched: dict[tuple[str, int, Dim], str] = {}
        self.tables: list[str] = []
        """Those that are cut to the new size, and so cannot serve a larger one."""
        self.fixed_positions: dict[NodeId, Node] = {}
        """Nodes that still pick a position counted from the start of the axis."""
        for name, axis in axes.items():
            shape = with_size(self._shape(name), axis, size)
            self.facts[name] = replace(self.facts[name], shape=shape)
        for port in self._model.graph.inputs:
            self._sizes.offer(port.name, self.facts[port.name].shape)

    def run(self) -> None:
        for node in self._model.graph.nodes:
            reads = list(filter(None, node.inputs))
            if (
                self._fixed.issuperset(reads)
                and not node.bodies
                and node.op not in operators.RANDOM
            ):
                self._fixed.update(node.outputs)
            self._producers.update(dict.fromkeys(node.outputs, node))
            captured = captures(node, self._model.graphs) if node.bodies else ()
            if any(self.facts[name] != self._old[name] for name in (*reads, *captured)):
                with following(node):
                    self._follow(node)

    def _shape(self, name: str) -> Shape:
        return known(self.facts[name].shape, f"the shape of {name!r} is unknown")

    def _old_shape(self, name: str) -> Shape:
        return known(self._old[name].shape, f"the shape of {name!r} is unknown")

    def _old_call(self, node: Node) -> Call:
        return replace(self._inference.call(node, proving=False), facts=self._old)

    def _changed(self, name: str) -> dict[int, Dim]:
        pairs = enumerate(
            zip(self._old[name].shape or (), self.facts[name].shape or (), strict=False)
        )
        return {axis: new for axis, (old, new) in pairs if old != new}

    def _put(self, node: Node, shape: Shape | None = None) -> str:
        """`shape` is that of its result, where we know it better than inference does."""
        for name in filter(None, node.inputs):
            if name not in self.facts:  # A list of sizes that was just added.
                self.facts[name] = self._old[name] = self._sizes.facts.get(name, NOTHING_KNOWN)
        self._editor.put(node)
        self.facts.update(self._inference.infer(node))
        if shape is not None:
            self.facts[node.output] = replace(self.facts[node.output], shape=shape)
        for name in filter(None, node.outputs):
            self._old.setdefault(name, self.facts[name])
            self._producers[name] = node
            self._sizes.offer(name, self.facts[name].shape)
        return node.output

    # Forwards, with the axis

    def _follow(self, node: Node) -> None:
        if node.bodies:
            raise UnprovedError("its body reads the axis")
        old, changed = self._old_call(node), self._changed(node.inputs[0])
        if node.op in operators.RESHAPING and changed:
            return self._reshape(node)
        if node.op in ("Expand", "Resize") and changed and self._has_stated_sizes(node):
            return self._restate(node, changed)
        if node.op == "Slice" and changed:
            node = self._slice(node, changed)
        elif node.op == "Split" and old.axis(0) in changed and self._is_baked(old, "split", 1):
            raise UnprovedError("it cuts the axis into pieces of fixed sizes")
        elif node.op in RECURRENT and self._is_baked(old, "", 4) and not self._is_batch:
            raise UnprovedError("it holds the lengths of the sequences as constants")
        elif node.op == "Gather" and old.axis(0) in changed:
            is_from_start = any(index > 0 for index in old.fact(1).ints or ())
            if is_from_start and self._is_baked(old, "", 1):
                self.fixed_positions[node.id] = node
        if all(self._old[name].shape is not None for name in (*node.inputs, *node.outputs) if name):
            for lane in lanes_of(old):
                node = self._agreeing(node, lane)
        self._put(node)
        if node.op in ("Gemm", "MatMul"):
            for first, second in demands(self._inference.call(node, proving=False)):
                if isinstance(first, int) != isinstance(second, int) and self._is_new(
                    node, first, second
                ):
                    raise UnprovedError("it multiplies the axis by a matrix of a fixed size")
        return None

    def _is_new(self, node: Node, first: Dim, second: Dim) -> bool:
        return (first, second) not in demands(self._old_call(node))

    def _is_baked(self, old: Call, attribute: str, index: int) -> bool:
        name = old.node.input(index)
        return attribute in old.node.attributes or (
            name != "" and self.facts[name] == self._old[name]
        )

    def _has_stated_sizes(self, node: Node) -> bool:
        return node.op == "Expand" or bool(self._old_call(node).fact(3).size)

    def _restate(self, node: Node, changed: Mapping[int, Dim]) -> None:
        """An axis that the node left at its size stays the size of its input."""
        before, after = self._old_shape(node.inputs[0]), self._old_shape(node.output)
        inferred = dict(self._inference.infer(node))[node.output].shape
        shape, offset = list(inferred or after), len(after) - len(before)
        for axis, size in changed.items():
            if before[axis] == after[axis + offset]:
                shape[axis + offset] = size
        self._put(node if tuple(shape) == inferred else self._stating(node, shape), tuple(shape))

    def _stating(self, node: Node, shape: Sequence[Dim]) -> Node:
        """An Expand, a Resize or a ConstantOfShape that gives this shape."""
        sizes = [shape[axis] for axis in node.attributes.get("axes") or range(len(shape))]
        return replace(node, inputs=(*node.inputs[:-1], self._sizes.sizes(sizes)))

    def _slice(self, node: Node, changed: Mapping[int, Dim]) -> Node:
        """A Slice that went to the end of the axis still does."""
        cuts = slice_cuts(self._inference.call(node, proving=False))
        old_shape, ends = self._old_shape(node.inputs[0]), []
        for axis, cut in cuts.items():
            end, size = known(cut.end), old_shape[axis]
            if axis in changed and isinstance(end, int) and isinstance(size, int) and cut.step > 0:
                end = FAR if end >= size else end
                if isinstance(cut.start, int) and cut.start > 1:
                    self.fixed_positions[node.id] = node
            ends.append(end)
        is_same = ends == [cut.end for cut in cuts.values()]
        return node if is_same else self._ending(node, ends)

    def _ending(self, node: Node, ends: Sequence[Dim]) -> Node:
        if all(isinstance(end, int) for end in ends) and self._model.opset < 10:
            return with_list(self._editor, node, self._model.opset, "ends", 2, ends)
        self._require_opset(10)
        sizes = self._sizes.sizes(ends)
        if self.facts[node.inputs[1]].dtype == dtypes.INT32:
            raise UnprovedError("its bounds are int32")
        return replace(node, inputs=(*node.inputs[:2], sizes, *node.inputs[3:]))

    def _require_opset(self, opset: int) -> None:
        if self._model.opset < opset:
            raise UnprovedError(f"that needs opset {opset}; run optimize --opset {opset} first")

    def _reshape(self, node: Node) -> None:
        source = self._shape(node.inputs[0])
        inferred = dict(self._inference.infer(node))[node.output].shape
        is_whole = inferred is not None and product(inferred) == product(source)
        states_its_axes = node.op != "Reshape" or not self._is_baked(self._old_call(node), "", 1)
        try:
            shape = self._regrouped(node)
        except UnprovedError:
            if not (is_whole and states_its_axes):
                raise
        if inferred is not None and is_whole and (states_its_axes or inferred == shape):
            self._put(node)
            return
        target = self._sizes.reshape_target(source, shape)
        self._put(
            replace(node, op="Reshape", inputs=(node.inputs[0], target), attributes={}), shape
        )

    def _regrouped(self, node: Node) -> Shape:
        """The new shape of the result, by where in the flat order each changed axis lay."""
        pairs = zip(self._old_shape(node.inputs[0]), self._shape(node.inputs[0]), strict=True)
        factors = [f for old, new in pairs for f in self._factors.get(new, [(old, new)])]
        old_shape = self._old_shape(node.output)
        edges, places = _positions(old_shape), _positions([old for old, _ in factors])
        stated = self._old_call(node).fact(1).values or () if node.op == "Reshape" else ()
        shape, merged = list(old_shape), [list[Factor]() for _ in old_shape]
        for index, (old, new) in enumerate(factors):
            start, end = places[index], places[index + 1]
            holders = [
                a
                for a in range(len(shape))
                if _divides(edges[a], start) and _divides(end, edges[a + 1])
            ]
            if holders:
                axis = max(holders, key=lambda a: (old_shape[a] == old, a == index, a))
                if new != old:
                    gap = known(exact_quotient(start, edges[axis] * _old_size(merged[axis])))
                    merged[axis] += [(gap, gap), (old, new)]
                    shape[axis] = known(exact_quotient(shape[axis], old)) * new
            elif new != old:
                parts = [
                    a
                    for a in range(len(shape))
                    if old_shape[a] != 1
                    and _divides(start, edges[a])
                    and _divides(edges[a + 1], end)
                ]
                open_parts = [a for a in parts if stated[a : a + 1] == (-1,)]
                axis = known(
                    next(iter(open_parts or parts), None), "it spreads the axis over others"
                )
                shape[axis] = self._share(shape[axis] * new, old, is_stated=bool(open_parts))
        for size, old, known_parts in zip(shape, old_shape, merged, strict=True):
            rest = known(exact_quotient(old, _old_size(known_parts)))
            parts_of_it = [part for part in (*known_parts, (rest, rest)) if part != (1, 1)]
            if known_parts and len(parts_of_it) > 1 and product(p[1] for p in parts_of_it) == size:
                self._factors[size] = parts_of_it
        return tuple(shape)

    def _share(self, total: Dim, divisor: Dim, *, is_stated: bool) -> Dim:
        exact = exact_quotient(total, divisor)
        if exact is None and is_stated and isinstance(divisor, int):
            return floor_divide(total, divisor)
        return known(exact, "it splits the axis, and does not say which part is to grow")

    def _agreeing(self, node: Node, lane: Lane) -> Node:
        """The node, with every input on this lane at the new size, if one of them has it."""
        found = (self._changed(node.inputs[index]).get(axis) for index, axis in lane.inputs.items())
        size = next((size for size in found if size is not None), None)
        return node if size is None else self._on_lane(node, lane, size, 0)

    def _on_lane(self, node: Node, lane: Lane, size: Dim, depth: int) -> Node:
        inputs = list(node.inputs)
        for index, axis in lane.inputs.items():
            now = self._shape(inputs[index])[axis] if axis >= 0 else None
            if isinstance(now, int) and (now != 1 or not lane.broadcasts):
                inputs[index] = self._stretch(inputs[index], axis, size, depth + 1)
        return replace(node, inputs=tuple(inputs))

    # Backwards, to what the exporter baked

    def _stretch(self, name: str, axis: int, size: Dim, depth: int) -> str:
        """A tensor like this one, in which a fixed axis has the new size."""
        if depth > _MAX_DEPTH:
            raise UnprovedError(f"more than {_MAX_DEPTH} nodes compute a mask or table of it")
        if (name, axis, size) not in self._stretched:
            self._stretched[name, axis, size] = self._stretch_anew(name, axis, size, depth)
        return self._stretched[name, axis, size]

    def _stretch_anew(self, name: str, axis: int, size: Dim, depth: int) -> str:
        shape, node = with_size(self._shape(name), axis, size), self._producers.get(name)
        if (constant := self.facts[name].constant) is not None:
            spelt = self._spelt_out(name, constant, axis, shape)
            if spelt is None:
                return self._cut(name, axis, shape)
            return (
                spelt
                if self._shape(spelt) == shape
                else self._stretch(spelt, axis, size, depth + 1)
            )
        if node is None:
            raise UnprovedError(
                f"it meets the input {name!r}, whose axis {axis} must be dynamic too"
            )
        if self._shape(name)[axis] == 1:
            return self._like(name, self._node("Expand", name, self._sizes.sizes(shape)), shape)
        if stretched := self._stretched_node(node, name, axis, shape, depth):
            return self._like(name, stretched, shape)
        if name not in self._fixed:
            raise UnprovedError(
                f"it meets {name!r}, which the {node.op} at {node.label} gives a fixed size"
            )
        return self._cut(name, axis, shape)

    def _stretched_node(
        self, node: Node, name: str, axis: int, shape: Shape, depth: int
    ) -> Node | None:
        call, size = self._old_call(node), shape[axis]

        def reading(at: int) -> Node:
            return self._on_lane(node, Lane({0: at}, (), node.op == "Expand"), size, depth)

        if len(node.outputs) > 1:
            return None
        if node.op == "ConstantOfShape" or (node.op == "Resize" and self._has_stated_sizes(node)):
            return self._stating(node, shape)
        if node.op == "Expand":
            return self._stating(reading(axis - len(shape) + len(call.shape())), shape)
        if node.op in ("CumSum", "Trilu"):
            return reading(axis)
        if node.op == "GatherElements" and axis == call.axis(0):
            return self._on_lane(node, Lane({1: axis}, ()), size, depth)
        if node.op == "Gather" and 0 <= axis - call.axis(0) < len(call.shape(1)):
            self.fixed_positions.pop(node.id, None)
        if node.op == "Range":
            start, _, step = node.inputs
            count = self._editor.add(
                "Cast", "count", self._sizes.scalar(size), to=call.fact(0).dtype
            )
            end = self._editor.add(
                "Add", "end", start, self._editor.add("Mul", "span", count, step)
            )
            return replace(node, inputs=(start, end, step))
        if node.op == "Slice" and axis in (cuts := slice_cuts(call)):
            first = cuts[axis].start
            if cuts[axis].step != 1 or not isinstance(first, int) or first < 0:
                return None
            now = slice_cuts(self._inference.call(node, proving=False))
            ends = [first + size if at == axis else known(cut.end) for at, cut in now.items()]
            return self._ending(node, ends)
        if node.op in operators.RESHAPING:
            return self._reshaped_anew(name, axis, shape, depth)
        lane = next((each for each in lanes_of(call) if each.outputs == (axis,)), None)
        return self._on_lane(node, lane, size, depth) if lane else None

    def _reshaped_anew(self, name: str, axis: int, shape: Shape, depth: int) -> Node | None:
        """From the nearest tensor in a row of reshapes in which the axis stands alone."""
        wanted = _positions(self._old_shape(name))[axis : axis + 2]
        while (node := self._producers.get(name)) and node.op in operators.RESHAPING:
            name = node.inputs[0]
            places = _positions(self._old_shape(name))
            for at in (at for at in range(len(places)) if places[at : at + 2] == wanted):
                source = self._stretch(name, at, shape[axis], depth + 1)
                target = self._sizes.reshape_target(self._shape(source), shape)
                return self._node("Reshape", source, target)
        return None

    def _node(self, op: str, *inputs: str, **attributes: Any) -> Node:
        return Node(
            self._editor.new_id(), op, inputs, (self._editor.names.fresh(op.lower()),), attributes
        )

    def _like(self, name: str, node: Node, shape: Shape) -> str:
        """Adds a copy of the node, whose result takes the place of `name` for some readers."""
        result = self._editor.names.fresh(f"{name}_stretched")
        self._old[result] = self._old[name]
        if name in self._fixed:
            self._fixed.add(result)
        return self._put(replace(node, id=self._editor.new_id(), outputs=(result,), name=""), shape)

    def _constant(self, values: Array) -> str:
        name, tensor = self._editor.names.fresh("pattern"), Tensor.of(values)
        self._editor.store(name, tensor)
        self.facts[name] = self._old[name] = Fact.of(tensor)
        return name

    def _spelt_out(self, name: str, constant: Tensor, axis: int, shape: Shape) -> str | None:
        """Nodes that compute a constant which repeats itself, counts, or is a causal mask."""
        values = constant.numpy()
        least = values
        for each in range(values.ndim):
            if values.size and (least == (first := least.take([0], each))).all():
                least = first
        if least.shape[axis] == 1 or least.shape != values.shape:
            sizes = shape if least.shape[axis] == 1 else values.shape
            node = self._node("Expand", self._constant(least), self._sizes.sizes(sizes))
            return self._like(name, node, tuple(sizes))
        return self._counting(name, values, axis, shape) or self._triangle(values, axis)

    def _counting(self, name: str, values: Array, axis: int, shape: Shape) -> str | None:
        # Any two numbers are a progression, so of floats it takes three.
        if values.dtype.kind not in "if" or (values.dtype.kind == "f" and values.shape[axis] < 3):
            return None
        with np.errstate(all="ignore"):
            steps = np.diff(values, axis=axis)
        if not (steps == (step := steps.take([0], axis))).all():
            return None
        self._require_opset(11)
        add, constant = self._editor.add, self._editor.constant
        count = add(
            "Range",
            "positions",
            constant("zero", 0),
            self._sizes.scalar(shape[axis]),
            constant("one", 1),
        )
        line = with_size((1,) * values.ndim, axis, shape[axis])
        count = add("Reshape", "positions", count, self._sizes.reshape_target((), line))
        count = self._put(self._node("Cast", count, to=self.facts[name].dtype), line)
        self._old[count] = Fact(self.facts[name].dtype, with_size(line, axis, values.shape[axis]))
        offsets = self._put(self._node("Mul", count, self._constant(step)), shape)
        self._old[offsets] = self._old[name]
        return self._like(
            name, self._node("Add", self._constant(values.take([0], axis)), offsets), shape
        )

    def _triangle(self, values: Array, axis: int) -> str | None:
        if values.ndim < 2 or axis < values.ndim - 2 or product(values.shape[:-2]) != 1:
            return None
        leading = (1,) * (values.ndim - 2)
        rows = np.arange(values.shape[-2]).reshape(*leading, -1, 1)
        columns = np.arange(values.shape[-1]).reshape(*leading, 1, -1)
        below, above = values[..., -1, 0].reshape(()), values[..., 0, -1].reshape(())
        rows = rows + np.count_nonzero(values[..., 0, :] == below) - 1
        if min(values.shape[-2:]) < 3 or not np.array_equal(
            np.where(columns > rows, above, below), values
        ):
            return None
        is_above = self._put(self._node("Greater", self._constant(columns), self._constant(rows)))
        if values.dtype != bool:
            return self._put(
                self._node("Where", is_above, self._constant(above), self._constant(below))
            )
        return is_above if above else self._put(self._node("Not", is_above))

    def _cut(self, name: str, axis: int, shape: Shape) -> str:
        """A table with a row for each position, of which the exporter kept the first few."""
        if self._is_batch:
            raise UnprovedError(f"{name!r} holds other values for each row of the batch")
        if any(
            len(atoms) > 1 or (atoms and factor != 1) for atoms, factor in terms_of(shape[axis])
        ):
            raise UnprovedError(f"{name!r} is a table for the old size, over several axes at once")
        self._require_opset(10)
        self.tables.append(name)
        bounds = (self._sizes.sizes([each]) for each in (0, shape[axis], axis))
        return self._like(name, self._node("Slice", name, *bounds), shape)


def _old_size(factors: Sequence[Factor]) -> Dim:
    return product(old for old, _ in factors)


def _positions(shape: Sequence[Dim]) -> list[Dim]:
    """For each axis, and for the end, the product of the sizes before it."""
    return list(accumulate(shape, mul, initial=1))


def _divides(divisor: Dim, dim: Dim) -> bool:
    return exact_quotient(dim, divisor) is not None
