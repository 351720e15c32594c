"""Symbolic dimensions: integer polynomials in a canonical form.

Two dimensions compare equal only if they are equal for every input. So `!=` means "not proved
equal", never "different".
"""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, Union

Dim = Union[int, "Expr"]


@dataclass(frozen=True, slots=True, order=True)
class Atom:
    """A quantity that is never negative and that algebra cannot take apart."""

    key: str
    """Unambiguous, and so the atom's identity."""
    kind: Literal["input", "unknown", "floor", "min", "broadcast"] = field(compare=False)
    text: str = field(compare=False)
    operands: tuple[Dim, ...] = field(default=(), compare=False)
    nominal: Dim | None = field(default=None, compare=False)
    """What it would be if all axes of one name were equal, where that is another size."""


Monomial = tuple[Atom, ...]


@dataclass(frozen=True, slots=True, repr=False)
class Expr:
    """A sum of products of atoms that is not a plain integer."""

    terms: tuple[tuple[Monomial, int], ...]

    @classmethod
    def of(cls, atom: Atom) -> "Expr":
        return cls((((atom,), 1),))

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms, *terms_of(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(left + right)), a * b)
            for left, a in self.terms
            for right, b in terms_of(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __repr__(self) -> str:
        if is_unknown(self):
            return "?"
        text = ""
        for monomial, factor in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0])):
            parts = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
            sign = "-" if factor < 0 else "+"
            text += sign + "*".join([*parts, *(atom.text for atom in monomial)])
        return text.removeprefix("+")

    @property
    def atom(self) -> Atom | None:
        """The atom, if that is all there is to the expression."""
        (monomial, factor), *others = self.terms
        return monomial[0] if factor == len(monomial) == 1 and not others else None

    @property
    def weight(self) -> int:
        """Roughly how long the expression is."""
        return sum(len(atom.key) for monomial, _ in self.terms for atom in monomial)


def terms_of(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), dim),)


def atoms_of(dim: Dim) -> set[Atom]:
    return {atom for monomial, _ in terms_of(dim) for atom in monomial}


def declared_size(dim: Dim) -> int | str | None:
    """What a port may declare of a size: a number, the name of an input's axis, or nothing."""
    if isinstance(dim, int):
        return dim
    return dim.atom.text if dim.atom and dim.atom.kind == "input" else None


def is_unknown(dim: Dim) -> bool:
    """Whether any part of it does not follow from the inputs' shapes."""
    return any(atom.text == "?" for monomial, _ in terms_of(dim) for atom in monomial)


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    kept = sorted(term for term in sums.items() if term[1])
    return Expr(tuple(kept)) if kept and kept[-1][0] else sums.get((), 0)


def symbol(name: str) -> Expr:
    """The size that the inputs' axes of one name are meant to have."""
    return Expr.of(Atom(f"input{name!r}", "input", name))


def axis_symbol(name: str, place: tuple[int, int]) -> Expr:
    """The size of one axis of one input. It shows its name, but equals no other of that name."""
    return Expr.of(Atom(f"input{name!r}{place}", "input", name, nominal=symbol(name)))


def unknown(label: object, nominal: Dim | None = None) -> Expr:
    """A size that is equal only to itself."""
    return Expr.of(Atom(f"unknown{label!r}", "unknown", "?", nominal=nominal))


def nominal(dim: Dim) -> Dim:
    """The size if all axes of one name were equal. That is what the file suggests, and no proof."""

    def of(atom: Atom) -> Dim:
        if atom.nominal is not None:
            return atom.nominal
        return with_operands(atom, [nominal(operand) for operand in atom.operands])

    return sum(factor * product(map(of, atoms)) for atoms, factor in terms_of(dim))


def with_operands(atom: Atom, operands: Sequence[Dim]) -> Dim:
    """The same function of other sizes."""
    if tuple(operands) == atom.operands:
        return Expr.of(atom)
    if atom.kind == "broadcast":
        return broadcast_of(operands)
    first, second = operands
    if atom.kind == "floor" and isinstance(second, int):
        return floor_divide(first, second)
    least = minimum(first, second)
    return Expr.of(atom) if least is None else least


def _applied(kind: Literal["floor", "min", "broadcast"], operands: Iterable[Dim]) -> Expr:
    keyed = {_key(dim): dim for dim in operands}
    keys = list(keyed) if kind == "floor" else sorted(keyed)
    ordered = tuple(keyed[key] for key in keys)
    texts = [str(dim) for dim in ordered]
    if kind == "floor":
        text = f"({texts[0]})//{texts[1]}" if len(terms_of(ordered[0])) > 1 else "//".join(texts)
    else:
        text = f"{'min' if kind == 'min' else 'max'}({','.join(texts)})"
    return Expr.of(Atom(f"{kind}({','.join(keys)})", kind, "?" if "?" in texts else text, ordered))


def _key(dim: Dim) -> str:
    return "+".join("*".join([str(f), *(atom.key for atom in m)]) for m, f in terms_of(dim))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def lower_bound(dim: Dim, nonzero: Container[Atom] = ()) -> int | None:
    """A value that the dimension never falls below, given the atoms that are at least 1."""
    if any(factor < 0 for monomial, factor in terms_of(dim) if monomial):
        return None
    return sum(f for atoms, f in terms_of(dim) if all(_is_nonzero(a, nonzero) for a in atoms))


def _is_nonzero(atom: Atom, nonzero: Container[Atom]) -> bool:
    if atom in nonzero:
        return True
    is_one_of_its_operands = atom.kind in ("min", "broadcast")
    return is_one_of_its_operands and all((lower_bound(o, nonzero) or 0) > 0 for o in atom.operands)


def at_least(dim: Dim, bound: Dim, nonzero: Container[Atom] = ()) -> bool:
    if isinstance(dim, int) and isinstance(bound, int):
        return dim >= bound
    margin = lower_bound(dim - bound, nonzero)
    if margin is not None and margin >= 0:
        return True
    atom = bound.atom if isinstance(bound, Expr) else None
    return bool(atom and atom.kind == "min" and any(at_least(dim, o) for o in atom.operands))


def exact_quotient(dim: Dim, divisor: Dim) -> Dim | None:
    """`dim / divisor`, where it is a polynomial and the divisor is not zero."""
    if isinstance(divisor, Expr) and len(divisor.terms) > 1:
        # Guess from the leading terms, then check the guess.
        leading = [
            Expr((max(terms_of(d), key=lambda t: (len(t[0]), t[0])),)) for d in (dim, divisor)
        ]
        guess = exact_quotient(*leading)
        if guess is None or dim == 0:
            return 0 if dim == 0 else None
        rest = exact_quotient(dim - guess * divisor, divisor)
        return None if rest is None else guess + rest
    ((atoms, scale),) = terms_of(divisor)
    quotient = []
    for monomial, factor in terms_of(dim):
        remaining = list(monomial)
        for atom in atoms if factor else ():
            if atom not in remaining:
                return None
            remaining.remove(atom)
        if not scale or factor % scale:
            return None
        quotient.append((tuple(remaining), factor // scale))
    return _collect(quotient)


def floor_divide(dim: Dim, divisor: int) -> Dim:
    """Rounds down, for a positive divisor."""
    whole = _collect((monomial, factor // divisor) for monomial, factor in terms_of(dim))
    rest = dim - whole * divisor
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(factor for monomial, factor in rest.terms if monomial))
    rest = _collect((monomial, factor // common) for monomial, factor in rest.terms)
    return whole + _applied("floor", [rest, divisor // common])


def ceil_divide(dim: Dim, divisor: int) -> Dim:
    return floor_divide(dim + (divisor - 1), divisor)


def minimum(a: Dim, b: Dim, nonzero: Container[Atom] = ()) -> Dim | None:
    if at_least(a, b, nonzero):
        return b
    if at_least(b, a, nonzero):
        return a
    floors = lower_bound(a), lower_bound(b)
    if floors[0] is None or floors[1] is None:
        return None
    shift = min(floors[0], floors[1], 0)  # An atom must not be negative.
    return _applied("min", [a - shift, b - shift]) + shift


def maximum(a: Dim, b: Dim, nonzero: Container[Atom] = ()) -> Dim | None:
    least = minimum(a, b, nonzero)
    return None if least is None else a + b - least


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size of two axes combined. Either symbol may be 1, so they need not be equal."""
    if a == b or b == 1:
        return a
    if a == 1 or (isinstance(b, int) and isinstance(a, Expr)):
        return b
    if isinstance(a, int):
        return a
    candidates = {*alternatives(a), *alternatives(b)}
    survivors = [dim for dim in candidates if not _is_capped_copy(dim, candidates)]
    return survivors[0] if len(survivors) == 1 else _applied("broadcast", survivors)


def broadcast_of(sizes: Iterable[Dim]) -> Dim:
    return reduce(broadcast, [1, *sizes])


def alternatives(dim: Dim) -> tuple[Dim, ...]:
    """The sizes that were broadcast to give this one, or else just itself."""
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom.operands if atom and atom.kind == "broadcast" else (dim,)


def _is_capped_copy(dim: Dim, others: set[Dim]) -> bool:
    """Beside n, min(n, 512) adds nothing: past 512 the two would not broadcast at all."""
    atom = dim.atom if isinstance(dim, Expr) else None
    if not atom or atom.kind != "min":
        return False
    capped = any(isinstance(operand, int) and operand > 1 for operand in atom.operands)
    return capped and any(operand in others for operand in atom.operands)


def with_zero(dim: Dim, atom: Atom) -> Dim:
    """The dimension when one atom is 0. Atoms built on that one are left as they are."""
    return _collect(term for term in terms_of(dim) if atom not in term[0])
