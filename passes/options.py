"""Options, declared once: as the fields of a frozen dataclass.

A function's keyword arguments, a command's flags, the command that a page shows and the keys of a
recipe's step are all derived from those fields.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from graphwright.core.errors import InputError, one_line, unknown_name

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Mapping: "a table",
}


@dataclass(frozen=True)
class ListedFlag:
    """One of several flags that add to the same list, in the order in which they are given.

    An item of the list is the flag's name and then its text, as "rename a=b".
    """

    metavar: str
    help: str
    reads: Callable[[str], bool] | None = None
    """Whether what follows the first `=`, or else the whole text, is the path of a file."""


def split_item(item: str) -> tuple[str, str]:
    """The flag's name, and its text."""
    name, text = (*item.split(maxsplit=1), "", "")[:2]
    return name.lstrip("-").casefold().replace("_", "-"), text


@dataclass(frozen=True, kw_only=True)
class Option:
    """What there is to know of one field."""

    help: str
    default: Any
    name: str = ""
    annotation: Any = None
    flag: str = ""
    """By default the name with hyphens. A switch that is on by default also gets `--no-…`."""
    metavar: str | None = None
    is_repeated: bool = False
    parse: Callable[[str], Any] | None = None
    """Reads the text after the flag. For a mapping, it gives one key with its value."""
    reads: Callable[[str], bool] | None = None
    """Whether a text is the path of a file or folder that the pass reads."""
    writes: bool = False
    """Whether it is the path of a further output."""
    flags: Mapping[str, ListedFlag] = field(default_factory=dict)
    """For an ordered list, the flags that fill it. It then has no flag of its own."""

    @property
    def types(self) -> list[Any]:
        """The alternatives of its annotation, or of one item's if it is repeated."""
        found = [self.annotation]
        for each in found:  # The list grows as we go.
            if get_origin(each) in (Union, UnionType, Sequence, Iterable):
                found.extend(get_args(each))
        return [get_origin(each) or each for each in found if each is not NoneType]

    @property
    def choices(self) -> tuple[str, ...]:
        members = (self.annotation, *get_args(self.annotation))
        return next((get_args(each) for each in members if get_origin(each) is Literal), ())

    @property
    def is_mapping(self) -> bool:
        return Mapping in self.types and self.reads is None

    def normalized(self, value: Any) -> Any:
        """One name where a list is expected is that name, not its letters."""
        if value is None:
            return self.default if self.is_repeated else None
        if self.choices:
            if str(value).casefold() not in self.choices:
                listed = " or ".join(self.choices)
                raise InputError(f"{self.name} must be {listed}, not {value!r}")
            return value.casefold()
        if self.is_repeated:
            is_one = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
            items = (value,) if is_one else tuple(value)
            return tuple(map(self._listed, items)) if self.flags else items
        return (dict(value) or None) if self.is_mapping and isinstance(value, Mapping) else value

    def _listed(self, item: Any) -> str:
        if not isinstance(item, str):
            raise InputError(f"each of the {self.name} is text: a flag's name, and what follows it")
        name, text = split_item(item)
        if name not in self.flags:
            raise unknown_name(self.name.removesuffix("s"), name, self.flags)
        if not text:
            raise InputError(f"`{name}` needs a text, as in `{name} {self.flags[name].metavar}`")
        return f"{name} {text}"

    def with_listed_path(self, item: str, change: Callable[["Option", Path], Path]) -> str:
        name, text = split_item(item)
        reads = self.flags[name].reads
        path = text.partition("=")[2] or text
        if reads is None or not reads(path.strip()):
            return item
        changed = os.fspath(change(replace(self, reads=reads), Path(path.strip())))
        # An `=` in a bare path would be taken for the end of a name.
        before = text.removesuffix(path) or ("=" if "=" in changed else "")
        return f"{name} {before}{changed}"

    def words(self, value: Any) -> list[str]:
        """The flags that give it this value."""
        if bool in self.types:
            on, _, off = self.flag.partition("/")
            return [on if value else off]
        if self.flags:
            return [word for name, text in map(split_item, value) for word in (f"--{name}", text)]
        if self.is_mapping:
            texts = [f"{key}={_with_commas(item)}" for key, item in value.items()]
        else:
            texts = list(map(str, value if isinstance(value, tuple) else [value]))
        return [word for text in texts for word in (self.flag, text)]


def option(default: Any, help: str, **details: Any) -> Any:
    """Declares a field of `Options`. `details` are those of `Option`."""
    details.setdefault("is_repeated", default == ())
    declared = Option(help=help, default=default, **details)
    return field(default=default, metadata={Option: declared})


def always(_: str) -> bool:
    """For `reads`, where every value is a path."""
    return True


def options_of(kind: type) -> Mapping[str, Option]:
    """By name: the class's own first, and then those that it shares with others."""
    return _options_of(kind)


@cache
def _options_of(kind: type) -> Mapping[str, Option]:
    found = {}
    for each in fields(kind):
        declared: Option = each.metadata[Option]
        flag = declared.flag or "--" + each.name.replace("_", "-")
        if each.default is True and "/" not in flag:
            flag += f"/--no-{flag.removeprefix('--')}"
        found[each.name] = replace(declared, name=each.name, annotation=each.type, flag=flag)
    names = (name for base in kind.__mro__ for name in vars(base).get("__annotations__", ()))
    return {name: found[name] for name in names if name in found}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of everything that can be a step of a recipe."""

    def __post_init__(self) -> None:
        for name, declared in options_of(type(self)).items():
            object.__setattr__(self, name, declared.normalized(getattr(self, name)))

    @classmethod
    def command_name(cls) -> str:
        """As "training-step" for the class TrainingStep."""
        return re.sub(r"(?<=.)([A-Z])", r"-\1", cls.__name__).lower()

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """From values that a person typed into a file, whose keys and types may be wrong."""
        declared, keywords = options_of(cls), {}
        for written, value in table.items():
            name = written.casefold().replace("-", "_")
            if name not in declared:
                raise unknown_name("key", written, declared)
            if name in keywords:
                raise InputError(f"`{name}` is given twice")
            keywords[name] = _typed(declared[name], value)
        return cls(**keywords)

    def validate(self) -> None:
        """Raise InputError for whatever is wrong with the options whichever model they meet."""

    @property
    def runs_python(self) -> bool:
        """Whether it would run the user's own code."""
        return False

    def keywords(self) -> dict[str, Any]:
        """The options that do not have their default."""
        values = ((each, getattr(self, each.name)) for each in options_of(type(self)).values())
        return {
            each.name: value
            for each, value in values
            if not isinstance(value, int | float | str | tuple | None) or value != each.default
        }

    def flags(self) -> list[str]:
        declared = options_of(type(self))
        return [word for name, v in self.keywords().items() for word in declared[name].words(v)]

    def with_paths(self, change: Callable[[Option, Path], Path]) -> Self:
        """The same options, with `change` applied to each path that is read or written."""

        def changed(declared: Option, value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(changed(declared, item) for item in value)
            if declared.flags:
                return declared.with_listed_path(value, change)
            names_file = isinstance(value, str) and (not declared.reads or declared.reads(value))
            is_path = names_file or isinstance(value, os.PathLike)
            return change(declared, Path(value)) if is_path else value

        declared = options_of(type(self)).values()
        with_paths = (each for each in declared if each.reads or each.writes or each.flags)
        changes = {each.name: changed(each, getattr(self, each.name)) for each in with_paths}
        return replace(self, **changes)

    def paths(self) -> list[Path]:
        found: dict[Path, Path] = {}
        self.with_paths(lambda _, path: found.setdefault(path, path))
        return list(found)


def _with_commas(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _typed(declared: Option, written: Any) -> Any:
    value = declared.normalized(written)
    if _fits(value, declared.annotation):
        return value
    if isinstance(value, str) and declared.parse and not declared.is_mapping:
        return declared.parse(value)
    wanted = [name for kind, name in _TYPE_NAMES.items() if kind in declared.types]
    if declared.is_mapping:
        wanted = ["a table of sizes, such as { batch = 1 } or { x = [1, 3] }"]
    elif declared.reads:
        wanted = [_TYPE_NAMES[str]]
    lists = ", or a list of such" if declared.is_repeated else ""
    found = one_line(repr(written), 60)
    raise InputError(f"`{declared.name}` should be {' or '.join(wanted)}{lists}, not {found}")


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, each) for each in arguments)
    if origin is Literal:
        return value in arguments
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(v, arguments[1]) for v in value.values())
    if origin in (Sequence, Iterable):
        return isinstance(value, list | tuple) and all(_fits(v, arguments[0]) for v in value)
    return type(value) is annotation or (annotation is float and type(value) is int)
