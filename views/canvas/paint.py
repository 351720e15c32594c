"""An overlay, worked out for one scene: a colour for each box, what to mark, and the legend."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from graphwright.core.model import NodeId
from graphwright.core.units import counted, format_bytes, format_count, format_seconds
from graphwright.views import palette
from graphwright.views.canvas.boxes import LABEL_HEIGHT, Box
from graphwright.views.canvas.layout.place import Layout
from graphwright.views.canvas.overlay import Bands, Categories, Group, Mark, Numbers, Overlay
from graphwright.views.canvas.scene import Scene
from graphwright.views.canvas.strips import CellPaint, bar_heights
from graphwright.views.palette import Color
from graphwright.views.text import visible

_RAMP_STEPS = 32
_GROUP_MARGIN = 6
_NOTE_LIMIT = 24
_LEGEND_LIMIT = 48
_MOST_NOTES = 4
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
    strips: dict[int, list[CellPaint]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """A colour is an index into `colors`, which gives its shades for the two themes."""
        colors: dict[Color, int] = {}

        def index(color: Color) -> int:
            return colors.setdefault(color, len(colors))

        def stroke(of: Stroke) -> dict[str, Any]:
            return {**vars(of), "color": index(of.color)}

        def cell(of: CellPaint) -> dict[str, Any]:
            bars = [(index(color), share) for color, share in of.bars]
            marks = list(map(index, of.marks))
            return {"bars": bars, "marks": marks, "notes": of.notes, "isDimmed": of.is_dimmed}

        return {
            "strips": {box: list(map(cell, strip)) for box, strip in self.strips.items()},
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
    paint.strips = {i: [CellPaint() for _ in box.cells] for i, box in enumerate(boxes) if box.cells}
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
    _finish_strips(paint, scene, overlay)
    return paint


def _cells(paint: Paint, boxes: Sequence[Box]) -> Iterator[tuple[CellPaint, Sequence[NodeId]]]:
    for box, strip in paint.strips.items():
        yield from zip(strip, boxes[box].nodes_by_cell(), strict=True)


def _show_kinds_in_strips(
    paint: Paint, boxes: Sequence[Box], kind_of: Mapping[NodeId, str], colors: Mapping[str, Color]
) -> None:
    for cell, nodes in _cells(paint, boxes):
        counts = cell.show_kinds(nodes, kind_of, colors).most_common(_MOST_NOTES)
        cell.notes = [_counted_as(kind, count) for kind, count in counts]


def _counted_as(label: str, count: int) -> str:
    return f"{visible(label, _LEGEND_LIMIT)}: {counted(count, 'node')}"


def _finish_strips(paint: Paint, scene: Scene, overlay: Overlay) -> None:
    """A mark underlines the cells that it touches. Without colours, groups or marks fill them."""
    if not paint.strips:
        return
    boxes = scene.wiring.boxes
    marked = [(mark, _touched(mark, scene.wiring.producer)) for mark in overlay.marks]
    if overlay.colors is None and overlay.groups:
        group_of = {node: group.label for group in overlay.groups for node in group.nodes}
        colors = {g.label: s.color for g, s in zip(overlay.groups, paint.groups, strict=True)}
        _show_kinds_in_strips(paint, boxes, group_of, colors)
    elif overlay.colors is None and any(members for _, members in marked):
        mark_of = {node: mark.label for mark, members in marked for node in members}
        _show_kinds_in_strips(paint, boxes, mark_of, {m.label: m.color for m in overlay.marks})
        marked = []
    dimmed = set(overlay.dimmed)
    for cell, nodes in _cells(paint, boxes):
        cell.is_dimmed = dimmed.issuperset(nodes)
        for mark, members in marked:
            if count := len(members.intersection(nodes)):
                cell.marks.append(mark.color)
                cell.notes.append(_counted_as(mark.label, count))
        notes = dict.fromkeys(overlay.notes[node] for node in nodes if node in overlay.notes)
        cell.notes += [visible(note, _NOTE_LIMIT) for note in list(notes)[:_MOST_NOTES]]


def _touched(mark: Mark, producer: Mapping[str, NodeId]) -> set[NodeId]:
    """Its nodes, those that its edges lead to, and those that make its tensors."""
    makers = (producer[tensor] for tensor in mark.tensors if tensor in producer)
    return {*mark.nodes, *(reader for _, reader in mark.edges), *makers}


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


def _paint_categories(paint: Paint, boxes: Sequence[Box], categories: Categories) -> None:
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
    _show_kinds_in_strips(paint, boxes, categories.of, colors)
    if paint.is_by_operator:
        for cell, _ in _cells(paint, boxes):
            cell.notes.clear()


def _paint_numbers(paint: Paint, boxes: list[Box], numbers: Numbers) -> None:
    """A folded box shows the sum of its nodes, unless the numbers are plain: then their largest.

    A stack has the colour of its largest copy, since its sum would dwarf all else on the scale.
    """
    combine = max if numbers.unit == "plain" else math.fsum

    def amount_of(nodes: Iterable[NodeId]) -> float | None:
        finite = list(filter(math.isfinite, (numbers.of[n] for n in nodes if n in numbers.of)))
        if not finite or (numbers.log and combine(finite) <= 0):
            return None
        return combine(finite)

    amounts = [list(map(amount_of, box.nodes_by_cell() or [box.nodes])) for box in boxes]
    paint.fills = list(map(_plain_fill, boxes))
    every = [amount for own in amounts for amount in own if amount is not None]
    if not every:
        return
    scale = math.log if numbers.log else float
    least, most = min(every), max(every)
    span = scale(most) - scale(least)
    ramp = [palette.ramp_color(step / _RAMP_STEPS) for step in range(_RAMP_STEPS + 1)]

    def color_of(amount: float) -> Color:
        share = (scale(amount) - scale(least)) / span if span else 0.5
        return ramp[round(share * _RAMP_STEPS)]

    for index, own in enumerate(amounts):
        if known := [amount for amount in own if amount is not None]:
            paint.fills[index] = color_of(max(known))
            if combine(known) or numbers.unit == "plain":
                paint.notes[index] = _amount_text(combine(known), numbers)
    for index, strip in paint.strips.items():
        own = amounts[index]
        for cell, amount, height in zip(strip, own, bar_heights(own), strict=True):
            if amount is not None:
                cell.bars, cell.notes = (
                    [(color_of(amount), height)],
                    [_amount_text(amount, numbers)],
                )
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
        wire = wiring.wires[edge.wire]
        is_carried = not tensors.isdisjoint((wire.tensor, *wire.others))
        if is_carried or (edge.source, edge.target) in pairs:
            stroke.edges.append(index)
            joined.add((edge.source, edge.target))
    stroke.arrows.extend((a, b) for a, b in sorted(pairs - joined) if a != b)
    return stroke
