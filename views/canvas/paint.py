"""An overlay, worked out for one scene: a colour for each box, what to mark, and the legend."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from graphwright.core.model import NodeId
from graphwright.core.units import format_bytes, format_count
from graphwright.views import palette
from graphwright.views.amounts import format_seconds
from graphwright.views.canvas.boxes import LABEL_HEIGHT, Box
from graphwright.views.canvas.layout.place import Layout
from graphwright.views.canvas.overlay import Bands, Categories, Group, Mark, Numbers, Overlay
from graphwright.views.canvas.scene import Scene
from graphwright.views.palette import Color
from graphwright.views.text import visible

_RAMP_STEPS = 32
_GROUP_MARGIN = 6
_NOTE_LIMIT = 24
_LEGEND_LIMIT = 48
_THEME = {
    "background": palette.BACKGROUND,
    "surface": palette.SURFACE,
    "border": palette.BORDER,
    "text": palette.TEXT,
    "muted": palette.MUTED,
    "edge": palette.EDGE,
    "faintEdge": palette.FAINT_EDGE,
    "band": palette.BAND,
    "accent": palette.ACCENT,
    "found": palette.ORANGE,
}


@dataclass(frozen=True)
class Stroke:
    """A group or a mark, in terms of the scene's boxes and edges."""

    label: str
    color: Color
    boxes: list[int]
    edges: list[int] = field(default_factory=list)
    arrows: list[tuple[int, int]] = field(default_factory=list)
    """Between boxes that no wire joins."""
    patches: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Left, top, right and bottom of rectangles. With the edges, they make up a group's area."""


@dataclass
class Paint:
    title: str = ""
    fills: list[Color] = field(default_factory=list)
    notes: dict[int, str] = field(default_factory=dict)
    dimmed: list[int] = field(default_factory=list)
    groups: list[Stroke] = field(default_factory=list)
    marks: list[Stroke] = field(default_factory=list)
    bands: Bands | None = None
    kinds: dict[str, Color] = field(default_factory=dict)
    """The legend's colours; or else `ramp` names the two ends of a scale."""
    ramp: tuple[str, str] | None = None
    is_by_operator: bool = False

    def to_json(self) -> dict[str, Any]:
        """A colour is an index into `colors`, which gives its shades for the two themes."""
        colors: dict[Color, int] = {}

        def index(color: Color) -> int:
            return colors.setdefault(color, len(colors))

        def stroke(of: Stroke) -> dict[str, Any]:
            return {**vars(of), "color": index(of.color)}

        return {
            "title": self.title,
            "isByOperator": self.is_by_operator,
            "fills": list(map(index, self.fills)),
            "notes": self.notes,
            "dimmed": self.dimmed,
            "groups": list(map(stroke, self.groups)),
            "marks": list(map(stroke, self.marks)),
            "bands": self.bands and {**vars(self.bands), "notes": dict(self.bands.notes)},
            "kinds": [(label, index(color)) for label, color in self.kinds.items()],
            "ramp": self.ramp and {"ends": self.ramp, "colors": list(map(index, palette.RAMP))},
            "theme": {name: index(color) for name, color in _THEME.items()},
            "colors": [[_shades(color, dark) for dark in (False, True)] for color in colors],
        }


def _shades(color: Color, dark: bool) -> dict[str, str]:
    fill = color.on(dark)
    return {"fill": fill, "ink": palette.text_on(fill), "tint": palette.tint(color).on(dark)}


def paint_scene(scene: Scene, overlay: Overlay | None = None) -> Paint:
    overlay = overlay or Overlay()
    boxes, box_of = scene.wiring.boxes, scene.wiring.box_of
    paint = Paint(visible(overlay.title, _LEGEND_LIMIT), bands=overlay.bands)
    paint.is_by_operator = overlay.colors is None
    if isinstance(overlay.colors, Numbers):
        _paint_numbers(paint, boxes, overlay.colors)
    else:
        _paint_categories(paint, boxes, overlay.colors or _by_operator(scene))
    for node, note in overlay.notes.items():
        if node in box_of and boxes[box_of[node]].nodes == (node,):
            paint.notes[box_of[node]] = visible(note, _NOTE_LIMIT)
    if dimmed := set(overlay.dimmed):
        paint.dimmed = [i for i, b in enumerate(boxes) if b.nodes and dimmed.issuperset(b.nodes)]
    paint.groups = _outlines(scene, overlay.groups)
    paint.marks = [_marked(scene, mark) for mark in overlay.marks]
    return paint


def _by_operator(scene: Scene) -> Categories:
    ops = {node: box.op for box in scene.wiring.boxes for node in box.nodes}
    if scene.is_plain and all(palette.category_of(op) == "Other" for op in ops.values()):
        return Categories(ops)
    kinds = {node: palette.category_of(op) for node, op in ops.items()}
    used = set(kinds.values())
    return Categories(kinds, {k: c for k, c in palette.CATEGORY_COLORS.items() if k in used})


def _plain_fill(box: Box) -> Color:
    if box.kind in ("input", "output"):
        return palette.TEXT
    return palette.BACKGROUND if box.kind == "beyond" else palette.GREY


def _paint_categories(paint: Paint, boxes: Iterable[Box], categories: Categories) -> None:
    colors = dict(categories.colors)
    free = cycle(
        [color for color in palette.SERIES if color not in colors.values()] or palette.SERIES
    )
    for kind in dict.fromkeys(categories.of.values()):
        if kind not in colors:
            colors[kind] = next(free)
    for box in boxes:
        kinds = [categories.of[node] for node in box.nodes if node in categories.of]
        if len(kinds) > 1:
            kinds = [Counter(kinds).most_common(1)[0][0]]
        paint.fills.append(colors[kinds[0]] if kinds else _plain_fill(box))
    paint.kinds = {visible(kind, _LEGEND_LIMIT): color for kind, color in colors.items()}


def _paint_numbers(paint: Paint, boxes: list[Box], numbers: Numbers) -> None:
    """A folded box shows the sum of its nodes, unless the numbers are plain: then their largest."""
    combine = max if numbers.unit == "plain" else math.fsum
    amounts = {}
    for index, box in enumerate(boxes):
        own = [numbers.of[node] for node in box.nodes if node in numbers.of]
        if finite := list(filter(math.isfinite, own)):
            amounts[index] = combine(finite)
    paint.fills = list(map(_plain_fill, boxes))
    scaled = {i: a for i, a in amounts.items() if a > 0} if numbers.log else amounts
    if not scaled:
        return
    scale = math.log if numbers.log else float
    least, most = min(scaled.values()), max(scaled.values())
    span = scale(most) - scale(least)
    ramp = [palette.ramp_color(step / _RAMP_STEPS) for step in range(_RAMP_STEPS + 1)]
    for index, amount in scaled.items():
        share = (scale(amount) - scale(least)) / span if span else 0.5
        paint.fills[index] = ramp[round(share * _RAMP_STEPS)]
        if amount or numbers.unit == "plain":
            paint.notes[index] = _amount_text(amount, numbers)
    paint.ramp = _amount_text(least, numbers), _amount_text(most, numbers)


def _amount_text(amount: float, numbers: Numbers) -> str:
    if numbers.unit == "plain":
        return f"{amount:,.0f}" if 1000 <= abs(amount) < 1e9 else f"{amount:.3g}"
    formats = {"count": format_count, "bytes": format_bytes, "seconds": format_seconds}
    return formats[numbers.unit](amount)


def _boxes_of(scene: Scene, nodes: Collection[NodeId]) -> list[int]:
    box_of = scene.wiring.box_of
    return sorted({box_of[node] for node in nodes if node in box_of})


def _boxes_within(scene: Scene, nodes: Collection[NodeId]) -> list[int]:
    """A folded scope that only partly belongs to a group must not seem to be in it."""
    members, boxes = set(nodes), scene.wiring.boxes
    return [box for box in _boxes_of(scene, members) if members.issuperset(boxes[box].nodes)]


def _outlines(scene: Scene, groups: Iterable[Group]) -> list[Stroke]:
    strokes = [
        Stroke(
            visible(group.label, _LEGEND_LIMIT),
            group.color or palette.series_color(number),
            _boxes_within(scene, group.nodes),
        )
        for number, group in enumerate(groups)
    ]
    stroke_of = {box: stroke for stroke in strokes for box in stroke.boxes}
    layout = scene.layout
    for box, stroke in stroke_of.items():
        stroke.patches.append(_patch(layout, box))
    for index, edge in enumerate(layout.edges if strokes else ()):
        shared = stroke_of.get(edge.source)
        if shared is None or shared is not stroke_of.get(edge.target):
            continue
        upper, lower = _patch(layout, edge.source), _patch(layout, edge.target)
        is_next = layout.rows[edge.target] == layout.rows[edge.source] + 1
        if is_next and layout.xs[edge.source] == layout.xs[edge.target]:
            left, right = max(upper[0], lower[0]), min(upper[2], lower[2])
            shared.patches.append((left, upper[1], right, lower[3]))
        else:
            shared.edges.append(index)
    return strokes


def _patch(layout: Layout, box: int) -> tuple[int, int, int, int]:
    """Around a box and the labels below it."""
    x, top = layout.xs[box], layout.row_tops[layout.rows[box]]
    half = layout.rooms[box] // 2 + _GROUP_MARGIN
    bottom = min(top + layout.heights[box] + LABEL_HEIGHT, layout.row_bottoms[layout.rows[box]])
    return x - half, top - _GROUP_MARGIN, x + half, bottom + _GROUP_MARGIN - 2


def _marked(scene: Scene, mark: Mark) -> Stroke:
    wiring, tensors = scene.wiring, set(mark.tensors)
    stroke = Stroke(visible(mark.label, _LEGEND_LIMIT), mark.color, _boxes_of(scene, mark.nodes))
    box_of = wiring.box_of
    pairs = {(box_of[a], box_of[b]) for a, b in mark.edges if a in box_of and b in box_of}
    joined = set()
    for index, edge in enumerate(scene.layout.edges if tensors or pairs else ()):
        if (edge.source, edge.target) in pairs or wiring.wires[edge.wire].tensor in tensors:
            stroke.edges.append(index)
            joined.add((edge.source, edge.target))
    stroke.arrows.extend((a, b) for a, b in sorted(pairs - joined) if a != b)
    return stroke
