import itertools

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from graphwright.core.dtypes import type_name
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.passes.precision.check import check_mixed_model
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.lowerings import LoweringBuilder
from graphwright.runtime.data.reading import read_data
from graphwright.tests.models import ops, run
from graphwright.tests.passes.precision.models import (
    CONVOLUTIONS,
    noise,
    relative_error,
    run_fused,
    weighted,
)

IMAGES = noise(4, 4, 8, 8)
PRODUCTS = """
g (float[N, 16] x) => (float[N, 16] y, float[N, 16] h)
<float[16,16] w = ?, float[16,16] v = ?, float[16] b = ?>
{ h = Gemm<transB = 1>(x, v, b)  p = MatMul(h, w)  q = MatMul(x, w)  y = Add(p, q) }
"""
TAKEN_NAMES = """
g (float[N, 16] x) => (float[N, 16] w_quantized)
<float[16,16] w = ?, float[16,16] x_scale_quantized = ?>
{ x_scale = MatMul(x, w)  w_scale = MatMul(x_scale, x_scale_quantized)
  w_quantized = MatMul(w_scale, w) }
"""


def lowerings_of(model, data, **goal):
    samples = Samples.of(read_data(model, [{"x": data}], 1).feeds, 1)
    return LoweringBuilder(model, samples, Goal(**goal), frozenset(), None).make(reduce_range=True)


def lowered(lowerings, scheme, low=None):
    low = frozenset(lowerings.low[scheme] if low is None else low)
    return lowerings.stitcher.stitch(lowerings.pieces(scheme, low))


@pytest.mark.parametrize(
    ("graph", "data", "opset", "goal"),
    [
        (CONVOLUTIONS, IMAGES, 13, {}),
        (CONVOLUTIONS, IMAGES, 21, {"high": "int16"}),
        (PRODUCTS, noise(8, 16), 13, {}),
        (PRODUCTS, noise(8, 16), 18, {}),
        (PRODUCTS, noise(8, 16), 18, {"low": "float16"}),
        (TAKEN_NAMES, noise(8, 16), 13, {}),
    ],
    ids=["convolutions", "int16", "products", "products at opset 18", "float16", "taken names"],
)
def test_every_choice_of_pieces_is_a_valid_model_near_the_original(graph, data, opset, goal):
    model = weighted(graph, opset)
    lowerings, (expected, *_) = lowerings_of(model, data, **goal), run(model, {"x": data})
    for scheme, pieces in lowerings.low.items():
        for choice in itertools.product([False, True], repeat=len(pieces)):
            low = frozenset(itertools.compress(pieces, choice))
            mixed = lowered(lowerings, scheme, low)
            onnx.checker.check_model(encode(mixed), full_check=True)
            changed = {node for piece in lowerings.pieces(scheme, low) for node in piece.replaces}
            assert not list(check_mixed_model(model, mixed, changed))
            assert relative_error(expected, run_fused(mixed, {"x": data})) < 0.03


def test_the_pieces_together_compute_what_quantize_static_does(tmp_path):
    model = weighted(CONVOLUTIONS)

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": IMAGES}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        encode(model),
        tmp_path / "static.onnx",
        Reader(),
        op_types_to_quantize=["Conv", "Relu", "MaxPool", "Add"],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    ours, theirs = lowered(lowerings_of(model, IMAGES), "static"), load(tmp_path / "static.onnx")
    assert sorted(ops(ours)) == sorted(ops(theirs))
    np.testing.assert_array_equal(run(ours, {"x": IMAGES})[0], run(theirs, {"x": IMAGES})[0])


def test_the_runtime_does_not_quantize_a_float_layer_between_two_8_bit_ones():
    model = weighted(CONVOLUTIONS)
    lowerings = lowerings_of(model, IMAGES)
    others = [unit for unit in lowerings.low["static"] if model.nodes[unit].name != "second"]
    mixed, feed = lowered(lowerings, "static", others), {"x": IMAGES}
    assert relative_error(run(mixed, feed)[0], run_fused(mixed, feed)) < 1e-3


def test_a_shared_weight_is_lowered_for_all_of_its_readers_at_once():
    model = weighted(PRODUCTS)
    lowerings = lowerings_of(model, noise(8, 16))

    def matrices(low):
        weights = lowered(lowerings, "static", low).graph.initializers.values()
        return sorted(type_name(tensor.dtype) for tensor in weights if tensor.rank == 2)

    assert matrices([model.graph.nodes[1].id]) == ["float", "int8"]
    assert matrices(None) == ["int8", "int8"]


def test_rowwise_bears_an_outlier_and_a_row_of_zeros():
    model = weighted(
        "g (float[N,16] x) => (float[N,16] y) <float[16,16] w = ?> { y = MatMul(x, w) }"
    )
    data = noise(8, 16)
    data[0] *= 300
    data[1] = 0
    lowerings, (expected,) = lowerings_of(model, data), run(model, {"x": data})
    dynamic, rowwise = (
        run_fused(lowered(lowerings, s), {"x": data}) for s in ("dynamic", "rowwise")
    )
    assert relative_error(expected[1:], dynamic[1:]) > 0.5
    assert relative_error(expected[1:], rowwise[1:]) < 0.1


def test_float16_casts_only_at_the_edges_and_spares_what_overflows():
    model = weighted(
        """g (float[N,16] x) => (float[N,16] y) <float[16,16] w = ?> {
            a = MatMul(x, w)  b = Relu(a)  big = Mul(b, b)  small = Sqrt(big)  y = Tanh(small) }"""
    )
    lowerings = lowerings_of(model, noise(8, 16) * 1000, low="float16")
    expected = ["Cast", "MatMul", "Relu", "Cast", "Mul", "Sqrt", "Cast", "Tanh", "Cast"]
    assert ops(lowered(lowerings, "float16")) == expected
    assert all("'big' reaches" in why for why in lowerings.scope.reasons.values())


def test_the_checker_notices_a_node_at_the_wrong_precision():
    model = weighted(CONVOLUTIONS)
    mixed = lowered(lowerings_of(model, IMAGES), "static")
    first = model.graph.nodes[0].id
    assert "keep its precision" in next(check_mixed_model(model, mixed, ())).problem
    assert "reads only floats" in next(check_mixed_model(model, model, {first})).problem
