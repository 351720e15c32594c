"""`graphwright.allocate`."""

import csv
import io
import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.intervals import Interval, check_offsets, read_intervals
from graphwright.analysis.memory.problem import Problem
from graphwright.analysis.memory.solve import solve
from graphwright.analysis.violations import require_none
from graphwright.core.errors import InputError
from graphwright.core.io.load import read_text
from graphwright.core.io.staging import write_file
from graphwright.core.storage import SourceFile

_DEFAULT_WORK = 10e6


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
        writer.writerow(["id", "lower", "upper", "size", "offset"])
        writer.writerows((*astuple(buffer), self.offsets[buffer.id]) for buffer in self.buffers)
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
    """
    effort = Effort(_DEFAULT_WORK, seconds)
    intervals = _read(Path(buffers).expanduser().absolute())
    placed = [interval for interval in intervals if interval.size]
    problem = Problem.of_intervals(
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
    )
    if output is not None:
        write_file(output, result.to_csv())
    return result


def _read(path: Path) -> list[Interval]:
    try:
        return read_intervals(read_text(SourceFile.at(path)))
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"cannot read {path.name}: {error}") from error
