"""The solver on its own: buffers with given lifetimes, in MiniMalloc's CSV format."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphwright.analysis.memory.problem import MAX_BUFFERS
from graphwright.analysis.violations import Violation
from graphwright.core.errors import InputError
from graphwright.core.io.table import Row, is_total_label, read_table

_COLUMNS = {
    "id": ("name", "buffer", "buffer_id"),
    "lower": ("begin", "start"),
    "upper": (),
    "size": ("bytes",),
}
_CONSTRAINTS = {"alignment": ("align",), "gaps": (), "offset": ()}
"""MiniMalloc's further constraints. A layout that ignored them would be wrong."""


@dataclass(frozen=True, slots=True)
class Interval:
    """A buffer that is live from `lower` until just before `upper`."""

    id: str
    lower: int
    upper: int
    size: int


def read_intervals(text: str) -> list[tuple[Interval, Row]]:
    """Each buffer, with the row that it came from."""
    rows = read_table(text, _COLUMNS, _CONSTRAINTS)
    rows = [row for row in rows if row["lower"] or row["upper"] or not is_total_label(row["id"])]
    if len(rows) > MAX_BUFFERS:
        raise InputError(f"it has {len(rows):,} buffers; the limit is {MAX_BUFFERS:,}")
    seen: dict[str, int] = {}
    for row in rows:
        if row["id"] and seen.setdefault(row["id"], row.line) != row.line:
            raise row.error(f"the id {row['id']!r} is already on line {seen[row['id']]}")
    placed = [row for row in rows if row["offset"]]
    if 0 < len(placed) < len(rows):
        raise placed[0].error("fixed offsets of single buffers are not supported; empty the column")
    intervals = [_interval(row) for row in rows]
    _refuse_totals(intervals, rows)
    return list(zip(intervals, rows, strict=True))


def _refuse_totals(intervals: Sequence[Interval], rows: Sequence[Row]) -> None:
    """A row of sums reads like a buffer, and a real buffer may be called "sum"."""
    size_above = 0
    all_sizes = sum(interval.size for interval in intervals)
    all_lowers = sum(interval.lower for interval in intervals)
    all_uppers = sum(interval.upper for interval in intervals)
    for interval, row in zip(intervals, rows, strict=True):
        sums_sizes = interval.size > 0 and interval.size in (size_above, all_sizes - interval.size)
        sums_times = (2 * interval.lower, 2 * interval.upper) == (all_lowers, all_uppers)
        # In another language, a total shows by adding up every column, under a name of letters.
        is_foreign_total = sums_times and len(rows) > 3 and interval.id.isalpha()
        if sums_sizes and (is_total_label(interval.id) or is_foreign_total):
            raise row.error(
                f"{interval.id!r} adds up the other rows, so it looks like a row of totals; "
                f"delete it, or call the buffer {interval.id}_1"
            )
        size_above += interval.size


def _interval(row: Row) -> Interval:
    if not row["id"]:
        raise row.error("id is empty")
    lower, upper, size = (row.integer(column) for column in ("lower", "upper", "size"))
    if size < 0:
        raise row.error(f"size is {size}, and cannot be negative")
    if upper <= lower:
        raise row.error(
            f"upper ({upper}) must be above lower ({lower}): it lies just after the last use"
        )
    if row["gaps"] or (row["alignment"] and row.integer("alignment") != 1):
        raise row.error("gaps and alignments of single buffers are not supported")
    return Interval(row["id"], lower, upper, size)


def check_offsets(intervals: Sequence[Interval], offsets: Sequence[int]) -> Iterator[Violation]:
    """Sweep through time, keeping the live buffers in order of address."""
    events = []
    for index, (interval, offset) in enumerate(zip(intervals, offsets, strict=True)):
        if offset < 0:
            yield Violation(interval.id, "has a negative offset")
        if interval.size:
            extent = (offset, offset + interval.size, index)
            events += [(interval.lower, True, extent), (interval.upper, False, extent)]
    live: list[tuple[int, int, int]] = []
    for _, begins, extent in sorted(events):
        place = bisect_left(live, extent)
        if not begins:
            del live[place]
            continue
        for start, end, other in live[max(place - 1, 0) : place + 1]:
            if start < extent[1] and extent[0] < end:
                yield Violation(intervals[extent[2]].id, f"overlaps {intervals[other].id!r}")
        live.insert(place, extent)
