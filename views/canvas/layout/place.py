"""Turns boxes and wires into pixels."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import sqrt
from operator import add

from graphwright.views.canvas.boxes import LABEL_HEIGHT, SMALL_SIZE, Box, Wire, text_width
from graphwright.views.canvas.layout.chains import Chains, find_chains
from graphwright.views.canvas.layout.columns import Columns, find_columns
from graphwright.views.canvas.layout.order import order_chains
from graphwright.views.canvas.layout.rows import earliest_rows, tidy_rows

_SMALLEST_GAP = 16
_LARGEST_GAP = 64
_PORT_SPACING = 13
_MOST_LABELS = 3
"""A box that makes more tensors than this has no room to write their types below it."""


@dataclass(slots=True)
class Edge:
    """A wire's way to one reader: down from its box, over to its lane, down, over to the reader."""

    wire: int
    source: int
    target: int
    start_x: int
    lane: Sequence[tuple[int, int]]
    """Each row from which the lane has a new x, and that x. There is none between neighbouring
    rows, nor for a wire that is too long to be drawn in full."""
    end_x: int
    shared_rows: int = 0
    """Down to this row, the way is that of an earlier reader too, so it need not be drawn again."""

    @property
    def xs(self) -> list[int]:
        return [self.start_x, *(x for _, x in self.lane), self.end_x]


@dataclass(frozen=True, eq=False)
class Layout:
    rows: list[int]
    xs: list[int]
    """The middle of each box. Its top is that of its row."""
    widths: list[int]
    heights: list[int]
    rooms: list[int]
    """Each box's width together with the labels below it."""
    row_tops: list[int]
    row_bottoms: list[int]
    edges: list[Edge]
    label_xs: list[int | None]
    """For each wire, the middle of its label, if it has one."""


def lay_out(
    boxes: Sequence[Box],
    wires: Sequence[Wire],
    *,
    by_depth: bool = False,
    earlier_xs: Mapping[int, int] | None = None,
) -> Layout:
    """`earlier_xs` says where some of the boxes were in a picture that this one replaces."""
    if not boxes:
        return Layout([], [], [], [], [], [], [], [], [])
    rows = (earliest_rows if by_depth else tidy_rows)(len(boxes), wires)
    widths, heights = map(list, zip(*(box.size for box in boxes), strict=True))
    slots = _slot_widths(len(boxes), wires)
    rooms = list(map(max, widths, slots))
    forks = _wires_of_forks(wires)
    for box, outputs in forks.items():
        slots[box] *= len(outputs) <= _MOST_LABELS
        spacing = slots[box] or _PORT_SPACING
        widths[box] = max(widths[box], spacing * (len(outputs) - 1) + 2 * _PORT_SPACING)
        rooms[box] = max(widths[box], slots[box] * len(outputs))

    chains = find_chains(rows, wires)
    columns = find_columns(chains, *order_chains(chains, earlier_xs or {}), rows, rooms)
    xs = list(map(columns.x_at, chains.of_box, rows))
    ways = _find_ways(wires, rows, xs, chains, columns)
    for box, outputs in forks.items():
        _spread_departures([ways[wire] for wire in outputs], slots[box] or _PORT_SPACING)
    edges = [edge for way in ways for edge in way]
    _spread_arrivals(edges, widths)
    label_xs = [
        way[0].start_x if wire.label and slots[wire.source] else None
        for wire, way in zip(wires, ways, strict=True)
    ]
    tall = [h + LABEL_HEIGHT if slot else h for h, slot in zip(heights, slots, strict=True)]
    return Layout(rows, xs, widths, heights, rooms, *_row_spans(rows, tall, edges), edges, label_xs)


def _slot_widths(count: int, wires: Sequence[Wire]) -> list[int]:
    """The room that each label below a box needs."""
    slots = [0] * count
    for wire in wires:
        if wire.label and (width := text_width(wire.label, SMALL_SIZE) + 4) > slots[wire.source]:
            slots[wire.source] = width
    return slots


def _wires_of_forks(wires: Sequence[Wire]) -> dict[int, list[int]]:
    """For each box that makes several wires, their indices."""
    forks: dict[int, list[int]] = {}
    for index, (wire, following) in enumerate(pairwise(wires)):
        if wire.source == following.source:
            forks.setdefault(wire.source, [index]).append(index + 1)
    return forks


def _find_ways(
    wires: Sequence[Wire], rows: Sequence[int], xs: Sequence[int], chains: Chains, columns: Columns
) -> list[list[Edge]]:
    """The edges of each wire, the shortest first."""
    ways = []
    for index, wire in enumerate(wires):
        source = wire.source
        if index not in chains.of_lane:
            ways.append([Edge(index, source, t, xs[source], (), xs[t]) for t in wire.targets])
            continue
        way, first, shared = [], rows[source] + 1, 0
        for target in sorted(wire.targets, key=rows.__getitem__):
            last = rows[target] - 1
            lane = columns.course(chains.of_lane[index], first, last) if first <= last else ()
            way.append(Edge(index, source, target, xs[source], lane, xs[target], shared))
            shared = last if lane else 0
        ways.append(way)
    return ways


def _spread_departures(ways: list[list[Edge]], spacing: int) -> None:
    """Give each of a box's wires its own spot, in the order of where they are going."""
    for number, edges in enumerate(sorted(ways, key=lambda edges: edges[0].xs[1])):
        for edge in edges:
            edge.start_x += spacing * (2 * number + 1 - len(ways)) // 2


def _spread_arrivals(edges: Sequence[Edge], widths: Sequence[int]) -> None:
    """Give each arrow its own spot on a box. One that comes straight down keeps the middle."""
    arriving: list[list[Edge]] = [[] for _ in widths]
    for edge in edges:
        arriving[edge.target].append(edge)
    for box, arrivals in enumerate(arriving):
        if len(arrivals) < 2:
            continue
        middle = arrivals[0].end_x
        arrivals.sort(key=_approach)
        approaches = list(map(_approach, arrivals))
        from_left, is_straight = bisect_left(approaches, middle), middle in approaches
        centre = from_left if is_straight else (len(arrivals) - 1) / 2
        spacing = min(
            _PORT_SPACING, (widths[box] / 2 - 8) / max(centre, len(arrivals) - 1 - centre)
        )
        for number, edge in enumerate(arrivals):
            edge.end_x += round((number - centre) * spacing)


def _approach(edge: Edge) -> int:
    return edge.lane[-1][1] if edge.lane else edge.start_x


def _row_spans(
    rows: Sequence[int], heights: Sequence[int], edges: Sequence[Edge]
) -> tuple[list[int], list[int]]:
    """The top and the bottom of each row. A gap grows with how far its links go sideways."""
    tallest = [0] * (max(rows) + 1)
    for row, height in zip(rows, heights, strict=True):
        if height > tallest[row]:
            tallest[row] = height
    reach = [0] * len(tallest)
    for edge in edges:
        x, last = edge.start_x, rows[edge.target]
        if edge.lane or (x != edge.end_x and rows[edge.source] == last - 1):
            for row, next_x in (*edge.lane, (last, edge.end_x)):
                if abs(next_x - x) > reach[row - 1]:
                    reach[row - 1] = abs(next_x - x)
                x = next_x
    gaps = {far: min(_LARGEST_GAP, _SMALLEST_GAP + round(1.3 * sqrt(far))) for far in set(reach)}
    tops = [0, *accumulate(map(add, tallest, map(gaps.__getitem__, reach)))][:-1]
    return tops, list(map(add, tops, tallest))
