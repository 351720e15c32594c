"""Fits the sizes, the real inputs and the data that a user chose to one version of the model.

Versions differ in their inputs: a part has others, an edit renames them, and `optimize` fixes axes.
Each version gets the choices that fit it, under the names that it uses.
"""

import hashlib
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphwright.core.errors import InputError, blaming
from graphwright.core.io.staging import staged
from graphwright.core.model import Model
from graphwright.core.storage import SourceFile
from graphwright.passes.edit.edit import EditModel
from graphwright.passes.edit.lookup import halves
from graphwright.passes.options import split_item
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.data.arrays import array_files
from graphwright.runtime.data.files import DataFile, StampedPath, files_at
from graphwright.runtime.inputs.sizes import given_sizes, symbol_names
from graphwright.runtime.inputs.supplied import npz_bytes, read_arrays
from graphwright.workspace.folder import WorkspaceFolder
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
    folder: WorkspaceFolder,
    require_room: Callable[[int], None],
) -> FittedInputs:
    """`dims` are the sizes that the files must have, and `names` is from `new_names`."""
    used, unfit = {}, {}
    for path in files:
        try:
            readable = with_new_names(StampedPath.of(path), names, folder, require_room)
            given_sizes(model, dims, inputs=readable)
        except InputError as error:
            unfit[path] = str(error).removeprefix(f"cannot use {path.name}: ")
        else:
            used[path] = readable
    return FittedInputs(used, unfit)


def with_new_names(
    source: StampedPath,
    names: Mapping[str, str],
    folder: WorkspaceFolder,
    require_room: Callable[[int], None],
) -> Path:
    """The arrays of a file, a folder or a zip, under the `names` that `new_names` gave.

    If any name changes, that is a copy in the workspace's folder, so that commands can name it.
    """
    path = source.path
    if not names:
        return path
    with files_at(path) as listed, blaming(f"cannot use {path.name}"):
        files = [file for file in array_files(listed) if file.suffix in (".npz", ".npy")]
        held = _array_names(files) if files else set()
        changes = sorted((old, new) for old, new in names.items() if old in held)
        if all(new in held for _, new in changes):
            return path
        parts = [file.location for file in files if isinstance(file.location, Path)] or [path]
        state = repr([changes, [(p.name, SourceFile.at(p).stamp) for p in parts]])
        name = f"{path.stem}.renamed{'.zip' if files[1:] else '.npz'}"
        copy = folder.renamed_copies(path) / hashlib.sha256(state.encode()).hexdigest()[:12] / name
        if not copy.exists():
            with staged(copy) as draft:
                _write_renamed(files, names, draft, require_room)
    return copy


def _array_names(files: Sequence[DataFile]) -> set[str]:
    """Those in the first sample, or else the files' own, if each holds one input's samples."""
    if files[0].suffix == ".npy":
        return {file.name.stem for file in files if files[1:]}
    with files[0].open() as stream:
        return set(read_arrays(stream))


def _write_renamed(
    files: Sequence[DataFile],
    names: Mapping[str, str],
    target: Path,
    require_room: Callable[[int], None],
) -> None:
    def renamed(file: DataFile) -> bytes:
        with file.open() as stream:
            arrays = read_arrays(stream)
        content = npz_bytes({names.get(name, name): array for name, array in arrays.items()})
        require_room(len(content))
        return content

    if len(files) == 1:
        target.write_bytes(renamed(files[0]))
        return
    with zipfile.ZipFile(target, "w") as archive:
        for file in files:
            archive.writestr(f"{names.get(file.name.stem, file.name.stem)}.npz", renamed(file))
