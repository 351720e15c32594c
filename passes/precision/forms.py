"""The integer forms of a node, which ONNX Runtime's quantizers make from that node alone.

Quantizing the whole model for every candidate would take seconds each time. Alone, a node is
quantized once for the whole search, one weight is in memory at a time, and a weight that two
nodes share can have two precisions.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.io.decode import decode
from graphwright.core.io.encode import encode_node
from graphwright.core.model import Node
from graphwright.core.names import Namer
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.calibration import Range
from graphwright.passes.precision.scope import KEEP_THE_GRID, PRODUCTS, Scope, data_inputs
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.runtime.quantizer import quantize_dynamic, quantize_static

Unit = tuple[Node, ...]

_HEAD = "head"
_END_OF_NAME = "|"
"""The quantizers name the scale of `x` "x_scale", even if that is taken. "x|_scale" never is."""
_SMALLEST_ROW = 1e-20
"""Keeps a row of zeros from being divided by zero."""


class IntegerForms:
    def __init__(
        self,
        stitcher: Stitcher,
        scope: Scope,
        facts: Mapping[str, Fact],
        ranges: Mapping[str, Range],
        *,
        reduce_range: bool,
    ) -> None:
        self._stitcher, self._model, self._facts = stitcher, stitcher.model, facts
        self._ranges, self._reduce_range = dict(ranges), reduce_range
        for head, *_ in scope.units.values():
            if head.op in KEEP_THE_GRID:
                self._ranges[head.output] = self._ranges[head.inputs[0]]

    def static(self, unit: Unit, *, wide: bool = False) -> LoweredUnit:
        """QuantizeLinear and DequantizeLinear around the node, on grids fixed by calibration."""
        head = unit[0]
        if head.op == "Gather":
            return self._run_time(unit, unit, {}, wide=wide)
        ranges = {name: self._ranges[name] for name in data_inputs(head, self._model)}
        if head.op not in PRODUCTS:
            ranges.update({node.output: self._ranges[unit[-1].output] for node in unit})
        bounds = {_marked(name): (r.lowest.min(), r.highest.max()) for name, r in ranges.items()}
        reduce_range = self._reduce_range and not wide
        alone = self._alone(unit, {})
        return self._adopt(
            unit, quantize_static(alone, bounds, PRODUCTS, wide=wide, reduce_range=reduce_range)
        )

    def dynamic(self, unit: Unit) -> LoweredUnit:
        """A product whose input gets its grid as the model runs, from the values at hand."""
        draft = _Draft(unit[0], self._model.constants, self._model.opset)
        draft.finish(draft.product(draft.input, draft.matrix))
        return self._run_time(unit, draft.nodes, draft.weights)

    def rowwise(self, unit: Unit) -> LoweredUnit:
        """Like `dynamic`, after evening out the input's columns and then its rows.

        In a transformer a few channels of a few tokens are a hundred times larger than the rest,
        and one grid for all leaves the rest with two or three levels. So each column is divided
        by a constant that moves into the weights (as in SmoothQuant), and each row by its own
        largest value, which multiplies the result again. In exact arithmetic nothing changes.
        """
        draft = _Draft(unit[0], self._model.constants, self._model.opset)
        peaks = self._ranges[draft.input].magnitudes
        typical = float(np.median(peaks)) or 1.0
        columns = np.sqrt(np.maximum(peaks / typical, 1), dtype=np.float32)
        level = draft.add("Mul", draft.input, draft.store("column_scale", 1 / columns))
        rows = draft.add("Max", draft.row_peaks(level), draft.store("smallest", _SMALLEST_ROW))
        product = draft.product(draft.add("Div", level, rows), draft.matrix * columns[:, None])
        draft.finish(draft.add("Mul", product, rows))
        return self._run_time(unit, draft.nodes, draft.weights)

    def _run_time(
        self, unit: Unit, nodes: Iterable[Node], weights: Mapping[str, Array], wide: bool = False
    ) -> LoweredUnit:
        reduce_range = self._reduce_range and unit[0].op != "Gather"
        alone = self._alone(tuple(nodes), weights)
        return self._adopt(unit, quantize_dynamic(alone, wide=wide, reduce_range=reduce_range))

    def _alone(self, nodes: Unit, weights: Mapping[str, Array]) -> ModelProto:
        made = [node.output for node in nodes]
        read = dict.fromkeys(n for node in nodes for n in node.inputs if n and n not in made)
        constants = self._model.constants
        stored = {name: constants[name].numpy() for name in read if name in constants} | dict(
            weights
        )
        protos = [encode_node(_renamed(node, _marked)) for node in nodes]
        for number, proto in enumerate(protos):
            proto.name = f"node{number}" if number else _HEAD
        graph = helper.make_graph(
            protos,
            "piece",
            inputs=[self._declared(name) for name in read if name not in stored],
            outputs=[self._declared(made[-1])],
            initializer=[numpy_helper.from_array(a, _marked(name)) for name, a in stored.items()],
            value_info=[self._declared(name) for name in made[:-1]],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self._model.opset)])

    def _declared(self, name: str) -> ValueInfoProto:
        dtype = self._facts[name].dtype if name in self._facts else dtypes.UNKNOWN
        return helper.make_tensor_value_info(_marked(name), dtype or dtypes.FLOAT, None)

    def _adopt(self, unit: Unit, quantized: ModelProto) -> LoweredUnit:
        head = unit[0]
        restored = _name_restorer(unit)
        weights = {
            restored(tensor.name): Tensor.of(numpy_helper.to_array(tensor))
            for tensor in quantized.graph.initializer
        }
        drafts = (_renamed(node, restored) for node in decode(quantized).graph.nodes)
        nodes = [
            replace(head, inputs=node.inputs, outputs=node.outputs)
            if node.name == _HEAD and node.op == head.op
            else replace(node, id=-1)
            for node in drafts
        ]
        return self._stitcher.adopt(unit, nodes, weights)


def _marked(name: str) -> str:
    return name and name + _END_OF_NAME


def _name_restorer(unit: Unit) -> Callable[[str], str]:
    """The unit's tensors get their names back, and any other gets one that differs from those."""
    own = {_marked(name): name for node in unit for name in ("", *node.inputs, *node.outputs)}
    namer = Namer(own.values())

    @cache
    def restored(name: str) -> str:
        return own[name] if name in own else namer.fresh(name.replace(_END_OF_NAME, ""))

    return restored


def _renamed(node: Node, rename: Callable[[str], str]) -> Node:
    inputs, outputs = tuple(map(rename, node.inputs)), tuple(map(rename, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)


class _Draft:
    """A Gemm or MatMul spelt out in float, for the quantizer to take its MatMul from."""

    def __init__(self, node: Node, constants: Mapping[str, Tensor], opset: int) -> None:
        self._node, self._opset = node, opset
        self._names = Namer((*node.inputs, *node.outputs))
        self.input = node.inputs[0]
        matrix = constants[node.inputs[1]].numpy()
        self.matrix = matrix.T if node.attributes.get("transB") else matrix
        self.nodes: list[Node] = []
        self.weights: dict[str, Array] = {}

    def store(self, purpose: str, values: Any, dtype: int = dtypes.FLOAT) -> str:
        name = self._names.fresh(f"{self._node.inputs[1]}_{purpose}")
        self.weights[name] = np.asarray(values, dtypes.numpy_type(dtype))
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = self._names.fresh(f"{self._node.output}_{op}")
        self.nodes.append(Node(-1, op, inputs, (output,), attributes))
        return output

    def product(self, rows: str, matrix: Array) -> str:
        return self.add("MatMul", rows, self.store("matrix", matrix))

    def row_peaks(self, name: str) -> str:
        magnitudes = self.add("Abs", name)
        if self._opset < 18:
            return self.add("ReduceMax", magnitudes, axes=(-1,))
        return self.add("ReduceMax", magnitudes, self.store("axes", [-1], dtypes.INT64))

    def finish(self, result: str) -> None:
        if bias := self._node.input(2):
            self.add("Add", result, bias)
        self.nodes[-1] = replace(self.nodes[-1], outputs=self._node.outputs)
