"""A row for each box, such that every wire runs downwards."""

from collections.abc import Sequence

from graphwright.views.canvas.boxes import Wire

_SHORT_WAY = 12
"""Data rises this far at any price, so that branches start side by side."""


def earliest_rows(count: int, wires: Sequence[Wire]) -> list[int]:
    """Each box's longest distance from the top, which is its depth."""
    rows = [0] * count
    for wire in wires:
        below = rows[wire.source] + 1
        for target in wire.targets:
            if rows[target] < below:
                rows[target] = below
    return rows


def tidy_rows(count: int, wires: Sequence[Wire]) -> list[int]:
    """Rows that keep wires short.

    By depth, whatever each layer derives from an input's shape would crowd at the top, each with
    a long wire. So boxes first sink to their readers, then rise while that costs no more wire.
    """
    rows = earliest_rows(count, wires)
    made = [0] * count
    makes_data = {wire.source for wire in wires if not wire.is_light}
    read: list[list[Wire]] = [[] for _ in range(count)]
    for wire in reversed(wires):
        above = min(map(rows.__getitem__, wire.targets)) - 1
        rows[wire.source] = min(above, rows[wire.source]) if made[wire.source] else above
        made[wire.source] += 1
        for target in wire.targets:
            read[target].append(wire)

    last_two = {
        wire.tensor: sorted(wire.targets, key=rows.__getitem__)[-2:]
        for wire in wires
        if len(wire.targets) > 1
    }
    for box, incoming in enumerate(read):
        highest = 0
        for wire in incoming:
            if rows[wire.source] >= highest:
                highest = rows[wire.source] + 1
        if not 0 < highest < rows[box] or len(incoming) < made[box]:
            continue
        if box in makes_data and rows[box] - highest <= _SHORT_WAY:
            rows[box] = highest
            continue
        # Rising lengthens each wire that it makes, and shortens those that it is last to read.
        needed_until = sorted(
            max((rows[other] for other in last_two.get(wire.tensor, ()) if other != box), default=0)
            for wire in incoming
        )
        worthwhile = needed_until[made[box] - 1] if made[box] else 0
        rows[box] = min(rows[box], max(highest, worthwhile))
    return _without_empty(rows)


def _without_empty(rows: list[int]) -> list[int]:
    number = {row: index for index, row in enumerate(sorted(set(rows)))}
    return [number[row] for row in rows]
