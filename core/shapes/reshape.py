"""The shape that a Reshape gives. A 0 in its target copies the input's axis, even a computed 0."""

from collections import Counter
from collections.abc import Iterator, Set
from itertools import combinations

from graphwright.core.shapes.call import Call, Inferred, known, shape_of
from graphwright.core.shapes.dims import (
    Atom,
    Dim,
    at_least,
    atoms_of,
    exact_quotient,
    floor_divide,
    product,
    terms_of,
)
from graphwright.core.shapes.fact import Shape, Values

_MAX_MAYBE_ZERO = 6
"""Every combination of this many sizes being 0 is tried."""


@shape_of("Reshape")
def _reshape(call: Call) -> Inferred:
    target, source = known(call.values("shape", 1)), call.fact(0).shape
    shape = [_reshaped_size(call, target, axis) for axis in range(len(target))]
    if -1 in target and not call.attribute("allowzero"):
        call.fails_if_zero(product(dim for dim in shape if dim is not None))
    if source is not None and shape.count(None) == 1:
        axis = shape.index(None)
        others = [dim for dim in shape if dim is not None]
        rest = product(others)
        # With a 0 among the other sizes, the count of elements says nothing of this one.
        is_inferred = target[axis] == -1 and _zeros_cancel(call, source, others)
        if is_inferred or at_least(rest, 1, call.nonzero):
            shape[axis] = _share(product(source), rest)
    return tuple(shape)


def _zeros_cancel(call: Call, source: Shape, others: list[Dim]) -> bool:
    """With `allowzero`, ONNX Runtime works out a -1 beside a 0 from the sizes that are not 0."""
    if not call.attribute("allowzero") or not call.is_proof:
        return True
    before, after = Counter(source), Counter(others)
    return all(at_least(size, 1, call.nonzero) for size in (before - after) + (after - before))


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
    sizes = (dim for dim in (*source, *target) if dim is not None)
    doubtful = sorted({leaf for dim in sizes for leaf in _leaves(dim) if leaf not in call.nonzero})
    if call.is_proof and len(doubtful) > _MAX_MAYBE_ZERO:
        return None
    # A picture can do with one size being 0 at a time.
    counts = range(len(doubtful) + 1 if call.is_proof else 2)
    cases = (set(zeros) for count in counts for zeros in combinations(doubtful, count))
    is_harmless = all(
        _is_zero(size, zeros) is False
        or _is_zero(source[axis], zeros)
        or _fails(source, target, zeros)
        for zeros in cases
    )
    return size if is_harmless else None


def _leaves(dim: Dim) -> Iterator[Atom]:
    """A minimum or a broadcast size is 0 just when one of its operands is."""
    for atom in atoms_of(dim):
        if atom.kind in ("min", "broadcast"):
            yield from (leaf for operand in atom.operands for leaf in _leaves(operand))
        else:
            yield atom


def _is_zero(dim: Dim, zeros: Set[Atom]) -> bool | None:
    """True if it is 0 and False if it is positive, when just these leaves are 0. Else None."""
    least, is_fixed = 0, True
    for atoms, factor in terms_of(dim):
        answers = [_is_zero_atom(atom, zeros) for atom in atoms]
        if any(answers):
            continue
        if atoms and factor < 0:
            return None
        is_fixed = is_fixed and not atoms
        least += 0 if None in answers else factor
    if least > 0:
        return False
    return True if is_fixed and least == 0 else None


def _is_zero_atom(atom: Atom, zeros: Set[Atom]) -> bool | None:
    if atom.kind not in ("min", "broadcast"):
        return atom in zeros
    answers = [_is_zero(operand, zeros) for operand in atom.operands]
    return True if any(answers) else None if None in answers else False


def _fails(source: Shape, target: Values, zeros: Set[Atom]) -> bool:
    """Whether the input is empty, while the target, once its zeros are copied, is not."""
    for axis, size in enumerate(target):
        if size is None or not at_least(size, 0):
            return False
        may_copy = _is_zero(size, zeros) is not False and axis < len(source)
        if may_copy and _is_zero(source[axis], zeros) is not False:
            return False
    return any(_is_zero(size, zeros) for size in source)
