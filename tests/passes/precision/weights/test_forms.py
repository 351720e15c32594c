"""Every form computes with the rounded values, in one copy, and is fused where it can be."""

from collections import Counter

import numpy as np
import onnx
import pytest

import graphwright
from graphwright.analysis.parameters import parameters_and_bytes
from graphwright.core.io.load import load
from graphwright.core.io.save import file_bytes
from graphwright.passes.precision.weights.matrices import weight_matrices
from graphwright.passes.precision.weights.rounder import WeightRounder
from graphwright.runtime.session import Session
from graphwright.tests.passes.precision.models import noise, relative_error, weighted

TIED = """g (int64[N,T] ids) => (float[N,T,V] y) <float[301,70] w = ?> {
    x = Gather(w, ids)  head = Transpose(w)  y = MatMul(x, head) }"""
# Each with the number of its products that ONNX Runtime must fuse.
FORMS = {
    "matmul": ("g (float[N,64] x) => (float[N,M] y) <float[64,48] w = ?> { y = MatMul(x, w) }", 1),
    "odd sizes": (
        "g (float[N,101] x) => (float[N,M] y) <float[101,33] w = ?> { y = MatMul(x, w) }",
        1,
    ),
    "gemm": (
        """g (float[N,64] x) => (float[N,M] y) <float[48,64] w = ?, float[48] b = ?> {
            y = Gemm<transB=1>(x, w, b) }""",
        1,
    ),
    "scaled gemm": (
        """g (float[64,N] x) => (float[N,M] y) <float[64,48] w = ?, float[48] b = ?> {
            y = Gemm<transA=1, alpha=0.5, beta=2.0>(x, w, b) }""",
        0,
    ),
    "tied": (TIED, 1),
    "table": (
        "g (int64[N,T] ids) => (float[N,T,D] y) <float[99,70] w = ?> { y = Gather(w, ids) }",
        0,
    ),
    "columns of a table": (
        """g (int64[N,T] ids) => (float[D,N,T] y) <float[70,99] w = ?> {
            y = Gather<axis=1>(w, ids) }""",
        0,
    ),
    "shared": (
        """g (float[N,64] x) => (float[N,M] y) <float[64,64] w = ?> {
            a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Tanh(c)  y = MatMul(d, w) }""",
        3,
    ),
    "both ways": (
        """g (float[N,64] x) => (float[N,M] y) <float[64,40] w = ?> {
            a = MatMul(x, w)  b = Tanh(a)  y = Gemm<transB=1>(b, w) }""",
        1,
    ),
    "branches": (
        """g (float[N,64] x, bool c) => (float[N,M] y) <float[64,48] w = ?> {
            y = If(c) <then_branch = a () => (float[N,M] p) { p = MatMul(x, w) },
                       else_branch = b () => (float[N,M] q) { n = Neg(x)  q = MatMul(n, w) }> }""",
        2,
    ),
    "batched": (
        "g (float[3,N,40] x) => (float[3,N,M] y) <float[3,40,24] w = ?> { y = MatMul(x, w) }",
        0,
    ),
    "weights first": (
        "g (float[64,N] x) => (float[M,N] y) <float[48,64] w = ?> { y = MatMul(w, x) }",
        0,
    ),
}


def feed_for(model):
    feed = {}
    for port in model.graph.inputs:
        shape = [size if isinstance(size, int) else 5 for size in port.shape]
        kind = onnx.helper.tensor_dtype_to_np_dtype(port.dtype)
        feed[port.name] = (noise(*shape) * np.float32(10 if kind.kind == "i" else 1)).astype(kind)
    return {name: np.asarray(values) for name, values in feed.items()}


def run(model, **options):
    with Session(model, in_process=True, **options) as session:
        return session.run(feed_for(model))["y"]


def operators_as_run(model, folder):
    run(model, optimized=True, graph_file=folder / "optimized.onnx")
    return Counter(node.op_type for node in load(folder / "optimized.onnx").nodes.values())


def rounded(model, bits, **options):
    """The quantized model, and the float one with the same rounded values."""
    (matrix,), _ = weight_matrices(model)
    rounder = WeightRounder(model, **options)
    (packed,) = rounder.packed({matrix: bits})
    proto = model.to_proto()
    weight = next(each for each in proto.graph.initializer if each.name == "w")
    weight.CopyFrom(onnx.numpy_helper.from_array(rounder.values(packed), "w"))
    return rounder.model_with([packed]), load(proto)


@pytest.mark.parametrize("may_use_nbits", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_right_small_and_fused(name, bits, may_use_nbits, tmp_path):
    graph, products = FORMS[name]
    model = weighted(graph, opset=21)
    quantized, expected = rounded(model, bits, may_use_nbits=may_use_nbits)
    onnx.checker.check_model(quantized.to_proto(), full_check=True)
    has_vendors = any(not node.is_standard for node in quantized.nodes.values())
    assert has_vendors == (may_use_nbits and products > 0)
    assert relative_error(run(expected), run(quantized)) < (0.02 if has_vendors else 1e-5)
    assert relative_error(run(expected), run(quantized, optimized=True)) < 0.02
    assert relative_error(run(model), run(quantized)) < (0.2 if bits == 4 else 0.02)
    stored = sum(tensor.nbytes for tensor in quantized.tensors())
    assert stored < 1.7 * model.constants["w"].size * bits / 8 + 400
    assert operators_as_run(quantized, tmp_path)["MatMulNBits"] >= products


@pytest.mark.parametrize("name", FORMS)
def test_before_blocks_each_column_has_one_scale(name, tmp_path):
    graph, products = FORMS[name]
    quantized, expected = rounded(weighted(graph, opset=13), 8)
    onnx.checker.check_model(quantized.to_proto(), full_check=True)
    assert relative_error(run(expected), run(quantized)) < 1e-5
    assert relative_error(run(expected), run(quantized, optimized=True)) < 0.02
    assert operators_as_run(quantized, tmp_path)["MatMulNBits"] >= min(products, 1)


@pytest.mark.parametrize(("opset", "bits"), [(13, 8), (21, 8), (21, 4)])
def test_a_float16_model_stays_one(opset, bits):
    proto = weighted(TIED, opset=opset).to_proto()
    (weight,) = proto.graph.initializer
    half = onnx.numpy_helper.to_array(weight).astype(np.float16)
    weight.CopyFrom(onnx.numpy_helper.from_array(half, "w"))
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    quantized, expected = rounded(load(proto), bits)
    onnx.checker.check_model(quantized.to_proto(), full_check=True)
    found = run(quantized, optimized=True)
    assert relative_error(run(expected).astype(float), found.astype(float)) < 0.02


def test_a_table_takes_no_indices_and_refuses_one_past_its_end():
    quantized, _ = rounded(weighted(FORMS["table"][0], opset=21), 4)
    with Session(quantized, in_process=True) as session:
        assert session.run({"ids": np.zeros((2, 0), np.int64)})["y"].shape == (2, 0, 70)
        with pytest.raises(graphwright.GraphwrightError):
            session.run({"ids": np.array([[99]])})


def test_tiny_weights_keep_scales_in_float32():
    proto = weighted(FORMS["matmul"][0], opset=21).to_proto()
    (weight,) = proto.graph.initializer
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) / 1e8, "w"))
    model = load(proto)
    assert relative_error(run(model), run(rounded(model, 8)[0])) < 0.01


@pytest.mark.parametrize("factor", [1e-4, 1e-8])
def test_a_few_tiny_columns_keep_their_digits(factor):
    proto = weighted(FORMS["matmul"][0], opset=21).to_proto()
    (weight,) = proto.graph.initializer
    values = onnx.numpy_helper.to_array(weight).copy()
    values[:, :4] *= factor
    weight.CopyFrom(onnx.numpy_helper.from_array(values, "w"))
    model = load(proto)
    result = graphwright.quantize(model, scheme="weights8").model
    assert relative_error(run(model)[:, :4], run(result)[:, :4]) < 0.01


@pytest.mark.parametrize("optimize", [True, False])
def test_a_table_and_its_transposed_copy_are_stored_once(optimize):
    proto = weighted(TIED, opset=17).to_proto()
    table = onnx.numpy_helper.to_array(proto.graph.initializer[0])
    proto.graph.initializer.append(onnx.numpy_helper.from_array(table.T, "head"))
    del proto.graph.node[1]
    result = graphwright.quantize(proto, scheme="weights8", optimize=optimize)
    assert file_bytes(result.model) < 0.5 * table.nbytes
    assert relative_error(run(result.original), run(result.model)) < 0.02


@pytest.mark.parametrize("bits", [4, 8])
def test_a_shared_weight_has_as_many_parameters_when_packed(bits):
    model = rounded(weighted(FORMS["shared"][0], opset=21), bits)[0]
    counts = [count for count, _ in parameters_and_bytes(model).values() if count > 1]
    assert counts == [64 * 64]
