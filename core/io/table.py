"""Reads a CSV file as spreadsheets save it, for every command that takes one."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice

from graphwright.core.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_END = "\uffff"
_NUMBER = re.compile(r"[+-]?(\d{1,40}(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([,.'’_\s])\d{3}(?:\2\d{3}){0,9})((?!\2)[.,]\d{1,9})?")
"""A number with thousands separators: its whole part, the separator, and its decimals."""
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_THREE_ZEROS = re.compile(r"[+-]?\d+[.,]000")
_REMARK = re.compile("#|sep=")
"""A comment, or the line with which Excel is told the separator."""
_MARKUP = re.compile(r"(```|~~~)\w*|[:|+ ]*(--|==)[-:=|+ ]*")
"""Markdown's code fence, or the rule under a header."""
_UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
_NOT_BYTES = re.compile(r"([kmgt]i?|kilo|mega|giga)(b|bytes)|k|bits|words|elements")
_TOTAL = re.compile(r"\W*((grand |sub-?)?totals?|sum)( [\w ()]{1,40})?\W*", re.IGNORECASE)

Record = tuple[int, list[str]]
"""A line's number, and its cells."""
Columns = Mapping[str, Sequence[str]]
"""For each column that we want, the other headings that it goes by."""


class NoHeaderError(InputError):
    """No row near the top names the required columns."""


@dataclass(frozen=True)
class Header:
    line: int
    headings: Sequence[str]
    columns: Sequence[str | None]
    """For each heading, the wanted column that it names."""
    separator: str
    with_three_zeros: Collection[str] = ()
    """The columns in which every number ends in .000 or ,000, which may thus be decimals."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]
    """By column, without surrounding space. A column that the file lacks reads as ""."""
    record: Sequence[str]
    """All of its cells, in the file's order."""
    header: Header

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def cell_at(self, position: int) -> str:
        return self.record[position] if position < len(self.record) else ""

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {problem}")

    def number(self, column: str) -> Decimal:
        """Exactly the number in a cell. One that can be read in two ways is refused."""
        text = self[column]
        if not text:
            raise self.error(f"{column} is empty")
        if mark := _TWO_READINGS.fullmatch(text):
            if mark[1] == "," or self.header.separator == ";":
                raise self._ambiguous(column)
        elif grouped := _GROUPED.fullmatch(text):
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        if not _NUMBER.fullmatch(plain := text.replace(",", ".")):
            raise self.error(f"{column} is {text!r}; write a plain number, such as 1048576")
        return Decimal(plain)

    def integer(self, column: str) -> int:
        """In a column of whole numbers, 4,096 has only one reading."""
        mark = _TWO_READINGS.fullmatch(self[column])
        if mark and column not in self.header.with_three_zeros:
            if mark[1] == "." and self.header.separator == ",":
                raise self._ambiguous(column)
            return int(self[column].replace(mark[1], ""))
        value = self.number(column)
        if value != int(value):
            raise self.error(f"{column} is {self[column]!r}, which is not a whole number")
        return int(value)

    def _ambiguous(self, column: str) -> InputError:
        return self.error(
            f"{column} is {self[column]!r}, where the mark may set off thousands or decimals; "
            "write it without a thousands separator, or with a fourth decimal"
        )


def read_table(text: str, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows below the header, which is the first row that names every required column.

    Letter case, the separator, the order of columns, other columns, empty rows, comments and
    titles above the header make no difference.
    """
    wanted = {**required, **(optional or {})}
    column_of = {_folded(name): column for column in wanted for name in (column, *wanted[column])}
    for separator in _SEPARATORS:
        records = _records(text, separator)
        for line, headings in islice(records, _HEADER_WITHIN_ROWS):
            columns = [column_of.get(_folded(_UNIT.sub("", heading))) for heading in headings]
            if set(required) <= set(columns):
                header = Header(line, headings, columns, separator)
                _require_clear(header)
                return _rows(_data_records(records, header), header, wanted)
    raise NoHeaderError(f"it needs a header row with the columns {', '.join(required)}")


def read_headless(text: str, columns: Sequence[str]) -> list[Row]:
    """The rows of a file without a header, if some separator fills the first cells of each."""
    count = len(columns)
    for separator in _SEPARATORS + " ":
        records = [item for item in _records(text, separator) if not _REMARK.match(item[1][0])]
        if all(len(cells) >= count and all(cells[:count]) for _, cells in records):
            header = Header(0, columns, columns, separator)
            return [
                Row(line, dict(zip(columns, cells, strict=False)), cells, header)
                for line, cells in records
            ]
    return []


def with_column(text: str, header: Header, column: str, cells: Mapping[int, object]) -> str:
    """The whole file, with one column filled or added. `cells` are by line."""
    if column in header.columns:
        position = header.columns.index(column)
    else:
        position, cells = len(header.columns), {**cells, header.line: column}
    result = io.StringIO()
    reader = csv.reader(io.StringIO(text), delimiter=header.separator, skipinitialspace=True)
    writer = csv.writer(result, delimiter=header.separator, lineterminator="\n")
    for record in reader:
        if reader.line_num in cells:
            record += [""] * (position + 1 - len(record))
            record[position] = str(cells[reader.line_num])
        writer.writerow(record)
    return result.getvalue()


def is_total_label(text: str) -> bool:
    """Whether a spreadsheet's row of sums might have this name. So might a row of data."""
    return bool(_TOTAL.fullmatch(text))


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _require_clear(header: Header) -> None:
    for heading, column in zip(header.headings, header.columns, strict=True):
        if column and header.columns.count(column) > 1:
            raise InputError(f"line {header.line}: two columns both mean {column!r}")
        unit = _UNIT.search(heading)
        if column and unit and _NOT_BYTES.fullmatch(_folded(unit[1]).removeprefix("in")):
            raise InputError(f"line {header.line}: {column} is in {unit[1]}; give it in bytes")


def _records(text: str, separator: str) -> Iterator[Record]:
    """Each row that holds something, with its line."""
    # An open quotation would swallow the rest of the file, and with it this last line.
    lines = io.StringIO(f"{text}\n{_END}", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for record in reader:
            if record == [_END]:
                return
            if record and record[-1].endswith(_END):
                raise InputError(f"line {start}: a quotation mark is left open")
            start = reader.line_num + 1
            cells = [cell.strip() for cell in record]
            if any(cell and not _MARKUP.fullmatch(cell) for cell in cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error


def _data_records(records: Iterable[Record], header: Header) -> list[Record]:
    """Without comments, and without the header where files that were joined repeat it."""
    repeated = _folded("".join(header.headings))
    data = [
        (line, cells)
        for line, cells in records
        if cells[0].partition(" ")[0] != "#" and _folded("".join(cells)) != repeated
    ]
    marked = [(line, cells[0]) for line, cells in data if cells[0].startswith("#")]
    if 0 < len(marked) < len(data):
        line, cell = marked[0]
        raise InputError(
            f"line {line}: {cell!r} may be a name or a comment; a comment starts with # and a space"
        )
    return data


def _rows(records: Sequence[Record], header: Header, wanted: Columns) -> list[Row]:
    with_three_zeros = {
        column
        for at, column in enumerate(header.columns)
        if column and all(_THREE_ZEROS.fullmatch(c[at]) for _, c in records if any(c[at : at + 1]))
    }
    header = replace(header, with_three_zeros=with_three_zeros)
    return [_row(line, cells, header, wanted) for line, cells in records]


def _row(line: int, cells: list[str], header: Header, wanted: Columns) -> Row:
    found = {column: cell for column, cell in zip(header.columns, cells, strict=False) if column}
    row = Row(line, dict.fromkeys(wanted, "") | found, cells, header)
    if any(cells[len(header.columns) :]):
        raise row.error(
            f"it has more cells than the header; quote a cell that holds {header.separator!r}"
        )
    if any("\n" in cell for cell in found.values()):
        raise row.error("a cell runs over several lines; is a quotation mark left open?")
    return row
