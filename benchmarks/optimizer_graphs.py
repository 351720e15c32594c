"""Synthetic models for measuring how the optimizer scales."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WIDTH = 8
_BLOCK = """
    shape{i} = Shape(h{i})
    batch{i} = Gather(shape{i}, zero)
    rows{i} = Unsqueeze(batch{i}, axes)
    target{i} = Concat<axis = 0>(rows{i}, heads)
    product{i} = MatMul(h{i}, w{i})
    scaled{i} = Mul(product{i}, half)
    apart{i} = Reshape(scaled{i}, target{i})
    turned{i} = Transpose<perm = [0, 2, 1]>(apart{i})
    active{i} = Relu(turned{i})
    back{i} = Transpose<perm = [0, 2, 1]>(active{i})
    flat{i} = Reshape(back{i}, shape{i})
    copy{i} = Identity(flat{i})
    same{i} = Cast<to = 1>(copy{i})
    first{i} = Tanh(same{i})
    second{i} = Tanh(same{i})
    both{i} = Add(first{i}, second{i})
    gate{i} = Sigmoid(both{i})
    gated{i} = Mul(gate{i}, h{i})
    sum{i} = Add(gated{i}, h{i})
    h{next} = Softsign(sum{i})"""
_BLOCK_NODES = _BLOCK.count("\n")


def write_deep_model(path: Path, nodes: int) -> None:
    """Residual blocks with the clutter that exporters leave; half of the nodes can go."""
    count = nodes // _BLOCK_NODES
    blocks = "".join(_BLOCK.format(i=i, next=i + 1) for i in range(count))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        deep (float[N,{_WIDTH}] h0) => (float[N,{_WIDTH}] h{count})
        <int64 zero = {{0}}, int64[1] axes = {{0}}, int64[2] heads = {{2, 4}}, float half = {{0.5}}>
        {{ {blocks} }}"""
    )
    weights = np.random.default_rng(0).normal(size=(count, _WIDTH, _WIDTH)).astype(np.float32)
    model.graph.initializer.extend(
        numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)
    )
    onnx.save(model, path)


def write_heavy_model(path: Path, total_bytes: int, width: int = 4096) -> None:
    """Layers with external weights, every one of which a rule has to rewrite."""
    rng, data = np.random.default_rng(0), path.with_suffix(".data")
    count, size = total_bytes // (4 * width * width), 4 * width * width
    nodes, weights = [], [numpy_helper.from_array(np.float32(0.03), "scale")]
    with data.open("wb") as stream:
        for i in range(count):
            stream.write((rng.random((width, width), np.float32) - 0.5).tobytes())
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": data.name, "offset": i * size, "length": size}.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            nodes += [
                helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"product{i}"]),
                helper.make_node("Mul", [f"product{i}", "scale"], [f"scaled{i}"]),
                helper.make_node("Tanh", [f"scaled{i}"], [f"h{i + 1}"]),
            ]
    first, last = (
        helper.make_tensor_value_info(f"h{i}", TensorProto.FLOAT, ["N", width]) for i in (0, count)
    )
    graph = helper.make_graph(nodes, "heavy", [first], [last], weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
