"""Fits the sizes and the real inputs that a user chose to one version of the model.

Versions differ in their inputs: a part has others, an edit renames them, and `optimize` fixes axes.
Each version gets the choices that fit it, under the names that it uses.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphwright.core.errors import InputError
from graphwright.core.io.staging import staged
from graphwright.core.model import Model
from graphwright.passes.edit.edit import EditModel
from graphwright.passes.edit.lookup import halves
from graphwright.passes.options import split_item
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.inputs.sizes import given_sizes, symbol_names
from graphwright.runtime.inputs.supplied import npz_bytes, read_arrays
from graphwright.workspace.version import Version


@dataclass(frozen=True)
class FittedInputs:
    """The files of real inputs, sorted by whether one model can take them."""

    used: Mapping[Path, Path]
    """For each file that fits, the one to read: itself, or a copy with the new names."""
    unfit: Mapping[Path, str]
    """For each other file, why it does not fit."""


def new_names(version: Version) -> dict[str, str]:
    """What the version calls each input and axis that an edit on the way to it has renamed."""
    found: dict[str, str] = {}
    for each in version.lineage:
        if each.parent and isinstance(each.step, EditModel):
            renamed = _renamed_by(each.step, each.parent.model, each.model)
            found = {old: renamed.get(new, new) for old, new in found.items()} | renamed
    return found


def _renamed_by(step: EditModel, before: Model, after: Model) -> dict[str, str]:
    old, new = _names(before), _names(after)
    followed = {name: _after_renames(name, step.edits) for name in old}
    return {name: now for name, now in followed.items() if now != name and now in new}


def _names(model: Model) -> list[str]:
    return [*(port.name for port in model.graph.inputs), *symbol_names(model)]


def _after_renames(name: str, edits: Sequence[str]) -> str:
    for kind, text in map(split_item, edits):
        if kind == "rename":
            port, bracket, axis = name.rpartition("[")  # An axis without a name is "x[0]".
            old, new = halves(text, "=", (name, port))
            if old == name:
                name = new
            elif old == port:
                name = new + bracket + axis
    return name


def fixed_axes(version: Version) -> dict[str, int]:
    """The axes that were dynamic in an earlier version, with the size that they have in this."""
    fixed: dict[str, int] = {}
    for each in version.lineage:
        if each.parent:
            fixed |= fixed_dims(each.parent.model, each.model)
    dynamic = symbol_names(version.model)
    return {name: size for name, size in fixed.items() if name not in dynamic}


def fit_inputs(
    model: Model,
    files: Sequence[Path],
    dims: Mapping[str, int],
    names: Mapping[str, str],
    require_room: Callable[[int], None],
) -> FittedInputs:
    """`dims` are the sizes that the files must have, and `names` is from `new_names`."""
    used, unfit = {}, {}
    for path in files:
        try:
            readable = _with_new_names(path, model, names, require_room) if names else path
            given_sizes(model, dims, inputs=readable)
        except InputError as error:
            unfit[path] = str(error).removeprefix(f"cannot use {path.name}: ")
        else:
            used[path] = readable
    return FittedInputs(used, unfit)


def renamed_copies(path: Path) -> Path:
    """The folder for the copies of a file of inputs."""
    return path.with_name(f"{path.name}.renamed")


def _with_new_names(
    path: Path, model: Model, names: Mapping[str, str], require_room: Callable[[int], None]
) -> Path:
    """The copy is a file, so that commands and recipes can name it."""
    arrays = read_arrays(path)
    is_current = arrays.keys() <= {port.name for port in model.graph.inputs}
    if is_current or names.keys().isdisjoint(arrays):
        return path
    renamed = {names.get(name, name): array for name, array in arrays.items()}
    digest = hashlib.sha256(repr(list(renamed)).encode()).hexdigest()[:12]
    copy = renamed_copies(path) / digest / f"{path.stem}.renamed.npz"
    if not copy.exists():
        content = npz_bytes(renamed)
        require_room(len(content))
        copy.parent.mkdir(parents=True, exist_ok=True)
        with staged(copy) as draft:
            draft.write_bytes(content)
    return copy
