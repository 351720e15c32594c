"""Cuts a long layout into sheets that lie side by side, like the columns of a newspaper."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from graphwright.views.canvas.layout.place import Layout

MARGIN = 24
_ASPECT = 1.9
"""The overview's width over its height, about that of a canvas on a wide screen."""
_SHORT = 1400
"""A layout that is no longer than this is not worth wrapping."""


class Sheet(NamedTuple):
    """A rectangle of the layout, and where its top left corner lies in the overview."""

    left: int
    top: int
    width: int
    height: int
    x: int = 0
    y: int = 0


def whole_sheet(layout: Layout) -> Sheet:
    if not layout.rows:
        return Sheet(0, 0, 2 * MARGIN, 2 * MARGIN)
    lanes = [x for edge in layout.edges for _, x in edge.lane]
    halves = list(zip(layout.xs, layout.rooms, strict=True))
    left = min(lanes + [x - room // 2 for x, room in halves]) - MARGIN
    right = max(lanes + [x + room // 2 for x, room in halves]) + MARGIN
    return Sheet(left, -MARGIN, right - left, layout.row_bottoms[-1] + 2 * MARGIN)


def wrap(layout: Layout, whole: Sheet) -> list[Sheet]:
    """A deep graph becomes columns, and a wide one strips."""
    if whole.height > max(_SHORT, whole.width):
        return _columns(layout, whole)
    count = round(sqrt(whole.width / whole.height / _ASPECT))
    if whole.width <= 2 * _SHORT or count < 2:
        return [whole]
    width = -(-whole.width // count)
    return [
        Sheet(
            whole.left + n * width, whole.top, width, whole.height, 0, n * (whole.height + MARGIN)
        )
        for n in range(count)
    ]


def _columns(layout: Layout, whole: Sheet) -> list[Sheet]:
    lefts, rights = _row_extents(layout)

    def cut(count: int) -> list[Sheet]:
        wanted = (whole.height * n // count for n in range(count))
        starts = sorted({bisect_left(layout.row_tops, y) for y in wanted} | {len(lefts)})
        sheets, x = [], 0
        for first, end in pairwise(starts):
            left, right = min(lefts[first:end]) - MARGIN, max(rights[first:end]) + MARGIN
            top, bottom = _border(layout, first, whole), _border(layout, end, whole)
            sheets.append(Sheet(left, top, right - left, bottom - top, x, 0))
            x += right - left + MARGIN
        return sheets

    # Columns are narrower than the whole, so the first guess has too few.
    sheets = cut(max(1, round(sqrt(_ASPECT * whole.height / whole.width))))
    mean_width = extent(sheets)[0] / len(sheets)
    return cut(max(1, round(sqrt(_ASPECT * whole.height / mean_width))))


def _border(layout: Layout, row: int, whole: Sheet) -> int:
    """Just above the arrowheads of a row."""
    if row == len(layout.row_tops):
        return whole.top + whole.height
    return layout.row_tops[row] - 14 if row else whole.top


def _row_extents(layout: Layout) -> tuple[list[int], list[int]]:
    """How far each row reaches to the left and to the right, with the lanes that pass it."""
    points: list[list[int]] = [[] for _ in layout.row_tops]
    for row, x, room in zip(layout.rows, layout.xs, layout.rooms, strict=True):
        points[row] += (x - room // 2, x + room // 2)
    # A wire's readers share its lane, so the one that goes furthest speaks for them all.
    by_length = sorted(layout.edges, key=lambda edge: layout.rows[edge.target])
    for edge in {edge.wire: edge for edge in by_length if edge.lane}.values():
        for (first, x), (stop, _) in pairwise([*edge.lane, (layout.rows[edge.target], 0)]):
            for row_points in points[first - 1 : stop]:
                row_points.append(x)
    return [min(row, default=0) for row in points], [max(row, default=0) for row in points]


def extent(sheets: Sequence[Sheet]) -> tuple[int, int]:
    """The width and the height of the overview."""
    return max(s.x + s.width for s in sheets), max(s.y + s.height for s in sheets)
