"""A graph as its architecture: stacks of repeated blocks, and the sections between them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Literal
from weakref import WeakKeyDictionary

from graphwright.analysis.repeats.blocks import Repeats
from graphwright.analysis.repeats.find import repeats_in
from graphwright.analysis.repeats.names import common_scope, nested_scopes
from graphwright.core.dag import Dag
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.views import palette
from graphwright.views.canvas.stacks import CopyId, order_in_stacks

PartPath = tuple[int, ...]
"""Which part of the whole, then which part of that, and so on."""

_SMALL_NODES = 60
"""A graph of no more nodes is easy to read as it is."""
_LEAST_SHARE = 0.25
_SMALL_STACK = 12
_MOST_PARTS = 5
"""So many folded boxes, one below the other, fit a small screen."""
_TINY_SHARE = 0.005
_MANY_PARTS = 60
_MOST_CELLS = 128
_known = WeakKeyDictionary[Model, dict[GraphId, "Part | None"]]()
_dags = WeakKeyDictionary[Model, dict[GraphId, Dag]]()
_repeats = WeakKeyDictionary[Model, dict[GraphId, Repeats]]()


@dataclass(frozen=True, eq=False)
class Part:
    """Nodes that can be drawn as one box. The parts of a stack are its copies."""

    kind: Literal["stack", "copy", "section"]
    title: str
    nodes: tuple[NodeId, ...]
    """Those of a stack come copy by copy."""
    scope: str = ""
    """The exporter's name for it."""
    parts: tuple["Part", ...] = ()
    copies: int = 0
    """How many copies it stands for. The parts of a very long stack are shorter stacks."""

    @property
    def name(self) -> str:
        """What tells it from the parts beside it."""
        if self.kind == "stack":
            return f"{self.parts[0].name} to {self.parts[-1].name}"
        return self.scope or self.title

    def along(self, path: PartPath) -> Iterator[tuple["Part", int]]:
        """Each part that a path leads through, and the number of the next, as far as they exist."""
        part = self
        for number in path:
            if not 0 <= number < len(part.parts):
                return
            yield part, number
            part = part.parts[number]

    def path_to(self, nodes: Sequence[NodeId]) -> PartPath:
        """To the innermost part that holds all the nodes, and others too."""
        part, path, wanted = self, PartPath(), set(nodes)
        while len(numbers := set(map(part._number_of.get, wanted))) == 1:
            number = numbers.pop()
            if number is None or len(part.parts[number].nodes) == len(wanted):
                break
            part, path = part.parts[number], (*path, number)
        return path

    @cached_property
    def turn_of(self) -> dict[NodeId, int]:
        """For each node, the number of its section or outermost copy, in running order."""
        turns: dict[NodeId, int] = {}
        pending = [self]
        while pending:
            part = pending.pop()
            if part.parts and part.kind != "copy":
                pending += reversed(part.parts)
            else:
                turns.update(dict.fromkeys(part.nodes, len(turns)))
        return turns

    @cached_property
    def _number_of(self) -> dict[NodeId, int]:
        return {node: number for number, part in enumerate(self.parts) for node in part.nodes}


def dag_of(model: Model, graph: GraphId) -> Dag:
    """One for the architecture and all views of a graph, since it remembers its edges."""
    known = _dags.setdefault(model, {})
    if graph not in known:
        known[graph] = Dag.of(model, graph)
    return known[graph]


def repeats_of(model: Model, graph: GraphId) -> Repeats:
    """Searched for once, whether the canvas or a page asks first."""
    known = _repeats.setdefault(model, {})
    if graph not in known:
        known[graph] = repeats_in(model, dag_of(model, graph))
    return known[graph]


def architecture_of(model: Model, graph: GraphId) -> Part | None:
    """None for a graph that is small, or in which little repeats. Worked out once for a model."""
    known = _known.setdefault(model, {})
    if graph not in known:
        known[graph] = _divide(model, graph)
    return known[graph]


def carry_architecture(
    before: Model, after: Model, homes: Mapping[NodeId, NodeId] | None = None
) -> None:
    """Have a changed model drawn in the parts of the one that it was made from, with no search.

    `homes` gives, for a new node, the one in whose place it stands. Others join a neighbour.
    """
    known = _known.setdefault(after, {})
    if MAIN in known:
        return
    whole = architecture_of(before, MAIN)
    if whole is None:
        known[MAIN] = None
        return
    nodes = [node.id for node in after.graph.nodes if after.computes(node)]
    turn, homes = whole.turn_of, homes or {}
    home = {node: homes.get(node, node) for node in nodes if homes.get(node, node) in turn}
    above = dag_of(after, MAIN).predecessors
    for node in reversed(nodes):
        # What an earlier part has come to share moves there, or the parts would form a cycle.
        for source in above[node] if node in home else ():
            if source not in home or turn[home[source]] > turn[home[node]]:
                home[source] = home[node]
    for node in nodes:
        if node not in home and (placed := [home[n] for n in above[node] if n in home]):
            home[node] = max(placed, key=turn.__getitem__)
    heirs = defaultdict[NodeId, list[NodeId]](list)
    for node in filter(home.__contains__, nodes):
        heirs[home[node]].append(node)
    known[MAIN] = replace(_inherited(whole, heirs), nodes=tuple(nodes))


def _inherited(part: Part, heirs: Mapping[NodeId, Sequence[NodeId]]) -> Part:
    nodes = tuple(heir for node in part.nodes if node in heirs for heir in heirs[node])
    inner = (_inherited(each, heirs) for each in part.parts)
    parts = tuple(each for each in inner if each.nodes)
    copies = sum(each.copies for each in parts) if part.kind == "stack" else part.copies
    return Part(part.kind, part.title, nodes, part.scope, parts, copies)


def _divide(model: Model, graph: GraphId) -> Part | None:
    nodes = [node.id for node in model.graphs[graph].nodes if model.computes(node)]
    if len(nodes) <= _SMALL_NODES:
        return None
    repeats = repeats_of(model, graph)
    outer = (block for block in repeats.blocks if block.within is None)
    if sum(len(copy) for block in outer for copy in block.wholes) < _LEAST_SHARE * len(nodes):
        return None
    return _Divider(model, dag_of(model, graph), repeats).whole(nodes)


class _Divider:
    def __init__(self, model: Model, dag: Dag, repeats: Repeats) -> None:
        self._model, self._dag, self._blocks = model, dag, repeats.blocks
        self._members: dict[CopyId, list[NodeId]] = {}
        self._within = defaultdict[CopyId | None, dict[CopyId, Sequence[NodeId]]](dict)
        """The copies that lie in a copy, or in none."""
        for index, block in enumerate(repeats.blocks):
            for number, copy in enumerate(block.wholes):
                host = None
                if block.within is not None:
                    host = next(
                        p[:2] for p in repeats.places_of(copy[0]) if p.block == block.within
                    )
                self._within[host][index, number] = self._members[index, number] = list(copy)

    def whole(self, nodes: Sequence[NodeId]) -> Part:
        self._add_weight_makers(nodes)
        sections, stacks = order_in_stacks(self._dag.predecessors, nodes, self._within[None])
        built = [self._stack(stack) for stack in stacks]
        parts = []
        for number, section in enumerate(sections):
            if section:
                parts.append(self._section(section, built, number))
            parts += built[number : number + 1]
        return Part("section", self._model.name, tuple(nodes), parts=self._grouped(parts))

    def _add_weight_makers(self, nodes: Sequence[NodeId]) -> None:
        """A node that prepares a weight for one copy is drawn with it, as the weight would be."""
        dag, variable = self._dag, self._dag.variable
        owner = {node: copy for copy, members in self._within[None].items() for node in members}
        for node in reversed(nodes):
            if node not in owner and variable.isdisjoint(dag.reads[node]):
                readers = {owner.get(r) for t in dag.writes[node] for r in dag.readers.get(t, ())}
                if len(readers) == 1 and (copy := readers.pop()):
                    owner[node] = copy
                    self._members[copy].append(node)

    def _scope(self, nodes: Sequence[NodeId]) -> str:
        return common_scope(map(self._model.nodes.__getitem__, nodes))

    def _stack(self, copies: Sequence[CopyId]) -> Part:
        labels = Counter(self._blocks[block].label for block, _ in copies)
        label = labels.most_common(1)[0][0]
        parts = [self._copy(copy, f"{label} {n}") for n, copy in enumerate(copies, start=1)]
        if len(parts) == 1:
            return parts[0]
        while len(parts) > _MOST_CELLS:
            size = min(_MOST_CELLS, -(-len(parts) // _MOST_CELLS))
            parts = [stack_of(label, parts[n : n + size]) for n in range(0, len(parts), size)]
        stack = stack_of(label, parts)
        return replace(stack, scope=self._scope(stack.nodes))

    def _copy(self, copy: CopyId, numbered: str) -> Part:
        nodes, name = tuple(self._members[copy]), self._blocks[copy[0]].names[copy[1]]
        inner: list[Part] = []
        if copy in self._within:
            in_order = sorted(nodes, key=self._dag.position.__getitem__)
            _, stacks = order_in_stacks(self._dag.predecessors, in_order, self._within[copy])
            inner = [self._stack(stack) for stack in stacks if len(stack) > 1]
        worth_folding = tuple(part for part in inner if len(part.nodes) > _SMALL_STACK)
        return Part("copy", _ending(name) or numbered, nodes, name, worth_folding, 1)

    def _section(self, nodes: Sequence[NodeId], stacks: Sequence[Part], before: int) -> Part:
        """It is named after its role, or its scope if no block lies there, or its operators."""
        scope = self._scope(nodes)
        neighbours = stacks[max(0, before - 1) : before + 1]
        own = [self._model.nodes[node] for node in nodes]
        tables = (self._model.constants.get(node.input(0)) for node in own if node.op == "Gather")
        ops = list(dict.fromkeys(node.op_type for node in own))
        if before == len(stacks) and palette.category_of(palette.most_telling(ops)) == "Layer":
            title = "head"
        elif scope and not any(f"{part.scope}/".startswith(f"{scope}/") for part in neighbours):
            title = _ending(scope)
        elif any(table and table.rank == 2 for table in tables):
            title = "embedding"
        elif not before and "Conv" in ops:
            title = "stem"
        else:
            title = ", ".join(ops) if len(ops) <= 2 else f"{palette.most_telling(ops)} …"
        return Part("section", title, tuple(nodes), scope)

    def _grouped(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        """Join neighbours until few are left: tiny parts first, then by scope, then by size."""
        if len(parts) <= _MOST_PARTS:
            return tuple(parts)
        if len(parts) > _MANY_PARTS:
            runs = groupby(enumerate(parts), lambda pair: pair[0] * _MOST_PARTS // len(parts))
            return tuple(self._group([part for _, part in run]) for _, run in runs)
        scopes = [set(nested_scopes(part.scope)) for part in parts]
        kinship = [len(one & other) for one, other in pairwise(scopes)]
        groups, last_joined = [[part] for part in parts], max(kinship)
        # Once parts of a scope are being joined, all the others of that depth are too.
        while len(groups) > _MOST_PARTS or min(kinship) < max(kinship) == last_joined:
            sizes = [sum(map(_size, group)) for group in groups]
            costs = [
                (min(pair) > _TINY_SHARE * sum(sizes), -shared, sum(pair))
                for pair, shared in zip(pairwise(sizes), kinship, strict=True)
            ]
            at = costs.index(min(costs))
            groups[at : at + 2] = [groups[at] + groups[at + 1]]
            last_joined = kinship.pop(at)
        return tuple(map(self._group, groups))

    def _group(self, parts: Sequence[Part]) -> Part:
        if len(parts) == 1:
            return parts[0]
        nodes = tuple(node for part in parts for node in part.nodes)
        scope = self._scope(nodes)
        title = _ending(scope) or f"{max(parts, key=_size).title.removesuffix(' …')} …"
        return Part("section", title, nodes, scope, self._grouped(parts))


def stack_of(label: str, parts: Sequence[Part]) -> Part:
    nodes = tuple(node for part in parts for node in part.nodes)
    return Part("stack", label, nodes, "", tuple(parts), sum(part.copies for part in parts))


def _size(part: Part) -> int:
    return len(part.nodes)


def _ending(scope: str) -> str:
    """The last part of a scope's name; or the last two, if the last is only a number."""
    outer, _, last = scope.rpartition("/")
    return f"{outer.rpartition('/')[2]}/{last}" if outer and last.isdigit() else last


def folded_parts(whole: Part, path: PartPath) -> Iterator[tuple[Part, PartPath, int]]:
    """What stays folded while the parts along a path are open, each with the path to it.

    An open stack leaves a shorter stack on either side of its open copy. The number is that of
    the first copy that such a stack holds.
    """
    part, here = whole, PartPath()
    for outer, opened in whole.along(path):
        if outer.kind == "stack":
            for start, stop in ((0, opened), (opened + 1, len(outer.parts))):
                if start < stop:
                    yield stack_of(outer.title, outer.parts[start:stop]), here, start
        else:
            yield from ((p, (*here, n), 0) for n, p in enumerate(outer.parts) if n != opened)
        part, here = outer.parts[opened], (*here, opened)
    if part.kind == "stack":
        yield part, here, 0
    else:
        yield from ((inner, (*here, number), 0) for number, inner in enumerate(part.parts))
