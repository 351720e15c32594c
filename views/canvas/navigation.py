"""Where one reader is in a model: which graph they have entered, and what they have folded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.views.canvas.architecture import architecture_of, folded_parts
from graphwright.views.canvas.folding import ARCHITECTURE, Folding
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.canvas.scopes import find_scopes
from graphwright.views.canvas.wiring import View

_LARGE_NODES = 300
_LARGE_PART = 800
"""An open part with more nodes is too slow to lay out at each step."""


@dataclass
class Navigation:
    graph: GraphId = MAIN
    folding: Folding = field(default_factory=Folding)
    folded_groups: set[frozenset[NodeId]] = field(default_factory=set)
    """Known by their nodes, since an overlay's groups come and go."""
    wants_whole: bool = False
    """Whether to draw all of a model that changes at each step."""
    centre: tuple[NodeId, ...] = ()

    def apply(self, change: Mapping[str, Any], overlay: Overlay) -> None:
        """Do what the canvas asks for."""
        groups = [frozenset(group.nodes) for group in overlay.groups]
        match change:
            case {"graph": int(graph)}:
                self._enter(graph)
            case {"path": [*path]} if all(isinstance(number, int) for number in path):
                self.folding = Folding(path=tuple(path))
            case {"level": int(level)}:
                self.folding = Folding(level)
            case {"open": str(scope)}:
                self.folding = self.folding.opening(scope)
            case {"close": str(scope)}:
                self.folding = self.folding.closing(scope)
            case {"allGroups": bool(fold)}:
                self.folded_groups = set(groups if fold else ())
            case {"openGroup": int(node)}:
                self.folded_groups -= {group for group in groups if node in group}
            case {"closeGroup": int(node)}:
                self.folded_groups |= {group for group in groups if node in group}
            case {"whole": bool(whole)}:
                self.wants_whole = whole

    def open_nodes(self, model: Model) -> Sequence[NodeId]:
        """Those of the innermost part that is open."""
        whole = architecture_of(model, self.graph)
        steps = list(whole.along(self.folding.path or ())) if whole else []
        return steps[-1][0].parts[steps[-1][1]].nodes if steps else ()

    def imitate(self, leader: "Navigation", model: Model, nodes: Sequence[NodeId]) -> None:
        """Fold as another canvas does. `nodes` stand for those that are open there."""
        whole, path = architecture_of(model, self.graph), leader.folding.path
        if path is None:
            self.folding = Folding(leader.folding.level)
        else:
            own = whole.path_to([nodes[len(nodes) // 2]]) if whole and nodes else ()
            self.folding = Folding(path=own[: len(path)])

    def _enter(self, graph: GraphId) -> None:
        self.graph = graph
        self.close_parts()

    def show_whole(self) -> None:
        """Back to the main graph, with no part open."""
        self._enter(MAIN)

    def close_parts(self) -> None:
        if self.folding.path:
            self.folding = ARCHITECTURE

    def go_to(self, model: Model, nodes: Sequence[NodeId], tensor: str | None = None) -> None:
        """Enter the graph that holds the nodes, and open the part or the copy that they lie in.

        Whatever else hides a single node is unfolded too.
        """
        present = [model.nodes[node] for node in nodes if node in model.nodes]
        if tensor and not present:
            touching = (
                n for n in model.nodes.values() if tensor in n.outputs or tensor in n.inputs
            )
            present = list(touching)
        if not present:
            return
        self.centre = tuple(node.id for node in present)
        if all(node.graph != self.graph for node in present):
            self._enter(present[0].graph)
        if self.folding.path is not None:
            self._open_part(model, [n.id for n in (present if nodes else present[:1])])
        if len(present) == 1 and nodes:
            (node,) = present
            self.folded_groups = {group for group in self.folded_groups if node.id not in group}
            if self.folding.level or self.folding.closed:
                scopes = find_scopes(model.graphs[node.graph].nodes)[node.id]
                if self.folding.folded_scope(scopes):
                    self.folding = self.folding.opening(*scopes)

    def _open_part(self, model: Model, nodes: Sequence[NodeId]) -> None:
        """Nodes that are in view already, or lie in several parts, leave all as it is."""
        whole = architecture_of(model, self.graph)
        path = whole.path_to(_readers_for_constants(model, nodes)) if whole else ()
        if path != (self.folding.path or ())[: len(path)]:
            self.folding = Folding(path=path)

    def view(self, model: Model, overlay: Overlay, *, stepping: bool = False) -> View:
        if self.graph not in model.graphs:
            self.graph = MAIN
        if overlay.bands:
            return View(self.graph, by_depth=True)
        groups = overlay.groups if self.folded_groups else ()
        labelled = ((group.label, frozenset(group.nodes)) for group in groups)
        folded = tuple(group for group in labelled if group[1] in self.folded_groups)
        folding = replace(self.folding, groups=folded, path=None if folded else self.folding.path)
        if stepping and not self.wants_whole and self.is_large(model, folding):
            return View(self.graph, replace(folding, path=None), around=self.centre)
        return View(self.graph, folding)

    def is_large(self, model: Model, folding: Folding) -> bool:
        """Whether too much is unfolded to be laid out anew at each step."""
        if folding.path is not None and (whole := architecture_of(model, self.graph)):
            hidden = sum(len(part.nodes) for part, _, _ in folded_parts(whole, folding.path))
            return len(whole.nodes) - hidden > _LARGE_PART
        return sum(node.op != "Constant" for node in model.graphs[self.graph].nodes) > _LARGE_NODES


def _readers_for_constants(model: Model, nodes: Sequence[NodeId]) -> list[NodeId]:
    """A Constant node is drawn inside its reader."""
    own = [node for node in nodes if model.nodes[node].op != "Constant"]
    if own:
        return own
    constant = model.nodes[nodes[0]]
    return [n.id for n in model.graphs[constant.graph].nodes if constant.output in n.inputs][:1]
