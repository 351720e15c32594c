"""The static integer form of a node, which ONNX Runtime's quantizer makes from that node alone.

Quantizing the whole model for every candidate would take seconds each time. Alone, a node is
quantized once for the whole search, and one weight is in memory at a time. These are convolutions,
light nodes and products of two activations; `weighted` has the others.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache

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
from graphwright.runtime.quantizer import quantize_static

Unit = tuple[Node, ...]

_HEAD = "head"
_END_OF_NAME = "|"
"""The quantizer names the scale of `x` "x_scale", even if that is taken. "x|_scale" never is."""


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
            if head.op in KEEP_THE_GRID and head.id not in scope.weight_only:
                self._ranges[head.output] = self._ranges[head.inputs[0]]

    def static(self, unit: Unit, *, wide: bool = False) -> LoweredUnit:
        """QuantizeLinear and DequantizeLinear around the node, on grids fixed by calibration."""
        head = unit[0]
        ranges = {name: self._ranges[name] for name in data_inputs(head, self._model)}
        if head.op not in PRODUCTS:
            ranges.update({node.output: self._ranges[unit[-1].output] for node in unit})
        bounds = {_marked(name): (r.lowest.min(), r.highest.max()) for name, r in ranges.items()}
        reduce_range = self._reduce_range and not wide
        alone = self._alone(unit)
        return self._adopt(
            unit, quantize_static(alone, bounds, PRODUCTS, wide=wide, reduce_range=reduce_range)
        )

    def _alone(self, nodes: Unit) -> ModelProto:
        """A model of these nodes, in float even if they are in float16."""
        made = [node.output for node in nodes]
        read = dict.fromkeys(n for node in nodes for n in node.inputs if n and n not in made)
        constants = self._model.constants
        stored = {name: _widened(constants[name].numpy()) for name in read if name in constants}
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
        dtype = dtypes.FLOAT if self._is_half(name) else self._facts[name].dtype
        return helper.make_tensor_value_info(_marked(name), dtype or dtypes.FLOAT, None)

    def _is_half(self, name: str) -> bool:
        return self._facts[name].dtype == dtypes.FLOAT16

    def _adopt(self, unit: Unit, quantized: ModelProto) -> LoweredUnit:
        head = unit[0]
        result = unit[-1].output
        read = dict.fromkeys(n for n in head.inputs if n and n not in self._model.constants)
        halves = [name for name in (*read, result) if self._is_half(name)]
        restored = _name_restorer(unit, halves)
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
        for name in halves:
            wide = restored(_marked(name))
            if name == result:
                nodes.append(Node(-1, "Cast", (wide,), (name,), {"to": dtypes.FLOAT16}))
            else:
                nodes.insert(0, Node(-1, "Cast", (name,), (wide,), {"to": dtypes.FLOAT}))
        return self._stitcher.adopt(unit, nodes, weights)


def _widened(values: Array) -> Array:
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _marked(name: str) -> str:
    return name and name + _END_OF_NAME


def _name_restorer(unit: Unit, halves: Collection[str]) -> Callable[[str], str]:
    """The unit's tensors get their names back, and any other gets one that differs from those.

    The `halves` get a new one too, since the quantizer has seen them as floats.
    """
    own = {_marked(name): name for node in unit for name in ("", *node.inputs, *node.outputs)}
    namer = Namer(own.values())
    own = {marked: name for marked, name in own.items() if name not in halves}

    @cache
    def restored(name: str) -> str:
        return own[name] if name in own else namer.fresh(name.replace(_END_OF_NAME, ""))

    return restored


def _renamed(node: Node, rename: Callable[[str], str]) -> Node:
    inputs, outputs = tuple(map(rename, node.inputs)), tuple(map(rename, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)
