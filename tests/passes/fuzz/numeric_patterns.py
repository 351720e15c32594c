"""Random spellings of what the arithmetic, weight and fusion rules look for."""

import math

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.tests.passes.fuzz.layout_patterns import pointwise, size_of, transpose
from graphwright.tests.passes.fuzz.sketch import need

_CAST_TYPES = (*sorted(dtypes.NATIVE), TensorProto.BFLOAT16)
_FUNCTIONS = (
    *("Atan", "Celu", "Cos", "Elu", "Erf", "Exp", "HardSigmoid", "LeakyRelu", "Log", "Reciprocal"),
    *("Selu", "Sigmoid", "Softplus", "Softsign", "Sqrt", "Tanh"),
)


def scaled(s, x, factor):
    return s.either_way("Mul", x, factor) if s.maybe() else s.Div(x, 1 / factor)


def affine(s, x):
    op = s.pick("Add", "Sub", "Mul", "Mul", "Div")
    if op == "Div":
        return s.Div(x, s.pick(2, 3, -4, 8))
    return s.either_way(op, x, s.operand(x))


def function(s, x):
    if s.maybe(0.2):
        return s.either_way(s.pick("Pow", "Div", "Min", "Mean", "PRelu"), x, s.operand(x))
    return s.node(s.pick(*_FUNCTIONS), x)


def along_an_axis(s, x):
    """Operators that no rule looks for, which folding, sinking and raising the opset meet."""
    axis = s.spelt(s.axis(x), s.rank(x))
    match s.pick("sum", "top", "triangle", "reduce", "norm", "scatter"):
        case "sum":
            return s.CumSum(x, s.ints(axis), reverse=s.pick(None, 1))
        case "top":
            return s.TopK(x, s.ints([1]), axis=axis, outputs=2)[0]
        case "triangle":
            return s.Trilu(x, upper=s.pick(0, 1))
        case "reduce":
            op = s.pick("ReduceMin", "ReduceProd", "ReduceL1", "ReduceLogSumExp", "ReduceSumSquare")
            return s.node(op, x, axes=[axis], keepdims=s.pick(None, 0))
        case "norm":
            return s.LpNormalization(x, axis=axis)
    places = s.ArgMax(x, axis=axis)
    return s.ScatterElements(x, places, s.Neg(s.GatherElements(x, places, axis=axis)), axis=axis)


def affine_chain(s, x):
    for _ in range(s.pick(2, 3, 4)):
        x = affine(s, x)
    return x


def channel_affine(s, x):
    need(s.rank(x) > 1)
    channels = s.shape(x)[1]
    if s.maybe():
        gain, bias, mean = (s.weight(channels) for _ in range(3))
        variance = s.Add(s.Abs(s.weight(channels)), 0.5)
        return s.BatchNormalization(x, gain, bias, mean, variance, epsilon=s.pick(None, 0.1))
    if s.maybe():
        return affine(s, x)
    return s.either_way(s.pick("Add", "Mul", "Sub"), x, s.weight(channels, *[1] * (s.rank(x) - 2)))


def clips(s, x):
    for _ in range(2):
        low, high = s.pick(None, 0.0, -1.0, 1.0), s.pick(None, 6.0, 1.0, -0.5)
        match s.pick("Clip", "Relu", "Max", "Min"):
            case "Clip":
                x = s.Clip(x, min=low, max=high)
            case "Relu":
                x = s.Relu(x)
            case op:
                x = s.either_way(op, x, s.operand(x))
    return x


def casts(s, x):
    """Values stay small and are not negative, since machines differ on those that do not fit."""
    y = s.Mul(s.Abs(s.Sin(s.Cast(x, to=dtypes.FLOAT))), s.constant(100, dtypes.FLOAT))
    for _ in range(s.pick(2, 3)):
        y = s.Cast(y, to=s.pick(*_CAST_TYPES))
    return s.CastLike(y, x) if s.opset >= 15 and s.maybe() else s.Cast(y, to=s.dtype)


def choice(s, x):
    test = s.input(s.broadcasting_shape(x, static=False), dtypes.BOOL)
    if s.maybe(0.2):
        test = s.constant(np.full(s.broadcasting_shape(x, static=True), s.maybe()), dtypes.BOOL)
    test = s.Not(test) if s.maybe(0.3) else test
    return affine(s, s.Where(test, *(s.pick(x, s.operand(x), s.operand(x)) for _ in range(2))))


def inverses(s, x):
    other = s.input(s.broadcasting_shape(x, static=False))
    if s.maybe():
        return s.either_way(s.pick("Add", "Sub"), x, s.Neg(s.pick(other, s.Neg(other))))
    need(s.dtype in dtypes.FLOATS)
    return s.either_way("Mul", x, s.Reciprocal(other) if s.maybe() else s.Div(s.operand(x), other))


def convolution(s, x):
    x = s.fitting(x, (3, 4), static=[1])
    channels, spatial = s.shape(x)[1], s.rank(x) - 2
    if s.maybe(0.3):
        x = channel_affine(s, x)
    if s.maybe(0.3):
        widths = [[0, 0, *(s.pick(0, 1, 2) for _ in range(spatial))] for _ in range(2)]
        x = s.Pad(x, pads=widths[0] + widths[1], mode=s.pick(None, None, None, "edge"))
    kernel = [s.pick(1, 1, 2, 3) for _ in range(spatial)]
    settings = {"strides": s.pick(None, [s.pick(1, 2, 3)] * spatial)}
    if s.maybe(0.25):
        settings["auto_pad"] = s.pick("VALID", "SAME_UPPER", "SAME_LOWER")
    elif s.maybe():
        settings["pads"] = [s.random.randrange(size) for size in kernel * 2]
    if s.maybe(0.3):
        return _pool(s, x, kernel_shape=kernel, **settings)
    op, groups = s.pick("Conv", "Conv", "ConvTranspose"), s.pick(1, 1, channels)
    settings |= {"group": groups, "dilations": s.pick(None, None, [2] * spatial)}
    results = []
    for _ in range(s.pick(1, 1, 1, 3)):
        each = s.pick(1, 2, 3)
        sides = (each * groups, channels // groups) if op == "Conv" else (channels, each)
        bias = [s.weight(each * groups)] * s.maybe()
        results.append(s.node(op, x, s.weight(*sides, *kernel), *bias, **settings))
    s.outputs += results[1:]
    return channel_affine(s, results[0])


def _pool(s, x, **settings):
    settings["ceil_mode"] = 1 if s.opset >= 10 and s.maybe(0.3) else None
    if s.maybe(0.3):
        return s.MaxPool(x, **settings)
    return s.AveragePool(x, count_include_pad=s.pick(None, 1), **settings)


def dense(s, x):
    x = s.fitting(x, (1, 2, 2, 3, 4), static=[-1])
    x = affine(s, x) if s.maybe(0.3) else x
    results = [_product(s, x) for _ in range(s.pick(1, 1, 2, 3))]
    s.outputs += results[1:]
    return s.pick(affine, channel_affine, _scaled_further_down)(s, results[0])


def _product(s, x):
    depth, width = s.shape(x)[-1], s.size(static=True)
    if s.rank(x) == 2 and s.maybe():
        turned = s.pick(0, 1)
        weight = s.weight(width, depth) if turned else s.weight(depth, width)
        bias = [s.weight(*s.pick([width], [width], [1, width], []))] * s.maybe(0.8)
        alpha, beta = s.pick(None, None, 2.0), s.pick(None, None, 0.5, 0.0)
        return s.Gemm(x, weight, *bias, transB=turned, alpha=alpha, beta=beta)
    weight = s.weight(*s.pick([depth, width], [depth, width], [depth], [1, depth, width]))
    y = s.MatMul(x, s.Transpose(s.input([width, depth])) if s.maybe(0.2) else weight)
    return s.either_way("Add", y, s.pick(s.weight(width), s.operand(y))) if s.maybe() else y


def _scaled_further_down(s, x):
    if s.shape(x)[-1:] in ((2,), (4,), (6,)) and s.maybe():
        x, other = s.Split(x, axis=s.rank(x) - 1, split=[s.shape(x)[-1] // 2] * 2, outputs=2)
        s.outputs.append(other)
    return scaled(s, transpose(s, x), 0.25)


def flattened_dense(s, x):
    x = s.fitting(x, (3, 4), static=[-1])
    y = _product(s, s.Reshape(x, shape=[-1, s.shape(x)[-1]]))
    y = pointwise(s, y) if s.maybe() else y
    leading = s.Slice(s.Shape(x), starts=[0], ends=[-1])
    return s.Reshape(y, s.Concat(leading, size_of(s, y, s.rank(y) - 1), axis=0))


def _multiplied(s, *factors):
    """In any order and any bracketing."""
    factors = list(factors)
    while len(factors) > 1:
        s.random.shuffle(factors)
        factors.append(s.Mul(factors.pop(), factors.pop()))
    return factors[0]


def gelu(s, x):
    if s.maybe():
        curve = s.Erf(scaled(s, x, math.sqrt(0.5)))
    else:
        cube = s.Pow(x, 3) if s.maybe() else _multiplied(s, x, x, x)
        inner = s.either_way("Add", x, scaled(s, cube, 0.044715))
        curve = s.Tanh(scaled(s, inner, math.sqrt(2 / math.pi)))
    others = [s.input(s.broadcasting_shape(x, static=False))] * s.maybe(0.2)
    return _multiplied(s, x, s.either_way("Add", curve, 1), 0.5, *others)


def gated(s, x):
    match s.pick("hard", "hard", "swish", "mish", "leaky", "chosen"):
        case "hard":
            ramp = s.Clip(s.either_way("Add", x, 3), min=0.0, max=6.0)
            return _multiplied(s, ramp, 1 / 6, *[x] * s.pick(0, 1, 1, 2))
        case "swish":
            return s.either_way("Mul", x, s.Sigmoid(s.pick(x, scaled(s, x, 1.702))))
        case "mish":
            return s.either_way("Mul", x, s.Tanh(s.Softplus(x)))
        case "leaky":
            below = s.either_way("Mul", s.Relu(s.Neg(x)), s.operand(x))
            return s.either_way(s.pick("Add", "Sub"), s.Relu(x), below)
    sloped = s.either_way("Mul", x, s.operand(x))
    test = s.either_way(s.pick("Greater", "Less"), x, 0)
    return s.pick(s.Where(test, x, sloped), s.Where(test, sloped, x), s.Max(x, sloped))


def softmax(s, x):
    axes = [s.spelt(s.axis(x), s.rank(x))]
    powers = s.Exp(s.Sub(x, s.ReduceMax(x, axes=axes)))
    return s.Div(powers, s.ReduceSum(powers, axes=axes))


def _normalized(s, x, axes, *, centred):
    d = s.Sub(x, s.ReduceMean(x, axes=axes)) if centred else x
    variance = s.ReduceMean(s.Pow(d, 2) if s.maybe() else s.Mul(d, d), axes=axes)
    variance = s.either_way("Add", variance, s.pick(1e-5, 1e-2))
    if s.maybe():
        return s.Div(d, s.Sqrt(variance))
    inverse = s.Pow(variance, -0.5) if s.maybe() else s.Reciprocal(s.Sqrt(variance))
    return s.either_way("Mul", d, inverse)


def normalization(s, x):
    if s.maybe(0.15):
        x = s.fitting(x, (3, 4), static=[1])
        return channel_affine(s, _normalized(s, x, list(range(2, s.rank(x))), centred=True))
    x = s.fitting(x, (1, 2, 3, 4), static=[-1])
    rank = s.rank(x)
    axes = s.pick([rank - 1], [rank - 1], [s.axis(x)], list(range(s.axis(x), rank)))
    y = _normalized(s, x, [s.spelt(axis, rank) for axis in axes], centred=s.maybe(0.6))
    for op in ("Mul", "Add"):
        if s.maybe(0.7):
            y = s.either_way(op, y, s.weight(s.shape(x)[-1]) if s.maybe(0.8) else s.operand(y))
    return y


def group_normalization(s, x):
    x = s.fitting(x, (3, 4), static=[1])
    groups = s.pick(1, 2, s.shape(x)[1])
    grouped = s.Reshape(x, shape=[0, groups, -1])
    if s.maybe():
        y = s.InstanceNormalization(grouped, np.ones(groups), np.zeros(groups))
    else:
        y = _normalized(s, grouped, [2], centred=True)
    return channel_affine(s, s.Reshape(y, s.Shape(x)))


def resize(s, x):
    x = s.fitting(x, (4,))
    scales = s.constant([1, 1, s.pick(1, 2, 1.5, 0.5), s.pick(1, 2, 3, 0.7)], dtypes.FLOAT)
    op, mode = "Upsample" if s.opset < 10 else "Resize", s.pick("nearest", "linear")
    region = s.constant([], dtypes.FLOAT) if s.opset >= 11 else None
    return s.node(op, x, roi=region, scales=scales, mode=mode)


def einsum(s, x):
    need(s.rank(x))
    letters = "abcdefgh"[: s.rank(x)]
    other = s.input([s.pick(size, size, 1) for size in s.shape(x)])
    kept = "".join(s.random.sample(letters, s.random.randint(1, len(letters))))
    return s.Einsum(*s.pick((x, other), (other, x)), equation=f"{letters},{letters}->{kept}")


FOR_ANY_TYPE = (affine_chain, clips, casts, choice, inverses, dense, flattened_dense, einsum)
FOR_FLOATS = (
    *(convolution, normalization, gated) * 2,
    *(dense, gelu, softmax, group_normalization, resize, function, along_an_axis),
)
