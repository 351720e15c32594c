"""Operators as people write them: in a flag, a list in a file, or a target."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.table import Row, read_table
from graphwright.core.model import DOMAIN_MARK
from graphwright.core.operators import standard_operators

_RUNTIME_OPERATORS = frozenset({"SimplifiedLayerNormalization"})
"""ONNX Runtime puts these in the standard domain, though the standard has none."""
_HEADINGS = {"operator": ("operators", "op", "ops", "op type", "onnx operator", "onnx op", "name")}
_TITLE = re.compile(r"(^|\s)(operators?|operations|ops)(\s|$)|:\s*$", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^[ \t]*\d+[.)] ", re.MULTILINE)
_ANSWER_HEADINGS = {
    "supported": (
        "is supported",
        "support",
        "status",
        "support status",
        "implemented",
        "available",
    ),
    "unsupported": ("not supported",),
}
_YES = frozenset({"yes", "y", "true", "1", "x", "supported", "ok", "✓", "✔", "✔️", "✅"})
_NO = frozenset({"no", "n", "false", "0", "", "-", "unsupported", "not supported", *"✗✘❌×"})
_DENIAL = re.compile(r"^(no|false|none)\W*$|^not\b|unsupported|not supported|[✗✘❌]", re.IGNORECASE)
_CROSSED_OUT = re.compile(r"[✗✘❌]|\[ \]")
_SECTION = re.compile(r"\W*(un|not )?supported( onnx)?( operators| operations| ops)?\W*")


def resolve_operators(
    written: Iterable[str], in_model: Collection[str] = (), *, any_case: bool = False
) -> frozenset[str]:
    """The operators that the names stand for. A misspelt one is an error, with a suggestion.

    A vendor's operator that is `in_model` may be written without its domain. One written with
    its domain is taken on trust, unless it is a letter away from one in the model.
    """
    known = (*standard_operators(), *_RUNTIME_OPERATORS, *in_model)
    by_bare_name: dict[str, set[str]] = {}
    for op in in_model:
        by_bare_name.setdefault(op.rpartition(DOMAIN_MARK)[2], set()).add(op)
    meanings = by_bare_name | {op: {op} for op in known}
    by_folded = {name.casefold(): ops for name, ops in meanings.items()} if any_case else {}

    resolved: set[str] = set()
    for name in written:
        op = name if name in meanings else _with_domain_mark(name)
        if found := meanings.get(op) or by_folded.get(op.casefold()):
            resolved |= found
        elif DOMAIN_MARK in op and not _is_slip(op, in_model):
            resolved.add(op)
        else:
            raise unknown_name("operator", name, meanings)
    return frozenset(resolved)


def _is_slip(op: str, in_model: Collection[str]) -> bool:
    """A slip of the finger changes a letter or two, where a sister operator adds a word."""
    folded = [candidate.casefold() for candidate in in_model]
    return any(
        abs(len(match) - len(op)) <= 1
        for match in get_close_matches(op.casefold(), folded, cutoff=0.95)
    )


def _with_domain_mark(name: str) -> str:
    """ONNX Runtime writes "vendor:Op", ONNX text "vendor.Op", and we "vendor::Op"."""
    parts = re.fullmatch(r"(.*?)[.:]+([^.:]+)", name)
    if parts is None:
        return name
    domain, op_type = parts.groups()
    return op_type if domain in ("", "ai.onnx", "onnx") else f"{domain}{DOMAIN_MARK}{op_type}"


def split_names(text: str) -> list[str]:
    """Names set apart by commas, semicolons, spaces or lines. A # starts a comment."""
    words = re.split(r"""[\s,;|\[\]"'`]+""", re.sub(r"#.*", "", text))
    return list(filter(_is_word, words))


def names_in_file(text: str, *, supported: bool) -> list[str]:
    """A bare list, or a table's column of operators.

    Where the table also has a column "supported", only the rows that answer as wanted count.
    """
    try:
        rows = read_table(text, _HEADINGS, {"domain": (), **_ANSWER_HEADINGS})
    except InputError as error:
        if str(error).startswith("line"):  # There is a header, and the fault is in a row.
            raise
        _require_one_list(text, supported)
        return split_names(_LIST_NUMBER.sub("", _without_title(text)))
    rows = [row for row in rows if _is_word(row["operator"]) and row["operator"][0] != "#"]
    if any(row["supported"] for row in rows):
        rows = [row for row in rows if _is_ticked(row, "supported") == supported]
    elif any(row["unsupported"] for row in rows):
        rows = [row for row in rows if _is_ticked(row, "unsupported") != supported]
    elif rows:
        _require_one_list(text, supported)
        _refuse_other_answers(rows)
    return [DOMAIN_MARK.join(filter(None, (row["domain"], row["operator"]))) for row in rows]


def _require_one_list(text: str, supported: bool) -> None:
    """Every name will count, so nothing in the file may say that some should not."""
    wanted = "supported" if supported else "unsupported"
    for number, line in enumerate(text.casefold().splitlines(), start=1):
        section = _SECTION.fullmatch(line)
        is_opposite = section is not None and (section[1] is None) != supported
        if is_opposite or (supported and _CROSSED_OUT.search(line)):
            raise InputError(
                f"line {number}: {line.strip()!r} does not belong in a list of {wanted} operators; "
                "list only those, or use a table with the columns operator and supported"
            )


def _refuse_other_answers(rows: Sequence[Row]) -> None:
    """A column that we do not know may be the one that says which operators are supported."""
    header = rows[0].header
    for at, heading in enumerate(header.headings):
        if header.columns[at] is not None:
            continue
        answers = {row.cell_at(at).casefold() for row in rows}
        is_index = not heading and answers <= {"0", "1"}
        is_yes_or_no = answers <= _YES | _NO and answers & _YES and answers & _NO and not is_index
        if is_yes_or_no or any(map(_DENIAL.search, answers)):
            raise InputError(
                f"line {header.line}: the column {heading!r} may say which operators are "
                "supported; add or name a column `supported`, with yes or no in each row"
            )


def _without_title(text: str) -> str:
    """A title is a first line that speaks of operators or ends in a colon, and names none."""
    first, _, rest = text.strip().partition("\n")
    operators = {op.casefold() for op in standard_operators()}
    names_none = operators.isdisjoint(split_names(first.casefold()))
    return rest if names_none and _TITLE.search(first) else text


def _is_word(text: str) -> bool:
    """Not a bullet, or the rule under a Markdown table's header."""
    return any(character.isalnum() for character in text)


def _is_ticked(row: Row, column: str) -> bool:
    answer = row[column].casefold()
    if answer not in _YES | _NO:
        raise row.error(f"{column} is {row[column]!r}; write yes or no")
    if answer.endswith("supported"):
        return answer.replace("not ", "un") == column
    return answer in _YES
