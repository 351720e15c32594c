"""Gives each chain its x, keeping the order and leaving room for every box."""

from collections.abc import Sequence
from itertools import pairwise

from graphwright.views.canvas.layout.chains import Chains

_LANE_ROOM = 6
_BOX_MARGIN = 9
_RELAXING_ROUNDS = 2


def find_columns(
    chains: Chains, order: Sequence[int], spine: int, rows: Sequence[int], widths: Sequence[int]
) -> list[int]:
    """Pack the chains towards the spine, then let each drift towards those that it is linked to."""
    rank = [0] * len(order)
    for index, chain in enumerate(order):
        rank[chain] = index
    left_of, right_of = _distances(chains, rank, rows, widths)
    xs = [0] * len(order)
    middle = rank[spine]
    right_side, left_side = order[middle + 1 :], order[:middle][::-1]
    for chain in right_side:
        for other, distance in left_of[chain].items():
            if rank[other] >= middle:
                xs[chain] = max(xs[chain], xs[other] + distance)
    for chain in left_side:
        for other, distance in right_of[chain].items():
            xs[chain] = min(xs[chain], xs[other] - distance)

    partners: list[list[int]] = [[] for _ in order]
    for _, upper, lower in chains.links:
        partners[upper].append(lower)
        partners[lower].append(upper)
    outside_in = [chain for chain in reversed([*right_side, *left_side]) if partners[chain]]
    for chain in outside_in * _RELAXING_ROUNDS:
        x = sum(map(xs.__getitem__, partners[chain])) // len(partners[chain])
        for other, distance in left_of[chain].items():
            x = max(x, xs[other] + distance)
        for other, distance in right_of[chain].items():
            x = min(x, xs[other] - distance)
        xs[chain] = x
    return xs


def _distances(
    chains: Chains, rank: Sequence[int], rows: Sequence[int], widths: Sequence[int]
) -> tuple[list[dict[int, int]], list[dict[int, int]]]:
    """For each chain, how far it must keep from its neighbours on the left, and on the right."""
    rooms: list[dict[int, int]] = [{} for _ in chains.in_row]
    for chain, row, width in zip(chains.of_box, rows, widths, strict=True):
        rooms[row][chain] = width // 2 + _BOX_MARGIN
    left_of: list[dict[int, int]] = [{} for _ in rank]
    right_of: list[dict[int, int]] = [{} for _ in rank]
    for members, room in zip(chains.in_row, rooms, strict=True):
        for left, right in pairwise(sorted(members, key=rank.__getitem__)):
            distance = room.get(left, _LANE_ROOM) + room.get(right, _LANE_ROOM)
            if distance > right_of[left].get(right, 0):
                right_of[left][right] = left_of[right][left] = distance
    return left_of, right_of
