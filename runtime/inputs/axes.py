"""What a model's dynamic axes stand for, and which of them follow from others.

All of this is guesswork, from names and from where axes meet in the graph. It only chooses sizes
to try: a wrong guess costs a rejected input, and never a wrong verdict.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations

from graphwright.core import operators
from graphwright.core.model import Model, Node
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.shapes.dims import Atom, Dim, Expr, atoms_of, product, symbol, terms_of
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, Shape
from graphwright.core.shapes.infer import input_dims

_WINDOWED = frozenset(
    {"Conv", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool", "STFT"}
)
_ENLARGING = frozenset({"ConvTranspose", "Resize", "Upsample", "DepthToSpace"})
_CACHE = re.compile(r"past|cache", re.IGNORECASE)
_FACTOR = re.compile(r"[A-Za-z_]\w*|[0-9]{1,9}")
_LEAST_UNIT = 8
_MOST_UNIT = 4096
_MOST_IMAGE_UNIT = 128
_MOST_TRACED_SIZE = 4096

Place = tuple[str, int]
"""An input and one of its axes."""


@dataclass(frozen=True)
class Axes:
    names: tuple[str, ...] = ()
    batch: frozenset[str] = frozenset()
    """Axes that only ever come first in an input."""
    cache: frozenset[str] = frozenset()
    """Axes that count a decoder's earlier tokens, and so may be 0."""
    units: Mapping[str, int] = field(default_factory=dict)
    """For each axis that a window slides along, its total stride."""
    image: frozenset[str] = frozenset()
    relations: Mapping[str, Dim] = field(default_factory=dict)
    """Axes whose size follows from the others. None depends on itself, even indirectly."""

    def completed(self, sizes: Mapping[str, int], given: Mapping[str, int]) -> dict[str, int]:
        """A size for every axis: the given one, else the one that follows, else from `sizes`."""
        found = {**sizes, **given}
        waiting = {name: dim for name, dim in self.relations.items() if name not in given}
        decided = list(given)
        for name in decided:  # A given total decides its parts, a cache first. The list grows.
            dim = self.relations.get(name, 0)
            parts = symbols_of(dim).difference(decided)
            for part in sorted(parts, key=lambda other: (other not in self.cache, other)):
                rest = dim - symbol(part)
                if part not in symbols_of(rest) and (size := evaluate(rest, found)) is not None:
                    least = 0 if part in self.cache or not size else 1
                    found[part] = max(found[name] - size, least)
                    waiting.pop(part, None)
                    decided.append(part)
        while ready := [n for n, dim in waiting.items() if not symbols_of(dim) & waiting.keys()]:
            for name in ready:
                size = evaluate(waiting.pop(name), found)
                found[name] = found[name] if size is None or size < 0 else size
        return found


def symbols_of(dim: Dim) -> set[str]:
    """The input axes that a dimension depends on."""
    atoms = list(atoms_of(dim))
    for atom in atoms:  # The list grows as we go.
        atoms.extend(inner for operand in atom.operands for inner in atoms_of(operand))
    return {atom.text for atom in atoms if atom.kind == "input"}


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int | None:
    total = 0
    for monomial, factor in terms_of(dim):
        for atom in monomial:
            value = _atom_value(atom, sizes)
            if value is None:
                return None
            factor *= value
        total += factor
    return total


def _atom_value(atom: Atom, sizes: Mapping[str, int]) -> int | None:
    if atom.kind == "input":
        return sizes.get(atom.text)
    values = [value for dim in atom.operands if (value := evaluate(dim, sizes)) is not None]
    if not values or len(values) < len(atom.operands):
        return None
    if atom.kind == "floor":
        return values[0] // values[1]
    return min(values) if atom.kind == "min" or 0 in values else max(values)


def study_axes(model: Model, facts: Mapping[str, Fact]) -> Axes:
    """`facts` are symbolic. Without any, only names and positions count."""
    shapes = {name: dims for name, dims in input_dims(model).items() if dims}
    places = [
        (dim, name, axis)
        for name, dims in shapes.items()
        for axis, dim in enumerate(dims)
        if isinstance(dim, str)
    ]
    names = tuple(dict.fromkeys(dim for dim, _, _ in places))
    inner = {dim for dim, _, axis in places if axis and "batch" not in dim.lower()}
    outside_cache = {dim for dim, name, _ in places if not _CACHE.search(name)}
    cache = {dim for dim in inner - outside_cache if "encoder" not in dim.lower()}
    caches = _caches(model, facts)
    units = _units(model, facts)
    image = {dim for dim, name, _ in places if len(shapes[name]) >= 4 and dim in units}
    units |= {dim: min(units[dim], _MOST_IMAGE_UNIT) for dim in image}

    # The first relation for an axis wins, so the surer sources come first.
    proposals = [
        *_default_sizes(model, shapes),
        *_decoder_masks(shapes, cache),
        *((name, dim) for name in names if (dim := _formula(name, names)) is not None),
        *(pair for node in model.nodes.values() for pair in _demands(node, facts)),
        *_leftover_masks(shapes, caches),
    ]
    relations = _without_cycles(proposals, dict.fromkeys(names, 1))
    return Axes(
        names,
        frozenset(set(names) - inner - units.keys()),
        frozenset(cache.union(caches) - relations.keys()),
        units,
        frozenset(image),
        relations,
    )


def places_of(model: Model, names: Iterable[str]) -> dict[str, list[Place]]:
    """Where the axes of each name are, among the tensors that a caller must feed."""
    places: dict[str, list[Place]] = {name: [] for name in names}
    declared = input_dims(model)
    for port in model.required_inputs:
        for axis, dim in enumerate(declared[port.name] or ()):
            if isinstance(dim, str) and dim in places:
                places[dim].append((port.name, axis))
    return places


def reshape_sizes(model: Model, facts: Mapping[str, Fact]) -> list[int]:
    """The fixed sizes in the targets of Reshapes, in the graph's order."""
    targets = (node.input(1) for node in model.nodes.values() if node.op == "Reshape")
    sizes = (size for name in targets for size in facts.get(name, NOTHING_KNOWN).values or ())
    return list(
        dict.fromkeys(n for n in sizes if isinstance(n, int) and 1 < n <= _MOST_TRACED_SIZE)
    )


def _lone_symbol(dim: Dim) -> str | None:
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom.text if atom and atom.kind == "input" else None


def _default_sizes(
    model: Model, shapes: Mapping[str, tuple[int | str, ...]]
) -> Iterator[tuple[str, Dim]]:
    for name, dims in shapes.items():
        if default := model.graph.initializers.get(name):
            pairs = zip(dims, default.shape, strict=False)
            yield from ((dim, size) for dim, size in pairs if isinstance(dim, str))


def _decoder_masks(
    shapes: Mapping[str, tuple[int | str, ...]], cache: set[str]
) -> Iterator[tuple[str, Dim]]:
    """A mask covers the past and the new tokens, even where it is called "past + 1"."""
    tokens = [dims[1] for name, dims in shapes.items() if "input" in name and len(dims) > 1]
    if not cache or not tokens:
        return
    new = symbol(tokens[-1]) if isinstance(tokens[-1], str) else tokens[-1]
    for name, dims in shapes.items():
        if "mask" in name and "encoder" not in name and isinstance(dims[-1], str):
            yield dims[-1], symbol(min(cache)) + new


def _formula(name: str, names: tuple[str, ...]) -> Dim | None:
    """Reads a name such as "past + 2*n". It is never given to `eval`."""
    terms = [[factor.strip() for factor in term.split("*")] for term in name.split("+")]
    factors = [factor for term in terms for factor in term]
    if not 1 < len(factors) <= 8 or not all(map(_FACTOR.fullmatch, factors)):
        return None
    if not all(factor.isdecimal() or factor in names for factor in factors):
        return None
    total: Dim = 0
    for term in terms:
        total += product(int(factor) if factor.isdecimal() else symbol(factor) for factor in term)
    return total


def _demands(node: Node, facts: Mapping[str, Fact]) -> Iterator[tuple[str, Dim]]:
    """Input axes that this node needs to have a certain size."""
    shapes = [facts.get(name, NOTHING_KNOWN).shape or () for name in node.inputs]
    for pair in _meetings(node, shapes):
        for one, other in (pair[::-1], pair):
            name = _lone_symbol(one)
            is_sum = all(factor > 0 for _, factor in terms_of(other))
            if name and other != 1 and is_sum:
                yield name, other


def _meetings(node: Node, shapes: list[Shape]) -> Iterator[tuple[Dim, Dim]]:
    """Pairs of sizes that have to agree."""
    if node.op in operators.BROADCASTING:
        for first, second in combinations(shapes[:3], 2):
            yield from zip(reversed(first), reversed(second), strict=False)
    elif len(shapes) < 2 or min(map(len, shapes[:2])) < 2:
        return
    elif node.op == "MatMul":
        yield shapes[0][-1], shapes[1][-2]
        yield from zip(reversed(shapes[0][:-2]), reversed(shapes[1][:-2]), strict=False)
    elif node.op == "Gemm":
        left, right = (bool(node.attributes.get(flag)) for flag in ("transA", "transB"))
        yield shapes[0][0 if left else 1], shapes[1][1 if right else 0]
    elif node.op == "Conv" and isinstance(group := node.attributes.get("group", 1), int):
        yield shapes[0][1], shapes[1][1] * group
    elif node.op == "Concat" and isinstance(axis := node.attributes.get("axis"), int):
        pairs = enumerate(zip(shapes[0], shapes[1], strict=False))
        yield from (pair for index, pair in pairs if index != axis % len(shapes[0]))


def _without_cycles(proposals: list[tuple[str, Dim]], ones: Mapping[str, int]) -> dict[str, Dim]:
    relations: dict[str, Dim] = {}
    for name, dim in dict.fromkeys(proposals):
        if name in relations or evaluate(dim, ones) is None:
            continue
        needed = list(symbols_of(dim))
        for other in needed:  # The list grows as we go.
            needed.extend(symbols_of(relations.get(other, 0)).difference(needed))
        if name not in needed:
            relations[name] = dim
    return relations


def _caches(model: Model, facts: Mapping[str, Fact]) -> dict[str, Dim]:
    """Under any name, a cache is an input that grows and is returned: its axis and new length."""
    inputs = {port.name for port in model.graph.inputs}
    returned = [facts.get(port.name, NOTHING_KNOWN).shape for port in model.graph.outputs]
    found = {}
    for node in model.nodes.values():
        axis = node.attributes.get("axis")
        if node.op == "Concat" and node.input(0) in inputs and isinstance(axis, int):
            before = facts.get(node.input(0), NOTHING_KNOWN).shape or ()
            after = facts.get(node.output, NOTHING_KNOWN).shape or ()
            is_cache = len(before) == len(after) >= 3 and after in returned
            if is_cache and (name := _lone_symbol(before[axis % len(before)])):
                found[name] = after[axis % len(after)]
    return found


def _leftover_masks(
    shapes: Mapping[str, tuple[int | str, ...]], caches: Mapping[str, Dim]
) -> Iterator[tuple[str, Dim]]:
    """Beside a cache, a matrix whose length nothing else shares is likely to be the mask."""
    uses = Counter(dim for dims in shapes.values() for dim in dims)
    for total in list(caches.values())[:1]:
        for *batch, length in shapes.values():
            is_lone = len(batch) == 1 and uses[length] == 1
            if is_lone and isinstance(length, str) and "encoder" not in length:
                yield length, total


def _units(model: Model, facts: Mapping[str, Fact]) -> dict[str, int]:
    """Follows each windowed axis down the graph, multiplying the strides on its way."""
    units: dict[str, int] = {}
    reduced: dict[str, dict[str, int]] = {}
    for node in model.nodes.values():
        strides: dict[str, int] = {}
        for name in node.inputs:
            for axis, stride in reduced.get(name, {}).items():
                strides[axis] = max(stride, strides.get(axis, 1))
        if node.op in _WINDOWED:
            shape = facts.get(node.input(0), NOTHING_KNOWN).shape or ()
            for dim in shape[1 if node.op == "STFT" else 2 :]:
                strides = dict.fromkeys(symbols_of(dim), 1) | strides
            strides = {axis: min(s * _stride(node), _MOST_UNIT) for axis, s in strides.items()}
            units |= {axis: max(s, units.get(axis, _LEAST_UNIT)) for axis, s in strides.items()}
        elif node.op in _ENLARGING:
            strides = {axis: max(1, s // max(2, _stride(node))) for axis, s in strides.items()}
        if strides and node.op not in SHAPE_READERS:
            reduced.update(dict.fromkeys(node.outputs, strides))
    return units


def _stride(node: Node) -> int:
    strides = node.attributes.get("strides")
    listed = strides if isinstance(strides, tuple) else ()
    return max([1, *(stride for stride in listed if isinstance(stride, int))])
