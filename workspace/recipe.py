"""Recipes as files: a chain of passes and checks, in TOML."""

import io
import os
import tomllib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from graphwright.core.errors import InputError, blaming, one_line, unknown_name
from graphwright.core.io.load import read_text
from graphwright.passes.contract import RecipeStep
from graphwright.passes.options import Option, Options
from graphwright.passes.registry import step_named

FORMAT = 1
FILE_NAME = "recipe.toml"
MAX_STEPS = 100

S = TypeVar("S", bound=Options)


def read_recipe(source: str | os.PathLike[str], *, within: Path | None = None) -> list[RecipeStep]:
    """The steps, once all of them are found valid.

    `within` is for a recipe from somebody who may not use this machine: it must then read only
    files in that folder, and run no Python.
    """
    path = Path(source).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"cannot open the recipe {source}: there is no such file")
    with blaming(path.name):
        if zipfile.is_zipfile(path):
            raise InputError(f"it is a zip; unpack it, and name the {FILE_NAME} in it")
        steps = []
        for number, table in enumerate(_tables(read_text(path)), 1):
            with blaming(f"step {number}"):
                step = _step(table).with_paths(lambda o, p: _located(o, p, path.parent, within))
                if within and step.runs_python:
                    raise InputError("it runs Python, which only the server's owner may do")
                step.validate()
            steps.append(step)
    return steps


def _tables(text: str) -> list[dict[str, Any]]:
    try:
        document = {key.casefold(): value for key, value in tomllib.loads(text).items()}
    except (ValueError, RecursionError) as error:
        raise InputError(f"a recipe is a TOML file, and this is not: {one_line(error)}") from error
    if unknown := sorted(document.keys() - {"format", "step"}):
        misspelt = unknown_name("key", unknown[0], ("format", "step"))
        raise InputError(f"{misspelt} (each step starts with the line [[step]])")
    if document.get("format") != FORMAT:
        found = f"its format is {document['format']!r}" if "format" in document else "it has none"
        raise InputError(f"a recipe starts with the line `format = {FORMAT}`, and {found}")
    tables = document.get("step")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError("a recipe needs steps, each of which starts with the line [[step]]")
    if len(tables) > MAX_STEPS:
        raise InputError(f"a recipe may have at most {MAX_STEPS} steps")
    return tables


def _step(table: dict[str, Any]) -> RecipeStep:
    key = next((key for key in table if key.casefold() == "pass"), None)
    if key is None or not isinstance(table[key], str):
        raise InputError('it needs a line such as pass = "optimize"')
    return step_named(table[key]).from_table({k: v for k, v in table.items() if k != key})


def _located(option: Option, written: Path, folder: Path, within: Path | None) -> Path:
    """Paths are relative to the recipe."""
    path = folder / (written if within else written.expanduser())
    if within and not path.resolve().is_relative_to(within.resolve()):
        raise InputError(f"`{option.name}` names {written}, which was not sent with the recipe")
    if option.reads and not path.exists():
        raise InputError(f"`{option.name}` names {written}, which is not beside the recipe")
    return path


def portable(steps: Sequence[S]) -> tuple[list[S], dict[Path, Path]]:
    """The steps with a bare name for each file, and those names by the files' real paths."""
    names: dict[Path, Path] = {}

    def bare(_: Option, path: Path) -> Path:
        if path not in names:
            name = path.name.lstrip("-")
            is_taken = name == FILE_NAME or Path(name) in names.values()
            names[path] = Path(f"{len(names) + 1}-{name}" if is_taken else name)
        return names[path]

    return [step.with_paths(bare) for step in steps], names


def recipe_text(steps: Sequence[RecipeStep]) -> str:
    tables = ({"pass": step.command_name(), **_plain(step.keywords())} for step in steps)
    # Left to itself, tomli-w would write short steps inline, and sizes as tables of their own.
    blocks = ("".join(_line(key, value) for key, value in table.items()) for table in tables)
    return f"format = {FORMAT}\n" + "".join(f"\n[[step]]\n{block}" for block in blocks)


def _line(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return "".join(f"{key}.{_line(name, item)}" for name, item in value.items())
    return tomli_w.dumps({key: value})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value.as_posix() if isinstance(value, Path) else value


def packed_recipe(steps: Sequence[RecipeStep]) -> bytes:
    """The recipe's text or, if it reads files, a zip of the recipe and those files."""
    named, files = portable(steps)
    if not files:
        return recipe_text(named).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(FILE_NAME, recipe_text(named))
        for path, name in files.items():
            for member in sorted(path.rglob("*")) if path.is_dir() else [path]:
                archive.write(member, name / member.relative_to(path))
    return buffer.getvalue()
