"""A run of the stepper to take away: SVG frames for slides, or one page that works offline."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from string import Template
from textwrap import wrap

from graphwright.views import html, palette
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.canvas.boxes import text_width
from graphwright.views.canvas.export import to_svg
from graphwright.views.canvas.svg_shapes import FONT, rectangle, text

_MARGIN = 24
_LINE = 20
_SIZE = 13
_CAPTION_LETTERS = 92
_LEAST_WIDTH = 720
_INK, _MUTED = palette.TEXT.light, palette.MUTED.light


def svg_frames(animation: Animation, title: str) -> bytes:
    """A zip file with a picture for each step. All have one size, so that slides do not jump."""
    graphs = list(map(_graph, animation.frames))
    captions = [wrap(animation.sentence(done), _CAPTION_LETTERS) for done in range(len(graphs))]
    tables = [frame.table for frame in animation.frames if frame.table]
    graph_width, graph_height = map(max, zip(*map(_size_of, graphs), strict=True))
    table_width = max((sum(_column_widths(table)) for table in tables), default=0)
    table_height = _LINE * max((len(table.rows) + 2 for table in tables), default=0)
    top = 2 * _MARGIN + _LINE * max(map(len, captions))
    width = max(graph_width + table_width + 3 * _MARGIN, _LEAST_WIDTH)
    height = top + max(graph_height, table_height) + _MARGIN

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for done, frame in enumerate(animation.frames):
            heading = f"{title} · step {done} of {len(animation.steps)}"
            parts = [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                f'viewBox="0 0 {width} {height}" font-family="{FONT}">',
                rectangle(0, 0, width, height, palette.BACKGROUND.light),
                text(heading, _MARGIN, _MARGIN, _MUTED, size=_SIZE, bold=True),
                *(
                    text(line, _MARGIN, _MARGIN + _LINE * number, _INK, size=_SIZE + 1)
                    for number, line in enumerate(captions[done], start=1)
                ),
                f'<g transform="translate({_MARGIN} {top})">{graphs[done]}</g>',
                *(_cells(frame.table, graph_width + 2 * _MARGIN, top) if frame.table else ()),
                "</svg>\n",
            ]
            archive.writestr(f"step-{done:03}.svg", "\n".join(parts))
    return packed.getvalue()


def _graph(frame: Frame) -> str:
    return to_svg(frame.model, frame.named_overlay, focus=frame.focus, fold=0, facts=frame.facts)


def _size_of(svg: str) -> tuple[float, float]:
    width, height = re.findall(r'(?:width|height)="([\d.]+)"', svg[: svg.index(">")])
    return float(width), float(height)


def _column_widths(table: Table) -> list[int]:
    columns = zip(table.headers, *table.rows, strict=True)
    return [max(text_width(str(cell), _SIZE) for cell in column) + _MARGIN for column in columns]


def _cells(table: Table, left: float, top: float) -> Iterator[str]:
    widths = _column_widths(table)
    for number, row in enumerate([table.headers, *table.rows]):
        is_latest = table.is_log and 0 < number == len(table.rows)
        for index, cell in enumerate(row):
            x, y = left + sum(widths[:index]), top + _LINE * (number + 1)
            yield text(str(cell), x, y, _INK if number else _MUTED, size=_SIZE, bold=is_latest)


def offline_page(animation: Animation, title: str) -> str:
    """Plotly is a few megabytes, so it comes along only if the run has a chart."""
    from plotly.offline import get_plotlyjs

    frames = [
        {
            "sentence": animation.sentence(done),
            "graph": _graph(frame),
            "table": frame.table.to_html() if frame.table else "",
            "chart": frame.chart(dark=False).to_json() if frame.chart else None,
        }
        for done, frame in enumerate(animation.frames)
    ]
    page = Template(Path(__file__).with_name("animation.html").read_text(encoding="utf-8"))
    return page.substitute(
        title=html.text(title),
        outcome=html.text(animation.outcome),
        frames=html.script_json(frames),
        plotly=get_plotlyjs() if any(frame.chart for frame in animation.frames) else "",
    )
