"""Makes a model of batch 1 compute many runs at once, as `vmap` does for a function.

An axis of size 1 leaves no trace: exporters merge it into heads or rows, squeeze it and broadcast
it away. So no number in the model is taken to be the batch. Instead, each tensor that depends on
the batch has a `Batched`, which says where in it the runs lie. Each node gets its inputs with the
runs on one of its lanes, so that it cannot mix them. All other tensors keep their old values.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from string import ascii_letters
from typing import Any

from graphwright.core import dtypes, operators
from graphwright.core.editor import Editor
from graphwright.core.model import Node
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import captures
from graphwright.core.shapes.call import SHAPE_FUNCTIONS, Call, UnprovedError, known
from graphwright.core.shapes.dims import Dim, exact_quotient, product
from graphwright.core.shapes.fact import Fact, Shape
from graphwright.core.shapes.layout import pad_widths, shape_window
from graphwright.passes.edit.lanes import (
    BATCH_FIRST,
    ELEMENTWISE,
    Lane,
    aligned_inputs,
    broadcast_lane,
    einsum_terms,
    lanes_of,
    worked_axes,
)
from graphwright.passes.edit.sizing import SizeBuilder
from graphwright.passes.edit.surgery import following, with_list, with_size

_RESHAPE, _TRANSPOSE, _COPY = 1, 10, 20
"""What it costs to bring the runs to where a node needs them."""


@dataclass(frozen=True)
class Batched:
    """Where the runs lie in a tensor: `axis` is really [outer, runs, the rest of its size]."""

    shape: Shape
    """Of one run. It is the old shape, or that with further axes of size 1."""
    axis: int
    outer: Dim = 1

    @property
    def position(self) -> Dim:
        """How many blocks lie outside the runs. Reshaping cannot change it."""
        return product(self.shape[: self.axis]) * self.outer

    def whole(self, runs: Dim) -> Shape:
        return with_size(self.shape, self.axis, self.shape[self.axis] * runs)

    @classmethod
    def on(cls, shape: Shape, axis: int) -> "Batched":
        """An axis outside the shape is added to it."""
        return cls((1,) * -axis + shape + (1,) * (axis + 1 - len(shape)), max(axis, 0))

    def at(self, position: Dim) -> "Batched | None":
        """The same axis, if the runs can lie in it at that position."""
        outer = exact_quotient(position, product(self.shape[: self.axis]))
        if outer is None or exact_quotient(self.shape[self.axis], outer) is None:
            return None
        return replace(self, outer=outer)


class Batcher:
    def __init__(
        self, editor: Editor, facts: Mapping[str, Fact], axes: Mapping[str, int], runs: Dim
    ) -> None:
        """`facts` are of one run, and `axes` holds the batch axis of each input that has one."""
        self._editor, self._model = editor, editor.model()
        self._facts, self._runs = facts, runs
        self._usual_axis = next(iter(axes.values()))
        self._sizes = SizeBuilder(editor)
        self._batched: dict[str, tuple[str, Batched]] = {}
        """By its old name: the tensor that holds all the runs, and where."""
        self._moved: dict[tuple[str, Batched], str] = {}
        self._outputs = {port.name for port in self._model.graph.outputs}
        self.outputs: dict[str, Batched] = {}
        for port in self._model.graph.inputs:
            if port.name in axes:
                self._note(port.name, port.name, Batched(self._shape(port.name), axes[port.name]))
            else:
                self._sizes.offer(port.name, facts[port.name].shape)
        self.outputs.update({n: self._batched[n][1] for n in self._outputs if n in axes})

    def run(self) -> None:
        for node in self._model.graph.nodes:
            with following(node):
                self._follow(node)

    def _follow(self, node: Node) -> None:
        if node.bodies and not self._batched.keys().isdisjoint(captures(node, self._model.graphs)):
            raise UnprovedError("its body reads the batch")
        if node.op == "CastLike" and node.inputs[1] in self._batched:
            to = self._facts[node.inputs[1]].dtype
            node = replace(node, op="Cast", inputs=node.inputs[:1], attributes={"to": to})
            self._editor.put(node)
        call = Call(
            node, self._model.opsets.get(node.domain, 0), self._facts, set(), is_proof=False
        )
        batched = [index for index, name in enumerate(node.inputs) if name in self._batched]
        if not batched:
            for name in filter(None, node.outputs):
                self._sizes.offer(name, self._facts[name].shape)
        elif node.op in SHAPE_READERS:
            self._measure(call)
        elif node.op in operators.RESHAPING and batched == [0]:
            self._reshape(call)
        elif node.op == "Gather" and batched == [0, 1]:
            self._gather_by_run(call)
        else:
            self._on_a_lane(call, batched)

    def _shape(self, name: str) -> Shape:
        return known(self._facts[name].shape, f"the shape of {name!r} is unknown")

    def _note(self, old_name: str, name: str, place: Batched) -> None:
        self._batched[old_name] = name, place
        self._sizes.offer(name, place.whole(self._runs))

    # Nodes

    def _measure(self, call: Call) -> None:
        """What the model computes from a shape must remain that of one run."""
        if call.node.op == "Shape":
            sizes = self._sizes.sizes(shape_window(call))
        else:
            sizes = self._sizes.scalar(product(call.shape()))
        self._editor.put(replace(call.node, op="Identity", inputs=(sizes,), attributes={}))

    def _reshape(self, call: Call) -> None:
        node = call.node
        source, old = self._batched[node.inputs[0]]
        new = self._after_reshape(call, old)
        given, wanted = old.whole(self._runs), new.whole(self._runs)
        whole = {node.input(1): call.fact(1), node.inputs[0]: Fact(call.fact(0).dtype, given)}
        still_fits = False
        with suppress(UnprovedError, LookupError):
            still_fits = SHAPE_FUNCTIONS[node.op](replace(call, facts=whole)) == wanted
        if still_fits:
            node = replace(node, inputs=(source, *node.inputs[1:]))
        else:
            target = self._sizes.reshape_target(given, wanted)
            node = replace(node, op="Reshape", inputs=(source, target), attributes={})
        self._put(node, [new])

    def _after_reshape(self, call: Call, old: Batched) -> Batched:
        """Any place at the same position is right. This picks the one that is likely to last."""
        shape = self._shape(call.node.output)
        places = [p for a in range(len(shape)) if (p := Batched(shape, a).at(old.position))]
        if alone := [place for place in places if shape[place.axis] == 1]:
            return next((place for place in alone if place.axis == old.axis), alone[0])
        if old.position == 1 and (call.node.op == "Squeeze" or len(shape) < 2):
            return Batched.on(shape, -1)
        known(places or None, "its sizes cannot be matched with those of its input")
        target = call.fact(1).values or () if call.node.op == "Reshape" else ()
        leading = [place for place in places if place.axis < len(shape) - 1] or places
        return next((p for p in leading if target[p.axis : p.axis + 1] == (-1,)), leading[-1])

    def _gather_by_run(self, call: Call) -> None:
        """Each run picks from its own data, with its own indices."""
        node, axis = call.node, call.axis(0)
        if call.opset < 12:
            raise UnprovedError(
                "each row has its own indices, which needs opset 12; raise it first"
            )
        data, picked = call.shape(0), call.shape(1)
        rows = self._placed(node.inputs[0], Batched.on(data, -1))
        if axis:
            others = (each for each in range(1, len(data) + 1) if each != axis + 1)
            rows = self._editor.add("Transpose", "rows", rows, perm=(0, axis + 1, *others))
        indices = self._placed(node.inputs[1], Batched((1, *picked, 1), 0))
        if call.fact(1).dtype != dtypes.INT64:
            indices = self._editor.add("Cast", "indices", indices, to=dtypes.INT64)
        node = replace(node, op="GatherND", inputs=(rows, indices), attributes={"batch_dims": 1})
        if axis:
            found = self._editor.add(node.op, "picked", *node.inputs, **node.attributes)
            last = 1 + len(picked)
            order = (
                0,
                *range(last, last + axis),
                *range(1, last),
                *range(last + axis, last + len(data) - 1),
            )
            node = replace(node, op="Transpose", inputs=(found,), attributes={"perm": order})
        self._put(node, [Batched.on(self._shape(node.output), -1)])

    def _on_a_lane(self, call: Call, batched: list[int]) -> None:
        plans = [
            plan
            for lane in (*lanes_of(call), *_further_lanes(call))
            if lane.outputs and set(batched) <= lane.inputs.keys()
            if (plan := self._plan(call, lane, batched))
        ]
        if not plans:
            raise UnprovedError("we know no form of it that keeps the rows of a batch apart")
        _, lane, places = min(plans, key=lambda plan: plan[0])
        node, outer = call.node, places[batched[0]].outer
        inputs = [
            self._placed(name, places[index]) if index in places else name
            for index, name in enumerate(node.inputs)
        ]
        results = [
            replace(Batched.on(self._shape(name), axis), outer=outer) if name else None
            for name, axis in zip(node.outputs, lane.outputs, strict=True)
        ]
        node = replace(node, inputs=tuple(inputs))
        if lane.outputs[0] < 0:
            node = self._with_leading_axis(call, node, lane)
        elif node.op == "Resize" and call.fact(3).size and results[0]:
            whole = results[0].whole(self._runs)
            sizes = [whole[axis] for axis in call.attribute("axes") or range(len(whole))]
            node = replace(node, inputs=(*node.inputs[:3], self._sizes.sizes(sizes)))
        self._put(node, results)

    def _plan(
        self, call: Call, lane: Lane, batched: list[int]
    ) -> tuple[tuple[int, bool, bool, bool], Lane, dict[int, Batched]] | None:
        """The cost of using this lane, and where each input must then have the runs."""
        node = call.node
        wanted = {index: Batched.on(call.shape(index), a) for index, a in lane.inputs.items()}
        results = zip(node.outputs, lane.outputs, strict=True)
        result = next(Batched.on(self._shape(name), axis) for name, axis in results if name)
        size = result.shape[result.axis]
        first = wanted[batched[0]].at(self._batched[node.inputs[batched[0]]][1].position)
        cost, places = 0, {}
        for index, place in wanted.items():
            own_size = place.shape[place.axis]
            if index not in batched and own_size == 1 and lane.broadcasts:
                continue
            if own_size != size:
                return None
            places[index] = place = replace(place, outer=first.outer if first else 1)
            if index not in batched:
                cost += _RESHAPE if size == 1 else _COPY
            elif (now := self._batched[node.inputs[index]][1]) != place:
                cost += _RESHAPE if now.position == place.position else _TRANSPOSE
        # Among equals: an axis of size 1, and then the first axis, as people would write it.
        return (cost, size != 1, lane.outputs[0] != 0, lane.outputs[0] > 0), lane, places

    def _with_leading_axis(self, call: Call, node: Node, lane: Lane) -> Node:
        """The node for inputs that have one more axis in front."""

        def listing(attribute: str, index: int, values: Any) -> Node:
            return with_list(self._editor, node, call.opset, attribute, index, list(values))

        def setting(**attributes: Any) -> Node:
            return replace(node, attributes={**node.attributes, **attributes})

        match node.op:
            case "Transpose":
                return setting(perm=(0, *(axis + 1 for axis in call.permutation())))
            case "Gather":
                return setting(axis=call.axis(0) + 1) if 0 in lane.inputs else node
            case "GatherND":
                return setting(batch_dims=call.attribute("batch_dims", 0) + 1)
            case "Einsum":
                return setting(equation=_batched_equation(call, lane))
            case "Tile":
                repeats = [1, *map(known, known(call.fact(1).values))]
                return replace(node, inputs=(node.inputs[0], self._sizes.sizes(repeats)))
            case "Pad":
                before, after = zip(*pad_widths(call), strict=True)
                node = replace(node, inputs=node.inputs[:3])
                return listing("pads", 1, map(known, (0, *before, 0, *after)))
        if node.op in ELEMENTWISE | {"Expand", "MatMul", "Trilu"}:
            return node
        shifted = [axis + 1 for axis in known(worked_axes(call))]
        if not shifted:
            return node
        if node.op == "Slice" or node.op in operators.REDUCTIONS:
            return listing("axes", 3 if node.op == "Slice" else 1, shifted)
        if node.op == "CumSum":
            return replace(node, inputs=(node.inputs[0], self._editor.constant("axis", shifted[0])))
        return setting(axis=shifted[0])

    # Tensors

    def _put(self, node: Node, results: Sequence[Batched | None]) -> None:
        """An output of the model is brought into the form that a caller expects."""
        names = list(node.outputs)
        for index, (name, place) in enumerate(zip(node.outputs, results, strict=True)):
            if place is None:
                continue
            final = self._for_a_caller(name, place) if name in self._outputs else place
            if final != place:
                names[index] = self._editor.names.fresh(f"{name}_batched")
            self._note(name, names[index], place)
            if final != place:
                self._move(names[index], place, final, (name,))
            if name in self._outputs:
                self.outputs[name] = final
        self._editor.put(replace(node, outputs=tuple(names)))

    def _for_a_caller(self, name: str, place: Batched) -> Batched:
        shape = self._shape(name)
        if place.shape == shape and shape[place.axis] == 1:
            return place
        ones = [Batched(shape, axis) for axis, size in enumerate(shape) if size == 1]
        for each in sorted(ones, key=lambda each: each.axis != self._usual_axis):
            if each.position == place.position or each.axis == self._usual_axis:
                return each
        return replace(place, outer=1) if place.shape == shape else Batched.on(shape, -1)

    def _placed(self, old_name: str, wanted: Batched) -> str:
        """The tensor with the runs in that place. One that has no runs is repeated for each."""
        if (old_name, wanted) not in self._moved:
            if old_name in self._batched:
                name, now = self._batched[old_name]
            else:
                shape = self._shape(old_name)
                fits = wanted.shape == shape and shape[wanted.axis] == 1
                now = wanted if fits else Batched.on(shape, -1)
                times = Batched((1,) * len(now.shape), now.axis).whole(self._runs)
                name = self._editor.add(
                    "Expand", f"{old_name}_repeated", old_name, self._sizes.sizes(times)
                )
            self._moved[old_name, wanted] = (
                name if now == wanted else self._move(name, now, wanted, f"{old_name}_batched")
            )
        return self._moved[old_name, wanted]

    def _move(self, name: str, now: Batched, wanted: Batched, result: str | tuple[str]) -> str:
        add, runs, target = self._editor.add, self._runs, self._sizes.reshape_target
        shape, total = now.whole(runs), product(now.shape)

        def rest(position: Dim) -> Dim:
            return known(exact_quotient(total, position), "its sizes do not divide each other")

        def swapped(name: str, shape: Shape, parts: Shape) -> tuple[str, Shape]:
            """Cut into three parts, of which the first two change places."""
            cut = add("Reshape", "by_run", name, target(shape, parts))
            return add("Transpose", "by_run", cut, perm=(1, 0, 2)), (parts[1], parts[0], parts[2])

        if now.position != wanted.position:
            # To the front, and from there to the new position.
            if now.position != 1:
                name, shape = swapped(name, shape, (now.position, runs, rest(now.position)))
            if wanted.position != 1:
                name, shape = swapped(name, shape, (runs, wanted.position, rest(wanted.position)))
        return add("Reshape", result, name, target(shape, wanted.whole(runs)))


def _batched_equation(call: Call, lane: Lane) -> str:
    """An Einsum's, with one more axis in front. Every axis is given a letter anew."""
    terms, result = einsum_terms(call)
    terms = [["runs", *term] if index in lane.inputs else term for index, term in enumerate(terms)]
    letters = dict(zip(dict.fromkeys(chain(*terms)), ascii_letters, strict=False))
    *inputs, output = ("".join(letters[label] for label in t) for t in (*terms, ["runs", *result]))
    return f"{','.join(inputs)}->{output}"


def _further_lanes(call: Call) -> Iterator[Lane]:
    """Those on an axis that is added for the purpose, for a node that leaves no other free."""
    node = call.node
    if node.op in ELEMENTWISE:
        yield broadcast_lane(call, -1)
    elif node.op == "Expand":
        ones = [a for a, size in enumerate(known(call.facts[node.output].shape)) if size == 1]
        yield from (broadcast_lane(call, axis, [0]) for axis in (*ones, -1))
    elif node.op == "MatMul":
        if min(len(call.shape(0)), len(call.shape(1))) > 1:
            yield broadcast_lane(call, -1)
        elif len(call.shape(1)) <= 2:
            yield Lane({0: -1}, (-1,))
    elif node.op == "Einsum":
        yield Lane(dict.fromkeys(range(len(node.inputs)), -1), (-1,))
    elif node.op == "ScatterND":
        # The indices address the leading axes, so the runs go last.
        yield Lane({0: len(call.shape(0)), 2: len(call.shape(2))}, (len(call.shape(0)),))
    elif node.op == "GatherND" and call.opset >= 12:
        yield Lane({0: -1, 1: -1}, (-1,))
    elif node.op in ("Gather", "Transpose"):
        yield Lane({0: -1}, (-1,))
        if node.op == "Gather" and call.axis(0) == 0:
            yield Lane({1: -1}, (-1,))
    elif node.op not in BATCH_FIRST and worked_axes(call) is not None:
        yield Lane(dict.fromkeys(aligned_inputs(call), -1), (-1,) * len(node.outputs))
