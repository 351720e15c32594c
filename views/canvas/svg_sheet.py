"""Draws what lies on one sheet, in the same shapes as web/render.js."""

from collections import Counter
from collections.abc import Iterable, Iterator

from graphwright.views import palette
from graphwright.views.canvas.boxes import (
    HEADER_HEIGHT,
    LABEL_HEIGHT,
    LINE_HEIGHT,
    PADDING,
    SMALL_SIZE,
    STRIP_HEIGHT,
    TITLE_SIZE,
    text_width,
)
from graphwright.views.canvas.layout.place import Edge
from graphwright.views.canvas.layout.sheets import Sheet
from graphwright.views.canvas.overlay import Bands
from graphwright.views.canvas.paint import Paint, Stroke
from graphwright.views.canvas.scene import Scene
from graphwright.views.canvas.svg_shapes import path, rectangle, solid, tag, tag_width, text, titled
from graphwright.views.palette import Color

_ARROW = 6
_STUB = 9
_FAR = 480
_CORNER = 40
_TRACKS = 5
_GROUP_TUBE = 7


class SheetArtist:
    def __init__(self, scene: Scene, paint: Paint, sheet: Sheet, dark: bool) -> None:
        self._boxes, self._wires = scene.wiring.boxes, scene.wiring.wires
        self._layout, self._paint, self._sheet, self._dark = scene.layout, paint, sheet, dark
        self._dimmed = set(paint.dimmed)
        self._tints = {b: palette.tint(group.color) for group in paint.groups for b in group.boxes}

    def draw(self, boxes: set[int], edges: set[int]) -> Iterator[str]:
        """Given the indices of what reaches onto the sheet."""
        paint = self._paint
        if paint.bands:
            yield from self._bands(paint.bands)
        for group in paint.groups:
            if not boxes.isdisjoint(group.boxes):
                yield from self._outline(group)
        own = [self._layout.edges[index] for index in sorted(edges)]
        for edge in sorted(own, key=self._is_faint, reverse=True):
            color, width = (palette.FAINT_EDGE, 1) if self._is_faint(edge) else (palette.EDGE, 1.25)
            yield self._edge(edge, color, width, edge.shared_rows)
        yield from self._marks(boxes)
        for box in sorted(boxes):
            yield titled(self._boxes[box].name, self._box(box), faded=box in self._dimmed)
        yield from self._wire_labels(boxes)
        yield from self._tags(boxes)

    def _on(self, color: Color) -> str:
        return color.on(self._dark)

    def _frame(self, box: int) -> tuple[float, int, int, int]:
        """Left, top, width and height."""
        layout, width = self._layout, self._layout.widths[box]
        top = layout.row_tops[layout.rows[box]]
        return layout.xs[box] - width / 2, top, width, layout.heights[box]

    def _reaches(self, first_row: int, last_row: int) -> bool:
        top, bottom = self._sheet.top, self._sheet.top + self._sheet.height
        return (
            self._layout.row_bottoms[last_row] >= top and self._layout.row_tops[first_row] <= bottom
        )

    def _passing(self, indices: Iterable[int]) -> list[Edge]:
        rows, edges = self._layout.rows, map(self._layout.edges.__getitem__, indices)
        return [edge for edge in edges if self._reaches(rows[edge.source], rows[edge.target])]

    def _is_faint(self, edge: Edge) -> bool:
        ends = (edge.source, edge.target)
        return self._wires[edge.wire].is_light or not self._dimmed.isdisjoint(ends)

    def _ground(self, row: int) -> Color:
        bands = self._paint.bands
        if bands and bands.selected and bands.selected[0] <= row <= bands.selected[1]:
            return palette.tint(palette.ACCENT)
        return palette.BAND if bands and row % 2 else palette.BACKGROUND

    def _bands(self, bands: Bands) -> Iterator[str]:
        tops, bottoms, sheet = self._layout.row_tops, self._layout.row_bottoms, self._sheet
        borders = [(a + b) / 2 for a, b in zip([-24, *bottoms], tops, strict=False)]
        borders += [bottom + 12 for bottom in bottoms[-1:]]
        for row in range(len(tops)):
            if self._reaches(row, row):
                height = borders[row + 1] - borders[row]
                ground = self._on(self._ground(row))
                yield rectangle(sheet.left, borders[row], sheet.width, height, ground)
                words = f"{row} {bands.notes.get(row, '')}"
                yield text(words, sheet.left + 3, borders[row] + 7, self._on(palette.MUTED))
        if bands.cut is not None and 0 <= bands.cut < len(tops):
            line = self._on(palette.ORANGE)
            yield rectangle(sheet.left, borders[bands.cut + 1] - 1, sheet.width, 2, line)

    def _ring(self, box: int, margin: float, color: Color) -> str:
        left, top, width, height = self._frame(box)
        frame = (left - margin, top - margin, width + 2 * margin, height + 2 * margin)
        radius = self._radius(box) + margin
        return rectangle(*frame, "none", radius=radius, stroke=self._on(color), stroke_width=2.5)

    def _radius(self, box: int) -> float:
        return 5 if self._boxes[box].nodes else HEADER_HEIGHT / 2

    def _outline(self, group: Stroke) -> Iterator[str]:
        """Outlines a union of shapes: all of them large in the line's colour, then smaller."""
        routes = "".join(map(self._route, self._passing(group.edges)))
        for color, extra in ((self._on(group.color), 1), (self._on(palette.tint(group.color)), 0)):
            if routes:
                yield path(routes, color, _GROUP_TUBE + 2 * extra)
            for left, top, right, bottom in group.patches:
                size = right - left + 2 * extra, bottom - top + 2 * extra
                yield rectangle(left - extra, top - extra, *size, color, radius=8 + extra)

    def _route(self, edge: Edge, from_row: int = 0) -> str:
        layout = self._layout
        first, last = layout.rows[edge.source], layout.rows[edge.target]
        x, arrives = edge.start_x, layout.row_tops[last] - _ARROW + 1
        route = f"M{x} {layout.row_tops[first] + layout.heights[edge.source]}"
        if last > first + 1 and not edge.lane:
            return f"{route}V{layout.row_bottoms[first] + _STUB}M{edge.end_x} {arrives}v-{_STUB}"
        if from_row:
            x = [lane_x for row, lane_x in edge.lane if row <= from_row][-1]
            route = f"M{x} {layout.row_bottoms[from_row]}"
        for row, next_x in (bend for bend in edge.lane if bend[0] > from_row):
            route += _bend(x, layout.row_bottoms[row - 1], next_x, layout.row_tops[row], edge.wire)
            x = next_x
        return route + _bend(x, layout.row_bottoms[last - 1], edge.end_x, arrives, edge.wire)

    def _edge(self, edge: Edge, color: Color, width: float, from_row: int = 0) -> str:
        size, tip = _ARROW + width - 1, f"M{edge.end_x} {self._frame(edge.target)[1]}"
        head = solid(f"{tip}l{0.55 * size:.1f} -{size}h-{1.1 * size:.1f}z", self._on(color))
        return path(self._route(edge, from_row), self._on(color), width) + head

    def _marks(self, boxes: set[int]) -> Iterator[str]:
        worn, rows = Counter[int](), self._layout.rows
        for mark in self._paint.marks:
            yield from (self._edge(edge, mark.color, 2.75) for edge in self._passing(mark.edges))
            for source, target in mark.arrows:
                if self._reaches(*sorted((rows[source], rows[target]))):
                    yield self._arrow(source, target, self._on(mark.color))
            for box in filter(boxes.__contains__, mark.boxes):
                worn[box] += 1
                yield self._ring(box, 3.25 * worn[box], mark.color)

    def _arrow(self, source: int, target: int, color: str) -> str:
        """From the side of one box to the side of another."""
        xs, widths = self._layout.xs, self._layout.widths
        side = -1 if xs[target] < xs[source] else 1
        is_clear = abs(xs[target] - xs[source]) > (widths[source] + widths[target]) / 2 + 20
        arrives_at = -side if is_clear else side
        x1, y1 = xs[source] + side * widths[source] // 2, self._frame(source)[1] + 12
        x2, y2 = xs[target] + arrives_at * widths[target] // 2, self._frame(target)[1] + 12
        curve = f"M{x1} {y1}C{x1 + 50 * side} {y1} {x2 + 50 * arrives_at} {y2} {x2} {y2}"
        head = f"M{x2} {y2}l{8 * arrives_at} -4v8z"
        return path(curve, color, 1.75, dashed=True) + solid(head, color)

    def _box(self, index: int) -> str:
        box, color = self._boxes[index], self._paint.fills[index]
        left, top, width, height = self._frame(index)
        fill, parts = self._on(color), []
        if box.is_folded:
            pale = self._on(palette.tint(color))
            for offset in (6, 3):
                card = (left + offset, top - offset / 2, width, height)
                parts.append(rectangle(*card, pale, radius=5, stroke=fill))
        outline = self._on(palette.EDGE) if box.kind == "beyond" else None
        parts.append(
            rectangle(left, top, width, height, fill, radius=self._radius(index), stroke=outline)
        )
        if box.lines:
            body = (left + 1, top + HEADER_HEIGHT, width - 2, height - HEADER_HEIGHT - 1)
            parts.append(rectangle(*body, self._on(palette.SURFACE), radius=4))
            parts.append(rectangle(*body[:3], 5, self._on(palette.SURFACE)))
        ink = self._on(palette.MUTED) if box.kind == "beyond" else palette.text_on(fill)
        start, end, middle = left + PADDING, left + width - PADDING, top + HEADER_HEIGHT / 2
        if box.aside or box.lines:
            parts.append(text(box.title, start, middle, ink, size=TITLE_SIZE, bold=True))
        else:
            x = left + width / 2
            parts.append(
                text(box.title, x, middle, ink, anchor="middle", size=TITLE_SIZE, bold=True)
            )
        if box.aside:
            parts.append(text(box.aside, end, middle, ink, anchor="end"))
        for number, line in enumerate(box.lines):
            middle = top + HEADER_HEIGHT + 2 + (number + 0.5) * LINE_HEIGHT
            parts.append(text(line.label, start, middle, self._on(palette.MUTED)))
            parts.append(text(line.value, end, middle, self._on(palette.TEXT), anchor="end"))
        if box.cells:
            parts += self._strip(index)
        return "".join(parts)

    def _strip(self, box: int) -> Iterator[str]:
        left, top, width, height = self._frame(box)
        cells, strip = self._boxes[box].cells, self._paint.strips[box]
        pitch = (width - 2 * PADDING) / len(cells)
        across, tall = pitch - min(2, pitch / 4), STRIP_HEIGHT - 8
        for number, (cell, paint) in enumerate(zip(cells, strip, strict=True)):
            x, floor = left + PADDING + number * pitch, top + height - 8
            shapes = [rectangle(x, floor - tall, across, tall, self._on(palette.BAND))]
            y: float = floor
            for color, share in paint.bars:
                y -= share * tall
                shapes.append(rectangle(x, y, across, share * tall, self._on(color)))
            for place, color in enumerate(paint.marks):
                each = across / len(paint.marks)
                shapes.append(rectangle(x + place * each, floor + 1.5, each, 4, self._on(color)))
            words = ", ".join([cell.title, *paint.notes])
            yield titled(words, "".join(shapes), faded=paint.is_dimmed)

    def _wire_labels(self, boxes: set[int]) -> Iterator[str]:
        for wire, x in zip(self._wires, self._layout.label_xs, strict=True):
            if x is not None and wire.source in boxes:
                _, top, _, height = self._frame(wire.source)
                middle = top + height + LABEL_HEIGHT / 2 + 2.5
                width = 0.9 * text_width(wire.label, SMALL_SIZE)
                row = self._layout.rows[wire.source]
                ground = self._on(self._tints.get(wire.source) or self._ground(row))
                patch = rectangle(x - width / 2, middle - 6, width, 12, ground, radius=6)
                words = text(wire.label, x, middle, self._on(palette.MUTED), anchor="middle")
                yield titled(wire.tensor, patch + words, faded=wire.source in self._dimmed)

    def _tags(self, boxes: set[int]) -> Iterator[str]:
        colors = [self._on(color) for color in (palette.TEXT, palette.SURFACE, palette.BORDER)]
        for box, note in self._paint.notes.items():
            if box in boxes:
                left, top, width, _ = self._frame(box)
                yield tag(note, left + max(width / 2 + 8, width - 20), top - 5, *colors)
        for group in self._paint.groups:
            first = group.boxes[0] if group.boxes and group.label else None
            if first is not None and first in boxes and self._boxes[first].kind != "group":
                fill = self._on(group.color)
                left = self._layout.xs[first] - 22 - tag_width(group.label)
                yield tag(
                    group.label, left, self._frame(first)[1] - 10, palette.text_on(fill), fill
                )


def _bend(x1: int, y1: int, x2: int, y2: int, wire: int) -> str:
    """Straight down to y1, and then over to x2 by y2. Far ways of one wire share a level track."""
    if x1 == x2:
        return f"V{y2}"
    if abs(x2 - x1) < _FAR:
        pull = round((y2 - y1) * 0.7)
        return f"V{y1}C{x1} {y1 + pull} {x2} {y2 - pull} {x2} {y2}"
    level = round(y1 + (y2 - y1) * (0.2 + 0.15 * (wire % _TRACKS)))
    corner = _CORNER if x2 > x1 else -_CORNER
    return f"V{y1}Q{x1} {level} {x1 + corner} {level}H{x2 - corner}Q{x2} {level} {x2} {y2}"
