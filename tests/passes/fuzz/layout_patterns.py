"""Random spellings of what the layout and shape rules look for. Each takes and gives a tensor."""

import math
from itertools import pairwise

import numpy as np

from graphwright.core import dtypes
from graphwright.core.tensor import Tensor
from graphwright.tests.passes.fuzz.sketch import need

_END = (1 << 63) - 1


def size_of(s, x, axis):
    """As a list of one, in one of the ways in which exporters read it."""
    if s.opset >= 15 and s.maybe(0.3):
        return s.Shape(x, start=s.spelt(axis, s.rank(x)), end=axis + 1)
    if s.maybe(0.3):
        return s.Slice(s.Shape(x), starts=[axis], ends=[axis + 1])
    return s.Unsqueeze(s.Gather(s.Shape(x), s.ints(s.spelt(axis, s.rank(x)))), axes=[0])


def transpose(s, x):
    need(s.rank(x))
    return s.Transpose(x, perm=s.order(s.rank(x)) if s.maybe(0.9) else None)


def reshape(s, x):
    """Merges, cuts, swaps or adds axes."""
    shape = s.shape(x)
    groups = [[axis] for axis in range(len(shape))]
    if len(groups) > 1 and s.maybe():
        at = s.random.randrange(len(groups) - 1)
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
    if s.maybe(0.15):
        s.random.shuffle(groups)
    target = []
    for group in groups:
        size = math.prod(shape[axis] for axis in group)
        if isinstance(size, int) and size > 2 and size % 2 == 0 and s.maybe():
            target += s.pick([2, size // 2], [size // 2, 2])
        elif group == [len(target)] and s.maybe():
            target.append(0)
        elif isinstance(size, int) and s.maybe(0.8):
            target.append(size)
        else:
            sizes = [size_of(s, x, axis) for axis in group]
            target.append(s.Mul(*sizes) if sizes[1:] else sizes[0])
        target += [1] * s.maybe(0.1)
    if target and s.maybe():
        target[s.random.randrange(len(target))] = -1
    allowzero = 1 if s.opset >= 14 and 0 not in target and s.maybe(0.3) else None
    return s.Reshape(x, _joined(s, target), allowzero=allowzero)


def _joined(s, sizes):
    if all(isinstance(size, int) for size in sizes):
        return s.ints(sizes)
    return s.Concat(*(s.ints([size]) if isinstance(size, int) else size for size in sizes), axis=0)


def unit_axes(s, x):
    rank, units = s.rank(x), [axis for axis, size in enumerate(s.shape(x)) if size == 1]
    if units and s.maybe():
        return s.Squeeze(x, axes=[s.spelt(s.pick(*units), rank)] if s.maybe(0.9) else None)
    if s.maybe(0.25):
        return s.Flatten(x, axis=s.random.randint(0, rank))
    need(rank < 5)
    longer = rank + s.pick(1, 1, 2)
    return s.Unsqueeze(x, axes=[s.spelt(axis, longer) for axis in s.order(longer)[rank:]])


def layout_chain(s, x):
    for _ in range(s.pick(2, 3, 4)):
        x = s.pick(transpose, transpose, reshape, reshape, unit_axes, pointwise)(s, x)
    return x


def pointwise(s, x):
    if s.maybe():
        return s.node(s.pick("Relu", "Neg", "Abs", "Sigmoid", "Identity", "Dropout", "Sin"), x)
    return s.either_way(s.pick("Add", "Mul", "Sub", "Max"), x, s.operand(x))


def cut(s, x):
    axes = s.order(s.rank(x))[: s.pick(1, 1, 2)]
    need(axes)
    backwards = s.opset >= 10 and s.maybe(0.2)
    starts, ends = ([0, 0, 0, 1, 2, -1, -2, -9], [1, 2, 3, -1, 9, _END, _END, (1 << 31) - 1])
    if backwards:
        starts, ends = [-1, -1, 2, 9, _END, -9], [-_END, -_END, 0, 1, -3, -9, _END]
    lists = {
        "starts": [s.pick(*starts) for _ in axes],
        "ends": [s.pick(*ends) for _ in axes],
        "axes": [s.spelt(axis, s.rank(x)) for axis in axes],
    }
    if backwards or (s.opset >= 10 and s.maybe()):
        lists["steps"] = [s.pick(1, 1, 2) * (-1 if backwards else 1) for _ in axes]
    if s.opset >= 10 and s.maybe(0.2):
        narrow = {key: np.clip(values, -(1 << 31), (1 << 31) - 1) for key, values in lists.items()}
        lists = {key: s.constant(values, dtypes.INT32) for key, values in narrow.items()}
    elif s.opset >= 10 and len(axes) == 1 and s.maybe(0.4):
        lists[s.pick("starts", "ends", "ends")] = _computed_size(s, x, axes[0])
    return s.Slice(x, **lists)


def _computed_size(s, x, axis):
    size = size_of(s, x, axis if s.maybe(0.7) else s.axis(x))
    for _ in range(s.pick(0, 1, 1, 2)):
        op = s.pick("Add", "Sub", "Sub", "Mul", "Div", "Min", "Max", "Mod")
        divides = op in ("Div", "Mod")
        other = s.ints([s.pick(1, 2, 3)]) if divides or s.maybe(0.8) else size_of(s, x, s.axis(x))
        size = s.node(op, size, other)
    return size


def cuts(s, x):
    return cut(s, cut(s, x))


def pieces(s, x):
    """Takes an axis apart, and joins the pieces or hands them out."""
    axis = s.axis(x)
    length, spelt = s.shape(x)[axis], s.spelt(axis, s.rank(x))
    need(isinstance(length, int) and length > 1)
    seams = [0, *sorted(s.random.choices(range(length), k=s.pick(1, 1, 2))), length]
    spans = list(pairwise(seams))
    if s.maybe():
        parts = [s.Slice(x, starts=[a], ends=[b], axes=[spelt]) for a, b in spans]
    else:
        parts = s.Split(x, axis=spelt, split=[b - a for a, b in spans], outputs=len(spans))
    if s.maybe(0.3):
        perm = s.order(s.rank(x))
        parts, spelt = [s.Transpose(part, perm=perm) for part in parts], perm.index(axis)
    if s.maybe(0.3):
        s.outputs += parts[1:]
        return parts[0]
    return s.Concat(*(parts if s.maybe(0.7) else parts[::-1]), axis=spelt)


def joined(s, x):
    axis, shape = s.axis(x), list(s.shape(x))
    length, shape[axis] = shape[axis], s.pick(0, s.size(), s.size())
    both = s.Concat(x, s.input(shape), axis=s.spelt(axis, len(shape)))
    if s.maybe():
        return s.Concat(both, x, axis=axis)
    seam = [length] if isinstance(length, int) else size_of(s, x, axis)
    starts, ends = s.pick(([0], seam), (seam, [_END]))
    return s.Slice(both, starts=starts, ends=ends, axes=[axis])


def picked(s, x):
    axis = s.axis(x)
    length = s.shape(x)[axis]
    reach = length if isinstance(length, int) else 1
    need(reach)
    indices = [s.random.randrange(-reach, reach) for _ in range(s.pick(1, 2, 3))]
    indices = s.pick(indices, indices, indices[0], [indices], list(range(reach)))
    kind = s.pick(dtypes.INT64, dtypes.INT32)
    return s.Gather(x, s.constant(indices, kind), axis=s.spelt(axis, s.rank(x)))


def gather(s, x):
    return s.pick(gather, unit_axes, pointwise)(s, picked(s, x))


def expand(s, x):
    small = s.input(s.broadcasting_shape(x, static=False))
    if s.maybe(0.3):
        fill = Tensor.of([s.pick(0, 1, 2)], s.dtype)
        wide = pointwise(s, s.ConstantOfShape(s.Shape(x), value=fill))
    else:
        wide = s.Expand(small, s.Shape(x))
    if s.maybe(0.3):
        sizes = [s.pick(1, size_of(s, x, axis)) for axis in range(s.rank(x))]
        wide = s.Expand(wide, _joined(s, [2] * s.maybe() + sizes))
    return s.either_way(s.pick("Add", "Mul", "Max", "Sum"), s.pick(x, x, small), wide)


def tile(s, x):
    need(s.rank(x))
    return s.Tile(x, s.ints([s.pick(1, 1, 1, 2) for _ in s.shape(x)]))


def pad(s, x):
    need(s.rank(x))
    widths = [s.pick(0, 0, 0, 0, 1, 2, -1) for _ in range(2 * s.rank(x))]
    return s.Pad(x, pads=widths, mode=s.pick(None, None, "edge", "reflect"))


def reduce(s, x):
    axes = [s.spelt(axis, s.rank(x)) for axis in s.order(s.rank(x))[: s.pick(1, 1, 2)]]
    need(axes)
    if s.maybe(0.3):
        return s.node(s.pick("Softmax", "LogSoftmax"), x, axis=s.pick(axes[0], None))
    op = s.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2")
    y = s.node(op, x, axes=axes if s.maybe(0.9) else None, keepdims=s.pick(None, 1, 0))
    if s.maybe(0.3):
        return s.Div(y, s.pick(2, 3, 4))
    return unit_axes(s, y) if s.maybe(0.3) else y


def between_transposes(s, x):
    need(s.rank(x) > 1)
    perm = s.order(s.rank(x))
    turned = y = s.Transpose(x, perm=perm)
    for _ in range(s.pick(1, 2, 3)):
        y = s.pick(pointwise, pointwise, cut, pad, reduce, pieces)(s, y)
    if s.shape(y) == s.shape(turned) and s.maybe():
        y = s.Add(y, s.pick(turned, s.Transpose(s.input(s.shape(x)), perm=perm)))
    need(s.rank(y) == len(perm))
    return s.Transpose(y, perm=[perm.index(axis) for axis in range(len(perm))])


def size_arithmetic(s, x):
    """Hands out a list of computed sizes, or builds a tensor from one."""
    sizes = [_computed_size(s, x, s.axis(x)) for _ in range(s.pick(1, 2, 3))]
    listed = s.Concat(*sizes, axis=0)
    match s.pick("list", "compare", "range", "fill", "reshape"):
        case "compare":
            test = s.node(s.pick("Equal", "Less", "Greater"), listed, s.pick(sizes[0], s.ints(1)))
            listed = s.Where(test, s.ints(7), listed)
        case "range":
            step = s.ints(s.pick(1, 2, -1))
            listed = s.Range(s.ints(s.pick(0, 1)), s.Squeeze(sizes[0], axes=[0]), step)
        case "fill":
            listed = s.Shape(s.ConstantOfShape(listed))
        case "reshape":
            listed = s.Shape(s.Reshape(x, s.Concat(sizes[0], s.ints([-1]), axis=0)))
    s.outputs.append(listed)
    return x


def sequence(s, x):
    axis = s.spelt(s.axis(x), s.rank(x))
    if s.maybe():
        split = s.pick(None, 1, 2)
        parts = s.SplitToSequence(x, split=split, axis=axis, keepdims=s.pick(None, 0))
    else:
        parts = s.SequenceConstruct(x, s.Neg(x))
    if s.maybe(0.3):
        return s.ConcatFromSequence(parts, axis=0, new_axis=s.pick(0, 0, 1))
    return s.SequenceAt(parts, s.ints(s.pick(0, -1, 1)))


PATTERNS = (
    *(layout_chain, between_transposes) * 3,
    *(transpose, reshape, unit_axes, pointwise, cut, cuts, pieces, joined, gather, expand),
    *(tile, pad, reduce, size_arithmetic, sequence),
)
