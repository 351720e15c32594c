"""Turns boxes and wires into pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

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


def lay_out(boxes: Sequence[Box], wires: Sequence[Wire], *, by_depth: bool = False) -> Layout:
    if not boxes:
        return Layout([], [], [], [], [], [], [], [], [])
    rows = (earliest_rows if by_depth else tidy_rows)(len(boxes), wires)
    widths, heights = map(list, zip(*(box.size for box in boxes), strict=True))
    made: dict[int, list[int]] = {}
    for index, wire in enumerate(wires):
        made.setdefault(wire.source, []).append(index)
    rooms, slots = list(widths), {}
    for box, outputs in made.items():
        slots[box] = _slot_width([wires[index] for index in outputs])
        spacing = slots[box] or _PORT_SPACING
        widths[box] = max(widths[box], spacing * (len(outputs) - 1) + 2 * _PORT_SPACING)
        rooms[box] = max(widths[box], slots[box] * len(outputs))

    chains = find_chains(rows, wires)
    columns = find_columns(chains, *order_chains(chains), rows, rooms)
    xs = [columns.at(chain, row).x for chain, row in zip(chains.of_box, rows, strict=True)]
    edges = []
    for box, outputs in made.items():
        ways = [
            [
                _edge(index, box, target, rows, xs, chains, columns)
                for target in wires[index].targets
            ]
            for index in outputs
        ]
        if len(ways) > 1:
            _spread_departures(ways, slots[box] or _PORT_SPACING)
        edges += (edge for way in ways for edge in way)
    _spread_arrivals(edges, widths)
    tall = [height + LABEL_HEIGHT * bool(slots.get(box)) for box, height in enumerate(heights)]
    label_xs: list[int | None] = [None] * len(wires)
    for edge in edges:
        if slots[edge.source] and wires[edge.wire].label:
            label_xs[edge.wire] = edge.start_x
    return Layout(rows, xs, widths, heights, rooms, *_row_spans(rows, tall, edges), edges, label_xs)


def _edge(
    wire: int,
    source: int,
    target: int,
    rows: Sequence[int],
    xs: Sequence[int],
    chains: Chains,
    columns: Columns,
) -> Edge:
    first, last = rows[source] + 1, rows[target] - 1
    has_lane = first <= last and wire in chains.of_lane
    lane = columns.course(chains.of_lane[wire], first, last) if has_lane else ()
    return Edge(wire, source, target, xs[source], lane, xs[target])


def _spread_departures(ways: list[list[Edge]], spacing: int) -> None:
    """Give each of a box's wires its own spot, in the order of where they are going."""
    for number, edges in enumerate(sorted(ways, key=lambda edges: edges[0].xs[1])):
        for edge in edges:
            edge.start_x += spacing * (2 * number + 1 - len(ways)) // 2


def _slot_width(outputs: Sequence[Wire]) -> int:
    """The room for each label below one box, or 0 if it gets none."""
    if len(outputs) > _MOST_LABELS:
        return 0
    return max(text_width(wire.label, SMALL_SIZE) + 4 if wire.label else 0 for wire in outputs)


def _spread_arrivals(edges: Sequence[Edge], widths: Sequence[int]) -> None:
    """Give each arrow its own spot on a box. One that comes straight down keeps the middle."""
    arriving: dict[int, list[Edge]] = {}
    for edge in edges:
        arriving.setdefault(edge.target, []).append(edge)
    for box, arrivals in arriving.items():
        if len(arrivals) == 1:
            continue
        middle = arrivals[0].end_x
        arrivals.sort(key=_approach)
        from_left = sum(_approach(edge) < middle for edge in arrivals)
        is_straight = from_left < len(arrivals) and _approach(arrivals[from_left]) == middle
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
        tallest[row] = max(tallest[row], height)
    reach = [0] * len(tallest)
    for edge in edges:
        x, last = edge.start_x, rows[edge.target]
        if edge.lane or rows[edge.source] == last - 1:
            for row, next_x in (*edge.lane, (last, edge.end_x)):
                if abs(next_x - x) > reach[row - 1]:
                    reach[row - 1] = abs(next_x - x)
                x = next_x
    tops, bottoms, y = [], [], 0
    for height, sideways in zip(tallest, reach, strict=True):
        tops.append(y)
        bottoms.append(y + height)
        y += height + min(_LARGEST_GAP, _SMALLEST_GAP + round(1.3 * sqrt(sideways)))
    return tops, bottoms
