"""Small pieces of HTML, in which whatever is passed in stays text."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import quote

from graphwright.views.text import visible


def text(value: object) -> str:
    return escape(f"{value:,}" if type(value) is int else visible(str(value), 2000))


def script_json(value: object) -> str:
    """Only a "<" could end a script early, and JSON has another way to write it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def table(rows: Iterable[Sequence[object]], headers: Sequence[str] = (), *, kind: str = "") -> str:
    """`kind` is the table's CSS class."""
    head = f"<thead>{_row('th', headers)}</thead>" if headers else ""
    body = "".join(_row("td", row) for row in rows)
    return f'<table class="{escape(kind)}">{head}<tbody>{body}</tbody></table>'


def swatch(color: str) -> str:
    """The address of a small square of one colour."""
    square = f'<rect x="3" y="3" width="14" height="14" rx="3" fill="{color}"/>'
    picture = f'<svg xmlns="http://www.w3.org/2000/svg" width="20" height="20">{square}</svg>'
    return f"data:image/svg+xml,{quote(picture)}"


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>"
