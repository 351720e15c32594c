"""Reads the rows of a CSV edge list, and refuses those that may be something other than edges."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphwright.core.io.table import NoHeaderError, Row, is_total_label, read_headless, read_table

_ENDS = {
    "source": ("from", "src", "source node", "from node", "parent", "producer", "predecessor"),
    "target": ("to", "dst", "dest", "destination", "target node", "to node", "child", "consumer",
               "successor"),
}  # fmt: skip
_WEIGHT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_INTEGER = re.compile(r"-?\d+")
_WHOLE_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?E\+0\d")
_NO_VALUE = frozenset({"nan", "na", "n/a", "#n/a", "<na>", "none", "null", "\\n", "-"})
_ADD_HEADER = "give each edge a row with commas, below the header source,target"


def read_edge_list(text: str) -> list[Row]:
    """Rows with a source and a target, which may be empty; under a header also op, cost, bytes."""
    text = unicodedata.normalize("NFC", text)  # An é can be one character or two.
    try:
        rows = read_table(text, _ENDS, {"op": ("operator",), "cost": (), "bytes": ()})
    except NoHeaderError:
        rows = _read_bare_edges(text)
        if not rows:
            raise
    rows = _with_whole_names(rows)
    mentions = Counter(row[end] for row in rows for end in _ENDS if row[end])
    sources = {row["source"] for row in rows}
    targets = {row["target"] for row in rows}
    rows = [row for row in rows if not _is_total(row, mentions)]
    _require_one_spelling(rows, mentions)
    for row in rows:
        _require_edge(row, mentions)
        if row["source"] not in targets:
            _require_name(row, "source", mentions)
        if row["target"] not in sources:
            _require_name(row, "target", mentions)
    return rows


def _read_bare_edges(text: str) -> list[Row]:
    """Two names in a row and no header, as networkx writes them, with or without edge data."""
    rows = read_headless(re.sub(r"(?m)\{[^{\n]*\}\s*?$", "", text), list(_ENDS))
    data = [list(filter(None, row.record[2:])) for row in rows]
    if not rows or not all(_WEIGHT.fullmatch(cell) for cells in data for cell in cells):
        return []
    mentions = Counter(row[end] for row in rows for end in _ENDS)
    if len(rows) > 1 and mentions[rows[0]["source"]] == mentions[rows[0]["target"]] == 1:
        return []  # A first row that touches no other is more likely a header unknown to us.
    # An adjacency list of numbered nodes has one row for each, or rows of different lengths.
    is_numbered = all(_INTEGER.fullmatch(cell) for row in rows for cell in row.record if cell)
    has_one_row_each = len({row["source"] for row in rows}) == len(rows)
    if is_numbered and any(data) and (has_one_row_each or len(set(map(len, data))) > 1):
        row = next(row for row, cells in zip(rows, data, strict=True) if cells)
        raise row.error(f"the third number may be a weight or a second target; {_ADD_HEADER}")
    return rows


def _with_whole_names(rows: list[Row]) -> list[Row]:
    """pandas writes a column of numbers that has a gap as 2.0, and the other column as 2."""
    floats = [end for end in _ENDS if _is_column_of(_WHOLE_FLOAT, rows, end)]
    if len(floats) != 1 or not any(_is_column_of(_INTEGER, rows, end) for end in _ENDS):
        return rows
    (end,) = floats
    return [replace(row, cells={**row.cells, end: _as_integer(row[end])}) for row in rows]


def _as_integer(name: str) -> str:
    is_whole = _WHOLE_FLOAT.fullmatch(name) and float(name).is_integer()
    return str(int(float(name))) if is_whole else name


def _require_one_spelling(rows: Sequence[Row], mentions: Mapping[str, int]) -> None:
    """A name that occurs once, and is nearly another, is likely a slip that would lose an edge."""
    linked = {frozenset((row["source"], row["target"])) for row in rows}
    first_spelling: dict[str, str] = {}
    for row in rows:
        for name in filter(None, (row["source"], row["target"])):
            other = first_spelling.setdefault(_plainly(name), name)
            is_rare = min(mentions[name], mentions[other]) == 1 or _INTEGER.fullmatch(
                _plainly(name)
            )
            if other != name and is_rare and frozenset((name, other)) not in linked:
                raise row.error(
                    f"{name!r} and {other!r} may be one node or two; "
                    "spell them alike, or make them differ more"
                )


def _plainly(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", name).split()).rstrip(".") or name
    # Short names such as X and x, or W1 and w1, differ on purpose.
    return name.casefold() if sum(map(str.isalpha, name)) > 2 else _as_integer(name)


def _is_column_of(pattern: re.Pattern[str], rows: Sequence[Row], column: str) -> bool:
    return all(pattern.fullmatch(row[column]) for row in rows if row[column])


def _is_total(row: Row, mentions: Mapping[str, int]) -> bool:
    """A lone "sum" is as likely a node, so it is not passed over."""
    name = row["source"]
    is_alone = not row["target"] and mentions[name] == 1
    return is_alone and is_total_label(name) and "total" in name.casefold()


def _require_edge(row: Row, mentions: Mapping[str, int]) -> None:
    source, target = row["source"], row["target"]
    if mentions[source] > 1 or not source:
        return
    is_apart = mentions[target] <= 1 and len(mentions) > 2
    if is_total_label(source) and (is_apart or _WEIGHT.fullmatch(target)):
        raise row.error(f"{source!r} looks like a row of totals; delete it, or rename the node")
    has_properties = row.cells.get("op") or row.cells.get("cost") or row.cells.get("bytes")
    if not target and (len(row.record) == 1 or (" " in source and not has_properties)):
        raise row.error(
            f"{source!r} touches no edge, and may be a remark; put # and a space before it, "
            "or give the node a cost"
        )


def _require_name(row: Row, end: str, mentions: Mapping[str, int]) -> None:
    """What stands in only one of the two columns may be no node at all."""
    name = row[end]
    if name.casefold() in _NO_VALUE:
        raise row.error(f"the {end} {name!r} may mean none; remove it, or rename the node")
    parts = re.split(r"[,;|]", name)
    if name == "->" or (len(parts) > 1 and any(part.strip() in mentions for part in parts)):
        raise row.error(f"the {end} {name!r} is not one name; {_ADD_HEADER}")
