"""What commands print: JSON, lines and tables on standard output, progress on standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import click

from graphwright.analysis.describe import interface_rows
from graphwright.core.model import Model
from graphwright.core.progress import Progress, listening
from graphwright.views.text import visible

JSON_FORMAT = 1
_LOG_SECONDS = 10.0


def print_json(result: Mapping[str, object]) -> None:
    click.echo(json.dumps({"format": JSON_FORMAT, **result}, allow_nan=False))


def say(line: str = "") -> None:
    click.echo(printable(line))


def print_error(message: str) -> None:
    click.echo(f"error: {printable(' '.join(message.splitlines()))}", err=True)


def printable(text: str) -> str:
    """A name from a model must not steer the terminal, or be more than it can encode."""
    shown = "\n".join(map(visible, text.split("\n")))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "replace").decode(encoding)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Integers are grouped in thousands; a column that starts with a digit is right-aligned."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[f"{v:,}" if type(v) is int else printable(str(v)) for v in row] for row in rows]
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        numeric = bool(cells) and all(row[index][:1] in "0123456789" for row in cells)
        table.add_column(Text(header), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def showing_progress(*, logged: bool = False) -> Iterator[None]:
    """A live line in a terminal. If `logged`, a redirected one gets a line now and then."""
    if not sys.stderr.isatty():
        with listening(_logger()) if logged else nullcontext():
            yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:

        def show(progress: Progress) -> None:
            status.update(Text(_described(progress)))

        with listening(show):
            yield


def _logger() -> Callable[[Progress], None]:
    due = time.monotonic() + _LOG_SECONDS

    def log(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            click.echo(_described(progress), err=True)
            due = time.monotonic() + _LOG_SECONDS

    return log


def _described(progress: Progress) -> str:
    count = f" {progress.done:,}" if progress.done or progress.total else ""
    total = f" of {progress.total:,}" if progress.total else ""
    return printable(progress.stage + count + total)


def print_interface(model: Model, optional: str = "") -> None:
    print_table(["Interface", "Name", "Type"], interface_rows(model, optional))
