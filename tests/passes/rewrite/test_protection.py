"""Boundaries, kept tensors, the growth budget, and what the model itself protects."""

import numpy as np
import onnx
import pytest

from graphwright import CheckError, InputError, Replace, load, op, optimize, quantize
from graphwright.core.io.encode import encode
from graphwright.core.io.save import file_bytes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.rewrite.test_engine import proposing
from graphwright.tests.passes.rewriting import checked

NEGATIONS = """g (float[2] x) => (float[2] y) {
    i = Identity(x)  b = Neg(i)  c = Neg(b)  j = Identity(c)  y = Exp(j) }"""


def test_nothing_upstream_of_a_boundary_is_rewritten_and_a_bypass_is_rolled_back():
    result = checked(NEGATIONS, boundary=["b"])
    assert ops(result.model) == ["Identity", "Neg", "Neg", "Exp"]
    (miss,) = result.near_misses
    assert (miss.rule, miss.unlock.option, miss.unlock.value) == (
        "cancel-double-negation",
        "boundary",
        "b",
    )
    assert "rolled back" in miss.reason


def test_a_bypass_is_seen_even_if_the_boundary_has_other_readers():
    model = model_from("g (float[2] x) => (y, z) { b = Neg(x)  y = Exp(b)  z = Abs(b) }")
    bypass = proposing("Exp", lambda node, _: Replace(node, by=op.Sin("x")))
    done = rewrite(model, [bypass], RewriteSettings(boundary=["b"]))
    assert not done.history.steps
    assert "bypass the boundary b" in done.near_misses[0].reason


def test_a_rewrite_that_ends_at_the_boundary_is_allowed():
    text = "g (float[2] x) => (y) { b = Neg(x)  w = Sin(b)  v = Cos(w)  u = Tan(v)  y = Exp(u) }"
    shortcut = proposing("Exp", lambda node, _: Replace(node, by=op.Abs("b")))
    assert ops(rewrite(model_from(text), [shortcut], RewriteSettings(boundary=["b"])).model) == [
        "Neg",
        "Abs",
    ]


def test_constants_upstream_of_a_boundary_stay_as_they_are():
    text = """g (float[2] x) => (y) <float[2] k = {1, 2}, float[2] twin = {1, 2}> {
        c = Constant<value = float[2] {1, 2}>()  a = Add(x, twin)  b = Mul(a, c)  y = Sub(b, k) }"""
    model = model_from(text)
    assert checked(model, boundary=["b"]).model.graph.nodes[:3] == model.graph.nodes[:3]


@pytest.mark.parametrize(
    "sample", ["conv_batch_norm", "hard_swish", "redundant", "transposes", "control_flow"]
)
@pytest.mark.parametrize("option", ["keep", "boundary"])
def test_any_tensor_survives_under_its_name(sample, option):
    model = load(f"sample:{sample}")
    for name in [name for graph in model.graphs.values() for name in graph.defined_names()][:40]:
        result = optimize(model, verify=False, **{option: name}).model
        assert any(name in graph.defined_names() for graph in result.graphs.values()), name


def test_a_kept_tensor_blocks_a_fusion_and_says_how_to_unlock_it():
    text = "g (float[N,3] x, float[3,2] w, float[2] b) => (y) { t = MatMul(x, w)  y = Add(t, b) }"
    result = checked(text, keep=["t"])
    assert ops(result.model) == ["MatMul", "Add"]
    assert result.near_misses[0].unlock.describe() == "Stop keeping t"


def test_a_kept_copy_hands_its_name_to_the_producer():
    result = checked(NEGATIONS.replace("c = Neg(b)", "c = Abs(b)"), keep=["j"])
    assert [(node.op, node.output) for node in result.model.graph.nodes][-2] == ("Abs", "j")


def test_a_misspelt_tensor_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'b'"):
        optimize(model_from(NEGATIONS), keep=["B"])


def fills(count, size):
    nodes = " ".join(
        f"w{i} = ConstantOfShape<value = float[1] {{{i + 2}}}>(shape) t{i + 1} = MatMul(t{i}, w{i})"
        for i in range(count)
    )
    head = f"g (float[1,{size}] t0) => (float[1,{size}] t{count})"
    return model_from(f"{head} <int64[2] shape = {{{size}, {size}}}> {{ {nodes} }}")


@pytest.mark.parametrize(("count", "folded"), [(3, True), (9, False)])
def test_all_rules_together_stay_within_the_growth_budget(count, folded):
    model = fills(count, 256)
    result = optimize(model, verify=False)
    assert ("ConstantOfShape" not in ops(result.model)) == folded
    assert file_bytes(result.model) <= 1.1 * file_bytes(model) + (1 << 20)
    assert not optimize(result.model, verify=False).history.steps


def test_many_small_folds_stay_within_the_budget_too():
    model = fills(400, 32)
    assert file_bytes(optimize(model, verify=False).model) <= 1.1 * file_bytes(model) + (1 << 20)


def test_the_budget_can_be_lifted_or_closed():
    refused = optimize(fills(2, 1024), verify=False)
    assert {miss.unlock.option for miss in refused.near_misses} == {"growth"}
    assert (
        ops(optimize(fills(2, 1024), max_growth="unlimited", verify=False).model) == ["MatMul"] * 2
    )
    assert "ConstantOfShape" in ops(optimize(fills(2, 16), max_growth=0, verify=False).model)


def with_names_to_tell_apart(nodes):
    """The two axes named N may differ, so the result declares every tensor of the chain."""
    chain = " ".join(f"t{i + 1} = Sin(t{i})" for i in range(40))
    return model_from(f"""g (float[N,16] x, float[N,16] z) => (float[?,16] t40)
        <int64[2] shape = {{16, 16}}> {{ sum = Add(x, z)  {nodes}  {chain} }}""")


@pytest.mark.parametrize(("limit", "is_folded"), [(1500, False), (3000, True)])
def test_declared_shapes_count_as_growth(limit, is_folded):
    fill = "w = ConstantOfShape<value = float[1] {2}>(shape)"
    model = with_names_to_tell_apart(f"{fill}  i = Identity(sum)  t0 = MatMul(i, w)")
    result = optimize(model, max_growth=limit, verify=False)
    assert file_bytes(result.model) <= file_bytes(model) + limit
    assert ("ConstantOfShape" not in ops(result.model)) == is_folded


def test_a_limit_that_the_declared_shapes_alone_exceed_is_an_error():
    with pytest.raises(CheckError, match="--max-growth allows 0 bytes"):
        optimize(with_names_to_tell_apart("t0 = Identity(sum)"), max_growth=0, verify=False)


def test_weights_that_training_updates_are_not_folded():
    text = "g (float[2] x) => (float[2] y) <float[2] w = {1, 1}> { y = Mul(x, w) }"
    proto = encode(model_from(text))
    training = proto.training_info.add()
    training.update_binding.add(key="w", value="next")
    training.algorithm.node.append(onnx.helper.make_node("Neg", ["w"], ["next"]))
    assert encode(optimize(proto, verify=False).model) == proto


def test_a_random_operator_is_not_dropped_when_only_its_shape_is_read():
    result = checked("g (float[3] x) => (y) { r = RandomNormalLike(x)  y = Shape(r) }")
    assert "RandomNormalLike" in ops(result.model)


def test_an_unused_custom_operator_stays():
    proto = encode(model_from("g (float[3] x) => (float[3] y) { y = Neg(x) }"))
    proto.graph.node.append(onnx.helper.make_node("Log", ["y"], ["nothing"], domain="vendor"))
    assert ops(optimize(proto, verify=False).model) == ["Neg", "vendor::Log"]


def test_a_folded_constant_never_shares_bytes_with_running_statistics():
    result = checked("""g (float[3,2] x) => (y, z) <float[2] k = {-1, -1}, float[2] two = {2, 2},
        float[2] mean = {1, 1}, float[2] variance = {3, 3}> {
        y, m, v = BatchNormalization<training_mode = 1>(x, two, two, mean, variance)
        one = Neg(k)  z = Add(y, one) }""")
    assert [node.op for node in result.model.graph.nodes if "mean" in node.inputs] == [
        "BatchNormalization"
    ]


def weight_bytes(model):
    return sum(tensor.nbytes for tensor in model.tensors())


PACKED_READERS = {
    "scales in float16": "s = Cast<to = 1>(half)  w = DequantizeLinear<axis = 0>(codes, s)",
    "a shared table": """t = Transpose(codes)  a = DequantizeLinear(t, one)
        b = DequantizeLinear(codes, one)  w = MatMul(b, a)""",
    "unpacked codes": """low = BitwiseAnd(codes, nibble)
        high = BitShift<direction="RIGHT">(codes, nibble)
        both = Concat<axis = 1>(low, high)  w = DequantizeLinear(both, one)""",
    "a weight in float16": "w = Cast<to = 1>(half)",
}


@pytest.mark.parametrize("nodes", PACKED_READERS.values(), ids=PACKED_READERS)
def test_the_weights_of_a_quantized_model_grow_only_when_asked(nodes):
    weights = {
        "half": Tensor.of(np.arange(1, 129, dtype=np.float16)),
        "codes": Tensor.of(np.arange(256, dtype=np.uint8).reshape(128, 2)),
    }
    weights = {name: tensor for name, tensor in weights.items() if name in nodes}
    declared = ", ".join(f"float {name} = {{0}}" for name in weights)
    model = model_from(
        f"""g (float[N,128] x) => (y) <float one = {{1}}, uint8 nibble = {{4}},
            {declared}> {{ {nodes}  y = MatMul(x, w) }}""",
        18,
    )
    initializers = {**model.graph.initializers, **weights}
    model = model.with_graph(model.graph.with_nodes(model.graph.nodes, initializers=initializers))

    result = checked(model)
    assert weight_bytes(result.model) <= weight_bytes(model)
    assert "growth" in {miss.unlock.option for miss in result.near_misses if miss.unlock}
    assert weight_bytes(checked(model, max_growth="1MiB").model) > weight_bytes(model)


def test_optimizing_after_quantizing_adds_no_weights():
    small = quantize("sample:decoder", scheme="weights4", verify=False).model
    optimized = optimize(small, verify=False).model
    assert weight_bytes(optimized) <= weight_bytes(small)
