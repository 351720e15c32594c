"""Decides which tensors are the same bytes: views, results written in place, and lists.

A storage is a run of bytes that tensors cover in whole or in part. It is cut into pieces at their
ends, and each piece lives only as long as the tensors that cover it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

from graphwright.analysis.streams.happens_before import HappensBefore
from graphwright.core import dtypes, operators
from graphwright.core.dag import Dag
from graphwright.core.model import Node, NodeId
from graphwright.runtime.concrete import ConcreteTensor

VIEWS = operators.RESHAPING | {"Identity"}
_IN_PLACE_OVER_FIRST = operators.UNARY | {"BatchNormalization", "Clip", "PRelu"}
_ACCUMULATING = frozenset({"Max", "Mean", "Min", "Sum"})
"""With three inputs or more, a kernel may write its output before it has read them all."""
_MAX_PIECES = 256
"""Of one storage. Past this, a Concat or Split copies, which keeps the work linear."""


@dataclass(frozen=True, slots=True)
class Alias:
    """Why a tensor lies on the bytes of its producer's inputs. Only "in place" writes to them."""

    kind: Literal["view", "in place", "concat", "split"]
    of: tuple[str, ...]


@dataclass
class Extent:
    start: int
    end: int
    birth: NodeId
    last_users: dict[int, NodeId] = field(default_factory=dict)
    """By stream."""
    tensors: list[str] = field(default_factory=list)
    is_output: bool = False


@dataclass(eq=False)
class Storage:
    pieces: list[Extent]
    insets: dict[str, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.pieces[-1].end

    def cut_at(self, inset: int) -> None:
        for index, piece in enumerate(self.pieces):
            if piece.start < inset < piece.end:
                upper = deepcopy(piece)
                piece.end = upper.start = inset
                self.pieces.insert(index + 1, upper)
                return


class Storages:
    """Takes the nodes in running order. `sizes` holds the aligned size of each tensor to place."""

    def __init__(
        self,
        dag: Dag,
        order: HappensBefore,
        tensors: Mapping[str, ConcreteTensor],
        sizes: Mapping[str, int],
    ) -> None:
        self._dag, self._order, self._tensors, self._sizes = dag, order, tensors, sizes
        self._outputs = set(dag.outputs)
        self._storage_of: dict[str, Storage] = {}
        self.aliases: dict[str, Alias] = {}

    def __iter__(self) -> Iterator[Storage]:
        return iter(dict.fromkeys(self._storage_of.values()))

    def add(self, node: Node, *, alias: bool) -> None:
        if alias and node.outputs and node.inputs:
            if node.op in VIEWS:
                self._view(node)
            elif node.op == "Concat":
                self._concat(node)
            elif node.op == "Split":
                self._split(node)
            else:
                self._in_place(node)
        for name in self._dag.writes[node.id]:
            if name in self._sizes and name not in self._storage_of:
                self._cover(name, Storage([Extent(0, self._sizes[name], node.id)]), 0)

    def _cover(self, name: str, storage: Storage, inset: int, alias: Alias | None = None) -> None:
        self._storage_of[name] = storage
        storage.insets[name] = inset
        if alias:
            self.aliases[name] = alias
        schedule = self._order.schedule
        for piece in self._pieces(name):
            piece.tensors.append(name)
            piece.is_output |= name in self._outputs
            for user in self._dag.readers.get(name) or (self._dag.producer[name],):
                last = piece.last_users.setdefault(schedule.stream_of[user], user)
                if schedule.position[user] > schedule.position[last]:
                    piece.last_users[schedule.stream_of[user]] = user

    def _extent(self, name: str) -> tuple[int, int]:
        inset = self._storage_of[name].insets[name]
        return inset, inset + self._sizes[name]

    def _pieces(self, name: str) -> list[Extent]:
        start, end = self._extent(name)
        return [piece for piece in self._storage_of[name].pieces if start <= piece.start < end]

    def _same_place(self, name: str, source: str, kind: Literal["view", "in place"]) -> None:
        self._cover(name, self._storage_of[source], self._extent(source)[0], Alias(kind, (source,)))

    def _bytes(self, name: str) -> int:
        return self._tensors[name].bytes or 0

    def _could_replace(self, name: str, source: str) -> bool:
        """Whether both are in the arena, with as many elements of the same width."""
        if name not in self._sizes or source not in self._storage_of:
            return False
        widths = {dtypes.bit_width(self._tensors[each].dtype) for each in (name, source)}
        return len(widths) == 1 and self._bytes(name) == self._bytes(source)

    def _view(self, node: Node) -> None:
        if self._could_replace(node.output, node.inputs[0]):
            self._same_place(node.output, node.inputs[0], "view")

    def _in_place(self, node: Node) -> None:
        for source in _overwritable_inputs(node):
            if self._could_replace(node.output, source) and self._is_free_for(node, source):
                self._same_place(node.output, source, "in place")
                return

    def _is_free_for(self, node: Node, source: str) -> bool:
        """Everybody else has finished with these bytes, and the node reads them only in step."""
        pieces = self._pieces(source)
        start, end = self._extent(source)
        for other in node.inputs:
            if self._storage_of.get(other) is self._storage_of[source]:
                other_start, other_end = self._extent(other)
                in_step = other_start == start and self._bytes(other) == self._bytes(source)
                if other_start < end and start < other_end and not in_step:
                    return False
        users = {user for piece in pieces for user in piece.last_users.values()} - {node.id}
        is_kept = any(piece.is_output for piece in pieces)
        return not is_kept and all(self._order.holds(user, node.id) for user in users)

    def _is_end_to_end(self, node: Node, whole: str, parts: Sequence[str]) -> bool:
        """The parts are runs of the whole's bytes, and each of them begins on an aligned one."""
        if whole not in self._sizes or not parts or any(p not in self._sizes for p in parts):
            return False
        tensor, axis = self._tensors[whole], node.attributes.get("axis", int(node.op == "Concat"))
        return (
            isinstance(axis, int)
            and all(size == 1 for size in (tensor.shape or ())[:axis])
            and dtypes.bit_width(tensor.dtype) % 8 == 0
            and all(self._bytes(part) == self._sizes[part] for part in parts[:-1])
            and sum(map(self._bytes, parts)) == self._bytes(whole)
        )

    def _not_empty(self, names: Collection[str]) -> list[str]:
        return [n for n in names if n not in self._tensors or self._tensors[n].bytes != 0]

    def _concat(self, node: Node) -> None:
        """Its producers write straight into it, if none of the inputs is tied down elsewhere."""
        parts = self._not_empty(node.inputs)
        if not self._is_end_to_end(node, node.output, parts):
            return
        storages = [self._storage_of[part] for part in parts]
        if (
            len(set(storages)) < len(parts)
            or any(self._sizes[part] != self._storage_of[part].size for part in parts)
            or sum(len(storage.pieces) for storage in storages) > _MAX_PIECES
        ):
            return
        whole, *others = storages
        for storage in others:
            shift = whole.size
            whole.pieces += [
                replace(piece, start=piece.start + shift, end=piece.end + shift)
                for piece in storage.pieces
            ]
            whole.insets.update((name, inset + shift) for name, inset in storage.insets.items())
            self._storage_of.update(dict.fromkeys(storage.insets, whole))
        self._cover(node.output, whole, 0, Alias("concat", tuple(parts)))

    def _split(self, node: Node) -> None:
        source, parts = node.inputs[0], self._not_empty(node.outputs)
        if not self._is_end_to_end(node, source, parts):
            return
        storage = self._storage_of[source]
        if len(storage.pieces) + len(parts) > _MAX_PIECES:
            return
        insets = list(accumulate(map(self._bytes, parts[:-1]), initial=storage.insets[source]))
        for inset in insets:
            storage.cut_at(inset)
        for part, inset in zip(parts, insets, strict=True):
            self._cover(part, storage, inset, Alias("split", (source,)))


def _overwritable_inputs(node: Node) -> Sequence[str]:
    """Those of which each element is read only to make the output's element in its place."""
    if any(node.outputs[1:]):
        return ()
    if node.op in _IN_PLACE_OVER_FIRST:
        return node.inputs[:1]
    if node.op in _ACCUMULATING and len(node.inputs) > 2:
        return ()
    return node.inputs if node.op in operators.BROADCASTING else ()
