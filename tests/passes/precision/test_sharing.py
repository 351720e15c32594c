"""No weight is left behind: tied, shared, nested, batched or in float16."""

import numpy as np
import onnx
import onnxruntime
import pytest

from graphwright import quantize
from graphwright.core import dtypes
from graphwright.core.errors import InputError
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.check import check_mixed_model
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.lowerings import LoweringBuilder
from graphwright.passes.precision.weights.scope import weight_scope
from graphwright.tests.models import run
from graphwright.tests.passes.precision.models import (
    CONVOLUTIONS,
    MERGED,
    TIED,
    in_float16,
    noise,
    relative_error,
    run_fused,
    weighted,
)

IDS = [{"ids": np.arange(24).reshape(4, 6)}]
ROWS = [{"x": noise(16, 16)}]
BOTH = [{"x": noise(8, 64), "cached": np.array([choice])} for choice in (True, False)]


def on_rows(body, weights="float[16,16] w = ?"):
    return f"g (float[16,16] x) => (float[16,16] y) <{weights}> {{ {body} }}"


BATCHED = """g (float[4,N,32] x) => (float[4,N,16] y) <float[4,32,32] w = ?, float[4,32,16] v = ?>
    { a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v) }"""
UPSAMPLE = """g (float[1,4,H,W] x) => (float[1,8,P,Q] y)
    <float[8,4,1,1] w = ?, float[4] want = {1, 8, 24, 24}> {
    c = Conv(x, w)  s = Shape(c)  f = Cast<to = 1>(s)  scales = Div(want, f)
    y = Upsample<mode = "nearest">(c, scales) }"""
CASES = {
    "tied": (TIED, IDS, 2),
    "tied by Gemm": (
        """g (int64[N] ids) => (float[N,64] y) <float[64,16] table = ?, float[64] b = ?>
        { e = Gather(table, ids)  y = Gemm<transB = 1>(e, table, b) }""",
        [{"ids": np.arange(64)}],
        1,
    ),
    "looked up by columns": (
        """g (int64[N] ids) => (float[N,64] y) <float[16,64] table = ?>
        { e = Gather<axis = 1>(table, ids)  t = Transpose(e)  y = MatMul(t, table) }""",
        [{"ids": np.arange(64)}],
        1,
    ),
    "shared": (on_rows("a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, w)"), ROWS, 1),
    "both ways": (on_rows("a = MatMul(x, w)  y = Gemm<transB = 1>(a, w)"), ROWS, 1),
    "also elementwise": (on_rows("a = MatMul(x, w)  y = Mul(a, w)"), ROWS, 1),
    "first input": (on_rows("y = MatMul(w, x)"), ROWS, 1),
    "a bias too": (
        on_rows("a = MatMul(x, v)  y = Gemm(a, w, v)", "float[16,16] w = ?, float[16,16] v = ?"),
        ROWS,
        2,
    ),
    "batched": (BATCHED, [{"x": noise(4, 8, 32)}], 2),
    "merged": (MERGED, BOTH, 2),
    "inner weights": (
        """g (float[N,64] x, bool[1] cached) => (float[N,64] y) { y = If(cached) <
        then_branch = t () => (float[N,64] p) <float[64,64] w = ?> { p = MatMul(x, w) },
        else_branch = e () => (float[N,64] q) <float[64,64] v = ?> { q = MatMul(x, v) }> }""",
        BOTH,
        2,
    ),
    "convolutions in a branch": (
        """g (float[1,16,8] x, bool go) => (float[1,16,8] y) <float[16,16,1] w = ?> {
        c = Conv(x, w)
        y = If(go) <then_branch = a () => (float[1,16,8] t) { u = Conv(c, w)  t = Relu(u) },
                    else_branch = b () => (float[1,16,8] e) { e = Conv(x, w) }> }""",
        [{"x": noise(1, 16, 8), "go": np.array(choice)} for choice in (True, False)],
        1,
    ),
    "loop": (
        on_rows(
            """y = Loop(n, , x) <body = b (int64 i, bool go, float[16,16] s)
            => (bool on, float[16,16] t) { on = Identity(go)  t = MatMul(s, w) }>""",
            "float[16,16] w = ?, int64 n = {2}",
        ),
        ROWS,
        1,
    ),
}


def lowerings_of(model, feeds, **goal):
    samples = Samples.of(dict(enumerate([*feeds, *feeds])), len(feeds))
    samples = Samples(samples.feeds, type(samples.split)(tuple(samples.feeds), (), len(feeds)))
    goal = Goal(**{"objective": "size", **goal})
    return LoweringBuilder(model, samples, goal, frozenset(), None).make(reduce_range=True)


def all_low(model, feeds, **goal):
    """Each scheme's model, which must be valid and near the original."""
    lowerings = lowerings_of(model, feeds, **goal)
    for scheme, pieces in lowerings.low.items():
        lowered = lowerings.stitcher.stitch(pieces.values())
        onnx.checker.check_model(encode(lowered), full_check=True)
        changed = {node for piece in pieces.values() for node in piece.replaces}
        assert not list(check_mixed_model(model, lowered, changed))
        for feed in feeds:
            expected = run(model, feed)[0].astype(np.float32)
            assert relative_error(expected, run_fused(lowered, feed)) < 0.04, scheme
        yield lowered


def matrices(model):
    return [
        dtypes.type_name(t.dtype)
        for t in model.tensors()
        if t.rank > 1 and t.size >= 256 and min(t.shape[:2]) > 1
    ]


@pytest.mark.parametrize("low", ["int8", "float16"])
@pytest.mark.parametrize("case", CASES)
def test_each_weight_is_stored_once_and_no_float_copy_stays(case, low):
    graph, feeds, count = CASES[case]
    for lowered in all_low(weighted(graph), feeds, low=low):
        assert matrices(lowered) == [low] * count


@pytest.mark.parametrize(
    ("graph", "feed"),
    [(TIED, IDS[0]), (CONVOLUTIONS, {"x": noise(4, 4, 8, 8).astype(np.float16)})],
    ids=["products", "convolutions"],
)
def test_a_float16_model_becomes_8_bit_with_casts_only_around_its_layers(graph, feed):
    for lowered in all_low(in_float16(weighted(graph)), [feed]):
        assert set(matrices(lowered)) == {"int8"}
        casts = [node for node in lowered.graph.nodes if node.op == "Cast"]
        assert {cast.output for cast in casts}.isdisjoint(cast.inputs[0] for cast in casts)


@pytest.mark.parametrize("case", ["tied", "batched", "merged"])
def test_the_runtime_gives_every_product_an_integer_kernel(case, tmp_path):
    graph, feeds, _ = CASES[case]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    static, *others = all_low(weighted(graph), feeds)
    # Between two static grids, a batch of matrices has no kernel with a scale for each column.
    for lowered in others if case == "batched" else [static, *others]:
        onnxruntime.InferenceSession(encode(lowered).SerializeToString(), options)
        fused = {node.op for node in load(tmp_path / "fused.onnx").nodes.values()}
        assert fused.isdisjoint(["MatMul", "com.microsoft::FusedMatMul", "Transpose"])


@pytest.mark.parametrize("target", [None, "onnxruntime"])
@pytest.mark.parametrize("case", ["tied", "also elementwise", "a bias too", "merged", "batched"])
def test_four_bits_leave_no_float_copy(case, target):
    graph, feeds, _ = CASES[case]
    if feeds is ROWS:
        graph, feeds = graph.replace("16", "32"), [{"x": noise(32, 32)}]
    model = weighted(graph)
    rounded = quantize(model, scheme="weights4", target=target).model
    assert "float" not in matrices(rounded)
    for feed in feeds:
        assert relative_error(run(model, feed)[0], run_fused(rounded, feed)) < 0.15


def test_a_weight_that_is_also_read_elementwise_is_searched_at_four_bits():
    model = weighted(CASES["also elementwise"][0].replace("16", "32"))
    assert quantize(model, low="int4", generated_data=True, max_samples=8, max_error=0.3).met


def test_an_unsampled_branch_keeps_weights_of_its_own_in_float():
    graph, feeds, _ = CASES["inner weights"]
    lowerings = lowerings_of(weighted(graph), feeds[:1])
    assert len(lowerings.scope.units) == 1
    assert ["no sample" in why for why in lowerings.scope.reasons.values()] == [True]


def test_a_merged_decoder_is_searched_on_both_branches_or_not_at_all():
    result = quantize(weighted(MERGED), generated_data=True, objective="size", max_error=0.1)
    assert result.met
    assert matrices(result.model) == ["int8", "int8"]
    assert len(result.to_json()["low_nodes"]) == 4
    data = [{"x": row[None], "cached": np.array([True])} for row in noise(4, 64)]
    with pytest.raises(InputError, match="no sample is known to take"):
        quantize(weighted(MERGED), data=data, ratio=1, search="depth")


def fork(untaken):
    return f"""If(c) <then_branch = t () => (float[32,32] p) {{ p = Tanh(b) }},
                      else_branch = e () => (float[32,32] q) {{ q = {untaken} }}>"""


UNMEASURED = {
    "a product shares it": f"b = MatMul(a, w)  y = {fork('MatMul(x, w)')}",
    "a sum shares it": f"b = MatMul(a, w)  y = {fork('Add(x, w)')}",
    "only the branch needs it": f"b = Neg(a)  m = MatMul(x, w)  y = {fork('Floor(m)')}",
    "in a loop": f"""once = Constant<value = int64 {{1}}>()
        y = Loop(once, c, a) <body = each (int64 i, bool go, float[32,32] b) =>
        (bool more, float[32,32] z) {{ more = Identity(go)  z = {fork("MatMul(b, w)")} }}>""",
}


@pytest.mark.parametrize("low", ["int8", "float16", "int4"])
@pytest.mark.parametrize("nodes", UNMEASURED.values(), ids=UNMEASURED)
def test_a_branch_that_no_sample_takes_reads_no_rounded_weight(nodes, low):
    model = weighted(f"""g (float[32,32] x, bool c) => (float[32,32] y)
        <float[32,32] v = ?, float[32,32] w = ?> {{ a = MatMul(x, v)  {nodes} }}""")
    feeds = [{"x": noise(32, 32), "c": np.array(True)}]
    if low == "int4":
        scope = weight_scope(model, feeds, Goal(low=low), None, {}, {})
        lowered = scope.rounder.model_with(scope.rounder.packed(scope.start))
    else:
        lowered = next(all_low(model, feeds, low=low))
    assert "v" not in lowered.constants
    assert lowered.constants["w"] is model.constants["w"]


def test_upsample_with_computed_scales_is_raised_and_quantized():
    model = weighted(UPSAMPLE, opset=9)
    result = quantize(model, data=noise(4, 4, 7, 7), ratio=1, search="depth")
    assert result.chosen.low
    assert result.candidates[0].error < 1e-6


def test_a_refusal_gives_only_advice_that_applies():
    resize = weighted(UPSAMPLE.replace("Upsample", "Resize"), opset=10)
    with pytest.raises(InputError, match=r"not constant; this precision needs opset 13, which"):
        quantize(resize, data=noise(4, 4, 7, 7))
    with pytest.raises(InputError, match="in float16 already"):
        lowerings_of(in_float16(weighted(TIED)), IDS, low="float16")


@pytest.mark.parametrize(
    "masking", ["m = Where(keep, a, low)", "f = Cast<to = 1>(hide)  b = Mul(f, low)  m = Add(a, b)"]
)
def test_a_mask_that_no_sample_shows_is_not_put_on_a_grid(masking):
    model = weighted(f"""g (float[16,16] x, bool[16,16] keep) => (float[16,16] y)
        <float[16,16] w = ?, float[16,16] v = ?, float low = {{-10000}}> {{
        hide = Not(keep)  a = MatMul(x, w)  {masking}  p = MatMul(m, v)  y = Tanh(p) }}""")
    keep = np.ones((16, 16), bool)
    lowerings = lowerings_of(model, [{"x": noise(16, 16), "keep": keep}], objective="latency")
    feed = {"x": noise(16, 16), "keep": ~np.eye(16, dtype=bool)}
    lowered = lowerings.stitcher.stitch(lowerings.low["static"].values())
    assert relative_error(run(model, feed)[0], run_fused(lowered, feed)) < 0.01


@pytest.mark.parametrize("dtype", [onnx.TensorProto.INT4, onnx.TensorProto.INT2])
def test_values_of_under_a_byte_are_packed_across_blocks(dtype):
    values = np.array([1, -2, 0, -1, 1, 1, -2, 0, -1, -2, 1])
    tensor = Tensor.of_blocks(dtype, (11,), np.split(values, [3, 4]))
    assert tensor.numpy().tolist() == values.tolist()
    assert tensor.nbytes == dtypes.byte_count(dtype, 11)
