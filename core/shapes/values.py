"""Follows the elements of short integer tensors, which is how exporters compute shapes."""

import math
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.dtypes import Array
from graphwright.core.shapes.call import Call, known
from graphwright.core.shapes.dims import (
    Atom,
    Dim,
    at_least,
    exact_quotient,
    floor_divide,
    maximum,
    minimum,
    product,
    terms_of,
)
from graphwright.core.shapes.fact import Values
from graphwright.core.shapes.layout import shape_window
from graphwright.core.shapes.slices import slice_cuts

Element = Dim | None

_MAX_ELEMENTS = 1 << 40
_MAX_SIDE = 1 << 30
"""Of a size that the model multiplies by itself, as the side of a square tensor."""


def _divide(a: Dim, b: Dim) -> Element:
    """Integer Div rounds toward zero, which is down only for a dividend that is not negative."""
    if (exact := exact_quotient(a, b)) is not None:
        return exact
    return floor_divide(a, b) if isinstance(b, int) and b > 0 and at_least(a, 0) else None


def _remainder(a: Dim, b: Dim) -> Element:
    quotient = _divide(a, b)
    return None if quotient is None else a - quotient * b


def _less(a: Dim, b: Dim) -> Element:
    return 1 if at_least(b, a + 1) else 0 if at_least(a, b) else None


def _equal(a: Dim, b: Dim) -> Element:
    return 1 if a == b else 0 if _less(a, b) or _less(b, a) else None


_BINARY: dict[str, Callable[[Dim, Dim], Element]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
    "Mod": _remainder,
    "Min": minimum,
    "Max": maximum,
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda a, b: _less(b, a),
    "LessOrEqual": lambda a, b: _less(a, b + 1),
    "GreaterOrEqual": lambda a, b: _less(b, a + 1),
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a + b - a * b,
}
_UNARY: dict[str, Callable[[Dim], Element]] = {
    "Neg": lambda a: -a,
    "Not": lambda a: 1 - a,
    "Abs": lambda a: a if at_least(a, 0) else None,
}


def _each(function: Callable[..., Element], *arrays: Array) -> Array:
    def unless_unknown(*elements: Element) -> Element:
        return None if None in elements else function(*elements)

    return np.asarray(np.frompyfunc(unless_unknown, len(arrays), 1)(*arrays), object)


def _elements(call: Call, shape: tuple[int, ...]) -> Array | None:
    op = call.node.op
    if op == "Shape":
        return np.array(shape_window(call), object)
    if op == "Size":
        return np.array(product(call.shape()), object)
    if op == "ConstantOfShape":
        return np.full(shape, int(known(call.attribute("value")).numpy().item()), object)
    if (
        op in ("Cast", "CastLike")
        and (floats := call.fact(0).constant)
        and floats.dtype in dtypes.FLOATS
    ):
        # Only 0 and 1 mean the same as a flag and as a number.
        return _each(lambda v: int(v) if v in (0, 1) else None, floats.numpy().astype(object))
    if not any(call.fact(index).values for index in range(len(call.node.inputs))):
        return None

    def given(index: int) -> Array:
        return known(call.fact(index).elements())

    data, every = given(0), map(given, range(len(call.node.inputs)))
    if op in _BINARY and not call.attribute("broadcast"):
        return reduce(lambda a, b: _each(_BINARY[op], a, b), every)
    if op in _UNARY:
        return _each(_UNARY[op], data)
    if op in operators.RESHAPING or op == "Identity":
        return data
    match op:
        case "Cast" if call.attribute("to") == dtypes.BOOL:
            return _each(lambda a: None if (zero := _equal(a, 0)) is None else 1 - zero, data)
        case "Cast":
            return data
        case "Where":
            choose = np.frompyfunc(
                lambda c, a, b: a if c == 1 or a == b else b if c == 0 else None, 3, 1
            )
            return np.asarray(choose(*every), object)
        case "Concat":
            return np.concatenate(list(every), call.axis(0))
        case "Gather":
            indices = np.array(known(call.fact(1).ints), np.int64)
            return data.take(indices, call.axis(0))
        case "Slice":
            for axis, cut in slice_cuts(call).items():
                data = data.take(np.array(known(cut.indices(data.shape[axis])), np.int64), axis)
            return data
        case "Transpose":
            return data.transpose(call.permutation())
        case "Expand":
            return np.broadcast_to(data, shape)
        case "ReduceProd" if np.prod(shape) == 1 and None not in list(data.flat):
            return np.array(product(data.flat), object)
    return None


@lru_cache(maxsize=1024)
def _largest(dim: Dim) -> int:
    """A bound on its magnitude, while no product of distinct sizes passes `_MAX_ELEMENTS`."""
    total = 0
    for atoms, factor in terms_of(dim):
        caps = [_cap(atom) for atom in atoms]
        repeats = Counter(atom for atom, cap in zip(atoms, caps, strict=True) if cap is None)
        power = max(repeats.values(), default=0)
        free = _MAX_ELEMENTS if power == 1 else _MAX_SIDE**power
        total += abs(factor) * free * math.prod(cap for cap in caps if cap is not None)
    return total


def _cap(atom: Atom) -> int | None:
    caps = (size for size in atom.operands if isinstance(size, int) and atom.kind == "min")
    return next(caps, None)


def infer_values(call: Call, dtype: int, shape: tuple[int, ...]) -> Values | None:
    """The elements of the node's one output, as far as they follow from its inputs."""
    elements = _elements(call, shape)
    if elements is None or elements.size != np.prod(shape):
        return None
    # A number that overflows would wrap at run time.
    limit = 1 << 63 if dtype == dtypes.INT64 else 1 << 31

    def fits(element: Element) -> bool:
        if isinstance(element, int):
            return -limit <= element < limit
        if element is None or not call.is_proof:
            return element is not None and all(abs(f) < limit >> 12 for _, f in terms_of(element))
        return dtype == dtypes.BOOL or _largest(element) < limit

    values = tuple(element if fits(element) else None for element in elements.flat)
    return None if values and all(value is None for value in values) else values
