"""Gives a region's symbolic axes concrete sizes that fit what is known of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from graphwright.core.shapes.dims import Atom, Dim, Expr, atoms_of, nominal, terms_of
from graphwright.core.shapes.fact import Fact

DISTINCT = (2, 3, 5, 7, 4, 6)
"""Sizes that tell axes apart."""
_MAX_TIES = 8


class SizingError(Exception):
    """The sizes that were chosen contradict the facts."""


@dataclass(frozen=True)
class RegionSizes:
    """A type and a shape for each input, and the elements that the facts dictate."""

    inputs: Mapping[str, Fact]
    stretches_an_axis: bool
    """Whether a size of 1 meets another under one name. A result may refuse such inputs."""

    @property
    def elements(self) -> int:
        return sum(fact.size or 0 for fact in self.inputs.values())

    def describe(self) -> str:
        return ", ".join(fact.describe() for fact in list(self.inputs.values())[:6])


@dataclass(frozen=True)
class Scheme:
    sizes: Sequence[int]
    """For the free axes in the order in which they are met, over and over."""
    by_name: bool = True
    """Whether axes of one name get one size."""
    tie: tuple[Atom, Dim] | None = None
    """A free axis, and the size that it takes."""


USUAL = (
    Scheme(DISTINCT),
    Scheme(DISTINCT, by_name=False),
    Scheme((7, 5, 3, 2, 6, 4)),
    Scheme((4,)),
    Scheme((1,)),
    Scheme((1, 3), by_name=False),
    Scheme((3, 1), by_name=False),
)
ROOMY = (Scheme((2, 36, 60, 84)), Scheme((24,)), Scheme((1, 64, 64)), Scheme((1, 512, 512)))
"""For regions that reject short axes, as a strided convolution does."""


def longer_than(bound: int) -> list[Scheme]:
    """Each of the first axes in turn is longer than the bound."""
    return [Scheme([bound + 1 if axis == long else 2 for axis in range(6)]) for long in range(3)]


def tied(facts: Iterable[Fact], inner: Iterable[Dim]) -> Iterator[Scheme]:
    """A free axis is as long as a sum of others, as a mask is as long as past and new tokens.

    The sum may be among `inner`, the sizes of tensors that follow. Axes of one name go together.
    """
    dims = dict.fromkeys(d for fact in facts for d in fact.shape or () if isinstance(d, Expr))
    sums = {nominal(d): d for d in (*dims, *inner) if isinstance(d, Expr) and not d.atom}
    free = {nominal(dim): dim.atom for dim in dims if dim.atom and not dim.atom.operands}
    pairs = product(free.values(), sums.values())
    ties = ((atom, dim) for atom, dim in pairs if atom not in atoms_of(dim))
    for tie in islice(ties, _MAX_TIES):
        yield from (Scheme(DISTINCT, tie=tie), Scheme((1, 1, 4), tie=tie))


def layout(facts: Mapping[str, Fact], inner: Iterable[Dim], scheme: Scheme) -> RegionSizes:
    """The facts with numbers for symbols. `inner` are the sizes of tensors that follow."""
    sizes = _Sizes(scheme)
    for dim in (*inner, *(dim for fact in facts.values() for dim in fact.shape or ())):
        sizes.make_broadcast(dim)
    inputs = {name: sizes.concrete(fact) for name, fact in facts.items()}
    return RegionSizes(inputs, any(1 in each and len(each) > 1 for each in sizes.of_names.values()))


class _Sizes:
    """Gives each free axis a size when it is first met, and works out the others from those."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._chosen: dict[str, int] = {}
        self.of_names: dict[Dim, set[int]] = {}
        if scheme.tie:
            atom, dim = scheme.tie
            self._chosen[self._label(atom)] = self._value(dim)

    def concrete(self, fact: Fact) -> Fact:
        shape = tuple(map(self._value, fact.shape or ()))
        # Kernels disagree on empty tensors, and a rule may have proved that there are none.
        if any(size < 1 and size != dim for size, dim in zip(shape, fact.shape or (), strict=True)):
            raise SizingError
        values = fact.values and tuple(v if v is None else self._value(v) for v in fact.values)
        return Fact(fact.dtype, shape, values)

    def make_broadcast(self, dim: Dim) -> None:
        """A free axis takes the size of those that it is broadcast with."""
        for atom in (atom for monomial, _ in terms_of(dim) for atom in monomial):
            if atom.kind != "broadcast":
                continue
            lone = [getattr(operand, "atom", None) for operand in atom.operands]
            free = [a for a in lone if a and not a.operands and self._label(a) not in self._chosen]
            settled = [o for o, a in zip(atom.operands, lone, strict=True) if a not in free]
            size = max(map(self._value, settled or atom.operands[:1]))
            for each in free if size > 1 else ():
                self._chosen.setdefault(self._label(each), size)

    def _label(self, atom: Atom) -> str:
        if not self._scheme.by_name:
            return atom.key
        if atom.nominal is not None:
            return str(atom.nominal)
        return atom.text if atom.kind == "input" else atom.key

    def _value(self, dim: Dim) -> int:
        terms = terms_of(dim)
        return sum(factor * math.prod(map(self._of_atom, atoms)) for atoms, factor in terms)

    def _of_atom(self, atom: Atom) -> int:
        if not atom.operands:
            sizes = self._scheme.sizes
            size = self._chosen.setdefault(self._label(atom), sizes[len(self._chosen) % len(sizes)])
            if atom.nominal is not None:
                self.of_names.setdefault(atom.nominal, set()).add(size)
            return size
        values = list(map(self._value, atom.operands))
        if atom.kind == "floor":
            return values[0] // values[1]
        if atom.kind == "min":
            return min(values)
        if len(set(values) - {1}) > 1 or min(values) < 1:
            raise SizingError
        return max(values)
