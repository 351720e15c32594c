"""Output is written under a temporary name and then renamed, so a failure harms no file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphwright.core.errors import InputError


@contextmanager
def staged(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write instead. It, and any file beside it, moves into place on success."""
    target = Path(destination).expanduser().absolute()
    if os.fspath(destination).endswith(("/", os.sep)):
        raise InputError(f"cannot write {destination}: it is a folder; add a file name")
    try:
        _require_replaceable(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".graphwright-", dir=target.parent) as folder:
            drafts, replaced = Path(folder, "new"), Path(folder, "old")
            drafts.mkdir()
            replaced.mkdir()
            yield drafts / target.name
            _move_into_place(drafts, target, replaced)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


def _require_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe, not a file"
        raise InputError(f"cannot write {path}: it is {kind}")


def _move_into_place(drafts: Path, target: Path, replaced: Path) -> None:
    """Companions move first and the target last. If any move fails, the old files come back."""
    folder = target.parent
    companions = [path.name for path in drafts.iterdir() if path.name != target.name]
    for name in companions:
        _require_replaceable(folder / name)
    in_the_way = [name for name in companions if (folder / name).exists()]
    if target.exists():
        shutil.copymode(target, drafts / target.name)
        if in_the_way:
            # A process killed between two moves must not leave the old model on the new weights.
            in_the_way.insert(0, target.name)
    try:
        for name in in_the_way:
            (folder / name).replace(replaced / name)
        for name in (*companions, target.name):
            (drafts / name).replace(folder / name)
    except BaseException:
        if (drafts / target.name).exists():
            for name in companions:
                if not (drafts / name).exists():
                    (folder / name).unlink()
            for name in reversed(in_the_way):
                if (replaced / name).exists():
                    (replaced / name).replace(folder / name)
        raise


def write_file(destination: str | os.PathLike[str], content: str | bytes) -> None:
    with staged(destination) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
