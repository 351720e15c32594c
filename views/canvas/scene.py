"""One view of a model, laid out. It is sent to the browser once; overlays come separately."""

import secrets
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from graphwright.core.collector import collection_paused
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.shapes.infer import infer_shapes
from graphwright.views.canvas.architecture import Part
from graphwright.views.canvas.boxes import Box
from graphwright.views.canvas.labels import TITLE_LIMIT, Facts
from graphwright.views.canvas.layout.place import Layout, lay_out
from graphwright.views.canvas.layout.sheets import Sheet, whole_sheet, wrap
from graphwright.views.canvas.wiring import View, Wiring, wire_up
from graphwright.views.text import visible

_KEY_LIMIT = 80


@dataclass(frozen=True, eq=False)
class Scene:
    view: View
    wiring: Wiring
    layout: Layout
    whole: Sheet
    sheets: list[Sheet]
    """The overview."""
    trail: list[tuple[GraphId, str]]
    """From the main graph to the one that is shown."""
    elsewhere: list[tuple[NodeId, str, str, int | None]]
    """What a search can find without a box of its own: id, operator and name. A node that is
    drawn as a weight also has the box of its reader."""
    is_plain: bool
    family: str
    """Equal for the versions of one model, in which a node's id means the same."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    def xs_of(self, boxes: Iterable[Box]) -> dict[int, int]:
        """Where another scene's boxes lie in this one, by their index there."""
        box_of, xs = self.wiring.box_of, self.layout.xs
        firsts = ((index, box.nodes[0]) for index, box in enumerate(boxes) if box.nodes)
        return {index: xs[box_of[node]] for index, node in firsts if node in box_of}

    def hidden_since(self, earlier: "Scene") -> dict[str, Any]:
        """What is not drawn is most of a scene's message, and a step changes little of it."""
        changes: dict[str, Any] = {"since": earlier.id, "gone": {}}
        for name, old, new in (
            ("elsewhere", earlier.elsewhere, self.elsewhere),
            ("hidden", earlier.wiring.hidden.items(), self.wiring.hidden.items()),
        ):
            before = set(old)
            changes["gone"][name] = [entry[0] for entry in before.difference(new)]
            changes[name] = [entry for entry in new if entry not in before]
        return changes

    @property
    def key(self) -> list[tuple[str, str]]:
        """Each symbol in the labels, and what it stands for."""
        return [(short, visible(full, _KEY_LIMIT)) for short, full in self.wiring.key.items()]

    def _opened(self) -> list[dict[str, Any]]:
        """The open parts, outermost first. A copy comes with the names of all in its stack."""
        whole, path = self.wiring.architecture, self.view.folding.path or ()
        opened = []
        for depth, (outer, number) in enumerate(whole.along(path) if whole else ()):
            part, is_copy = outer.parts[number], outer.kind == "stack"
            if part.kind != "stack" or is_copy:
                copies = outer.parts if is_copy else ()
                opened.append(
                    {
                        "path": path[: depth + 1],
                        "title": visible(part.title, TITLE_LIMIT),
                        "copies": [visible(_short_name(copy), TITLE_LIMIT) for copy in copies],
                        "nodes": part.nodes,
                    }
                )
        return opened

    def to_json(self) -> dict[str, Any]:
        """Column by column, which is shorter and quicker to read than an object for each box."""
        boxes, wires, layout = self.wiring.boxes, self.wiring.wires, self.layout
        return {
            "id": self.id,
            "family": self.family,
            "trail": self.trail,
            "level": self.view.folding.level,
            "scopeDepth": 0 if self.view.by_depth else self.wiring.scope_depth,
            "isFoldedByHand": bool(self.view.folding.opened or self.view.folding.closed),
            "isArchitecture": self.wiring.architecture is not None,
            "opened": self._opened(),
            "key": self.key,
            "hidden": list(self.wiring.hidden.items()),
            "isPlain": self.is_plain,
            "byDepth": self.view.by_depth,
            "leftOut": self.wiring.left_out,
            "whole": self.whole,
            "sheets": self.sheets,
            "rowTops": layout.row_tops,
            "rowBottoms": layout.row_bottoms,
            "boxes": {
                "kind": _tabled(box.kind for box in boxes),
                "title": _tabled(box.title for box in boxes),
                "aside": _tabled(box.aside for box in boxes),
                "details": _tabled(box.details for box in boxes),
                "scopes": _tabled(box.scopes for box in boxes),
                "path": _tabled(box.path for box in boxes),
                "cells": _tabled(box.cells for box in boxes),
                "name": [box.name for box in boxes],
                "nodes": [box.nodes for box in boxes],
                "tensors": _tabled(box.tensors for box in boxes),
                "lines": [box.lines for box in boxes],
                "row": layout.rows,
                "x": layout.xs,
                "width": layout.widths,
                "height": layout.heights,
            },
            "wires": {
                "tensor": [wire.tensor for wire in wires],
                "source": [wire.source for wire in wires],
                "label": _tabled(wire.label for wire in wires),
                "details": _tabled(wire.details for wire in wires),
                "labelX": layout.label_xs,
                "isLight": [int(wire.is_light) for wire in wires],
            },
            "edges": {
                "wire": [edge.wire for edge in layout.edges],
                "target": [edge.target for edge in layout.edges],
                "startX": [edge.start_x for edge in layout.edges],
                "lane": [edge.lane for edge in layout.edges],
                "sharedRows": [edge.shared_rows for edge in layout.edges],
                "endX": [edge.end_x for edge in layout.edges],
            },
            "elsewhere": self.elsewhere,
        }


def build_scene(
    model: Model, view: View, facts: Facts | None = None, *, like: Scene | None = None
) -> Scene:
    """Without `facts`, the types and shapes on the wires are inferred here.

    `like` is a scene of the model one step ago, whose branches then stay on their sides.
    """
    with collection_paused():
        wiring = wire_up(model, view, infer_shapes(model) if facts is None else facts)
        earlier = like.xs_of(wiring.boxes) if like else {}
        layout = lay_out(wiring.boxes, wiring.wires, by_depth=view.by_depth, earlier_xs=earlier)
        whole = whole_sheet(layout)
        return Scene(
            view,
            wiring,
            layout,
            whole,
            wrap(layout, whole),
            _trail(model, view.graph),
            _elsewhere(model, view, wiring),
            model.is_plain,
            f"{model.name} {hash(model.files[:1])}",
        )


def _short_name(part: Part) -> str:
    return part.name if part.kind == "stack" else part.title


def _tabled(values: Iterable[Hashable]) -> dict[str, list[Any]]:
    """A column of few distinct values, each of which is written once."""
    table: dict[Hashable, int] = {}
    indices = [table.setdefault(value, len(table)) for value in values]
    return {"table": list(table), "indices": indices}


def _trail(model: Model, graph: GraphId) -> list[tuple[GraphId, str]]:
    trail = []
    while owner := model.owners.get(graph):
        name = next(name for name, body in owner.bodies.items() if body == graph)
        trail.append((graph, f"{owner.op_type} · {name}"))
        graph = owner.graph
    if function := model.graphs[graph].function:
        trail.append((graph, function.op))
    trail.append((MAIN, model.name))
    return [(graph, visible(title, TITLE_LIMIT)) for graph, title in reversed(trail)]


def _elsewhere(
    model: Model, view: View, wiring: Wiring
) -> list[tuple[NodeId, str, str, int | None]]:
    """The main graph's search covers the whole model, and a body's covers that body."""
    own = {box.nodes[0] for box in wiring.boxes if box.kind == "node"}
    folded = {node for box in wiring.boxes if box.is_folded for node in box.nodes}
    housed = {node: box for node, box in wiring.box_of.items() if node not in folded}
    nodes = model.nodes.values() if view.graph == MAIN else model.graphs[view.graph].nodes
    return [
        (
            node.id,
            node.op_type,
            node.label,
            housed.get(node.id),
        )
        for node in nodes
        if node.id not in own and (node.op != "Constant" or node.id in wiring.box_of)
    ]
