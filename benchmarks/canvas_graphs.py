"""Large graphs for the canvas benchmark, which have many nodes and few weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WIDTH = 8
_BLOCK = (
    ("LayerNormalization", "norm", ("x", "scale")),
    ("MatMul", "query", ("norm", "weight")),
    ("MatMul", "key", ("norm", "weight")),
    ("MatMul", "value", ("norm", "weight")),
    ("Transpose", "turned", ("key",)),
    ("MatMul", "scores", ("query", "turned")),
    ("Add", "masked", ("scores", "mask")),
    ("Softmax", "shares", ("masked",)),
    ("MatMul", "mixed", ("shares", "value")),
    ("Add", "y", ("x", "mixed")),
)


def write_attention_stack(path: Path, nodes: int, towers: int = 1) -> Path:
    """Attention blocks that all read one mask, in so many towers side by side."""
    made, weights, ends = [], [], []
    for tower in range(towers):
        x = "tokens"
        for block in range(nodes // len(_BLOCK) // towers):
            scope = f"/tower.{tower}/stage.{block // 20}/block.{block}"
            names = {"x": x, "mask": "mask"}
            for role, shape in (("scale", [_WIDTH]), ("weight", [_WIDTH, _WIDTH])):
                names[role] = f"{scope}/{role}"
                weights.append(numpy_helper.from_array(np.ones(shape, np.float32), names[role]))
            for op, output, inputs in _BLOCK:
                x = names[output] = f"{scope}/{output}"
                made.append(helper.make_node(op, [names[name] for name in inputs], [x], name=x))
        ends.append(x)
    inputs = [_port("tokens", ["length", _WIDTH]), _port("mask", ["length", "length"])]
    outputs = [_port(name, ["length", _WIDTH]) for name in ends]
    graph = helper.make_graph(made, path.stem, inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def _port(name: str, shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
