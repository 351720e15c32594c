"""Sizes that are equal in every run that a model completes, because some node demands it.

A name in the file proves nothing: two axes that are both called "sequence" may differ. But no
run gets past a MatMul whose inner sizes differ, so from such nodes equalities are learnt.
"""

from collections import Counter
from collections.abc import Container, Iterator

from graphwright.core.shapes.call import Call
from graphwright.core.shapes.dims import (
    Atom,
    Dim,
    Expr,
    alternatives,
    at_least,
    broadcast_of,
    exact_quotient,
    is_unknown,
    product,
    terms_of,
    with_operands,
)
from graphwright.core.shapes.layout import is_never_empty


def demands(call: Call) -> Iterator[tuple[Dim, Dim]]:
    """The pairs of sizes that must be equal for the node to run."""
    match call.node.op:
        case "MatMul":
            yield call.shape(0)[-1], call.shape(1)[-2:][0]
        case "Gemm":
            left, right = call.shape(0), call.shape(1)
            yield (
                left[0 if call.attribute("transA") else -1],
                right[1 if call.attribute("transB") else 0],
            )
        case "Reshape":
            if (result := call.facts[call.node.output].shape) is not None:
                yield product(call.shape()), product(result)
        case "Concat":
            # ONNX Runtime lets an empty input disagree with the others.
            shapes = dict.fromkeys(map(call.shape, range(len(call.node.inputs))))
            filled = [shape for shape in shapes if is_never_empty(shape, call.nonzero)]
            for shape in filled[1:]:
                pairs = enumerate(zip(filled[0], shape, strict=True))
                yield from (pair for axis, pair in pairs if axis != call.axis(0))


class Equalities:
    def __init__(self) -> None:
        self._meanings: dict[Atom, Dim] = {}
        """Inputs' axes and unknown sizes that give way to another size."""
        self._stretched: dict[Dim, set[tuple[Dim, ...]]] = {}
        """Each size is either 1, or what the sizes of any one of its groups broadcast to."""
        self.count = 0
        """How much has been learnt."""
        self._simplest: dict[Dim, Dim] = {}

    def simplest(self, dim: Dim) -> Dim:
        """One spelling for all the sizes that are known to be equal."""
        if isinstance(dim, int) or not self.count:
            return dim
        if dim not in self._simplest:
            self._simplest[dim] = sum(
                factor * product(map(self._simplest_atom, atoms)) for atoms, factor in dim.terms
            )
        return self._simplest[dim]

    def _simplest_atom(self, atom: Atom) -> Dim:
        if atom in self._meanings:
            return self.simplest(self._meanings[atom])
        operands = [self.simplest(operand) for operand in atom.operands]
        if atom.kind != "broadcast":
            return with_operands(atom, operands)
        kept = list(alternatives(broadcast_of(operands)))
        for size in tuple(kept):
            others = [other for other in kept if other != size]
            if any(set(group) <= set(others) for group in self._stretched.get(size, ())):
                kept = others
        return broadcast_of(kept)

    def learn(self, first: Dim, second: Dim, nonzero: Container[Atom]) -> None:
        """Makes what use it can of `first == second`."""
        if first == second:
            return
        for left, right in _equal_factors(self.simplest(first), self.simplest(second), nonzero):
            self._equate(self.simplest(left), self.simplest(right))

    def _note_progress(self) -> None:
        self.count += 1
        self._simplest.clear()

    def _equate(self, first: Dim, second: Dim) -> None:
        if first == second:
            return
        worse, better = sorted((first, second), key=_preference, reverse=True)
        if (atom := _variable(worse)) and _can_stand_for(better, atom):
            self._meanings[atom] = better
            self._note_progress()
            return
        # Whatever is broadcast to a size is 1 or that size.
        for combined, size in ((first, second), (second, first)):
            for part in set(alternatives(combined)) - set(alternatives(size)):
                groups = self._stretched.setdefault(part, set())
                if isinstance(part, Expr) and alternatives(size) not in groups:
                    groups.add(alternatives(size))
                    self._note_progress()


def _variable(dim: Dim) -> Atom | None:
    """The input's axis or the unknown that the size is, if it is no more than that."""
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom if atom and not atom.operands else None


def _preference(dim: Dim) -> tuple[bool, bool, str]:
    """Of two equal sizes, the one that sorts first stands for both."""
    atom = _variable(dim)
    return is_unknown(dim), atom is not None, atom.key if atom else ""


def _can_stand_for(size: Dim, atom: Atom) -> bool:
    """Only plainer sizes do, so no size is ever spelt in terms of itself."""
    if isinstance(size, int) or _variable(size):
        return at_least(size, 0)
    return atom.kind == "unknown" and not is_unknown(size) and at_least(size, 0)


def _equal_factors(first: Dim, second: Dim, nonzero: Container[Atom]) -> list[tuple[Dim, Dim]]:
    """Breaks an equality of two products into equalities of their factors, where that follows."""
    if len(terms_of(first)) > 1 or len(terms_of(second)) > 1:
        return [(first, second)]
    ((left, scale),), ((right, other_scale),) = terms_of(first), terms_of(second)
    shared = Counter(left) & Counter(right)
    common = product(Expr.of(atom) for atom in shared.elements())
    if not at_least(common, 1, nonzero):
        return []
    lefts, rights = (
        [Expr.of(atom) for atom in (Counter(atoms) - shared).elements()] for atoms in (left, right)
    )
    if scale == other_scale and len(lefts) == len(rights) > 1:
        return _broadcast_pairs(lefts, rights, nonzero) or _broadcast_pairs(rights, lefts, nonzero)
    for alone, divisor, rest in ((lefts, scale, second), (rights, other_scale, first)):
        if len(alone) == 1 and (size := exact_quotient(rest, common * divisor)) is not None:
            return [(alone[0], size)]
    return []


def _broadcast_pairs(
    small: list[Expr], large: list[Expr], nonzero: Container[Atom]
) -> list[tuple[Dim, Dim]]:
    """Broadcasting shrinks no size but to 0. So if a product stays the same, its factors do."""
    if not at_least(product(small), 1, nonzero):
        return []
    free, pairs = list(large), list[tuple[Dim, Dim]]()
    for size in small:
        grown = next((g for g in free if set(alternatives(size)) <= set(alternatives(g))), None)
        if grown is None:
            return []
        free.remove(grown)
        pairs.append((size, grown))
    return pairs
