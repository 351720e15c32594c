"""Strings boxes into chains, each of which is drawn on one vertical line.

A tensor that passes several rows gets one narrow lane, which all its readers share. Chains then
never cross each other; only the short links between neighbouring rows can cross anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.views.canvas.boxes import Wire

_LANE_BUDGET = 400_000
"""Rows that all lanes together may pass. In a training graph, their sum is quadratic."""
_LANE_BUDGET_PER_BOX = 6
_LIGHT_WEIGHT = 0.01


class Link(NamedTuple):
    """Joins two chains, between `row` and the row below."""

    row: int
    upper: int
    lower: int


@dataclass(frozen=True, eq=False)
class Chains:
    of_box: list[int]
    of_lane: dict[int, int]
    """By the index of the wire."""
    tops: list[int]
    bottoms: list[int]
    """The first and the last row of each chain."""
    links: list[Link]
    in_row: list[list[int]]
    """The chains that have a box or a lane in each row."""


def find_chains(rows: Sequence[int], wires: Sequence[Wire]) -> Chains:
    """Boxes and lanes are both pieces. The heaviest paths are first to have theirs in line."""
    tops, bottoms = list(rows), list(rows)
    above, below = _path_weights(len(rows), wires)
    lane_ends = _choose_lanes(rows, wires)
    lanes: dict[int, int] = {}
    joints: dict[tuple[int, int, int], float] = {}
    for index, wire in enumerate(wires):
        source, row = wire.source, rows[wire.source]
        reach = 0.0 if wire.is_light else above[source]
        if index in lane_ends:
            lane = lanes[index] = len(tops)
            tops.append(row + 1)
            bottoms.append(lane_ends[index] - 1)
        far_weight = 0.0
        for target in wire.targets:
            weight = reach + below[target]
            if rows[target] == row + 1:
                joints[row, source, target] = weight
            elif index in lanes:
                joints[rows[target] - 1, lane, target] = weight
                far_weight = max(far_weight, weight)
        if index in lanes:
            joints[row, source, lane] = far_weight

    follows: dict[int, int] = {}
    followed: set[int] = set()
    bent = []
    for joint in sorted(joints, key=joints.__getitem__, reverse=True):
        row, upper, lower = joint
        if upper in followed or lower in follows or bottoms[upper] != row:
            bent.append(joint)
        else:
            follows[lower] = upper
            followed.add(upper)

    chain_of = [0] * len(tops)
    spans: list[list[int]] = []
    for piece in sorted(range(len(tops)), key=tops.__getitem__):
        if piece in follows:
            chain_of[piece] = chain_of[follows[piece]]
            spans[chain_of[piece]][1] = bottoms[piece]
        else:
            chain_of[piece] = len(spans)
            spans.append([tops[piece], bottoms[piece]])
    return Chains(
        chain_of[: len(rows)],
        {wire: chain_of[lane] for wire, lane in lanes.items()},
        [top for top, _ in spans],
        [bottom for _, bottom in spans],
        [Link(row, chain_of[upper], chain_of[lower]) for row, upper, lower in bent],
        _by_row(spans),
    )


def _path_weights(count: int, wires: Sequence[Wire]) -> tuple[list[float], list[float]]:
    """The heaviest path that ends at each box, and the heaviest that starts there."""
    above, below = [1.0] * count, [1.0] * count
    for wire in wires:
        weight = _LIGHT_WEIGHT if wire.is_light else above[wire.source] + 1
        for target in wire.targets:
            if weight > above[target]:
                above[target] = weight
    for wire in reversed(wires):
        weight = max(map(below.__getitem__, wire.targets)) + (_LIGHT_WEIGHT if wire.is_light else 1)
        if weight > below[wire.source]:
            below[wire.source] = weight
    return above, below


def _choose_lanes(rows: Sequence[int], wires: Sequence[Wire]) -> dict[int, int]:
    """The last reader's row for each wire that gets a lane. The shortest are served first."""
    lengths = []
    for index, wire in enumerate(wires):
        end = max(map(rows.__getitem__, wire.targets))
        if length := end - rows[wire.source] - 1:
            lengths.append((length, index, end))
    budget = _LANE_BUDGET + _LANE_BUDGET_PER_BOX * len(rows)
    chosen = {}
    for length, index, end in sorted(lengths):
        budget -= length
        if budget < 0:
            break
        chosen[index] = end
    return chosen


def _by_row(spans: Sequence[Sequence[int]]) -> list[list[int]]:
    in_row: list[list[int]] = [[] for _ in range(1 + max((end for _, end in spans), default=-1))]
    for chain, (top, bottom) in enumerate(spans):
        for row in in_row[top : bottom + 1]:
            row.append(chain)
    return in_row
