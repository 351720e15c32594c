"""Where large weights live: in spans of files, which are open only while they are read."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from graphwright.core.errors import InputError

CHUNK_BYTES = 4 << 20

_scratch_folder: ContextVar[Path | None] = ContextVar("scratch_folder", default=None)


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ino


@dataclass(frozen=True)
class SourceFile:
    """A file as it was when we first saw it."""

    path: Path
    stamp: tuple[int, int, int]

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, _stamp(path.stat()))

    @property
    def size(self) -> int:
        return self.stamp[0]

    def is_unchanged(self) -> bool:
        return self.path.exists() and _stamp(self.path.stat()) == self.stamp

    def require_unchanged(self) -> None:
        if not self.is_unchanged():
            raise InputError(f"{self.path.name} has changed since it was opened; open it again")

    def open(self) -> BinaryIO:
        self.require_unchanged()
        return self.path.open("rb")


@dataclass(frozen=True, slots=True)
class Span:
    file: SourceFile
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with self.file.open() as stream:
            stream.seek(self.offset + start)
            return stream.read((self.length if stop is None else stop) - start)

    def read_many(self, starts: Iterable[int], length: int) -> bytes:
        """Equally long stretches, joined."""
        pieces = []
        with self.file.open() as stream:
            for start in starts:
                stream.seek(self.offset + start)
                pieces.append(stream.read(length))
        return b"".join(pieces)

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.length, CHUNK_BYTES):
            yield self.read(start, min(start + CHUNK_BYTES, self.length))


def spill(chunks: Iterable[bytes | memoryview]) -> Span:
    """Move bytes to a temporary file, which lasts for as long as something refers to it."""
    folder = _scratch_folder.get()
    descriptor, name = tempfile.mkstemp(prefix="graphwright-", suffix=".weights", dir=folder)
    path = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.writelines(chunks)
    except BaseException:
        path.unlink()
        raise
    file = SourceFile.at(path)
    if folder is None:
        weakref.finalize(file, path.unlink, missing_ok=True)
    return Span(file, 0, file.size)


@contextmanager
def spilling_to(folder: Path) -> Iterator[None]:
    """Spill into a folder whose owner clears it, so that a result can outlive this process."""
    token = _scratch_folder.set(folder)
    try:
        yield
    finally:
        _scratch_folder.reset(token)
