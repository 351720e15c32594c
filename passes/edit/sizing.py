"""Adds the nodes that compute symbolic sizes at run time, from the shapes of other tensors."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

from graphwright.core.dtypes import INT64
from graphwright.core.editor import Editor
from graphwright.core.shapes.call import UnprovedError
from graphwright.core.shapes.dims import Atom, Dim, Expr, terms_of
from graphwright.core.shapes.fact import Fact


class SizeBuilder:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._sources: dict[Dim, tuple[str, int]] = {}
        self._built: dict[tuple[Dim, ...], str] = {}
        self.facts: dict[str, Fact] = {}
        """Of each list of sizes that was made."""

    def offer(self, name: str, shape: Sequence[Dim] | None) -> None:
        """A tensor from which sizes can be read. The first to have a size is used for it."""
        for axis, dim in enumerate(shape or ()):
            if isinstance(dim, Expr):
                self._sources.setdefault(dim, (name, axis))

    def sizes(self, dims: Sequence[Dim]) -> str:
        """The name of a list of int64 with these values."""
        dims = tuple(dims)
        if dims not in self._built:
            numbers = [dim for dim in dims if isinstance(dim, int)]
            if len(numbers) == len(dims):
                name = self._editor.constant("sizes", numbers)
            else:
                name = self._size(dims[0]) if len(dims) == 1 else self._joined(dims)
            self._built[dims], self.facts[name] = name, Fact(INT64, (len(dims),), dims)
        return self._built[dims]

    def scalar(self, dim: Dim) -> str:
        return self._editor.add("Reshape", "size", self.sizes([dim]), self.sizes([]))

    def reshape_target(self, source: Sequence[Dim], wanted: Sequence[Dim]) -> str:
        """A constant if possible: 0 copies the input's axis, and -1 stands for one other size."""
        symbolic = [axis for axis, dim in enumerate(wanted) if isinstance(dim, Expr)]
        copied = [a for a in symbolic if a < len(source) and source[a] == wanted[a]]
        copied = copied if len(symbolic) > 1 else []
        open_axes = [axis for axis in symbolic if axis not in copied]
        entries = list(wanted)
        for axis in copied:
            entries[axis] = 0
        if open_axes:
            entries[max(open_axes, key=lambda a: wanted[a] not in self._sources)] = -1
        return self.sizes(entries)

    def _joined(self, dims: tuple[Dim, ...]) -> str:
        pieces: list[str] = []
        for is_fixed, run in groupby(dims, key=lambda dim: isinstance(dim, int)):
            sizes = list(run)
            pieces += [self.sizes(sizes)] if is_fixed else [self.sizes([dim]) for dim in sizes]
        return self._editor.add("Concat", "sizes", *pieces, axis=0)

    def _size(self, dim: Dim) -> str:
        add = self._editor.add
        if dim in self._sources:
            name, axis = self._sources[dim]
            return add("Gather", "size", add("Shape", "shape", name), self.sizes([axis]))
        terms = []
        for atoms, factor in terms_of(dim):
            factors = [self._atom(atom) for atom in atoms]
            factors += [self.sizes([factor])] if factor != 1 or not atoms else []
            terms.append(reduce(lambda a, b: add("Mul", "size", a, b), factors))
        return reduce(lambda a, b: add("Add", "size", a, b), terms)

    def _atom(self, atom: Atom) -> str:
        if Expr.of(atom) in self._sources:
            return self.sizes([Expr.of(atom)])
        if atom.kind != "floor":
            raise UnprovedError("one of its sizes does not follow from the shapes of the inputs")
        return self._editor.add("Div", "size", *(self.sizes([each]) for each in atom.operands))
