"""`graphwright.allocate`."""

import codecs
import csv
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.intervals import Interval, check_offsets, read_intervals
from graphwright.analysis.memory.problem import AllocationProblem
from graphwright.analysis.memory.solve import solve
from graphwright.analysis.violations import require_none
from graphwright.core.errors import InputError
from graphwright.core.io.load import read_text
from graphwright.core.io.staging import write_file
from graphwright.core.io.table import Row, with_column
from graphwright.core.storage import SourceFile

_DEFAULT_WORK = 10e6
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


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


def allocate(
    buffers: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    seconds: float | None = None,
) -> Allocation:
    """Find offsets for the buffers of a CSV file with the columns id, lower, upper and size.

    A buffer is live from `lower` until just before `upper`. The search stops at the lower bound,
    or else after a fixed amount of work; given `seconds`, after that long.
    If `output` is the file itself, it only gains a column.
    """
    effort = Effort(_DEFAULT_WORK, seconds)
    path = Path(buffers).expanduser().absolute()
    text, listed = _read(path)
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
    result = Allocation(
        tuple(intervals),
        offsets,
        solution.height,
        solution.bound,
        min(solution.baseline.values()),
        solution.recipe.name,
        _other_columns(rows),
    )
    if output is None:
        return result
    if not (Path(output).expanduser().exists() and path.samefile(Path(output).expanduser())):
        write_file(output, result.to_csv())
    elif rows:
        by_line = {row.line: offsets[interval.id] for interval, row in listed}
        # Excel shows other letters if a file loses its byte order mark.
        mark = "\ufeff" if path.read_bytes().startswith(_BYTE_ORDER_MARKS) else ""
        write_file(output, mark + with_column(text, rows[0].header, "offset", by_line))
    return result


def _other_columns(rows: Sequence[Row]) -> list[tuple[str, list[str]]]:
    if not rows:
        return []
    header = rows[0].header
    unread = [at for at, column in enumerate(header.columns) if column is None]
    columns = [(header.headings[at], [row.cell_at(at) for row in rows]) for at in unread]
    return [(heading, cells) for heading, cells in columns if heading or any(cells)]


def _read(path: Path) -> tuple[str, list[tuple[Interval, Row]]]:
    try:
        text = read_text(SourceFile.at(path))
        return text, read_intervals(text)
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"cannot read {path.name}: {error}") from error
