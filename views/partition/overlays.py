"""What a partition lays over the canvas."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from graphwright.analysis.partition.explain import Explanation
from graphwright.analysis.partition.kinds import FusionKind
from graphwright.analysis.partition.layout import Partitioning
from graphwright.core.model import MAIN, GraphId, NodeId
from graphwright.views import palette
from graphwright.views.canvas.overlay import Categories, Group, Mark, Overlay
from graphwright.views.partition.words import REASONS

_ON_DEVICE = "On the device"
_KINDS = {
    FusionKind.COMPATIBLE: "Can fuse",
    FusionKind.START_ONLY: "Can start a group",
    FusionKind.OPAQUE: "Never fuses",
}
_KIND_COLORS = {
    _KINDS[FusionKind.COMPATIBLE]: palette.SLATE,
    _KINDS[FusionKind.START_ONLY]: palette.SAND,
    _KINDS[FusionKind.OPAQUE]: palette.GREY,
}
_REASON_COLORS = {
    REASONS["operator"]: palette.RED,
    REASONS["opset"]: palette.OLIVE,
    REASONS["type"]: palette.ORANGE,
    REASONS["rank"]: palette.PINK,
    REASONS["length"]: palette.SKY,
    REASONS["attribute"]: palette.WINE,
    REASONS["constant"]: palette.VIOLET,
    REASONS["shape"]: palette.YELLOW,
    REASONS["measured"]: palette.SAND,
    REASONS["removed"]: palette.GREY,
}


def partition_overlay(layouts: Mapping[GraphId, Partitioning]) -> Overlay:
    """Each group has an outline, and a node's colour says what it can be part of."""
    groups = [
        Group(f"{layout.noun.title()} {index}", nodes, palette.series_color(index))
        for layout in layouts.values()
        for index, nodes in enumerate(layout.groups)
    ]
    title = "Fusion groups" if layouts[MAIN].problem else "Where, and why"
    return Overlay(title, node_colors(layouts), groups)


def node_colors(layouts: Mapping[GraphId, Partitioning]) -> Categories:
    kinds: dict[NodeId, str] = {}
    for layout in layouts.values():
        for node in layout.dag.order:
            if layout.problem:
                kinds[node] = _KINDS[layout.problem.kinds[node]]
            else:
                rejection = layout.rejections.get(node)
                kinds[node] = REASONS[rejection.kind] if rejection else _ON_DEVICE
    colors = {**_KIND_COLORS, _ON_DEVICE: palette.SLATE, **_REASON_COLORS}
    used = set(kinds.values())
    return Categories(kinds, {name: color for name, color in colors.items() if name in used})


def with_proof(overlay: Overlay, proof: tuple[NodeId, ...]) -> Overlay:
    mark = Mark("The path that forces these regions", palette.GREEN, edges=list(pairwise(proof)))
    return replace(overlay, marks=[mark] if len(proof) > 1 else [])


def with_explanation(overlay: Overlay, layout: Partitioning, explanation: Explanation) -> Overlay:
    pair = explanation.producer, explanation.reader
    marks = [Mark("The two neighbours", palette.ACCENT, nodes=pair, edges=[pair])]
    if not explanation.path:
        return replace(overlay, marks=marks)
    # Where the path passes from one member of a group to another, the canvas draws dashes.
    stops = [pair[0], *(node for edge in explanation.path for node in edge), pair[1]]
    edges = [(source, target) for source, target in pairwise(stops) if source != target]
    marks.append(Mark("The way round", palette.RED, edges=edges))
    return replace(overlay, marks=marks, dimmed=set(layout.dag.order).difference(stops))
