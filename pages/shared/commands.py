"""The command that reproduces what is on screen."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from graphwright.passes.contract import Pass, SizeOptions
from graphwright.workspace.recipe import portable
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace


def command_line(words: Iterable[object]) -> str:
    return shlex.join(["graphwright", *map(str, words)])


def flags_of(space: Workspace, steps: Sequence[SizeOptions]) -> list[list[str]]:
    """An upload goes by the name that it has in the recipe's zip, not by its place here."""
    _, names = portable(steps)

    def shown(_: object, path: Path) -> Path:
        return names[path] if space.is_upload(path) else path

    return [step.with_paths(shown).flags() for step in steps]


def commands_of(space: Workspace, version: Version) -> list[str]:
    """The command lines that make a version from the original."""
    return _chain(space, version.recipe, [each.file_name for each in version.lineage])


def _chain(
    space: Workspace, steps: Sequence[Pass[Any]], files: Sequence[str], further: Sequence[str] = ()
) -> list[str]:
    lines = []
    for index, flags in enumerate(flags_of(space, steps)):
        output = ["-o", files[index + 1]] if files[index + 1] else []
        lines.append([steps[index].command_name(), files[index], *output, *flags])
    if further:
        lines[-1] += further
    return list(map(command_line, lines))


def repeated(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values for word in (flag, str(value))]


def size_flags(space: Workspace) -> list[str]:
    return flags_of(space, [SizeOptions(**space.sizes)])[0]


def pass_box(
    space: Workspace, step: Pass[Any], output: str, *further: str, version: Version | None = None
) -> None:
    """Show the command of a pass, after those that make the version which it is run on."""
    version = version or space.version
    files = [*(each.file_name for each in version.lineage), output]
    show_commands(_chain(space, [*version.recipe, step], files, further))


def recipe_box(space: Workspace, steps: Sequence[Pass[Any]], version: Version) -> None:
    """The same for several passes in a row."""
    files = [each.file_name for each in version.lineage]
    files += [f"after-{step.command_name()}.onnx" for step in steps]
    show_commands(_chain(space, [*version.recipe, *steps], files))


def command_box(space: Workspace, command: str, *flags: object) -> None:
    """The same for a command that only reads the chosen version."""
    last = command_line([command, space.version.file_name, *flags])
    show_commands([*commands_of(space, space.version), last])


def show_commands(lines: Iterable[str]) -> None:
    with st.container(gap="xxsmall"):
        st.caption("The same from a terminal")
        st.code("\n".join(lines), language="bash", wrap_lines=True)
