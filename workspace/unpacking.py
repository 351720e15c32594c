"""Finds the model among uploaded files, which may be a folder or a zip. It runs in a child."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from graphwright.core.errors import InputError, one_line
from graphwright.core.io.load import TEXT_SUFFIX, load
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.storage import spilling_to

_MODEL_SUFFIXES = (".onnx", TEXT_SUFFIX)
_MAX_ZIP_MEMBERS = 10_000


def place_for(name: str, folder: Path) -> Path:
    """Where a file goes whose name, perhaps with folders in it, somebody else chose."""
    relative = PureWindowsPath(name)  # It knows both separators, and drives.
    if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
        raise InputError(f"the file name {name!r} points outside the upload")
    path = folder.joinpath(*relative.parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot store {name!r}: {error.strerror}") from error
    return path


def models_in(folder: Path, limit_bytes: int) -> list[Path]:
    """The model files of an upload. A lone file counts whatever its name, and is then read."""
    files = _files_in(folder)
    if len(files) == 1 and files[0].suffix.lower() == ".zip":
        _unzip(files[0], limit_bytes)
        files = _files_in(folder)
    if len(files) == 1:
        return files
    if models := [path for path in files if path.suffix.lower() in _MODEL_SUFFIXES]:
        return models
    raise InputError("the upload holds no .onnx or .onnxtxt file")


def read_model(source: str | Path, scratch: Path) -> Model:
    with spilling_to(scratch):
        return load(source)


def _files_in(folder: Path) -> list[Path]:
    """Without the `._NAME` shadows that macOS puts in a zip."""
    return sorted(p for p in folder.rglob("*") if p.is_file() and not p.name.startswith("._"))


def _unzip(archive: Path, limit_bytes: int) -> None:
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.is_dir()]
            if len(members) > _MAX_ZIP_MEMBERS:
                raise InputError(f"{archive.name} holds more than {_MAX_ZIP_MEMBERS:,} files")
            if sum(member.file_size for member in members) > limit_bytes:
                raise InputError(f"{archive.name} unpacks to more than {limit_bytes >> 20:,} MiB")
            for done, member in enumerate(members):
                report_progress("Unpacking", done, len(members))
                path = place_for(member.filename, archive.parent)
                with zipped.open(member) as packed, path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"cannot unpack {archive.name}: {one_line(error)}") from error
    archive.unlink()
