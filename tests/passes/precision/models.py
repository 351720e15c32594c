"""Small models with random weights, and samples for them."""

import re

import numpy as np
import onnxruntime
from onnx import TensorProto, numpy_helper

from graphwright.core.io.decode import decode
from graphwright.core.io.encode import encode
from graphwright.tests.models import model_from


def weighted(graph, opset=18):
    """Like `model_from`, with `float[4,4] w = ?` standing for random values."""
    random = np.random.default_rng(0)

    def fill(match):
        shape = [int(size) for size in match[1].split(",")]
        values = ", ".join(f"{v:.4f}" for v in random.uniform(-0.4, 0.4, np.prod(shape)))
        return f"float[{match[1]}] {match[2]} = {{{values}}}"

    return model_from(re.sub(r"float\[([\d, ]+)\] (\w+) = \?", fill, graph), opset)


def in_float16(model):
    """The same model with float16 for every float."""
    proto = encode(model)
    for tensor in proto.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for port in (*proto.graph.input, *proto.graph.output):
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    return decode(proto)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def run_fused(model, feed):
    """With ONNX Runtime's default optimizations, from a Model or a file."""
    source = encode(model).SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source).run(None, feed)[0]


def relative_error(expected, actual):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


CONVOLUTIONS = """
g (float[N, 4, 8, 8] x) => (float[N, 8, 4, 4] y)
<float[8,4,3,3] w1 = ?, float[8] b1 = ?, float[8,8,3,3] w2 = ?, float[8,8,1,1] w3 = ?>
{
    [first] c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r1 = Relu(c1)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
    [second] c2 = Conv<pads = [1, 1, 1, 1]>(p, w2)
    s = Add(c2, p)
    r2 = Relu(s)
    [third] c3 = Conv(r2, w3)
    y = Sigmoid(c3)
}
"""

TIED = """
g (int64[N,6] ids) => (float[N,6,256] logits) <float[256,64] table = ?, float[64,64] w = ?>
{
    e = Gather(table, ids)
    m = MatMul(e, w)
    r = Relu(m)
    t = Transpose<perm = [1, 0]>(table)
    logits = MatMul(r, t)
}
"""

MERGED = """
g (float[N,64] x, bool[1] cached) => (float[N,64] y) <float[64,64] w1 = ?, float[64,64] w2 = ?>
{
    y = If(cached) <
        then_branch = t () => (float[N,64] p) { a = MatMul(x, w1)  b = Relu(a)  p = MatMul(b, w2) },
        else_branch = e () => (float[N,64] q) { c = MatMul(x, w1)  d = Tanh(c)  q = MatMul(d, w2) }>
}
"""
