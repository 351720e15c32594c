"""What each input means, guessed from its name and from the operators that it reaches."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from graphwright.core import dtypes, operators
from graphwright.core.model import Model, Node, Port
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact

MOVES_FIRST_INPUT = operators.RESHAPING | {
    *("Cast", "CastLike", "Identity", "Transpose", "Slice", "Split", "Expand", "Tile", "Pad"),
    *("Gather", "GatherElements", "GatherND"),
}
_MOVES_ANY_INPUT = frozenset({"Concat", "Where"})
_INDEXING = frozenset({"Gather", "GatherElements", "Scatter", "ScatterElements"})
_SIZE_OPERANDS = frozenset(
    {
        *(("Reshape", 1), ("Expand", 1), ("Tile", 1), ("ConstantOfShape", 0), ("TopK", 1)),
        *(("Range", 1), ("Range", 2), ("Loop", 0), ("Resize", 2), ("Resize", 3), ("Upsample", 1)),
    }
)
_LENGTH_OPERANDS = frozenset({("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)})


class Kind(Enum):
    DATA = auto()
    FLAG = auto()
    MASK = auto()
    POSITIONS = auto()
    LENGTHS = auto()
    SIZE = auto()
    """Decides a shape or a number of turns, so it has to be small and positive."""
    START = auto()
    """Where a Range starts, which has to be below its limit."""
    SETTING = auto()
    """A factor such as a temperature or a speed, which is meant to be near 1."""
    SAMPLE_RATE = auto()


@dataclass(frozen=True)
class Role:
    kind: Kind = Kind.DATA
    tables: tuple[Dim, ...] = ()
    """The lengths of the axes that it indexes."""


def find_roles(model: Model, facts: Mapping[str, Fact]) -> dict[str, Role]:
    readers, roles = readers_of(model), {}
    for port in model.graph.inputs:
        uses = list(_uses(model, readers, port.name))
        tables = tuple(dim for node, index in uses for dim in _indexed(node, index, facts))
        roles[port.name] = Role(_kind(port, {(node.op, index) for node, index in uses}), tables)
    return roles


def readers_of(model: Model) -> Mapping[str, list[tuple[Node, int]]]:
    """For each tensor, the nodes that read it, each with the index of that input."""
    readers = defaultdict(list)
    for node in model.nodes.values():
        for index, name in enumerate(node.inputs):
            readers[name].append((node, index))
    return readers


def _uses(
    model: Model, readers: Mapping[str, list[tuple[Node, int]]], name: str
) -> Iterator[tuple[Node, int]]:
    """Every operand that the input's values reach unchanged."""
    pending, seen = [name], {name, ""}
    while pending:
        for node, index in readers.get(pending.pop(), ()):
            yield node, index
            onward: tuple[str, ...] = ()
            if node.op in _MOVES_ANY_INPUT or (node.op in MOVES_FIRST_INPUT and index == 0):
                onward = () if (node.op, index) == ("Where", 0) else node.outputs
            elif function := model.function_called_by(node):
                onward = tuple(port.name for port in function.inputs[index : index + 1])
            pending.extend(other for other in onward if other not in seen)
            seen.update(onward)


def _indexed(node: Node, index: int, facts: Mapping[str, Fact]) -> tuple[Dim, ...]:
    shape = facts.get(node.input(0), NOTHING_KNOWN).shape
    if index != 1 or not shape:
        return ()
    if node.op in _INDEXING and isinstance(axis := node.attributes.get("axis", 0), int):
        return (shape[axis % len(shape)],)
    if node.op in ("GatherND", "ScatterND"):
        depth = (facts.get(node.input(1), NOTHING_KNOWN).shape or (1,))[-1]
        return shape[:depth] if isinstance(depth, int) else shape
    if node.op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"):
        return shape[1:2]
    return ()


def _kind(port: Port, operands: set[tuple[str, int]]) -> Kind:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", port.name).lower()))
    is_single = port.shape is not None and all(dim == 1 for dim in port.shape)
    is_short = port.shape is not None and len(port.shape) <= 1
    if port.dtype == dtypes.BOOL and (is_single or ("If", 0) in operands):
        return Kind.FLAG
    if words & {"mask", "masks"}:
        return Kind.MASK
    if port.dtype in dtypes.INTEGERS:
        if operands & _LENGTH_OPERANDS or words & {"len", "lens", "length", "lengths"}:
            return Kind.LENGTHS
        if words & {"position", "positions", "pos"}:
            return Kind.POSITIONS
        if words & {"sr", "rate"} and is_single:
            return Kind.SAMPLE_RATE
    if ("If", 0) in operands and is_single:
        return Kind.FLAG
    if operands & _SIZE_OPERANDS and is_short:
        return Kind.SIZE
    if ("Range", 0) in operands and is_short:
        return Kind.START
    if is_short and words & {"scale", "scales", "speed", "temperature"}:
        return Kind.SETTING
    return Kind.DATA
