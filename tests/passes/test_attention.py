"""Attention and rotary embedding as exporters spell them, with masks that hide whole rows."""

import numpy as np
import pytest

from graphwright import optimize
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.fuzz.trial import require_sound
from graphwright.tests.passes.rewriting import checked

LOWEST = float(np.finfo(np.float32).min)
QKV = "float[B,2,S,4] q, float[B,2,S,4] k, float[B,2,S,4] v"
CONSTANTS = f"""float two = {{2}}, float zero = {{0}}, float one = {{1}},
    float lowest = {{{LOWEST}}},
    float never = {{-inf}}, float low = {{-10000}}, int64[2] middle = {{1, 2}}"""
PROJECTED = "n = LayerNormalization(x, gain)  q = MatMul(n, a)  k = MatMul(n, c)  v = MatMul(n, e)"
WEIGHTS = "float[4] gain = {1, 2, 1, 2}, " + ", ".join(
    f"float[4,4] {name} = {{{str(np.sin(np.arange(16) + ord(name)).round(2).tolist())[1:-1]}}}"
    for name in "ace"
)
SCORES = "kt = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, kt)  s = Div(raw, two)"
PLAIN = "w = Softmax(m)  y = MatMul(w, v)"
GUARDED = "p = Softmax(m)  nan = IsNaN(p)  w = Where(nan, zero, p)  y = MatMul(w, v)"
PADDING = "wide = Unsqueeze(mask, middle)  f = Cast<to = 1>(wide)  hide = Sub(one, f)"

MASKS = {
    "padding by the lowest float": (
        "int64[B,S]",
        f"{PADDING}  b = Mul(hide, lowest)  m = Add(s, b)",
    ),
    "padding by -10000": ("int64[B,S]", f"{PADDING}  b = Mul(hide, low)  m = Add(b, s)"),
    "chosen, lowest": ("bool[B,1,S,S]", "b = Where(mask, zero, lowest)  m = Add(s, b)"),
    "chosen, infinite": ("bool[B,1,S,S]", "b = Where(mask, zero, never)  m = Add(s, b)"),
    "filled, lowest": ("bool[B,1,1,S]", "m = Where(mask, s, lowest)"),
    "filled, infinite": ("bool[S,S]", "hide = Not(mask)  m = Where(hide, never, s)"),
    "twice": ("bool[B,1,S,S]", "b = Where(mask, zero, lowest)  t = Add(s, b)  m = Add(t, b)"),
}


def model(inputs, nodes, constants=CONSTANTS):
    return model_from(f"g ({inputs}) => (y) <{constants}> {{ {nodes} }}", opset=23, ir_version=11)


def self_attention(mask, nodes):
    inputs = f"float[B,2,S,4] x, {mask} mask"
    return model(inputs, f"{PROJECTED} {SCORES} {nodes}", f"{CONSTANTS}, {WEIGHTS}")


def has_attention(graph, feed=()):
    return "Attention" in ops(checked(graph, inputs=feed, opset=23).model)


def feed_for(graph, mask):
    rng, sizes = np.random.default_rng(0), {"B": 2, "S": 3}
    shapes = {port.name: [sizes.get(d, d) for d in port.shape] for port in graph.graph.inputs}
    feed = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    return {**feed, "mask": mask(shapes["mask"])}


@pytest.mark.parametrize("ending", [PLAIN, GUARDED], ids=["plain", "guarded"])
@pytest.mark.parametrize("name", MASKS)
def test_a_fully_masked_row_gives_what_it_gave(name, ending):
    declared, masking = MASKS[name]
    graph = self_attention(declared, f"{masking} {ending}")

    def mask(shape):
        values = np.ones(shape, declared.partition("[")[0])
        values[0], values[1, ..., 0] = 0, 0
        return values

    feed = feed_for(graph, mask)
    assert has_attention(graph, feed)
    feed["x"][1, 0, 0, 0] = np.nan  # Behind the mask.
    assert has_attention(graph, feed)


@pytest.mark.parametrize(
    "nodes", [f"m = Where(mask, s, lowest) {PLAIN}", f"m = Identity(s) {GUARDED}"]
)
def test_a_where_that_may_hide_a_nan_in_the_keys_stays(nodes):
    assert not has_attention(model(f"{QKV}, bool[S,S] mask", f"{SCORES} {nodes}"))


def test_attention_refuses_empty_tensors_and_so_needs_an_option():
    graph = model(QKV, f"{SCORES} w = Softmax(s)  y = MatMul(w, v)")
    result = checked(graph)
    assert "Attention" not in ops(result.model)
    assert "fuse-attention" in {miss.unlock.value for miss in result.near_misses if miss.unlock}
    assert has_attention(graph)
    assert "Attention" in ops(checked(graph, opset=23, only="fusion").model)


@pytest.mark.parametrize("ending", [PLAIN, GUARDED], ids=["plain", "guarded"])
def test_a_mask_that_is_an_input_may_hold_anything(ending):
    graph = self_attention("float[S,S]", f"m = Add(s, mask) {ending}")
    rows = np.float32([[LOWEST] * 3, [-np.inf] * 3, [-np.inf, LOWEST, LOWEST]])
    assert has_attention(graph, feed_for(graph, lambda _: rows))
    rows = np.float32([[0, np.nan, 0], [0, 0, np.inf], [0, 1, LOWEST]])
    assert has_attention(graph, feed_for(graph, lambda _: rows))


def test_heads_that_were_merged_into_the_batch():
    inputs = "float[N,S,4] q, float[N,4,T] kt, float[N,T,6] v, float[N,1,T] mask"
    assert has_attention(model(inputs, f"raw = MatMul(q, kt)  m = Add(raw, mask) {PLAIN}"))


@pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        (QKV, f"{SCORES} w = Softmax<axis = 2>(s)  y = MatMul(w, v)"),
        (QKV, f"{SCORES} w = Softmax(s)  t = MatMul(w, v)  r = ReduceSum(w)  y = Add(t, r)"),
        (f"{QKV}, bool[S,S] mask", f"{SCORES} m = Where(mask, s, low) {PLAIN}"),
        (f"{QKV}, float[M,1,S,S] mask", f"{SCORES} m = Add(s, mask) {PLAIN}"),
        (QKV.replace("[B,2,S,4] k", "[1,2,S,4] k"), f"{SCORES} m = Identity(s) {PLAIN}"),
        (QKV, f"{SCORES} m = Mul(s, low) {PLAIN}"),
    ],
    ids=[
        "wrong axis",
        "weights needed",
        "fill too high",
        "mask stretches",
        "shared keys",
        "negative",
    ],
)
def test_what_only_looks_like_attention_stays(inputs, nodes):
    assert not has_attention(model(inputs, nodes))


ROTATE = """a, b = Split<axis = -1, num_outputs = 2>(x)  n = Neg(b)  r = Concat<axis = -1>(n, a)
    p = Mul(x, cos)  t = Mul(sin, r)  y = Add(p, t)"""
ANGLES = "both = Concat<axis = -1>(f, f)  cos = Cos(both)  sin = Sin(both)"


@pytest.mark.parametrize(
    ("inputs", "angles", "fuses"),
    [
        ("float[B,2,S,4] x, float[1,1,S,2] f", ANGLES, True),
        ("float[B,2,S,4] x, float[S,2] f", ANGLES, True),
        ("float[B,S,3,4] x, float[B,S,1,2] f", ANGLES, True),
        ("float[B,2,S,4] x, float[B,2,S,2] f", ANGLES, False),
        ("float[B,2,S,4] x, float[S,4] cos, float[S,4] sin", "", False),
    ],
    ids=[
        "shared by the batch",
        "a table",
        "heads last",
        "angles for each head",
        "halves may differ",
    ],
)
def test_rotary_embedding(inputs, angles, fuses):
    assert ("RotaryEmbedding" in ops(checked(model(inputs, f"{angles} {ROTATE}")).model)) == fuses


def test_a_mask_that_stretches_one_key_over_the_values_stays():
    inputs = "float[1,2,3,4] q, float[1,2,4,1] kt, float[1,2,6,4] v, float[3,6] mask"
    assert not has_attention(model(inputs, f"raw = MatMul(q, kt)  m = Add(raw, mask) {PLAIN}"))


@pytest.mark.parametrize(("opset", "fuses"), [(24, True), (25, False)])
def test_batches_that_only_share_a_name_need_a_kernel_that_checks_them(opset, fuses):
    inputs = "float[B,2,4] q, float[B,4,2] kt, float[B,2,4] v"
    nodes = "m = MatMul(q, kt)  w = Softmax(m)  y = MatMul(w, v)"
    outcome = require_sound(model_from(f"g ({inputs}) => (y) {{ {nodes} }}", opset))
    assert ("fuse-attention" in outcome.rules) == fuses


@pytest.mark.parametrize("opset", [23, 25])
def test_one_key_that_a_mask_stretches_over_the_values_gives_no_other_answer(opset):
    inputs = "float[4,M,3] q, float[4,M,3] k, float[4,M,3] v, float[1,M] mask"
    nodes = """kt = Transpose<perm = [0, 2, 1]>(k)  raw = MatMul(q, kt)  scores = Add(raw, mask)
        weights = Softmax<axis = -1>(scores)  y = MatMul(weights, v)"""
    model = model_from(f"g ({inputs}) => (float[4,?,3] y) {{ {nodes} }}", 23)
    result = optimize(model, opset=opset, verify=False)
    assert ("fuse-attention" in result.history.counts) == (opset == 23)


@pytest.mark.parametrize(
    ("dtype", "opset", "sizes", "is_split"),
    [
        ("float", 23, "B,S", True),
        ("double", 23, "B,S", False),
        ("float", 25, "B,S", False),
        ("float", 25, "2,3", True),
    ],
)
def test_an_attention_without_a_kernel_splits_no_empty_tensor(dtype, opset, sizes, is_split):
    nodes = """r = Reshape(x, heads)  q = Transpose<perm = [0, 2, 1, 3]>(r)  a = Attention(q, q, q)
        t = Transpose<perm = [0, 2, 1, 3]>(a)  y = Reshape(t, flat)"""
    constants = "int64[4] heads = {0, 0, 2, 4}, int64[3] flat = {0, 0, 8}"
    model = model_from(f"g ({dtype}[{sizes},8] x) => (y) <{constants}> {{ {nodes} }}", opset)
    assert ("let-attention-split-heads" in require_sound(model).rules) == is_split
