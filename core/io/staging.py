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
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".graphwright-", dir=target.parent) as folder:
            drafts, replaced = Path(folder, "new"), Path(folder, "old")
            drafts.mkdir()
            replaced.mkdir()
            yield drafts / target.name
            _move_into_place(drafts, target, replaced)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


def _move_into_place(drafts: Path, target: Path, replaced: Path) -> None:
    """Companions move first and the target last. If any move fails, the old files come back."""
    companions = [path.name for path in drafts.iterdir() if path.name != target.name]
    for name in companions:
        if (target.parent / name).is_dir():
            raise InputError(f"cannot write {target.parent / name}: it is a folder")
    if target.exists():
        shutil.copymode(target, drafts / target.name)
    try:
        for name in companions:
            if (target.parent / name).exists():
                (target.parent / name).replace(replaced / name)
            (drafts / name).replace(target.parent / name)
        (drafts / target.name).replace(target)
    except BaseException:
        if (drafts / target.name).exists():
            for old in replaced.iterdir():
                old.replace(target.parent / old.name)
        raise


def write_file(destination: str | os.PathLike[str], content: str | bytes) -> None:
    with staged(destination) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
