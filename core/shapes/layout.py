"""Shapes of the operators that move elements about."""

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
    atoms_of,
    broadcast,
    ceil_divide,
    exact_quotient,
    floor_divide,
    maximum,
    product,
    with_zero,
)
from graphwright.core.shapes.fact import Shape, Values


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


@shape_of("Reshape")
def _reshape(call: Call) -> Inferred:
    target, source = known(call.values("shape", 1)), call.fact(0).shape
    shape = [_reshaped_size(call, target, axis) for axis in range(len(target))]
    if source is not None and shape.count(None) == 1:
        axis = shape.index(None)
        rest = product(dim for dim in shape if dim is not None)
        is_inferred = target[axis] == -1
        if is_inferred and not call.attribute("allowzero"):  # ONNX Runtime then works round a 0.
            call.fails_if_zero(rest)
        # With a 0 among the other sizes, the count of elements says nothing of this one.
        if is_inferred or at_least(rest, 1, call.nonzero):
            shape[axis] = _share(product(source), rest)
    return tuple(shape)


def _share(total: Dim, rest: Dim) -> Dim | None:
    exact = exact_quotient(total, rest)
    if exact is None and isinstance(rest, int) and rest > 0:
        return floor_divide(total, rest)
    return exact


def _reshaped_size(call: Call, target: Values, axis: int) -> Dim | None:
    """What one entry of the target says by itself."""
    size, source = target[axis], call.fact(0).shape
    if size is None or not at_least(size, 0, call.nonzero):
        return None
    if call.attribute("allowzero") or at_least(size, 1, call.nonzero):
        return size
    if source is None:
        return None
    if axis >= len(source):
        # There is no axis to copy, so no run gets past this node with a 0 here.
        call.fails_if_zero(size)
        return size
    if size == 0 or size == source[axis]:
        return source[axis]
    # A computed size of 0 would copy the input's axis instead.
    causes = [a for a in atoms_of(size) - call.nonzero if not at_least(with_zero(size, a), 1)]
    is_harmless = at_least(size, 0) and all(
        with_zero(source[axis], atom) == 0 or _fails_when_zero(source, target, atom)
        for atom in causes
    )
    return size if is_harmless else None


def _fails_when_zero(source: Shape, target: Values, atom: Atom) -> bool:
    """Whether the input is empty when the atom is 0, while the target, once copied, is not."""
    for axis, size in enumerate(target):
        if size is None or not at_least(size, 0):
            return False
        is_copied = with_zero(size, atom) == 0 and axis < len(source)
        if is_copied and with_zero(source[axis], atom) == 0:
            return False
    return with_zero(product(source), atom) == 0


@shape_of("Expand")
def _expand(call: Call) -> Inferred:
    return broadcast_shapes(call.shape(), known(call.values("shape", 1)))


@shape_of("Tile")
def _tile(call: Call) -> Inferred:
    pairs = zip(call.shape(), known(call.values("repeats", 1)), strict=True)
    return tuple(None if times is None else dim * times for dim, times in pairs)


@shape_of("Concat")
def _concat(call: Call) -> Inferred:
    shapes = [call.shape(index) for index in range(len(call.node.inputs))]
    axis = call.axis(1)
    # ONNX Runtime lets an empty input disagree on the other axes, so such a one proves nothing.
    sure = [shape for shape in shapes if 0 not in shape] or shapes
    result = [
        next((dim for dim in dims if isinstance(dim, int)), dims[-1])
        for dims in zip(*sure, strict=True)
    ]
    result[axis] = sum(shape[axis] for shape in shapes)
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
