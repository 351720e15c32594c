"""Both graphs side by side, with one selection between them."""

from collections.abc import Iterable, Mapping
from functools import partial

import streamlit as st

from graphwright.analysis.diff import Difference
from graphwright.analysis.layerwise.result import LayerComparison, LayerError
from graphwright.core.model import NodeId
from graphwright.core.names import shortened
from graphwright.pages.shared.canvas import Twin, facts_at_sizes, graph_canvas, navigation_of
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.text import escape
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.layerwise import Side, main_node
from graphwright.workspace.workspace import Workspace

_OTHER: dict[Side, Side] = {"A": "B", "B": "A"}


class PairedGraphs:
    """The workspace's selection holds nodes of the header's version as they are, so that it carries
    to other pages, and those of the other model as negative numbers."""

    def __init__(
        self,
        space: Workspace,
        pair: Pair,
        difference: Difference | None,
        layers: LayerComparison | None,
    ) -> None:
        self._space = space
        self._layers = layers.layers if layers else ()
        self._versions = {"A": pair.before, "B": pair.after}
        self._home: Side = "B" if pair.after is space.version else "A"
        self._partners = space.cached(_partners, difference, layers)

    def selection_of(self, side: Side, nodes: Iterable[NodeId]) -> list[NodeId]:
        """What the workspace holds for some nodes of one side, and for their partners."""
        own = list(nodes)
        by_side = {side: own, _OTHER[side]: self._across(side, own)}
        return [*by_side[self._home], *(-1 - node for node in by_side[_OTHER[self._home]])]

    def select(self, side: Side, nodes: Iterable[NodeId]) -> None:
        self._space.select(self.selection_of(side, nodes))

    def selected(self, side: Side) -> list[NodeId]:
        at_home = [node for node in self._space.selection if node >= 0]
        away = [-1 - node for node in self._space.selection if node < 0]
        nodes = at_home if side == self._home else away or self._across(self._home, at_home)
        return [node for node in nodes if node in self._versions[side].model.nodes]

    def selected_layer(self) -> LayerError | None:
        """The one whose work a selected node does, or else one that it is part of."""
        in_a, in_b = set(self.selected("A")), set(self.selected("B"))
        leading = [each for each in self._layers if each.node.id in in_b]
        holding = (e for e in self._layers if in_b & {*e.nodes_b} or in_a & {*e.nodes_a})
        return max(leading, key=lambda layer: layer.differs, default=None) or next(holding, None)

    def _across(self, side: Side, nodes: Iterable[NodeId]) -> list[NodeId]:
        return [self._partners[side][node] for node in nodes if node in self._partners[side]]

    def draw(self, side: Side, overlay: Overlay | None, aside: str = "") -> None:
        version = self._versions[side]
        st.markdown(f"**{side}**&ensp;{escape(shortened(version.name, 40))}{escape(aside)}")
        graph_canvas(
            version.model,
            key=_key(side),
            overlay=overlay,
            selected=self.selected(side),
            facts=facts_at_sizes(self._space, version.model),
            on_select=lambda chosen: self.select(side, chosen.nodes),
            navigation=navigation_of(self._space, _key(side)),
            twin=Twin(_key(_OTHER[side]), self._partners[side], partial(self._fold_like, side)),
        )

    def _fold_like(self, side: Side) -> None:
        leader, follower = (navigation_of(self._space, _key(s)) for s in (side, _OTHER[side]))
        nodes = self._across(side, leader.open_nodes(self._versions[side].model))
        follower.imitate(leader, self._versions[_OTHER[side]].model, nodes)


def _key(side: Side) -> str:
    return f"compare-canvas-{side}"


def _partners(
    difference: Difference | None, layers: LayerComparison | None
) -> Mapping[Side, Mapping[NodeId, NodeId]]:
    """For each side, from its nodes to the other's. Values pair better than structure does."""
    in_b = dict(difference.pairs if difference else {})
    in_a = {theirs: ours for ours, theirs in in_b.items()}
    for layer in reversed(layers.layers if layers else ()):
        in_b.update(dict.fromkeys(layer.nodes_a, main_node(layer, "B")))
        in_a.update(dict.fromkeys(layer.nodes_b, main_node(layer, "A")))
    return {"A": in_b, "B": in_a}
