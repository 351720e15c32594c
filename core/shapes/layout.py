"""Shapes of the operators that move elements about."""

from collections.abc import Container

from graphwright.core.shapes.call import (
    Call,
    Inferred,
    PartialShape,
    UnprovedError,
    each_output,
    known,
    normalize_axes,
    shape_of,
)
from graphwright.core.shapes.dims import (
    Atom,
    Dim,
    at_least,
    broadcast,
    ceil_divide,
    floor_divide,
    maximum,
    nominal,
    product,
    unknown,
)
from graphwright.core.shapes.fact import Shape


def broadcast_shapes(*shapes: PartialShape) -> tuple[Dim | None, ...]:
    rank = max(map(len, shapes))
    result: list[Dim | None] = []
    padded: list[PartialShape] = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    for dims in zip(*padded, strict=True):
        size: Dim = 1
        for dim in dims:
            size = size if dim is None else broadcast(size, dim)
        settled = None not in dims or (isinstance(size, int) and size != 1)
        result.append(size if settled else None)
    return tuple(result)


@shape_of("Transpose")
def _transpose(call: Call) -> Inferred:
    shape, perm = call.shape(), call.permutation()
    return tuple(shape[axis] for axis in perm) if len(perm) == len(shape) else None


@shape_of("Flatten")
def _flatten(call: Call) -> Inferred:
    shape, axis = call.shape(), call.attribute("axis", 1)
    return product(shape[:axis]), product(shape[axis:])


def squeezed_axes(call: Call) -> tuple[int, ...]:
    shape, axes = call.shape(), call.ints("axes", 1)
    if axes == ():
        raise UnprovedError("runtimes disagree on an empty list of axes")
    if axes is not None:
        return normalize_axes(axes, len(shape))
    if not all(isinstance(dim, int) or at_least(dim, 2) for dim in shape):
        raise UnprovedError("a Squeeze without axes also drops dynamic axes that happen to be 1")
    return tuple(axis for axis, dim in enumerate(shape) if dim == 1)


@shape_of("Squeeze")
def _squeeze(call: Call) -> Inferred:
    axes = squeezed_axes(call)
    return tuple(dim for axis, dim in enumerate(call.shape()) if axis not in axes)


def unsqueezed_axes(call: Call) -> tuple[int, ...]:
    axes = known(call.ints("axes", 1))
    return normalize_axes(axes, len(call.shape()) + len(axes))


@shape_of("Unsqueeze")
def _unsqueeze(call: Call) -> Inferred:
    shape = list(call.shape())
    for axis in sorted(unsqueezed_axes(call)):
        shape.insert(axis, 1)
    return tuple(shape)


@shape_of("Expand")
def _expand(call: Call) -> Inferred:
    return broadcast_shapes(call.shape(), known(call.values("shape", 1)))


@shape_of("Tile")
def _tile(call: Call) -> Inferred:
    pairs = zip(call.shape(), known(call.values("repeats", 1)), strict=True)
    return tuple(None if times is None else dim * times for dim, times in pairs)


def is_never_empty(shape: Shape, nonzero: Container[Atom]) -> bool:
    return all(at_least(size, 1, nonzero) for size in shape)


@shape_of("Concat")
def _concat(call: Call) -> Inferred:
    """ONNX Runtime lets an empty input disagree on the other axes, and follows one that is not."""
    shapes = [call.shape(index) for index in range(len(call.node.inputs))]
    axis, distinct = call.axis(1), list(dict.fromkeys(shapes))
    filled = [shape for shape in distinct if is_never_empty(shape, call.nonzero)]
    if call.is_proof:
        deciding = filled or distinct
    else:
        deciding = [shape for shape in shapes if 0 not in shape] or shapes
    result: list[Dim] = []
    for index, dims in enumerate(zip(*deciding, strict=True)):
        if index == axis:
            result.append(sum(shape[axis] for shape in shapes))
        elif filled or not call.is_proof or len(set(dims)) == 1:
            result.append(next((dim for dim in dims if isinstance(dim, int)), dims[-1]))
        else:
            meant, *others = set(map(nominal, dims))
            result.append(unknown((call.node.output, index), None if others else meant))
    return tuple(result)


def split_sizes(call: Call) -> PartialShape:
    if sizes := call.values("split", 1):
        return sizes
    length, count = call.shape()[call.axis(0)], len(call.node.outputs)
    if "num_outputs" not in call.node.attributes:
        return [floor_divide(length, count)] * count
    piece = ceil_divide(length, count)
    return [*[piece] * (count - 1), length - piece * (count - 1)]


@shape_of("Split")
def _split(call: Call) -> Inferred:
    shape, axis = call.shape(), call.axis(0)
    return each_output((*shape[:axis], size, *shape[axis + 1 :]) for size in split_sizes(call))


def pad_widths(call: Call) -> list[tuple[Dim | None, Dim | None]]:
    """What a Pad adds before and after each axis."""
    pads, rank = known(call.values("pads", 1)), len(call.shape())
    listed = call.ints("axes", 3)
    axes = normalize_axes(range(rank) if listed is None else listed, rank)
    if len(pads) != 2 * len(axes):
        raise UnprovedError("the Pad is malformed")
    widths = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    return [widths.get(axis, (0, 0)) for axis in range(rank)]


@shape_of("Pad")
def _pad(call: Call) -> Inferred:
    return tuple(
        None if before is None or after is None else dim + before + after
        for dim, (before, after) in zip(call.shape(), pad_widths(call), strict=True)
    )


@shape_of("Gather")
def _gather(call: Call) -> Inferred:
    shape, axis = call.shape(), call.axis(0)
    return (*shape[:axis], *call.shape(1), *shape[axis + 1 :])


@shape_of("GatherElements")
def _gather_elements(call: Call) -> Inferred:
    return call.shape(1)


@shape_of("GatherND")
def _gather_nd(call: Call) -> Inferred:
    *leading, depth = call.shape(1)
    if not isinstance(depth, int):
        return None
    return (*leading, *call.shape()[call.attribute("batch_dims", 0) + depth :])


def shape_window(call: Call) -> Shape:
    """The dimensions that a Shape node returns."""
    return call.shape()[call.attribute("start", 0) : call.attribute("end")]


@shape_of("Shape")
def _shape(call: Call) -> Inferred:
    return (None if call.fact(0).shape is None else len(shape_window(call)),)


@shape_of("Size")
def _size(_: Call) -> Inferred:
    return ()


@shape_of("ConstantOfShape")
def _constant_of_shape(call: Call) -> Inferred:
    return known(call.values("shape", 0))


@shape_of("Range")
def _range(call: Call) -> Inferred:
    start, limit, step = ((call.fact(index).values or (None,))[0] for index in range(3))
    if start is None or limit is None or not isinstance(step, int) or step == 0:
        return (None,)
    span = maximum(limit - start if step > 0 else start - limit, 0)
    return (None if span is None else ceil_divide(span, abs(step)),)
