"""The few SVG elements that a picture is made of. Every piece of text is escaped here."""

from html import escape
from typing import Literal

from graphwright.views.canvas.boxes import SMALL_SIZE, text_width
from graphwright.views.text import visible

FONT = "Inter, 'Segoe UI', Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif"


def rectangle(
    left: float,
    top: float,
    width: float,
    height: float,
    fill: str,
    *,
    radius: float = 0,
    stroke: str | None = None,
    stroke_width: float = 1,
) -> str:
    corners = f' rx="{radius:g}"' if radius else ""
    outline = f' stroke="{stroke}" stroke-width="{stroke_width:g}"' if stroke else ""
    place = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{fill}"{corners}{outline}/>'


def text(
    words: str,
    x: float,
    middle: float,
    fill: str,
    *,
    anchor: Literal["start", "middle", "end"] = "start",
    size: int = SMALL_SIZE,
    bold: bool = False,
) -> str:
    style = f' text-anchor="{anchor}"' if anchor != "start" else ""
    style += f' font-size="{size}"' if size != SMALL_SIZE else ""
    style += ' font-weight="600"' if bold else ""
    place = f'x="{x:.1f}" y="{middle + 0.36 * size:.1f}"'
    return f'<text {place} fill="{fill}"{style}>{escape(visible(words))}</text>'


def tag(
    words: str, left: float, middle: float, ink: str, ground: str, border: str | None = None
) -> str:
    """Text on a small patch."""
    width = tag_width(words)
    patch = rectangle(left, middle - 7.5, width, 15, ground, radius=7.5, stroke=border)
    return patch + text(words, left + width / 2, middle, ink, anchor="middle")


def tag_width(words: str) -> int:
    return text_width(words, SMALL_SIZE) + 10


def path(steps: str, color: str, width: float, *, dashed: bool = False) -> str:
    dashes = ' stroke-dasharray="5 4"' if dashed else ""
    return f'<path d="{steps}" fill="none" stroke="{color}" stroke-width="{width:g}"{dashes}/>'


def solid(steps: str, color: str) -> str:
    return f'<path d="{steps}" fill="{color}"/>'


def titled(title: str, drawing: str, *, faded: bool = False) -> str:
    """A browser shows the title when the pointer rests on the drawing."""
    opacity = ' opacity="0.25"' if faded else ""
    return f"<g{opacity}><title>{escape(visible(title, 300))}</title>{drawing}</g>"
