"""Chooses what to draw of a model, and turns it into boxes and wires."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import sqrt

from graphwright.analysis.depth import measure_depths
from graphwright.core import dtypes
from graphwright.core.folding import acyclic_parts
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.shapes.fact import NOTHING_KNOWN
from graphwright.core.units import counted, format_count
from graphwright.views import palette
from graphwright.views.canvas.architecture import (
    Part,
    PartPath,
    architecture_of,
    dag_of,
    folded_parts,
)
from graphwright.views.canvas.boxes import Box, BoxLine, Cell, Kind, Wire
from graphwright.views.canvas.bundles import bundle
from graphwright.views.canvas.folding import Folding
from graphwright.views.canvas.labels import TITLE_LIMIT, Facts, Labeller
from graphwright.views.canvas.scopes import find_scopes
from graphwright.views.text import visible

_MOST_STACKS = 2
_Fold = tuple[Kind, str, int]
"""A scope, a group or a part, its name, and a number that tells those of one name apart."""


@dataclass(frozen=True)
class View:
    graph: GraphId = MAIN
    folding: Folding = field(default_factory=Folding)
    by_depth: bool = False
    """Each node sits in the row of its depth. One that has no depth counts as a weight."""
    around: tuple[NodeId, ...] | None = None
    """If given, only the nodes nearest to these are drawn."""
    reach: int = 150


@dataclass(frozen=True, eq=False)
class Wiring:
    boxes: list[Box]
    """Producers before readers."""
    wires: list[Wire]
    """In the order of their sources."""
    box_of: dict[NodeId, int]
    """A node that only makes a weight is found in the first box that reads it."""
    left_out: int
    """How many nodes lie beyond a window."""
    scope_depth: int
    architecture: Part | None
    """If the graph is drawn as its architecture."""
    key: dict[str, str]
    """What the symbols in the labels stand for."""
    hidden: dict[str, NodeId]
    """The tensors and weights in folded boxes, each with a node that makes it or reads it."""
    producer: Mapping[str, NodeId]


def wire_up(model: Model, view: View, facts: Facts) -> Wiring:
    return _Builder(model, view, facts).build()


class _Builder:
    def __init__(self, model: Model, view: View, facts: Facts) -> None:
        self._model = model
        self._view = view
        self._facts = facts
        self._dag = dag_of(model, view.graph)
        self._labeller = Labeller(model, facts)
        self._boxes: list[Box] = []
        self._wires: dict[str, Wire] = {}
        self._box_of: dict[NodeId, int] = {}
        self._inputs = frozenset(() if model.is_plain else self._dag.inputs)
        self._outputs = frozenset(self._dag.outputs)
        self._working = self._working_nodes()
        self._drawn = self._working if view.around is None else self._window(view.around)
        writes = self._dag.writes
        self._wired = self._inputs.union(*map(writes.__getitem__, self._working))
        self._scopes = find_scopes(model.nodes[node] for node in self._drawn)
        self._architecture, self._parts = None, list[tuple[Part, PartPath, int]]()
        if view.folding.path is not None and not view.by_depth and view.around is None:
            self._architecture = architecture_of(model, view.graph)
            if self._architecture:
                self._parts = list(folded_parts(self._architecture, view.folding.path))

    def build(self) -> Wiring:
        dag, is_whole = self._dag, len(self._drawn) == len(self._working)
        for name in dag.inputs:
            if is_whole and name in self._inputs:
                self._wire_of(name)
        for box in self._inner_boxes():
            self._add(box)
        for name in dict.fromkeys(() if self._model.is_plain else dag.outputs):
            if is_whole or name in self._wires:
                self._add_sink(name, Box("output", visible(name, TITLE_LIMIT), name))
        if not is_whole:
            self._add_loose_ends()
        self._house_weight_makers()
        wires = [wire for wire in self._wires.values() if wire.targets]
        if any(box.is_folded for box in self._boxes):
            self._boxes, wires, moved = bundle(self._boxes, wires, self._rank)
            self._box_of = {node: moved[box] for node, box in self._box_of.items()}
        for wire in wires:
            self._labeller.add_words(wire)
        return Wiring(
            self._boxes,
            wires,
            self._box_of,
            len(self._working) - len(self._drawn),
            max(map(len, self._scopes.values()), default=0),
            self._architecture,
            self._labeller.symbols.key,
            self._hidden_tensors(wires),
            dag.producer,
        )

    def _rank(self, tensor: str) -> tuple[bool, int]:
        """The data comes first: unlike a mask, it is a float that few nodes read."""
        is_float = self._facts.get(tensor, NOTHING_KNOWN).dtype in dtypes.FLOATS
        return not is_float, len(self._dag.readers.get(tensor, ()))

    def _hidden_tensors(self, wires: Iterable[Wire]) -> dict[str, NodeId]:
        reads, writes, wired = self._dag.reads, self._dag.writes, self._wired
        hidden: dict[str, NodeId] = {}
        for box in self._boxes:
            if box.is_folded:
                hidden |= {t: node for node in box.nodes for t in reads[node] if t not in wired}
                hidden |= {t: node for node in box.nodes for t in writes[node]}
        for wire in wires:
            hidden.pop(wire.tensor, None)
        return hidden

    def _working_nodes(self) -> dict[NodeId, None]:
        """In running order, all but those that are shown as a weight of their readers."""
        dag = self._dag
        if self._view.by_depth:
            return dict.fromkeys(measure_depths(dag).level)
        constants, outputs = self._model.constants, self._outputs
        weights = (name for name in dag.readers if name in constants and name not in outputs)
        makers = {dag.producer.get(name) for name in weights}
        return dict.fromkeys(node for node in dag.order if node not in makers)

    def _window(self, centre: Iterable[NodeId]) -> dict[NodeId, None]:
        dag, working = self._dag, self._working
        if len(working) <= self._view.reach:
            return working
        starts = [node for node in centre if node in dag.reads] or [next(iter(working))]
        frontier = sorted((0.0, node) for node in starts)
        seen, near = set(starts), set[NodeId]()
        while frontier and len(near) < self._view.reach:
            distance, node = heappop(frontier)
            if node in working:
                near.add(node)
            around = [dag.producer.get(name) for name in dag.reads[node]]
            around += [reader for name in dag.writes[node] for reader in dag.readers.get(name, ())]
            for other in around:
                if other is not None and other in working and other not in seen:
                    seen.add(other)
                    # A mask is read by every layer, and that must not make them all neighbours.
                    apart = abs(dag.position[other] - dag.position[node]) if distance else 1
                    heappush(frontier, (distance + sqrt(apart), other))
        return dict.fromkeys(node for node in working if node in near)

    def _inner_boxes(self) -> Iterator[Box]:
        folds = self._folds()
        if not folds:
            yield from map(self._node_box, self._drawn)
            return
        predecessors: Mapping[NodeId, Sequence[NodeId]] = self._dag.predecessors
        if len(self._drawn) < len(self._dag):
            predecessors = {
                node: [source for source in predecessors[node] if source in self._drawn]
                for node in self._drawn
            }
        parts = list(acyclic_parts(predecessors, folds))
        totals = Counter(folds.get(part[0]) for part in parts if len(part) > 1)
        numbers = Counter[_Fold]()
        for part in parts:
            if len(part) == 1:
                yield self._node_box(part[0])
                continue
            fold = folds[part[0]]
            numbers[fold] += 1
            box = self._folded_box(fold, part)
            if totals[fold] > 1:
                box.aside = f"{numbers[fold]} of {totals[fold]}"
            yield box

    def _folds(self) -> dict[NodeId, _Fold]:
        folding = self._view.folding
        folds: dict[NodeId, _Fold] = {}
        if self._view.by_depth:
            return folds
        if folding.level or folding.closed:
            for node, scopes in self._scopes.items():
                if scope := folding.folded_scope(scopes):
                    folds[node] = ("scope", scope, 0)
        for number, (part, _, _) in enumerate(self._parts):
            folds.update(dict.fromkeys(part.nodes, ("part", part.title, number)))
        for number, (label, nodes) in enumerate(folding.groups):
            folds.update(dict.fromkeys(nodes, ("group", label, number)))
        return folds

    def _node_box(self, node: NodeId) -> Box:
        weights = [name for name in self._dag.reads[node] if name not in self._wired]
        box = self._labeller.node_box(self._model.nodes[node], weights)
        box.scopes = self._scopes[node]
        return box

    def _folded_box(self, fold: _Fold, part: list[NodeId]) -> Box:
        kind, name, number = fold
        scopes, title = self._scopes[part[0]], name
        outer = scopes[: scopes.index(name)] if kind == "scope" else ()
        if outer:
            title = name.removeprefix(f"{outer[-1]}/")
        ops = Counter(self._model.nodes[node].op for node in part)
        read = {tensor for node in part for tensor in self._dag.reads[node]}
        constants = self._model.constants
        weights = sum(constants[tensor].size for tensor in read if tensor in constants)
        size = f"{format_count(weights)} weights" if weights >= 1000 else ""
        box = Box(
            kind,
            visible(title, TITLE_LIMIT),
            name,
            tuple(part),
            palette.most_telling(ops),
            lines=(BoxLine(counted(len(part), "node"), size),),
            details="\n".join(
                f"{n:,} × {visible(op, TITLE_LIMIT)}" for op, n in ops.most_common(6)
            ),
            scopes=outer,
        )
        if kind == "part":
            self._show_part(box, *self._parts[number])
        return box

    def _show_part(self, box: Box, part: Part, path: PartPath, first_copy: int) -> None:
        """A stack gets its count and its strip, and a section lists the stacks within it."""
        box.name, box.path = part.scope or part.title, path
        if part.kind == "stack":
            box.title += f" × {part.copies:,}"
            box.path = (*path, first_copy)
            if len(box.nodes) == len(part.nodes):  # Else a scope that is folded by hand splits it.
                box.nodes = part.nodes
                box.cells = tuple(
                    Cell(visible(copy.name, 2 * TITLE_LIMIT), len(copy.nodes), (*path, number))
                    for number, copy in enumerate(part.parts, first_copy)
                )
        stacks = sorted((p for p in part.parts if p.kind == "stack"), key=lambda p: -len(p.nodes))
        for stack in stacks[:_MOST_STACKS] if part.kind == "section" else ():
            box.lines += (BoxLine(visible(stack.title, TITLE_LIMIT), f"× {stack.copies:,}"),)

    def _add(self, box: Box) -> None:
        dag = self._dag
        read: Iterable[str] = dag.reads[box.nodes[0]]
        made: Iterable[str] = dag.writes[box.nodes[0]]
        if len(box.nodes) > 1:
            inner = dict.fromkeys(name for node in box.nodes for name in dag.writes[node])
            members, readers = set(box.nodes), dag.readers
            made = [
                name
                for name in inner
                if name in self._outputs or not members.issuperset(readers.get(name, ()))
            ]
            every = (name for node in box.nodes for name in dag.reads[node])
            read = dict.fromkeys(name for name in every if name not in inner)
        wires = [self._wire_of(name) for name in read if name in self._wired]
        index = len(self._boxes)
        for wire in wires:
            wire.targets.append(index)
        self._box_of.update(dict.fromkeys(box.nodes, index))
        for name in made:
            self._wires[name] = self._labeller.wire(name, index)
        self._boxes.append(box)

    def _wire_of(self, name: str) -> Wire:
        """A tensor that no drawn node makes first gets a box of its own."""
        if name not in self._wires:
            self._wires[name] = self._labeller.wire(name, len(self._boxes))
            maker = self._dag.producer.get(name)
            if maker is not None and maker in self._working:
                self._boxes.append(self._beyond(name, [maker]))
            else:
                kind: Kind = "input" if name in self._inputs else "weight"
                self._boxes.append(Box(kind, visible(name, TITLE_LIMIT), name))
        return self._wires[name]

    def _add_sink(self, name: str, box: Box) -> None:
        self._wire_of(name).targets.append(len(self._boxes))
        self._boxes.append(box)

    def _add_loose_ends(self) -> None:
        """Show that a tensor has readers beyond the window: it may be why a rule declined."""
        for node in self._drawn:
            for name in self._dag.writes[node]:
                readers = self._dag.readers.get(name, ())
                if beyond := [reader for reader in readers if reader not in self._drawn]:
                    self._add_sink(name, self._beyond(name, beyond))

    def _beyond(self, tensor: str, nodes: Collection[NodeId]) -> Box:
        first = self._model.nodes[next(iter(nodes))]
        title = counted(len(nodes), "reader") if len(nodes) > 1 else first.op_type
        details = "The graph goes on from here. Click to follow it."
        return Box("beyond", f"… {visible(title, TITLE_LIMIT)}", tensor, details=details)

    def _house_weight_makers(self) -> None:
        dag, box_of = self._dag, self._box_of
        for node in reversed(dag.order):
            if node not in self._working:
                readers = (r for name in dag.writes[node] for r in dag.readers.get(name, ()))
                if (reader := next(filter(box_of.__contains__, readers), None)) is not None:
                    box_of[node] = box_of[reader]
