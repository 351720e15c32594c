"""A node together with what is known of its inputs, read the same way in every opset."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphwright.core.model import Node
from graphwright.core.shapes.dims import Atom, Dim, atoms_of, with_zero
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, Shape, Values

T = TypeVar("T")

PartialShape = Sequence[Dim | None]
Inferred = PartialShape | list[PartialShape] | None
"""The shape of the first output, or a list with one for each; None stands for the unknown."""


def each_output(shapes: Iterable[PartialShape]) -> list[PartialShape]:
    return list(shapes)


class UnprovedError(Exception):
    """Something that the reasoning needs is not known. The message says what."""


def known(value: T | None, missing: str = "a shape or a constant that it needs is unknown") -> T:
    if value is None:
        raise UnprovedError(missing)
    return value


def require(condition: bool) -> None:
    if not condition:
        raise UnprovedError("a condition that it needs does not hold")


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise UnprovedError(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normal = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normal)) != len(normal):
        raise UnprovedError("an axis is named twice")
    return normal


def _needs(size: Dim, atom: Atom) -> bool:
    """Whether the size is 0, or impossible, when the atom is 0."""
    rest = with_zero(size, atom)
    return isinstance(rest, int) and rest <= 0


@dataclass(frozen=True, slots=True)
class Call:
    node: Node
    opset: int
    facts: Mapping[str, Fact]
    nonzero: set[Atom]
    """Sizes that are at least 1 in every run that the model completes."""
    is_sure_to_run: bool = False
    is_proof: bool = True
    """Pictures and analyses need no proof, and leave empty or enormous tensors out of account."""

    def fails_if_zero(self, size: Dim) -> None:
        """Note that no run gets past this node with a 0 for this size."""
        for atom in atoms_of(size) - self.nonzero if self.is_sure_to_run else ():
            if _needs(size, atom):
                self.nonzero.add(atom)
                for operand in atom.operands if atom.kind in ("min", "broadcast") else ():
                    self.fails_if_zero(operand)

    def fact(self, index: int) -> Fact:
        return self.facts.get(self.node.input(index), NOTHING_KNOWN)

    def shape(self, index: int = 0) -> Shape:
        return known(self.fact(index).shape, "the rank of an input is unknown")

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def values(self, attribute: str, index: int) -> Values | None:
        """A list that older opsets hold in an attribute and newer ones in an input."""
        if attribute in self.node.attributes:
            return tuple(self.node.attributes[attribute])
        if not self.node.input(index):
            return None
        elements = known(self.fact(index).elements(), f"the length of `{attribute}` is unknown")
        return tuple(elements.reshape(-1))

    def ints(self, attribute: str, index: int) -> tuple[int, ...] | None:
        """Like `values`, for a list that must be constant if it is there at all."""
        values = self.values(attribute, index)
        if values is None:
            return None
        ints = tuple(value for value in values if isinstance(value, int))
        if len(ints) != len(values):
            raise UnprovedError(f"`{attribute}` is not a constant")
        return ints

    def axis(self, default: int, of_input: int = 0) -> int:
        return normalize_axis(self.attribute("axis", default), len(self.shape(of_input)))

    def permutation(self) -> tuple[int, ...]:
        """A Transpose without `perm` reverses the axes."""
        perm = self.attribute("perm") or range(len(self.shape()))[::-1]
        return normalize_axes(perm, len(perm))


ShapeFunction = Callable[[Call], Inferred]
SHAPE_FUNCTIONS: dict[str, ShapeFunction] = {}


def shape_of(*ops: str) -> Callable[[ShapeFunction], ShapeFunction]:
    def register(function: ShapeFunction) -> ShapeFunction:
        SHAPE_FUNCTIONS.update(dict.fromkeys(ops, function))
        return function

    return register
