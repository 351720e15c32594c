"""What a Slice does to each axis, and the shape that it gives."""

from collections.abc import Container
from dataclasses import dataclass, field

from graphwright.core.shapes.call import (
    Call,
    Inferred,
    UnprovedError,
    known,
    normalize_axes,
    shape_of,
)
from graphwright.core.shapes.dims import (
    Atom,
    Dim,
    Expr,
    at_least,
    ceil_divide,
    maximum,
    minimum,
)

FAR = (1 << 63) - 1
"""No axis is longer, since sizes are int64."""
INT32_END = (1 << 31) - 1
"""As the end of a Slice, ONNX Runtime reads this as "to the end", however long the axis is."""


@dataclass(frozen=True)
class AxisSlice:
    """What a Slice does to one axis, as the node states it."""

    start: Dim | None
    end: Dim | None
    step: int
    nonzero: Container[Atom] = field(default=(), compare=False)

    def bounds(self, length: Dim) -> tuple[Dim, Dim] | None:
        """For a forward cut, its start and end as positions within the axis."""
        start, end = self._position(self.start, length), self._position(self.end, length)
        return None if start is None or end is None or self.step < 0 else (start, end)

    def indices(self, length: int) -> range | None:
        if not (isinstance(self.start, int) and isinstance(self.end, int)):
            return None
        if self.step < 0 and (self.start < -length or self.end >= FAR):
            return None  # ONNX Runtime and NumPy clamp these differently.
        return range(length)[self.start : self.end : self.step]

    def size(self, length: Dim) -> Dim | None:
        if isinstance(length, int) and (indices := self.indices(length)) is not None:
            return len(indices)
        if self.step < 0:
            reverses = self.start == -1 and isinstance(self.end, int) and self.end <= -FAR
            return ceil_divide(length, -self.step) if reverses else None
        if (bounds := self.bounds(length)) is None:
            return None
        start, end = bounds
        ordered = start == 0 or end == length
        span = end - start if ordered else maximum(end - start, 0, self.nonzero)
        return None if span is None else ceil_divide(span, self.step)

    def _position(self, index: Dim | None, length: Dim) -> Dim | None:
        if index is None:
            return None
        if isinstance(index, int) and isinstance(length, Expr) and abs(index) >= FAR:
            return length if index > 0 else 0
        if at_least(index, 0, self.nonzero):
            return minimum(index, length, self.nonzero)
        is_from_end = at_least(-1, index, self.nonzero)
        return maximum(length + index, 0, self.nonzero) if is_from_end else None


def slice_cuts(call: Call) -> dict[int, AxisSlice]:
    starts, ends = known(call.values("starts", 1)), known(call.values("ends", 2))
    axes = normalize_axes(call.ints("axes", 3) or range(len(starts)), len(call.shape()))
    steps = call.ints("steps", 4) or [1] * len(starts)
    if 0 in steps or not len(starts) == len(ends) == len(axes) == len(steps):
        raise UnprovedError("the Slice is malformed")
    ends = tuple(FAR if end == INT32_END else end for end in ends)
    if not call.is_proof:
        starts, ends = tuple(map(_as_meant, starts)), tuple(map(_as_meant, ends))
    stated = zip(axes, starts, ends, steps, strict=True)
    return {axis: AxisSlice(start, end, step, call.nonzero) for axis, start, end, step in stated}


def _as_meant(index: Dim | None) -> Dim | None:
    """Exporters write any huge number for "to the end"."""
    if isinstance(index, int) and abs(index) >= INT32_END:
        return FAR if index > 0 else -FAR
    return index


@shape_of("Slice")
def _slice(call: Call) -> Inferred:
    shape = call.shape()
    try:
        cuts = slice_cuts(call)
    except UnprovedError:
        return (None,) * len(shape)
    return tuple(cuts[axis].size(dim) if axis in cuts else dim for axis, dim in enumerate(shape))
