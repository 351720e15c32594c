"""A scene and its paint as SVG. It has no ids and no scripts, so several can share a page."""

from collections.abc import Iterator, Sequence
from html import escape

from graphwright.views import palette
from graphwright.views.canvas.boxes import SMALL_SIZE, text_width
from graphwright.views.canvas.layout.sheets import MARGIN, Sheet, contents, extent
from graphwright.views.canvas.paint import Paint
from graphwright.views.canvas.scene import Scene
from graphwright.views.canvas.svg_shapes import FONT, path, rectangle, text
from graphwright.views.canvas.svg_sheet import SheetArtist

_LEGEND_LINE = 20
_LEAST_WIDTH = 320
_MOST_ENTRIES = 24
_SWATCH = 14


def draw_svg(scene: Scene, paint: Paint, sheets: Sequence[Sheet], dark: bool) -> str:
    content_width, height = extent(sheets)
    width = max(content_width, _LEAST_WIDTH)
    legend, legend_height = _legend(scene, paint, width, dark)
    height += legend_height
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="{SMALL_SIZE}" role="img">',
        f"<title>{escape(scene.trail[-1][1])}</title>",
        rectangle(0, 0, width, height, palette.BACKGROUND.on(dark)),
        *legend,
    ]
    for sheet, (boxes, edges) in zip(sheets, contents(scene.layout, sheets), strict=True):
        # An inner picture clips what lies outside it.
        x, y = sheet.x + (width - content_width) // 2, sheet.y + legend_height
        parts.append(
            f'<svg x="{x}" y="{y}" width="{sheet.width}" height="{sheet.height}" '
            f'viewBox="{sheet.left} {sheet.top} {sheet.width} {sheet.height}">'
        )
        parts += SheetArtist(scene, paint, sheet, dark).draw(boxes, edges)
        parts.append("</svg>")
        if sheet.x or sheet.y:
            rule = (
                f"M{x - MARGIN // 2} {y}V{height}" if sheet.x else f"M0 {y - MARGIN // 2}H{width}"
            )
            parts.append(path(rule, palette.BORDER.on(dark), 1))
    return "\n".join([*parts, "</svg>\n"])


def _legend(scene: Scene, paint: Paint, width: int, dark: bool) -> tuple[list[str], int]:
    """Entries flow like words along the top of the picture."""
    parts, x, y = [], MARGIN, 6 + _LEGEND_LINE // 2
    for room, drawing in [*_entries(paint, dark), *_key_entries(scene, dark)]:
        if x > MARGIN and x + room > width - MARGIN:
            x, y = MARGIN, y + _LEGEND_LINE
        parts.append(f'<g transform="translate({x} {y})">{drawing}</g>')
        x += room + 14
    return parts, y + _LEGEND_LINE // 2 if parts else 0


def _key_entries(scene: Scene, dark: bool) -> Iterator[tuple[int, str]]:
    for symbol, meaning in scene.key:
        words = f"{symbol} = {meaning}"
        yield text_width(words, SMALL_SIZE), text(words, 0, 0, palette.MUTED.on(dark))


def _entries(paint: Paint, dark: bool) -> Iterator[tuple[int, str]]:
    """Each entry's width, and its drawing."""
    ink = palette.TEXT.on(dark)
    if paint.title:
        yield text_width(paint.title, 11), text(paint.title, 0, 0, ink, size=11, bold=True)
    if paint.ramp:
        least, most = paint.ramp
        start = text_width(least, SMALL_SIZE) + 5
        shades = (palette.ramp_color(step / 19).on(dark) for step in range(20))
        bar = "".join(rectangle(start + 5 * n, -5, 5.5, 10, fill) for n, fill in enumerate(shades))
        ends = text(least, 0, 0, ink) + text(most, start + 106, 0, ink)
        yield start + 106 + text_width(most, SMALL_SIZE), bar + ends
    kinds = [(label, color.on(dark), None) for label, color in paint.kinds.items()]
    marks = [(mark.label, "none", mark.color.on(dark)) for mark in paint.marks if mark.label]
    for label, fill, outline in [*kinds[:_MOST_ENTRIES], *marks[:_MOST_ENTRIES]]:
        swatch = rectangle(0, -5, _SWATCH, 10, fill, radius=3, stroke=outline, stroke_width=2)
        yield _SWATCH + 6 + text_width(label, SMALL_SIZE), swatch + text(label, _SWATCH + 6, 0, ink)
    if (rest := len(kinds) - _MOST_ENTRIES) > 0:
        yield 80, text(f"and {rest:,} more", 0, 0, palette.MUTED.on(dark))
