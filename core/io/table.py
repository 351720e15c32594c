"""Reads a CSV file as spreadsheets save it, for every command that takes one."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

from graphwright.core.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d{1,40}(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
_REMARK = re.compile("#|sep=")
"""A comment, or the line with which Excel is told the separator."""

Columns = Mapping[str, Sequence[str]]
"""For each column that we want, the other headings that it goes by."""


class NoHeaderError(InputError):
    """No row near the top names the required columns."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]
    """By column, without surrounding space. A column that the file lacks reads as ""."""
    separator: str = ","

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {problem}")

    def number(self, column: str) -> Decimal:
        """Exactly the number in a cell. One that can be read in two ways is refused."""
        text = self[column]
        if not text:
            raise self.error(f"{column} is empty")
        grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", text)
        if grouped and (grouped[1] == "," or self.separator == ";"):
            raise self.error(
                f"{column} is {text!r}, where the mark may set off thousands or decimals; "
                "write it without a thousands separator, or with a fourth decimal"
            )
        if not _NUMBER.fullmatch(plain := text.replace(",", ".")):
            raise self.error(f"{column} is {text!r}; write a plain number, such as 1048576")
        return Decimal(plain)

    def integer(self, column: str) -> int:
        value = self.number(column)
        if value != int(value):
            raise self.error(f"{column} is {self[column]!r}, which is not a whole number")
        return int(value)


def read_table(text: str, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows below the header, which is the first row that names every required column.

    Letter case, the separator, the order of columns, other columns, empty rows and titles above
    the header make no difference.
    """
    wanted = {**required, **(optional or {})}
    column_of = {_folded(name): column for column in wanted for name in (column, *wanted[column])}
    for separator in _SEPARATORS:
        records = _records(text, separator)
        for line, headings in islice(records, _HEADER_WITHIN_ROWS):
            header = [column_of.get(_folded(heading)) for heading in headings]
            if set(required) <= set(header):
                if twice := [column for column in wanted if header.count(column) > 1]:
                    raise InputError(f"line {line}: two columns both mean {twice[0]!r}")
                return [
                    _row(number, cells, header, wanted, separator)
                    for number, cells in records
                    if cells != headings[: len(cells)]
                ]
    raise NoHeaderError(f"it needs a header row with the columns {', '.join(required)}")


def read_headless(text: str, columns: int) -> list[list[str]]:
    """The rows of a file without a header, if some separator fills `columns` cells of each."""
    for separator in _SEPARATORS + " ":
        rows = [cells for _, cells in _records(text, separator) if not _REMARK.match(cells[0])]
        if all(len(cells) >= columns and all(cells[:columns]) for cells in rows):
            return rows
    return []


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with its line."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error


def _row(
    line: int, cells: list[str], header: list[str | None], wanted: Columns, separator: str
) -> Row:
    found = {column: cell for column, cell in zip(header, cells, strict=False) if column}
    row = Row(line, dict.fromkeys(wanted, "") | found, separator)
    if any(cells[len(header) :]):
        raise row.error(f"it has more cells than the header; quote a cell that holds {separator!r}")
    if any("\n" in cell for cell in found.values()):
        raise row.error("a cell runs over several lines; is a quotation mark left open?")
    return row
