"""`graphwright.allocate`."""

import codecs
import os
from pathlib import Path

from graphwright.analysis.memory.allocation import Allocation, allocate_intervals
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.intervals import Interval, read_intervals
from graphwright.core.errors import blaming
from graphwright.core.io.load import read_text
from graphwright.core.io.staging import write_file
from graphwright.core.io.table import Row, with_column

_DEFAULT_WORK = 10e6
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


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
    result = allocate_intervals(listed, effort)
    if output is None:
        return result
    if not (Path(output).expanduser().exists() and path.samefile(Path(output).expanduser())):
        write_file(output, result.to_csv())
    elif listed:
        by_line = {row.line: result.offsets[interval.id] for interval, row in listed}
        # Excel shows other letters if a file loses its byte order mark.
        mark = "\ufeff" if path.read_bytes().startswith(_BYTE_ORDER_MARKS) else ""
        write_file(output, mark + with_column(text, listed[0][1].header, "offset", by_line))
    return result


def _read(path: Path) -> tuple[str, list[tuple[Interval, Row]]]:
    with blaming(f"cannot open {path}"):
        text = read_text(path)
    with blaming(f"cannot read {path.name}"):
        return text, read_intervals(text)
