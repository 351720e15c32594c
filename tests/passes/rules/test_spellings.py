"""Rules match a meaning, so they fire on other exporters' spellings of it too."""
# ruff: noqa: E501 (A variant is one line.)

from graphwright.tests.passes.fuzz.trial import require_sound
from graphwright.tests.passes.rules.variants import each_variant

# ONNX text gives a float16 by its bits: 16384 is 2.
_AXES_AS_ATTRIBUTES = "ReduceMean( -> ReduceMean<axes = [1]>( | , last) -> ) | opset 17"
SPELLINGS = {
    "fuse-layer-norm": f"""
        Pow(d, two) -> Mul(d, d)
        Pow(d, two) -> Pow(e, two) | then e = Sub(x, mean)
        Div(d, spread) -> Mul(r, d) | then r = Reciprocal(spread)
        Div(d, spread) -> Mul(d, r) | then r = Div(one, spread) | with float one = {{1}}
        Div(d, spread) -> Mul(d, r) | then r = Pow(v, power) | with float power = {{-0.5}}
        Add(variance, epsilon) -> Add(epsilon, variance) | Mul(n, gain) -> Mul(gain, n)
        float two -> int64 two
        float epsilon -> float[1] epsilon
        int64[1] last = {{-1}} -> int64[2] last = {{2, 1}} | [N,4] x -> [N,3,4] x
        float -> float16 | {{2}} -> {{16384}} | {{0.00001}} -> {{168}}
        export n
        export d
        {_AXES_AS_ATTRIBUTES}""",
    "fuse-expanded-layer-norm": """
        Reciprocal(spread)  k = Mul(r, gain) -> Identity(spread)  k = Div(gain, r)
        Mul(x, k) -> Mul(k, x) | Add(a, b) -> Add(b, a)""",
    "fuse-rms-norm": """
        Mul(x, r) -> Div(x, root)
        Pow(x, two) -> Mul(x, x)
        Reciprocal(root) -> Div(one, root) | with float one = {1}
        Mul(gain, n) -> Neg(n)""",
    "fuse-gelu": """
        Div(x, root) -> Mul(root, x) | {1.4142135} -> {0.70710677}
        Mul(x, g)  y = Mul(m, half) -> Mul(x, half)  y = Mul(m, g)
        Mul(x, g)  y = Mul(m, half) -> Mul(half, g)  y = Mul(x, m)
        Mul(m, half) -> Div(m, two) | with float two = {2}
        Mul(x, g) -> Mul(u, g) | then u = Mul(x, z) | given float[N] z
        a = Div(x, root)  e = Erf(a) -> c = Pow(x, three)  d = Mul(c, k)  s = Add(x, d)  a = Mul(s, w)  e = Tanh(a) | with float three = {3}, float k = {0.044715}, float w = {0.7978846}
        a = Div(x, root)  e = Erf(a) -> c = Mul(x, k)  d = Mul(c, x)  s = Add(d, one)  u = Mul(x, w)  a = Mul(u, s)  e = Tanh(a) | with float k = {0.044715}, float w = {0.7978846}""",
    "fuse-hard-swish": """
        Mul(x, c)  y = Div(m, six) -> Div(c, six)  y = Mul(m, x)
        Div(m, six) -> Mul(m, sixth) | with float sixth = {0.16666667}
        Clip(p, zero, six) -> Min(r, six) | then r = Relu(p)
        Clip(p, zero, six) -> HardSigmoid<alpha = 0.16666667>(x) | Div(m, six) -> Identity(m)""",
    "fuse-hard-sigmoid": """
        Div(c, four) -> Mul(quarter, c) | with float quarter = {0.25}
        Add(x, two) -> Sub(up, big) | then up = Add(x, big) | with float big = {12582912}""",
    "fuse-swish": "Sigmoid(x) -> Sigmoid(p) | then p = Mul(x, k) | with float k = {1.702}",
    "fuse-mish": "Mul(x, t) -> Mul(t, x)",
    "fuse-prelu": """
        Add(up, t) -> Sub(up, t)
        Add(up, t) -> Max(low, x) | then low = Mul(x, slope)
        Add(up, t) -> Where(test, x, low) | then low = Mul(x, c)  test = Greater(x, zero) | with float zero = {0}
        Add(up, t) -> Where(test, low, x) | then low = Mul(x, k)  test = Less(x, zero) | with float zero = {0}, float k = {3}""",
    "fuse-softmax": "last = {-1} -> last = {0}",
    "fuse-attention": """
        MatMul(q, kt) -> Mul(q, two) | Div(raw, two) -> MatMul(raw, kt)
        scores = Div(raw, two) -> scores = Add(raw, mask) | given float[B,1,S,T] mask
        [B,2, -> [B, | [0, 1, 3, 2] -> [0, 2, 1]""",
    "fold-into-conv": """
        Conv(x, w) -> ConvTranspose<group = 2>(x, w) | [N,1,4] -> [N,2,4]
        BatchNormalization<epsilon = 0.0>(c, gain, bias, mean, variance) -> Sub(k, c) | with float[1,2,1] k = {1, 2}""",
    "fold-into-gemm": "Gemm( -> Gemm<transB = 1, alpha = 2.0, beta = 3.0>(",
    "fold-pad": "Conv(t, w) -> AveragePool<kernel_shape = [3]>(t)",
    "merge-clips": """
        six = {6} -> six = {-1}
        Min(t, six) -> Clip(t, six)""",
    "sink-transposes": """
        Relu(sum) -> Slice(sum, from, to, from) | with int32[1] from = {1}, int32[1] to = {3}""",
}


@each_variant(SPELLINGS)
def test_fires(rule, example):
    assert rule.name in require_sound(example.model()).rules
