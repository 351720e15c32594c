"""Offsets for buffers whose lifetimes are given, with no model behind them."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.intervals import Interval, check_offsets
from graphwright.analysis.memory.problem import AllocationProblem
from graphwright.analysis.memory.solve import solve
from graphwright.analysis.violations import require_none
from graphwright.core.io.table import Row


@dataclass(frozen=True)
class Allocation:
    buffers: tuple[Interval, ...] = field(repr=False)
    offsets: Mapping[str, int] = field(repr=False)
    """By id."""
    arena_bytes: int
    lower_bound_bytes: int
    """The largest sum of sizes that are live at once."""
    baseline_bytes: int
    """The best of SOMAS's heuristics."""
    method: str
    other_columns: Sequence[tuple[str, Sequence[str]]] = field(default=(), repr=False)
    """The file's columns that we do not read: a heading, and a cell for each buffer."""

    @property
    def is_optimal(self) -> bool:
        return self.arena_bytes == self.lower_bound_bytes

    def to_json(self) -> dict[str, object]:
        return {
            "arena_bytes": self.arena_bytes,
            "lower_bound_bytes": self.lower_bound_bytes,
            "baseline_bytes": self.baseline_bytes,
            "optimal": self.is_optimal,
            "method": self.method,
            "offsets": dict(self.offsets),
        }

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        headings = [heading for heading, _ in self.other_columns]
        writer.writerow(["id", "lower", "upper", "size", *headings, "offset"])
        for index, buffer in enumerate(self.buffers):
            others = [cells[index] for _, cells in self.other_columns]
            writer.writerow([*astuple(buffer), *others, self.offsets[buffer.id]])
        return text.getvalue()


def allocate_intervals(listed: Sequence[tuple[Interval, Row]], effort: Effort) -> Allocation:
    intervals, rows = [interval for interval, _ in listed], [row for _, row in listed]
    placed = [interval for interval in intervals if interval.size]
    problem = AllocationProblem.of_intervals(
        [interval.lower for interval in placed],
        [interval.upper for interval in placed],
        [interval.size for interval in placed],
    )
    solution = solve(problem, effort)
    offsets = {interval.id: 0 for interval in intervals}
    offsets.update(zip((i.id for i in placed), solution.offsets.tolist(), strict=True))
    require_none(check_offsets(intervals, list(offsets.values())), "the offsets")
    return Allocation(
        tuple(intervals),
        offsets,
        solution.height,
        solution.bound,
        min(solution.baseline.values()),
        solution.recipe.name,
        _other_columns(rows),
    )


def _other_columns(rows: Sequence[Row]) -> list[tuple[str, list[str]]]:
    if not rows:
        return []
    header = rows[0].header
    unread = [at for at, column in enumerate(header.columns) if column is None]
    columns = [(header.headings[at], [row.cell_at(at) for row in rows]) for at in unread]
    return [(heading, cells) for heading, cells in columns if heading or any(cells)]
