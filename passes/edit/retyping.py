"""Edits of a type throughout the model: float16 back to float, and int64 down to int32."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Node, Port
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import Inference
from graphwright.core.tensor import Tensor
from graphwright.passes.edit.definitions import Converting, Definition
from graphwright.passes.edit.facts import facts_of
from graphwright.passes.edit.lookup import halves, names_of, type_named
from graphwright.passes.edit.processing import cast
from graphwright.passes.edit.surgery import with_type
from graphwright.passes.rewrite.optimize import optimize_in
from graphwright.passes.rewrite.validity import signature_of

Bounds = tuple[int, int]
"""The least and the greatest value that a tensor can hold."""

_INT32 = (-(1 << 31), (1 << 31) - 1)
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "precision", "softmax_precision")
_MOVING = operators.RESHAPING | operators.family(
    "Expand Identity ReduceMax ReduceMin Split Tile Transpose"
)
"""Their results hold values of the first input. Any further int64 input must stay int64."""
_PICKING = operators.family("Gather GatherElements Slice")
"""Likewise, but their indices may be int32."""
_CHOOSING = operators.family("Concat Max Min Where")
_SUMMING = operators.family("CumSum ReduceSum")
_ARITHMETIC = {"Add": int.__add__, "Sub": int.__sub__, "Mul": int.__mul__}


def retype(editor: Editor, text: str) -> Definition:
    types = tuple(map(type_named, halves(text)))
    if types == (dtypes.FLOAT16, dtypes.FLOAT):
        return _widen_floats(editor)
    if types == (dtypes.INT64, dtypes.INT32):
        return _narrow_integers(editor)
    raise InputError("it can be float16=float or int64=int32; quantize makes a model float16")


def _widen_floats(editor: Editor) -> Definition:
    model = editor.model()
    if all(fact.dtype != dtypes.FLOAT16 for fact in facts_of(model).values()):
        raise InputError("the model has no float16 tensor")

    def of_value(name: str, value: Any) -> Any:
        if isinstance(value, Tensor) and value.dtype == dtypes.FLOAT16:
            rows = (
                (value.rows(*each) for each in value.row_blocks())
                if value.rank and value.size
                else [value.numpy()]
            )
            return Tensor.of_blocks(dtypes.FLOAT, value.shape, rows)
        return dtypes.FLOAT if name in _TYPE_ATTRIBUTES and value == dtypes.FLOAT16 else value

    def of_port(port: Port) -> Port:
        return with_type(port, dtypes.FLOAT) if port.dtype == dtypes.FLOAT16 else port

    for graph in model.graphs.values():
        for node in graph.nodes:
            editor.put(
                replace(node, attributes={n: of_value(n, v) for n, v in node.attributes.items()})
            )
        for name, tensor in graph.initializers.items():
            editor.store(name, of_value("", tensor), graph.id)
        inputs, outputs = (tuple(map(of_port, ports)) for ports in (graph.inputs, graph.outputs))
        inner = {name: of_port(port) for name, port in graph.value_info.items()}
        editor.put_frame(
            replace(graph, inputs=inputs, outputs=outputs, value_info=inner, ir3_inputs=())
        )
    editor.commit("widen", "")
    optimize_in(editor, only=["drop-same-type-cast"])
    halves_in = [port.name for port in model.graph.inputs if port.dtype == dtypes.FLOAT16]
    return Converting(
        why="Every float16 tensor is now float.",
        claim="the outputs equal those before the edit, as far as float16 can tell",
        inputs=dict.fromkeys(halves_in, partial(cast, dtypes.FLOAT16)),
        inverses=dict.fromkeys(halves_in, partial(cast, dtypes.FLOAT)),
        precision=dtypes.FLOAT16,
    )


def _narrow_integers(editor: Editor) -> Definition:
    optimize_in(
        editor, only=["store-constants", "constants", "shapes", "merge-casts", "remove-dead-node"]
    )
    _Narrower(editor).run()
    editor.commit("narrow", "")
    optimize_in(editor, only=["drop-same-type-cast", "remove-dead-node"])
    model = editor.model()
    facts = facts_of(model)
    left = Counter(
        node.op
        for node in model.nodes.values()
        if any(facts[n].dtype == dtypes.INT64 for n in node.outputs if n)
    )
    notes = []
    if ports := [p for p in (*model.graph.inputs, *model.graph.outputs) if p.dtype == dtypes.INT64]:
        notes.append(
            f"the interface stays int64 in {', '.join(names_of(ports))}; change its types first"
        )
    if left:
        ops = ", ".join(f"{count} {op}" for op, count in left.most_common())
        notes.append(
            f"int64 is still computed by {ops}: "
            "ONNX asks for it there, or the values are not proved to fit"
        )
    return Definition(
        why="int64 is now int32 wherever its values are proved to fit.", notes=tuple(notes)
    )


class _Narrower:
    """Gives each int64 tensor that is proved to fit an int32 twin, from which it is then cast.

    The casts that nothing needs afterwards are tidied away.
    """

    def __init__(self, editor: Editor) -> None:
        self._editor, self._model = editor, editor.model()
        self._facts: Mapping[str, Fact] = Inference(self._model).facts
        self._bounds: dict[str, Bounds] = {}
        self._twins: dict[str, str] = {}

    def run(self) -> None:
        for node in self._model.graph.nodes:
            if signature_of(node.op, self._model.opset) and not node.bodies:
                self._narrow(node)

    def _is_wide(self, name: str) -> bool:
        return bool(name) and self._facts[name].dtype == dtypes.INT64

    def _bounds_of(self, name: str) -> Bounds | None:
        if name not in self._bounds and (tensor := self._model.constants.get(name)):
            values = tensor.numpy()
            self._bounds[name] = (int(values.min()), int(values.max())) if values.size else (0, 0)
        bounds = self._bounds.get(name)
        return bounds if bounds and _fits(bounds) else None

    def _twin(self, name: str) -> str:
        if name not in self._twins:
            values = self._model.constants[name].numpy().clip(*_INT32)
            self._twins[name] = self._editor.constant(f"{name}_int32", values, dtypes.INT32)
        return self._twins[name]

    def _narrow(self, node: Node) -> None:
        wide = [index for index, name in enumerate(node.inputs) if self._is_wide(name)]
        indices = [index for index in wide if index > 0 and node.op in _PICKING]
        values = [i for i in wide if i == 0 or node.op not in _MOVING | _PICKING | _SUMMING]
        if node.op == "ConstantOfShape":
            values = []
        places = indices if self._can_index(node, indices) else []
        bounds = self._result_bounds(node, values)
        gives_wide = any(map(self._is_wide, node.outputs))
        only_reads = not gives_wide and node.op in operators.COMPARISONS | {"Cast"}
        signature = signature_of(node.op, self._model.opset)
        admits = signature is not None and all(signature.admits(i, dtypes.INT32) for i in values)
        has_kernel = node.op not in ("Max", "Min") or self._model.opset >= 12
        is_proved = admits and has_kernel and all(self._bounds_of(node.inputs[i]) for i in values)
        gives_twins = is_proved and gives_wide and bounds is not None and _fits(bounds)
        if gives_twins or (is_proved and only_reads):
            places = [*places, *values]
        inputs = tuple(
            self._twin(n) if index in places else n for index, n in enumerate(node.inputs)
        )
        node = replace(node, inputs=inputs)
        if gives_twins and bounds:
            node = self._giving_twins(node, bounds)
        self._editor.put(node)

    def _can_index(self, node: Node, indices: list[int]) -> bool:
        """The bounds of a Slice may be clipped, if no axis is so long that it would matter."""
        sizes = self._facts[node.input(0)].static_shape if indices else None
        may_clip = (
            node.op == "Slice" and sizes is not None and _fits((0, max(sizes, default=0) + 1))
        )
        names = (node.inputs[index] for index in indices)
        return all(self._bounds_of(n) or (may_clip and n in self._model.constants) for n in names)

    def _giving_twins(self, node: Node, bounds: Bounds) -> Node:
        twins = tuple(self._editor.names.fresh(f"{name}_int32") for name in node.outputs)
        for name, twin in zip(node.outputs, twins, strict=True):
            self._bounds[name], self._twins[name] = bounds, twin
            self._editor.add("Cast", (name,), twin, to=dtypes.INT64)
        attributes = dict(node.attributes)
        if node.op == "Cast":
            attributes["to"] = dtypes.INT32
        elif node.op == "ConstantOfShape":
            attributes["value"] = Tensor.of([bounds[0]], dtypes.INT32)
        return replace(node, outputs=twins, attributes=attributes)

    def _result_bounds(self, node: Node, values: list[int]) -> Bounds | None:
        """Interval arithmetic. None means that nothing is proved."""
        if not self._is_wide(node.output):
            return None
        source = self._facts[node.inputs[0]] if node.inputs else Fact()
        if node.op == "ConstantOfShape":
            return (int(node.attributes["value"].numpy().item()),) * 2
        if node.op == "Cast" and not values:
            return _bounds_of_type(source.dtype)
        given = [bounds for index in values if (bounds := self._bounds_of(node.inputs[index]))]
        if not given or len(given) < len(values):
            return None
        low, high = min(each[0] for each in given), max(each[1] for each in given)
        if node.op in _MOVING | _PICKING | _CHOOSING | {"Cast"}:
            return low, high
        if node.op in _ARITHMETIC:
            corners = [_ARITHMETIC[node.op](a, b) for a, b in product(*given)]
            return min(corners), max(corners)
        if node.op in _SUMMING and source.size is not None:
            return min(0, low * source.size), max(0, high * source.size)
        return None


def _fits(bounds: Bounds) -> bool:
    return _INT32[0] <= bounds[0] and bounds[1] <= _INT32[1]


def _bounds_of_type(dtype: int) -> Bounds | None:
    if dtype not in dtypes.INTEGERS:
        return (0, 1) if dtype == dtypes.BOOL else None
    limits = np.iinfo(dtypes.numpy_type(dtype))
    return int(limits.min), int(limits.max)
