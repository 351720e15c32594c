"""Finds and reads the model or the recipe in an upload, a folder or a zip. It runs in a child."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from graphwright.core.errors import InputError, one_line
from graphwright.core.io.load import HUB_PREFIXES, SAMPLE_PREFIX, TEXT_SUFFIXES, load
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.samples import sample_path
from graphwright.core.storage import SourceFile, spilling_to
from graphwright.passes.contract import RecipeStep
from graphwright.workspace.folder import WorkspaceFolder
from graphwright.workspace.recipe import FILE_NAME, read_recipe
from graphwright.workspace.store import Store

_MODEL_SUFFIXES = (".onnx", *TEXT_SUFFIXES)
_MAX_ZIP_MEMBERS = 10_000


def place_for(name: str, folder: Path, *, replace: bool = False) -> Path:
    """Where a file goes whose name, perhaps with folders in it, somebody else chose."""
    relative = PureWindowsPath(name)  # It knows both separators, and drives.
    if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
        raise InputError(f"the file name {name!r} points outside the upload")
    path = folder.joinpath(*relative.parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=replace)
    except OSError as error:
        raise InputError(f"cannot store {name!r}: {error.strerror}") from error
    return path


def models_in(folder: Path, limit_bytes: int, store: Store | None = None) -> list[Path]:
    """The model files of an upload. A lone file counts whatever its name, and is then read."""
    sent = [path for path in _files_in(folder) if path.parent == folder]
    archives = [path for path in sent if path.suffix.lower() == ".zip"]
    for archive in archives:
        limit_bytes -= _unzip(archive, limit_bytes, store)
    files = _files_in(folder)
    if len(files) == 1:
        return files
    models = [path for path in files if is_model_name(path.name)]
    if not models:
        raise InputError("the upload holds no .onnx or .onnxtxt file")
    if len(models) == 1:
        # What was sent beside a zip belongs beside the model, which may lie in a folder of it.
        for path in set(sent).difference(archives):
            if not (beside := models[0].with_name(path.name)).exists():
                path.rename(beside)
    return models


def is_model_name(name: str) -> bool:
    return name.lower().endswith(_MODEL_SUFFIXES)


def read_model(source: str | Path, scratch: Path) -> Model:
    with spilling_to(scratch):
        return load(source)


def read_source(
    source: str | Path, folder: WorkspaceFolder, scratch: Path
) -> tuple[Model, tuple[SourceFile, ...]]:
    """A model, and the files from which it can be read again."""
    if isinstance(source, str) and source.startswith(SAMPLE_PREFIX):
        # A later release may change its samples.
        sample = sample_path(source.removeprefix(SAMPLE_PREFIX))
        source = Path(shutil.copyfile(sample, folder.new_upload_folder() / sample.name))
    model = read_model(source, scratch)
    if model.files:
        return model, model.files
    if isinstance(source, str) and source.startswith(HUB_PREFIXES):
        from graphwright.core.io.hub import HubFile

        source = HubFile.parse(source).download()
    return model, (SourceFile.at(Path(source).expanduser().absolute()),)


def read_again(files: Sequence[SourceFile], scratch: Path) -> Model:
    model = read_model(files[0].path, scratch)
    for file in files:
        file.require_unchanged()
    return model


def recipe_in(
    folder: Path, limit_bytes: int, store: Store, *, is_trusted: bool
) -> list[RecipeStep]:
    """A target is a TOML file too, so among several the recipe must have its usual name."""
    files = _files_in(folder)
    if len(files) == 1 and files[0].suffix.lower() == ".zip":
        _unzip(files[0], limit_bytes, store)
        files = _files_in(folder)
    tomls = [path for path in files if path.suffix.lower() == ".toml"]
    found = [path for path in tomls if path.name.lower() == FILE_NAME] or tomls or files
    if len(found) != 1:
        raise InputError(f"the upload must hold one recipe; name it {FILE_NAME}")
    return read_recipe(found[0], within=None if is_trusted else folder)


def _files_in(folder: Path) -> list[Path]:
    """Without the `._NAME` shadows that macOS puts in a zip."""
    return sorted(p for p in folder.rglob("*") if p.is_file() and not p.name.startswith("._"))


def _unzip(archive: Path, limit_bytes: int, store: Store | None) -> int:
    """Replaces the archive by its files, and returns their size."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.is_dir()]
            if len(members) > _MAX_ZIP_MEMBERS:
                raise InputError(f"{archive.name} holds more than {_MAX_ZIP_MEMBERS:,} files")
            size = sum(member.file_size for member in members)
            if size > limit_bytes:
                raise InputError(f"{archive.name} unpacks to more than {limit_bytes >> 20:,} MiB")
            if store:
                store.require_room(size - archive.stat().st_size)
            for done, member in enumerate(members):
                report_progress("Unpacking", done, len(members))
                path = place_for(member.filename, archive.parent)
                with zipped.open(member) as packed, path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"cannot unpack {archive.name}: {one_line(error)}") from error
    archive.unlink()
    return size
