"""Cuts a long layout into sheets that lie side by side, like the columns of a newspaper."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from operator import add, sub
from typing import NamedTuple

from graphwright.views.canvas.layout.place import Layout

MARGIN = 24
_FAR = 1 << 60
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
    halves = [room // 2 for room in layout.rooms]
    left = min([*lanes, *map(sub, layout.xs, halves)]) - MARGIN
    right = max([*lanes, *map(add, layout.xs, halves)]) + MARGIN
    return Sheet(left, -MARGIN, right - left, layout.row_bottoms[-1] + 2 * MARGIN)


def wrap(layout: Layout, whole: Sheet) -> list[Sheet]:
    """A deep graph becomes columns, and a wide one strips."""
    if whole.height > max(_SHORT, 1.5 * whole.width):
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
    lefts, rights = [_FAR] * len(layout.row_tops), [-_FAR] * len(layout.row_tops)
    for row, x, room in zip(layout.rows, layout.xs, layout.rooms, strict=True):
        if x - room // 2 < lefts[row]:
            lefts[row] = x - room // 2
        if x + room // 2 > rights[row]:
            rights[row] = x + room // 2
    for edge in filter(lambda edge: edge.lane, layout.edges):
        for (first, x), (stop, _) in pairwise([*edge.lane, (layout.rows[edge.target], 0)]):
            for row in range(max(first - 1, edge.shared_rows), stop):
                if x < lefts[row]:
                    lefts[row] = x
                if x > rights[row]:
                    rights[row] = x
    return lefts, rights


def contents(layout: Layout, sheets: Sequence[Sheet]) -> list[tuple[set[int], set[int]]]:
    """The boxes and the edges that reach onto each sheet."""
    found: list[tuple[set[int], set[int]]] = [(set(), set()) for _ in sheets]
    are_strips = sheets[-1].y > 0
    starts = [sheet.left if are_strips else sheet.top for sheet in sheets[1:]]

    def reached(first_row: int, last_row: int, xs: Sequence[int]) -> range:
        low, high = layout.row_tops[first_row], layout.row_bottoms[last_row]
        if are_strips:
            low, high = min(xs), max(xs)
        return range(bisect_left(starts, low), bisect_left(starts, high) + 1)

    for box, (row, x, room) in enumerate(zip(layout.rows, layout.xs, layout.rooms, strict=True)):
        for sheet in reached(row, row, (x - room, x + room)):
            found[sheet][0].add(box)
    for index, edge in enumerate(layout.edges):
        first = edge.shared_rows or layout.rows[edge.source]
        for sheet in reached(first, layout.rows[edge.target], edge.xs):
            found[sheet][1].add(index)
    return found


def extent(sheets: Sequence[Sheet]) -> tuple[int, int]:
    """The width and the height of the overview."""
    return max(s.x + s.width for s in sheets), max(s.y + s.height for s in sheets)
