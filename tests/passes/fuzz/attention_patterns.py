"""Random spellings of the parts of a transformer. Each starts from inputs of its own if it must."""

import math

import numpy as np

from graphwright.core import dtypes
from graphwright.tests.passes.fuzz.numeric_patterns import scaled

_LOWEST = float(np.finfo(np.float32).min)
_HEADS_FIRST = [0, 2, 1, 3]


def _attend(s, queries, keys, values):
    rank = s.rank(queries)
    turned = s.Transpose(keys, perm=[*range(rank - 2), rank - 1, rank - 2])
    if s.maybe():
        scores = scaled(s, s.MatMul(queries, turned), 0.5)
    else:
        scores = s.MatMul(scaled(s, queries, 0.5), s.pick(turned, scaled(s, turned, 0.7)))
    for _ in range(s.pick(0, 1, 1, 2)):
        scores = _masked(s, scores)
    weights = s.Softmax(scores, axis=s.spelt(rank - 1, rank))
    weights = s.Where(s.IsNaN(weights), 0, weights) if s.maybe(0.2) else weights
    return s.MatMul(weights, values)


def _masked(s, scores):
    shape = s.broadcasting_shape(scores, static=False)
    if s.maybe(0.25):
        return s.either_way("Add", scores, s.input(shape))
    hidden, fill = s.input(shape, dtypes.BOOL), s.pick(_LOWEST, _LOWEST, -math.inf, -100)
    match s.pick("chosen", "multiplied", "filled", "kept"):
        case "chosen":
            return s.either_way("Add", scores, s.Where(hidden, fill, 0))
        case "multiplied":
            return s.Add(scores, s.Mul(s.Cast(hidden, to=s.dtype), max(fill, _LOWEST)))
        case "filled":
            return s.Where(hidden, fill, scores)
    return s.Where(hidden, scores, fill)


def attention(s, x):
    x = s.fitting(x, (3, 4), static=[-1])
    *leading, length, depth = s.shape(x)
    count = s.pick(length, s.size())
    return _attend(s, x, *(s.input([*leading, count, depth]) for _ in range(2)))


def multi_head_attention(s, x):
    x = s.fitting(x, (3,), static=[-1])
    shared, times, size = s.pick(1, 2), s.pick(1, 1, 2), s.pick(2, 4)
    if times == 1 and s.maybe(0.4):
        queries, keys, values = _packed_heads(s, x, shared, size)
    else:
        queries, keys, values = (_heads(s, x, n, size) for n in (shared * times, shared, shared))
    if times > 1:
        keys, values = (_repeated(s, name, times) for name in (keys, values))
    joined = s.Transpose(_attend(s, queries, keys, values), perm=_HEADS_FIRST)
    return s.Reshape(joined, shape=[0, 0, s.pick(-1, shared * times * size)])


def _projected(s, x, width):
    y = s.MatMul(x, s.Mul(s.weight(s.shape(x)[-1], width), 0.3))
    return s.Add(y, s.weight(width)) if s.maybe() else y


def _heads(s, x, count, size):
    apart = s.Reshape(_projected(s, x, count * size), shape=[0, 0, count, size])
    return s.Transpose(apart, perm=_HEADS_FIRST)


def _packed_heads(s, x, count, size):
    packed = s.Reshape(_projected(s, x, 3 * count * size), shape=[0, 0, 3, count, size])
    turned = s.Transpose(packed, perm=[2, 0, 3, 1, 4])
    if s.maybe():
        return [s.Gather(turned, s.ints(s.spelt(index, 3))) for index in s.order(3)]
    return [s.Squeeze(piece, axes=[0]) for piece in s.Split(turned, split=[1] * 3, outputs=3)]


def _repeated(s, x, times):
    """Only the copies that lie side by side are what grouped attention means."""
    axis, (_, heads, _, size) = s.pick(2, 2, 2, 1), s.shape(x)
    factors = [times if index == axis else 1 for index in range(5)]
    copies = s.node(s.pick("Expand", "Tile"), s.Unsqueeze(x, axes=[axis]), s.ints(factors))
    return s.Reshape(copies, shape=[0, heads * times, -1, size])


def rotary(s, x):
    s.outputs.append(x)
    half = s.pick(1, 2, 3)
    x = s.input([s.size(), s.size(), s.size(), 2 * half])
    leading = [s.pick(size, size, 1) for size in s.shape(x)[:3]]
    leading[s.pick(1, 1, 2)] = 1
    angles = s.input([*leading[s.pick(0, 0, 1, 2) :], half])
    if s.maybe():
        a, b = s.Split(x, axis=3, split=[half, half], outputs=2)
    else:
        a, b = (s.Slice(x, starts=[at], ends=[at + half], axes=[3]) for at in (0, half))
    if s.maybe():
        cos, sin = s.Cos(angles), s.Sin(angles)
        first, second = s.Sub(s.Mul(a, cos), s.Mul(b, sin)), s.Add(s.Mul(b, cos), s.Mul(a, sin))
        return s.Concat(first, second, axis=3)
    doubled = s.Concat(angles, angles, axis=s.rank(angles) - 1)
    rotated = s.Concat(s.Neg(b), a, axis=3)
    return s.either_way("Add", s.Mul(x, s.Cos(doubled)), s.Mul(rotated, s.Sin(doubled)))


PATTERNS = (attention, multi_head_attention, rotary)
