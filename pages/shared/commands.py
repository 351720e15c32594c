"""The command that reproduces what is on screen."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import streamlit as st

from graphwright.workspace.workspace import Version, Workspace


def command_line(words: Iterable[object]) -> str:
    return shlex.join(["graphwright", *map(str, words)])


def recipe(version: Version) -> list[str]:
    """The command lines that make a version from the original."""
    return [command_line(ancestor.command) for ancestor in version.lineage[1:]]


def repeated(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values for word in (flag, str(value))]


def size_flags(space: Workspace) -> list[str]:
    dims = (f"{name}={size}" for name, size in space.sizes["dims"].items())
    return repeated("--dim", dims) + input_flags(space)


def input_flags(space: Workspace) -> list[str]:
    return repeated("--inputs", (path.name for path in space.inputs))


def target_flags(space: Workspace) -> list[str]:
    source = space.target_source
    return ["--target", source.name if isinstance(source, Path) else source] if source else []


def command_box(
    space: Workspace, command: str, *flags: object, version: Version | None = None
) -> None:
    """Show `graphwright COMMAND MODEL FLAGS`, after the commands that make the chosen version."""
    version = version or space.version
    show_commands([*recipe(version), command_line([command, version.file_name, *flags])])


def show_commands(lines: Iterable[str]) -> None:
    with st.container(gap="xxsmall"):
        st.caption("The same from a terminal")
        st.code("\n".join(lines), language="bash", wrap_lines=True)
