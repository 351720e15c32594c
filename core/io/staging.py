"""Output is written under a temporary name and then renamed, so a failure harms no file."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from graphwright.core.errors import InputError

_LOCK_NAME = ".graphwright.lock"

StandIn = Callable[[str], bytes]
"""Gives the target's content as it would be if its one companion had this name."""


@contextmanager
def staged(destination: str | os.PathLike[str], stand_in: StandIn | None = None) -> Iterator[Path]:
    """Yield a path to write instead. It, and any file beside it, moves into place on success.

    Several files cannot be renamed at once. While those beside it are replaced, the target is
    absent, unless there is a `stand_in` for it.
    """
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
            with only_writer(target.parent):
                _move_into_place(drafts, target, replaced, stand_in)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Keep other processes and threads from renaming output into this folder. It can be nested.

    The lock lies in the folder, since writers may share nothing else, not even a machine.
    """
    path = folder.resolve() / _LOCK_NAME
    lock = FileLock(path, mode=0o666, is_singleton=True)
    with lock:
        try:
            yield
        finally:
            # A waiter that gets a removed lock starts again. On Windows, filelock removes it.
            if lock.lock_counter == 1:
                with suppress(OSError):
                    path.unlink()


def _require_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe, not a file"
        raise InputError(f"cannot write {path}: it is {kind}")


def _move_into_place(drafts: Path, target: Path, replaced: Path, stand_in: StandIn | None) -> None:
    """Companions move first and the target last. If any move fails, the old files come back."""
    folder = target.parent
    companions = [path.name for path in drafts.iterdir() if path.name != target.name]
    for name in companions:
        _require_replaceable(folder / name)
    in_the_way = [name for name in companions if (folder / name).exists()]
    if target.exists():
        shutil.copymode(target, drafts / target.name)
    # A process killed between two moves must not leave the old model on the new weights.
    must_give_way = target.exists() and bool(in_the_way)
    spare = target.with_name(f"graphwright-{secrets.token_hex(4)}.data")
    if must_give_way and stand_in:
        shutil.copy2(target, replaced / target.name, follow_symlinks=False)
    try:
        if must_give_way and stand_in:
            shutil.copyfile(drafts / companions[0], spare)
            _overwrite(target, stand_in(spare.name), drafts.parent / "stand-in")
        elif must_give_way:
            target.replace(replaced / target.name)
        for name in in_the_way:
            (folder / name).replace(replaced / name)
        for name in (*companions, target.name):
            (drafts / name).replace(folder / name)
    except BaseException:
        if (drafts / target.name).exists():
            for name in companions:
                if not (drafts / name).exists():
                    (folder / name).unlink()
            for name in (*in_the_way, target.name):
                if os.path.lexists(replaced / name):
                    (replaced / name).replace(folder / name)
        spare.unlink(missing_ok=True)
        raise
    spare.unlink(missing_ok=True)


def _overwrite(target: Path, content: bytes, draft: Path) -> None:
    draft.write_bytes(content)
    shutil.copymode(target, draft)
    draft.replace(target)


def write_file(destination: str | os.PathLike[str], content: str | bytes) -> None:
    with staged(destination) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
