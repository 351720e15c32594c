"""Reads a target: a preset, a user's file in the presets' format, or a list of operators."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from graphwright.core import dtypes
from graphwright.core.errors import InputError, blaming, one_line, unknown_name
from graphwright.core.io.load import read_text
from graphwright.core.operators import standard_operators
from graphwright.core.targets.names import names_in_file, resolve_operators, split_names
from graphwright.core.targets.target import Limits, Target

T = TypeVar("T")

TargetSource = Target | str | os.PathLike[str]
OperatorList = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
"""A text such as "Add,Relu", a file that lists operators, or several of these."""

FORMATS = (1, 2, 3)
"""Each format adds keys, and changes none."""
_LIMIT_KEYS = tuple(field.name for field in fields(Limits))
_TARGET_KEYS = (
    *("format", "name", "source", "version", "supported", "unsupported", "limits"),
    *("deprecated", "runtime_folds", "standard_operators"),
)
_PATH = re.compile(r"^@|[/\\]|\.([a-z]+|TXT|CSV)$")
"""An operator's name has no folder, and starts with a capital after its domain."""
_KINDS = {
    int: "a whole number",
    str: "text",
    bool: "true or false",
    dict: "a table",
    list: "a list",
}
_TYPES = {dtypes.type_name(dtype): dtype for dtype in dtypes.KNOWN} | {
    "float32": dtypes.FLOAT,
    "float64": dtypes.DOUBLE,
}


def preset_paths() -> dict[str, Path]:
    files = Path(__file__).parent.glob("*.toml")
    return {path.stem: path for path in sorted(files, key=lambda path: path.stem)}


def names_target_file(text: str) -> bool:
    """Whether it is a path, rather than the name of a preset."""
    path = Path(text)
    looks_like_path = bool(path.suffix) or path.name != text or os.path.isfile(path)  # noqa: PTH113
    return looks_like_path and text.casefold() not in preset_paths()


def load_target(source: TargetSource, in_model: Collection[str] = ()) -> Target:
    """A preset by its name, or a file. `in_model` are further operators that it may name."""
    if isinstance(source, Target):
        return source
    presets = preset_paths()
    if isinstance(source, str) and source.casefold() in presets:
        return parse_target(presets[source.casefold()].read_text(encoding="utf-8"))
    path = Path(source)
    if not names_target_file(os.fspath(source)):
        error = unknown_name("target", str(source), presets)
        raise InputError(f"{error} (the presets are {', '.join(presets)}; or give a .toml file)")
    with blaming(str(path)):
        return parse_target(read_text(path.expanduser(), "replace"), path.stem, in_model)


def listed_target(listed: OperatorList, in_model: Collection[str], *, supported: bool) -> Target:
    """A device that has the listed operators, or all but those, and no other limit."""
    operators = read_operators(listed, in_model, supported=supported)
    return Target("the device", operators, lists_unsupported=not supported)


def read_operators(
    listed: OperatorList, in_model: Collection[str], *, supported: bool = True
) -> frozenset[str]:
    operators: set[str] = set()
    for item in [listed] if isinstance(listed, str | os.PathLike) else listed:
        if isinstance(item, os.PathLike) or (item not in in_model and names_operator_file(item)):
            operators |= _read_list(Path(os.fspath(item).removeprefix("@")), in_model, supported)
        else:
            operators |= resolve_operators(_names_in(item, in_model), in_model)
    return frozenset(operators)


def _names_in(text: str, in_model: Collection[str]) -> Iterator[str]:
    """A plain graph's label may hold a space, or even a comma."""
    for part in [text] if text in in_model else map(str.strip, text.split(",")):
        yield from [part] if part in in_model else split_names(part)


def _read_list(path: Path, in_model: Collection[str], supported: bool) -> frozenset[str]:
    """Letter case is forgiven in a file, which may be a vendor's and not the user's to correct."""
    with blaming(str(path)):
        names = names_in_file(read_text(path.expanduser()), supported=supported)
        if not names:
            raise InputError("it lists no operator")
        try:
            return resolve_operators(names, in_model, any_case=True)
        except InputError as error:
            raise InputError(f"{error} (a title or a remark needs a # before it)") from error


def names_operator_file(text: str) -> bool:
    # Unlike Path.is_file, this answers for a text that is too long to be a file's name.
    if os.path.isfile(text):  # noqa: PTH113
        return text not in standard_operators()
    return "," not in text and bool(_PATH.search(text))


def parse_target(text: str, name: str = "target", in_model: Collection[str] = ()) -> Target:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"a target is a TOML file, and this is not: {one_line(error)}") from error
    if document.get("format") not in FORMATS:
        found = f"its format is {document['format']!r}" if "format" in document else "it has none"
        raise InputError(f"a target needs the line `format = 1`, 2 or 3, and {found}")
    _require_known(document, (*_TARGET_KEYS, *_LIMIT_KEYS))
    lists = [key for key in ("supported", "unsupported") if key in document]
    if len(lists) != 1:
        raise InputError("a target needs one list of operators: `supported` or `unsupported`")
    operators = resolve_operators(_list(document, lists[0], str), in_model, any_case=True)
    if _value(document, "standard_operators", bool, False):
        if "unsupported" in document:
            raise InputError("`standard_operators` adds to `supported`, and not to `unsupported`")
        operators |= standard_operators()
    target = Target(
        name=_value(document, "name", str, name),
        operators=operators,
        lists_unsupported="unsupported" in document,
        limits=_read_limits(document, Limits()),
        source=_value(document, "source", str, ""),
        version=str(document.get("version", "")),
        deprecated=_value(document, "deprecated", str, ""),
        runtime_folds=_value(document, "runtime_folds", bool, False),
    )
    return replace(target, operator_limits=_read_operator_limits(document, target, in_model))


def _read_operator_limits(
    document: Mapping[str, Any], target: Target, in_model: Collection[str]
) -> dict[str, Limits]:
    tables = _value(document, "limits", dict, {})
    found = {}
    for written in tables:
        with blaming(f"limits.{written}"):
            table = _value(tables, written, dict, {})
            _require_known(table, _LIMIT_KEYS)
            for op in resolve_operators([written], in_model, any_case=True):
                if not target.has_operator(op):
                    raise InputError(f"{op} has limits, but is not supported at all")
                found[op] = _read_limits(table, target.limits)
    return found


def _read_limits(table: Mapping[str, Any], inherited: Limits) -> Limits:
    given: dict[str, Any] = {}
    if "types" in table:
        given["types"] = frozenset(map(_type_named, _list(table, "types", str)))
    for key in table.keys() & {"ranks", "constant_inputs"}:
        given[key] = frozenset(_list(table, key, int))
    for key in table.keys() & {"max_rank", "max_output_rank", "max_length", "data_input"}:
        given[key] = _value(table, key, int, 0)
    if "opsets" in table:
        ends = given["opsets"] = tuple(_list(table, "opsets", int))
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError("`opsets` should be the first opset and the last, as [7, 21]")
    if "static_shapes" in table:
        given["static_shapes"] = _value(table, "static_shapes", bool, False)
    if attributes := _value(table, "attributes", dict, {}):
        given["attributes"] = {key: tuple(_value(attributes, key, list, [])) for key in attributes}
    return replace(inherited, **given)


def _type_named(name: str) -> int:
    if name.casefold() not in _TYPES:
        raise unknown_name("type", name, _TYPES)
    return _TYPES[name.casefold()]


def _value(table: Mapping[str, Any], key: str, kind: type[T], default: T) -> T:
    return _checked(table.get(key, default), kind, f"`{key}`")


def _list(table: Mapping[str, Any], key: str, kind: type[T]) -> list[T]:
    return [_checked(item, kind, f"each item of `{key}`") for item in _value(table, key, list, [])]


def _checked(value: object, kind: type[T], what: str) -> T:
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        raise InputError(f"{what} should be {_KINDS[kind]}, not {one_line(repr(value), 60)}")
    return value


def _require_known(table: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            raise unknown_name("key", key, keys)
