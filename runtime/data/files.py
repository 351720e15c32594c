"""The files of a user's data, listed in the same way for a folder, a zip and a lone file."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO

from graphwright.core.errors import InputError, one_line
from graphwright.core.limits import MAX_DATA_FILES, MAX_INPUT_BYTES
from graphwright.core.units import format_bytes

_HIDDEN = (".", "__MACOSX")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class DataFile:
    name: PurePosixPath
    """Within the data."""
    location: Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "DataFile":
        return cls(PurePosixPath(Path(path).name), Path(path).expanduser())

    def __str__(self) -> str:
        return str(self.name)

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @contextmanager
    def open(self, limit: int = MAX_INPUT_BYTES) -> Iterator[IO[bytes]]:
        """Refuses a file of more than `limit` bytes, before any of it is unpacked."""
        place = self.location
        try:
            size = place.stat().st_size if isinstance(place, Path) else place[1].file_size
            if size > limit:
                raise InputError(f"it holds more than {format_bytes(limit)}")
            stream = (
                place.open("rb") if isinstance(place, Path) else io.BytesIO(place[0].read(place[1]))
            )
        except OSError as error:
            raise InputError(error.strerror or one_line(error)) from error
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"it cannot be unpacked: {one_line(error)}") from error
        with stream:
            yield stream

    def read(self, limit: int = MAX_INPUT_BYTES) -> bytes:
        with self.open(limit) as stream:
            return stream.read()


@dataclass(frozen=True)
class StampedPath:
    """A path to data, which equals another only while the files there are unchanged."""

    path: Path
    stamp: int

    @classmethod
    def of(cls, path: Path) -> "StampedPath":
        states = []
        # Reading the data reports what is wrong with it.
        with suppress(OSError, InputError):
            for file in filter(Path.exists, _walk(path) if path.is_dir() else [path]):
                status = file.stat()
                states.append((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return cls(path, hash(frozenset(states)))

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


def is_collection(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


@contextmanager
def files_at(path: Path) -> Iterator[list[DataFile]]:
    """At any depth, without hidden files, and in natural order: 2 comes before 10."""
    if not path.exists():
        raise InputError(f"cannot open the data {path}: there is no such file or folder")
    if not is_collection(path):
        yield [DataFile.at(path)]
    elif path.is_dir():
        yield _listed([DataFile(PurePosixPath(*f.relative_to(path).parts), f) for f in _walk(path)])
    else:
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, OSError) as error:
            raise InputError(f"cannot open {path.name}: {one_line(error)}") from error
        with archive:
            _require_few(path, len(archive.infolist()))
            # Some Windows programs write backslashes.
            named = ((each.filename.replace("\\", "/"), each) for each in archive.infolist())
            members = ((name, each) for name, each in named if not name.endswith("/"))
            yield _listed(
                [DataFile(PurePosixPath(name), (archive, each)) for name, each in members]
            )


def _walk(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot open {error.filename}: {error.strerror}")

    found, entries = list[Path](), 0
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        found += (Path(parent, name) for name in names if not name.startswith(_HIDDEN))
        entries += len(folders) + len(names)
        _require_few(folder, entries)
    return found


def _require_few(path: Path, count: int) -> None:
    if count > MAX_DATA_FILES:
        raise InputError(f"{path.name} holds more than {MAX_DATA_FILES:,} files; name a part of it")


def _listed(files: list[DataFile]) -> list[DataFile]:
    """A folder round all of them is left out, since that is how an upload or a zip arrives."""

    def is_shown(name: PurePosixPath) -> bool:
        is_hidden = any(part.startswith(_HIDDEN) for part in name.parts)
        return not is_hidden and name.name.casefold() not in _SYSTEM_FILES

    def natural(file: DataFile) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file).casefold())

    shown = [file for file in files if is_shown(file.name)]
    levels = zip(*(file.name.parent.parts for file in shown), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    inside = (DataFile(PurePosixPath(*file.name.parts[shared:]), file.location) for file in shown)
    return sorted(inside, key=natural)
