"""Each adapter is tested by running a model before and after its opset is raised."""
# ruff: noqa: E501 (A case is one line.)

import numpy as np
import pytest

from graphwright.core.errors import InputError
from graphwright.passes.rewrite import adapters
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.tests.models import model_from, run
from graphwright.tests.passes.fuzz.trial import require_sound

_IMAGE = "float[N,2,5,4] x"
_STATISTICS = "float[2] k = {1, 2}, float[2] b = {0.5, 3}"
_GRID = "float[1,2,3,3] x, float[1,2,2,2] grid"
_SCAN = "body = b (float[2] s, float[2] e) => (float[2] t) { t = Add(s, e) }"


def _scales(*factors):
    return f"float[4] k = {{1, 1, {factors[0]}, {factors[1]}}}"


CASES = [
    (17, "float16[N] x", "", "y = Softplus(x)"),
    (7, _IMAGE, _STATISTICS, "y = BatchNormalization<spatial = 1>(x, k, b, b, k)"),
    (7, _IMAGE, "", "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
    (9, _IMAGE, _scales(2, 1.5), 'y = Upsample<mode = "linear">(x, k)'),
    (9, f"{_IMAGE}, float[4] k", _scales(2, 3), 'y = Upsample<mode = "linear">(x, k)'),
    (18, "int64[N] x", "", "y = Relu(x)"),
    (9, _IMAGE, "", "y, at = TopK<k = 2, axis = 2>(x)"),
    (9, _IMAGE, "", "y, mask = Dropout<ratio = 0.3>(x)"),
    (9, _IMAGE, "", "y = Slice<starts = [1, -3], ends = [9, -1], axes = [2, 3]>(x)"),
    (9, "float[3,2] x, float[1,2] u", "int64[1,2] at = {2, 0}", "y = Scatter<axis = 0>(x, at, u)"),
    (10, _IMAGE, "", "y = Clip<min = -1.0>(x)"),
    (10, _IMAGE, "", "y = Clip<max = 0.5>(x)"),
    (10, "float16[N] x", "", "y = Clip<min = -1e9, max = 1e9>(x)"),
    (10, _IMAGE, "", "y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 0], value = 1.5>(x)"),
    (10, _IMAGE, "", 'y = Pad<pads = [0, 0, 1, 1, 0, 0, 2, 0], mode = "reflect">(x)'),
    (10, _IMAGE, _scales(0.6, 0.75), "y = Resize(x, k)"),
    (10, _IMAGE, _scales(1.7, 1), "y = Resize(x, k)"),
    (10, _IMAGE, _scales(0.6, 2), 'y = Resize<mode = "linear">(x, k)'),
    (10, "float[1,2,6,6] x", "float[1,4] r = {1, 1, 4, 5}, int64[1] i = {0}", "y = RoiAlign<output_height = 2>(x, r, i)"),
    (11, _IMAGE, "float[0] none = {}, int64[4] to = {1, 2, 7, 3}", "y = Resize(x, none, none, to)"),
    (11, _IMAGE, "", "y = Softmax(x)"),
    (11, _IMAGE, "", "y = Softmax<axis = 3>(x)"),
    (11, _IMAGE, "", "y = LogSoftmax<axis = -2>(x)"),
    (11, _IMAGE, "", "y = Hardmax<axis = 0>(x)"),
    (11, "float[N,3,M] x", "", "y = Hardmax<axis = 0>(x)"),
    (11, "float[N,3,M] x", "", "t = Squeeze(x)  y = Softmax<axis = 0>(t)"),
    (11, "float[N,3,1,1] x", "", "y = Softmax(x)"),
    (11, "float[N,M,3,2] x", "", "y = Softmax<axis = 2>(x)"),
    (11, _IMAGE, "", "t = Unsqueeze<axes = [0, -1]>(x)  y = Squeeze<axes = [0]>(t)"),
    (11, _IMAGE, "", "t = ReduceSum<axes = [1], keepdims = 0>(x)  y = ReduceMax<axes = [-1]>(t)"),
    (11, _IMAGE, "", "t, y = Split<axis = 2, split = [1, 4]>(x)"),
    (11, _IMAGE, "", "y = AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1, pads = [0, 1, 0, 1]>(x)"),
    (13, _IMAGE, "", "t, y = Split<axis = -1>(x)"),
    (13, _IMAGE, _STATISTICS, "y = BatchNormalization<momentum = 0.5>(x, k, b, b, k)"),
    (16, _GRID, "", "y = GridSample(x, grid)"),
    (16, _GRID, "", 'y = GridSample<mode = "bicubic">(x, grid)'),
    (17, "float[2,4,3,1] x", "", "y = DFT(x)"),
    (17, "float[2,4,3,1] x", "", "y = DFT<axis = 2, onesided = 1>(x)"),
]  # fmt: skip

REFUSED = [
    (18, "double[N] x", "", "y = Selu(x)", "cannot run it there in double"),
    (16, "int32[N] x", "", "y = PRelu(x, x)", "cannot run it there in int32"),
    (7, "float[N,2] x", _STATISTICS, "y = BatchNormalization<spatial = 0>(x, k, b, b, k)", "spatial=0"),
    (8, "float[1,2] x, float[1,3,2] all", "", f'y = Scan<num_scan_inputs = 1, {_SCAN}>("", x, all)', "batch axis"),
    (9, _IMAGE, "", "t, y = Dropout(x)", "needed too"),
    (10, _IMAGE, _scales(0.5, 2), "y = Resize(x, k)", "enlarges one axis"),
    (10, f"{_IMAGE}, float[4] k", "", "y = Resize(x, k)", "not constant"),
    (11, _IMAGE, f"float[0] none = {{}}, {_scales(2, 2)}", 'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, none, k)', "no longer exists"),
    (13, _IMAGE, _STATISTICS, "y, m, v, s, t = BatchNormalization(x, k, b, b, k)", "training mode"),
    (9, _IMAGE, "", "y, at = TopK(x)", "needs the attribute k"),
    (18, _IMAGE, _STATISTICS, "y = GroupNormalization(x, k, b)", "num_groups is missing"),
    (18, _IMAGE, _STATISTICS, "y = GroupNormalization<num_groups = 3>(x, k, b)", "does not divide"),
]  # fmt: skip


def _model(opset, inputs, constants, nodes):
    stored = f"<{constants}>" if constants else ""
    return model_from(f"g ({inputs}) => (y) {stored} {{ {nodes} }}", opset)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}: {case[3]}")
def test_keeps_the_results(case):
    require_sound(_model(*case), opset=21)


def test_group_normalization_gets_a_gain_for_each_channel():
    """The checker refuses the old operator, so the new one is held against its definition."""
    model = _model(
        18, "float[N,4,3] x", _STATISTICS, "y = GroupNormalization<num_groups = 2>(x, k, b)"
    )
    raised = rewrite(model, [], RewriteSettings(opset=21)).model
    feed = {"x": np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)}
    groups = feed["x"].reshape(2, 2, 6)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    wanted = (normal * [[1], [2]] + [[0.5], [3]]).reshape(2, 4, 3)
    np.testing.assert_allclose(run(raised, feed)[0], wanted, atol=1e-4)


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[4])
def test_says_why_it_cannot(case):
    with pytest.raises(InputError, match=case[4]):
        rewrite(_model(*case[:4]), [], RewriteSettings(opset=21))


def test_every_adapter_has_a_case():
    models = [_model(*case[:4]) for case in (*CASES, *REFUSED)]
    oldest = {("GroupNormalization", 18)}
    oldest |= {(node.op, model.opset) for model in models for node in model.nodes.values()}
    for op, opset in adapters._ADAPTERS:
        assert any(op == tested and start < opset for tested, start in oldest), (op, opset)


def test_a_stable_kernel_is_not_traded_for_a_definition_that_overflows():
    model = _model(18, "float[N] x", "", "y = ReduceLogSumExp(x)")
    with pytest.raises(InputError, match="ask for opset 27"):
        rewrite(model, [], RewriteSettings(opset=28))
