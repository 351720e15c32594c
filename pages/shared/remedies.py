"""Finds the actions that may clear an error, from what it names and what the work was given."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from graphwright.core.errors import GraphwrightError
from graphwright.core.names import shortened
from graphwright.pages.shared.wording import DATA, SIZES, TARGET, controls_named
from graphwright.passes.options import Options
from graphwright.runtime.errors import RunError
from graphwright.workspace.workspace import Workspace

_OPENING = {SIZES: "Set sizes", DATA: "Set up the data", TARGET: "Choose another target"}


@dataclass(frozen=True)
class Remedy:
    """A button under an error."""

    name: str
    label: str
    apply: Callable[[], None]


def opening(popover: str, label: str) -> Remedy:
    """It opens the shared popover with this key."""
    return Remedy(f"show-{popover}", label, partial(st.session_state.__setitem__, popover, True))


def remedies_for(
    space: Workspace, error: GraphwrightError, given: Sequence[object]
) -> list[Remedy]:
    """The likeliest first. `given` has the arguments and the keywords of the work that failed."""
    if not space.versions:
        return []
    if space.has_changed_on_disk:
        return [Remedy("reopen", "Read the file again", space.refresh)]
    options = dict(_options_in(given))
    popovers = [control.popover for control in controls_named(str(error))]
    if isinstance(error, RunError):
        popovers.append(SIZES)
    if options.get("target"):
        popovers.append(TARGET)
    found = [
        opening(key, label)
        for key, label in _OPENING.items()
        if key in popovers and key in st.session_state
    ]
    found += _file_remedies(space, str(error), list(_paths_in(given)))
    if options.get("dims") and space.dims:
        found.append(Remedy("clear-sizes", "Clear the sizes", space.dims.clear))
    if options.get("target") and space.target_source:
        forget = partial(space.settings.update, target=None)
        found.append(Remedy("no-target", "Use no target", forget))
    if (parent := space.version.parent) and "version" in st.session_state:
        found.append(Remedy("parent", f"Go back to “{parent.name}”", partial(space.choose, parent)))
    return found


def _file_remedies(space: Workspace, message: str, read: Sequence[Path]) -> Iterator[Remedy]:
    """One for each chosen file that the work read, or that the message names."""

    def is_involved(path: Path) -> bool:
        return path.name in message or any(each.is_relative_to(path) for each in read)

    for index, path in enumerate(filter(is_involved, space.input_files)):
        yield Remedy(f"inputs-{index}", _stop_using(path), partial(space.remove_inputs, path))
    for key, value in space.settings.items():
        if isinstance(value, Path) and key != "target" and is_involved(value):
            is_unnamed = value.is_dir() and space.is_upload(value)
            label = "Stop using the upload" if is_unnamed else _stop_using(value)
            yield Remedy(f"forget-{key}", label, partial(space.use_file, key, None))


def _stop_using(path: Path) -> str:
    return f"Stop using {shortened(path.name, 30)}"


def _options_in(given: Sequence[object]) -> Iterator[tuple[str, object]]:
    for value in given:
        if isinstance(value, Options):
            yield from value.keywords().items()
        elif isinstance(value, Mapping):
            yield from value.items()


def _paths_in(given: Sequence[object]) -> Iterator[Path]:
    for value in (*given, *(value for _, value in _options_in(given))):
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, os.PathLike):
                yield Path(item)
