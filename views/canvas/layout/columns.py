"""Gives each chain its x, keeping the order and leaving room for every box."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphwright.views.canvas.layout.chains import Chains

_LANE_ROOM = 6
_BOX_MARGIN = 9
_RELAXING_ROUNDS = 2
_MOST_RELAXED = 20_000
"""With more boxes than this, the time is not worth the polish."""
_BEND_ROWS = 16
"""Chains bend only at multiples of this, so that neighbours bend together."""
_WORTH_A_BEND = 360


@dataclass(slots=True, eq=False)
class Stretch:
    """A straight part of a chain. Most chains are one; a long one bends around a wide place."""

    top: int
    bottom: int
    x: int


@dataclass(frozen=True, eq=False)
class Columns:
    stretches: list[list[Stretch]]
    """Of each chain, from the top."""

    def at(self, chain: int, row: int) -> Stretch:
        parts = self.stretches[chain]
        if len(parts) == 1:
            return parts[0]
        return parts[bisect_right(parts, row, key=lambda part: part.top) - 1]

    def x_at(self, chain: int, row: int) -> int:
        return self.at(chain, row).x

    def course(self, chain: int, first: int, last: int) -> list[tuple[int, int]]:
        """Between two rows: each row from which the chain has a new x, and that x."""
        parts = (part for part in self.stretches[chain] if part.bottom >= first)
        return [(max(part.top, first), part.x) for part in parts if part.top <= last]


def find_columns(
    chains: Chains, order: Sequence[int], spine: int, rows: Sequence[int], widths: Sequence[int]
) -> Columns:
    """Pack the chains against the spine, then let each drift towards those it is linked to."""
    rooms = [[_LANE_ROOM] * (b - t + 1) for t, b in zip(chains.tops, chains.bottoms, strict=True)]
    for chain, row, width in zip(chains.of_box, rows, widths, strict=True):
        rooms[chain][row - chains.tops[chain]] = width // 2 + _BOX_MARGIN

    middle = order.index(spine)
    columns = Columns([[] for _ in order])
    columns.stretches[spine].append(Stretch(chains.tops[spine], chains.bottoms[spine], 0))
    for sign, side in ((1, order[middle + 1 :]), (-1, order[:middle][::-1])):
        taken = [0] * len(chains.in_row)
        taken[chains.tops[spine] : chains.bottoms[spine] + 1] = rooms[spine]
        for chain in side:
            columns.stretches[chain] = _pack(chains.tops[chain], rooms[chain], taken, sign)
    if len(rows) <= _MOST_RELAXED:
        _relax(chains, columns, order, spine, rooms)
    return columns


def _pack(top: int, rooms: list[int], taken: list[int], sign: int) -> list[Stretch]:
    """Lay a chain against what is `taken` on one side of the spine, and take its room."""
    end = top + len(rooms)
    needs = [used + room for used, room in zip(taken[top:end], rooms, strict=True)]
    bends = range((top // _BEND_ROWS + 2) * _BEND_ROWS, end - _BEND_ROWS, _BEND_ROWS)
    parts: list[Stretch] = []
    least = 0
    for first, stop in pairwise([top, *bends, end]):
        need = max(needs[first - top : stop - top])
        if parts and max(parts[-1].x, need) - min(least, need) < _WORTH_A_BEND:
            parts[-1].bottom, parts[-1].x, least = (
                stop - 1,
                max(parts[-1].x, need),
                min(least, need),
            )
        else:
            parts.append(Stretch(first, stop - 1, need))
            least = need
    for part in parts:
        own = rooms[part.top - top : part.bottom + 1 - top]
        taken[part.top : part.bottom + 1] = [part.x + room for room in own]
        part.x *= sign
    return parts


def _relax(
    chains: Chains, columns: Columns, order: Sequence[int], spine: int, rooms: list[list[int]]
) -> None:
    """A chain without bends moves towards the mean of its partners, as far as there is room."""
    left_of: dict[Stretch, dict[Stretch, int]] = {}
    right_of: dict[Stretch, dict[Stretch, int]] = {}
    latest: list[tuple[Stretch, int] | None] = [None] * len(chains.in_row)
    for chain in order:
        top = chains.tops[chain]
        for part in columns.stretches[chain]:
            lefts = left_of[part] = {}
            right_of[part] = {}
            for row in range(part.top, part.bottom + 1):
                room = rooms[chain][row - top]
                if (left := latest[row]) and left[1] + room > lefts.get(left[0], 0):
                    lefts[left[0]] = right_of[left[0]][part] = left[1] + room
                latest[row] = part, room

    partners: dict[int, list[Stretch]] = {}
    for row, upper, lower in chains.links:
        partners.setdefault(upper, []).append(columns.at(lower, row + 1))
        partners.setdefault(lower, []).append(columns.at(upper, row))
    middle = order.index(spine)
    outside_in = [*order[:middle], *reversed(order[middle + 1 :])]
    for chain in outside_in * _RELAXING_ROUNDS:
        part, *bent = columns.stretches[chain]
        if chain in partners and not bent:
            x = sum(partner.x for partner in partners[chain]) // len(partners[chain])
            for other, distance in left_of[part].items():
                x = max(x, other.x + distance)
            for other, distance in right_of[part].items():
                x = min(x, other.x - distance)
            part.x = x
