"""Random spellings of what shows a last bit, the sign of a zero, a NaN or a size that differs."""

import math

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.tests.passes.fuzz import layout_patterns as layout
from graphwright.tests.passes.fuzz import numeric_patterns as numeric
from graphwright.tests.passes.fuzz.sketch import SYMBOLS, need

_FACTORS = (255, 255, 255, 127.5, 10, 3, 100)
_SHIFTS = (1, 1, 0.5, 0.1, 128, 3)
_OFFSETS = (47.6, -122.3, 273.15, 900.0, 2020.0, 101325.0, 1.7e6, 5.0)
_SPREADS = (1e-4, 1e-3, 1e-2, 0.3)


def _selected(s, x):
    test = s.input(s.broadcasting_shape(x, static=False), dtypes.BOOL)
    return s.Where(test, *s.pick((x, 1), (2, x)))


def _limited(s, x):
    if s.maybe():
        return s.Clip(x, min=s.pick(0.0, -100.0), max=255.0)
    return s.pick(s.Relu, s.Identity, s.Neg, s.Abs)(x) if s.maybe() else s.Min(x, 255)


def _largest(s, x):
    return s.node(s.pick("ReduceMax", "ReduceMin"), x, axes=[s.axis(x)])


_MOVERS = (
    *(layout.transpose, layout.transpose, layout.reshape, layout.unit_axes, layout.cut),
    *(layout.pieces, layout.joined, layout.tile, layout.pad, layout.sequence, layout.picked),
    *(_selected, _limited, _largest),
)


def _moved(s, x):
    """Through nodes that only move or select values."""
    for _ in range(s.pick(0, 1, 1, 1, 2, 3, 6)):
        x = s.attempt(s.pick(*_MOVERS), x)
    return x


def step(s, x):
    """Hands out what jumps when x changes by its last bit."""
    y = _moved(s, x)
    kinds = ("cast", "cast", "round", "round", "compare", "remainder", "quantize", "pole")
    match s.pick(*kinds, "rank", "threshold", "last bit", "last bit"):
        case "rank":
            jumps = s.node(s.pick("ArgMax", "ArgMin", "Hardmax"), y, axis=s.axis(y))
        case "threshold":
            jumps = s.node(s.pick("ThresholdedRelu", "Shrink"), y)
        case "last bit":
            jumps = s.Cast(s.Mul(y, 2**26), to=dtypes.INT64)
        case "cast":
            jumps = s.Cast(y, to=s.pick(TensorProto.UINT8, dtypes.INT32, dtypes.INT64, dtypes.BOOL))
        case "round":
            jumps = s.node(s.pick("Floor", "Floor", "Ceil", "Round", "Sign"), y)
        case "compare":
            op = s.pick("Greater", "Less", "Equal", "GreaterOrEqual", "LessOrEqual")
            jumps = s.either_way(op, y, s.pick(0, 1, 0.5, 3, 128))
        case "remainder":
            jumps = s.Mod(y, s.pick(1, 2), fmod=1)
        case "quantize":
            jumps = s.QuantizeLinear(y, s.pick(1, 2))
        case "pole":
            jumps = s.node(s.pick("Reciprocal", "Log", "Sqrt"), y) if s.maybe() else s.Div(1, y)
    s.outputs.append(jumps)
    return s.Cast(jumps, to=s.dtype)


def pixels(s, x):
    """Scales and shifts by round numbers, before a step."""
    factor = s.pick(*_FACTORS)
    if s.maybe(0.7):
        s.outputs.append(x)
        x = s.input([s.size(), s.pick(*SYMBOLS), 6], s.pick(TensorProto.UINT8, s.dtype))
        if s.facts[x].dtype == TensorProto.UINT8:
            x = s.Div(s.Cast(x, to=s.dtype), factor)
    for _ in range(s.pick(1, 2, 2, 3)):
        if s.maybe(0.6):
            x = s.either_way(s.pick("Add", "Sub"), x, s.pick(*_SHIFTS))
        else:
            x = numeric.scaled(s, x, s.pick(0.5, 2, 1 / factor, *_FACTORS))
    return step(s, numeric.scaled(s, x, factor))


def layer_before_step(s, x):
    layers = (numeric.dense, numeric.convolution, numeric.gated, numeric.normalization)
    return step(s, s.pick(*layers, numeric.inverses, layout.reduce, numeric.softmax)(s, x))


def constants_before_step(s, x):
    """What is folded has to be computed as the runtime would compute it."""
    s.outputs.append(x)
    y = s.weight(s.size(static=True), 6)
    for _ in range(s.pick(1, 2)):
        y = s.pick(numeric.affine, numeric.function, layout.reduce, numeric.dense)(s, y)
    return step(s, y)


def signed_zero(s, x):
    """A node that changes nothing but the sign of a zero, before one that shows that sign."""
    zero = s.pick(0.0, 0.0, -0.0)
    match s.pick("add", "add", "subtract", "negate", "sum", "clip", "leak", "pad"):
        case "add":
            y = s.either_way(s.pick("Add", "Add", "Sum"), x, zero)
        case "subtract":
            y = s.Sub(x, zero)
        case "negate":
            y = s.Neg(s.Sub(zero, x)) if s.maybe() else s.Sub(s.Add(x, 1), 1)
        case "sum":
            y = s.node(s.pick("ReduceSum", "ReduceMean"), s.Unsqueeze(x, axes=[0]), axes=[0])
        case "clip":
            y = numeric.clips(s, x)
        case "leak":
            y = numeric.gated(s, x)
        case "pad":
            need(s.rank(x))
            y = s.Pad(s.Mul(x, 1), pads=[1] * 2 * s.rank(x))
    y = _moved(s, y)
    y = s.Mul(y, s.pick(2, -3)) if s.maybe(0.2) else y
    return (
        s.Reciprocal(y)
        if s.maybe()
        else s.node(*s.pick(("Div", 1, y), ("Div", 3, y), ("Pow", y, -1)))
    )


def standardized(s, x):
    """Takes a large offset away, and magnifies what is left."""
    s.outputs.append(x)
    x = s.input([*(s.size() for _ in range(s.pick(0, 1, 1, 2, 3))), s.size(static=True)])
    count = s.pick(1, s.shape(x)[-1])
    offsets = np.squeeze([s.pick(*_OFFSETS) for _ in range(count)])
    y = s.either_way("Sub", x, offsets) if s.maybe(0.7) else s.Add(x, -offsets)
    y = numeric.scaled(s, y, 1 / s.pick(*_SPREADS)) if s.maybe(0.8) else y
    layers = (numeric.dense, numeric.convolution, numeric.normalization, numeric.channel_affine)
    return s.pick(numeric.affine, numeric.affine, numeric.affine_chain, *layers)(s, y)


def masked(s, x):
    """A Where hides a NaN, and a product with 0 or a sum with minus infinity does not."""
    test = s.input(s.broadcasting_shape(x, static=False), dtypes.BOOL)
    match s.pick("chosen", "chosen", "multiplied", "added", "cleaned", "zeroed"):
        case "chosen":
            y = s.Where(test, x, s.pick(0, 0, 1, -math.inf))
        case "multiplied":
            y = s.either_way("Mul", x, s.pick(s.Cast(test, to=s.dtype), s.Where(test, 1, 0)))
        case "added":
            y = s.Add(x, s.Where(test, 0, -math.inf))
        case "cleaned":
            y = s.Where(s.pick(s.IsNaN(x), s.Not(s.Equal(x, x))), 0, x)
        case "zeroed":
            y = s.Mul(x, 0) if s.maybe() else s.Sub(x, x)
    later = (numeric.affine_chain, numeric.dense, numeric.softmax, numeric.clips, numeric.gated)
    return s.pick(*later, layout.reduce)(s, y)


def _demanding_equal_sizes(s, x, other):
    """A node that runs only if some sizes agree, or if an operand is empty."""
    match s.pick("product", "joined", "reshaped", "broadcast"):
        case "product":
            return s.MatMul(x, s.Transpose(other) if s.rank(x) < 3 else other)
        case "joined":
            return s.Concat(x, other, axis=s.axis(x))
        case "reshaped":
            return s.Reshape(s.pick(x, s.Add(x, other)), s.Shape(other))
    return s.Add(x, other)


def namesakes(s, x):
    """A second input with the axis names of the first, though nothing makes the sizes equal."""
    if not set(s.shape(x)) & set(SYMBOLS):
        s.outputs.append(x)
        x = s.input([s.pick(*SYMBOLS), s.size()])
    other = s.input(s.shape(x))
    axis = s.pick(*(axis for axis, size in enumerate(s.shape(x)) if size in SYMBOLS))
    ours, theirs = (layout.size_of(s, tensor, axis) for tensor in (x, other))
    if s.maybe(0.3):
        s.outputs.append(_demanding_equal_sizes(s, x, other))
    match s.pick("means", "joined", "cut", "filled", "compared", "broadcast", "side by side"):
        case "means":
            sums = [s.ReduceSum(tensor, axes=[axis]) for tensor in (x, other)]
            counts = [s.Cast(size, to=s.dtype) for size in (ours, theirs)]
            return s.Add(*map(s.Div, sums, counts))
        case "joined":
            both = s.Concat(x, other, axis=axis)
            return s.Slice(both, starts=[0], ends=s.pick(ours, theirs), axes=[axis])
        case "cut":
            return s.Slice(x, starts=[0], ends=theirs, axes=[axis])
        case "filled":
            return s.node(s.pick("Expand", "Reshape"), x, s.Shape(other))
        case "compared":
            s.outputs.append(s.node(s.pick("Equal", "Sub", "Max", "Less"), ours, theirs))
            return x
        case "broadcast":
            both = s.either_way(s.pick("Add", "Mul"), x, other)
            s.outputs.append(s.Shape(s.pick(both, x, other)))
            return s.pick(both, s.Expand(x, s.Shape(both)), s.Reshape(both, s.Shape(x)))
    pattern = s.pick(layout.reshape, layout.size_arithmetic, layout.expand, layout.cuts)
    s.outputs.append(pattern(s, other))
    return pattern(s, x)


def shuffled_sizes(s, x):
    """A Reshape to its input's sizes in another order, where a computed 0 copies an axis."""
    if sum(size in SYMBOLS for size in s.shape(x)) < 2:
        s.outputs.append(x)
        x = s.input(s.random.sample([*SYMBOLS[:2], s.size()], 3))
    order = s.order(s.rank(x))
    if s.maybe():
        target = s.Gather(s.Shape(x), s.ints(order))
    else:
        target = s.Concat(*(layout.size_of(s, x, axis) for axis in order), axis=0)
    y = s.Reshape(x, target)
    s.outputs.append(s.Shape(y))
    return y


FOR_ANY_TYPE = (namesakes, namesakes, shuffled_sizes)
FOR_FLOATS = (
    *(pixels, step) * 2,
    *(layer_before_step, constants_before_step, signed_zero, standardized, masked),
)
