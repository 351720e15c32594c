"""Where workspaces are kept: in a folder for the owner, and in one for each other browser."""

import hashlib
import math
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from graphwright.core.errors import InputError
from graphwright.core.units import format_bytes
from graphwright.workspace.folder import RECORD, WorkspaceFolder, bytes_in, modified, new_id
from graphwright.workspace.settings import Settings

DATA_VARIABLE = "GRAPHWRIGHT_DATA"
CLASSROOM_QUOTA = 1 << 30
CLASSROOM_DAYS = 30
"""A store in a classroom is deleted once its visitor has stayed away so long."""
_DAY = 24 * 60 * 60


def data_folder() -> Path:
    chosen = os.environ.get(DATA_VARIABLE)
    default = platformdirs.user_data_path("graphwright", appauthor=False)
    return (Path(chosen).expanduser() if chosen else default).resolve()


def create_data_folder() -> None:
    """Only its user may look inside."""
    try:
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot keep workspaces in {data_folder()}: {error.strerror}; "
            f"name another folder in {DATA_VARIABLE}"
        ) from error


def browser_name(token: str) -> str:
    """What the disk calls a browser. It does not give the browser's token away."""
    return hashlib.sha256(token.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Store:
    """One person's workspaces, and the settings that belong to none, such as lessons solved."""

    root: Path
    quota: float = math.inf

    @classmethod
    def of(cls, token: str, *, is_classroom: bool) -> "Store":
        data, name = data_folder(), browser_name(token)
        if is_classroom:
            return cls(data / "classroom" / name, CLASSROOM_QUOTA)
        is_owners = (data / "owner" / "browsers" / name).exists()
        return cls(data / "owner" if is_owners else data / "guests" / name)

    @classmethod
    def give_to_owner(cls, token: str) -> None:
        """From now on this browser sees the owner's store, which takes in what it has done."""
        guest, owner = cls.of(token, is_classroom=False), cls(data_folder() / "owner")
        if guest == owner:
            return
        for name in ("browsers", "workspaces"):
            (owner.root / name).mkdir(parents=True, exist_ok=True)
        for folder in guest.recent():
            folder.path.rename(owner.folder(folder.id).path)
        owner.settings().update(guest.settings())
        (owner.root / "browsers" / browser_name(token)).touch()
        shutil.rmtree(guest.root, ignore_errors=True)

    def settings(self) -> Settings:
        return Settings(self.root / "settings.json")

    def used_bytes(self) -> int:
        return bytes_in(self.root)

    def require_room(self, needed: int) -> None:
        if self.quota < math.inf and needed > (room := self.quota - self.used_bytes()):
            raise InputError(
                f"that needs {format_bytes(needed)}, and {format_bytes(max(room, 0))} of your "
                "space on this server is left; delete a version or a workspace on the Open page"
            )

    def folder(self, workspace_id: str | None = None) -> WorkspaceFolder:
        """With no id, a new one. It is not on disk until something is written to it."""
        return WorkspaceFolder(self.root / "workspaces" / (workspace_id or new_id()))

    def recent(self) -> list[WorkspaceFolder]:
        """The most recently used first."""
        paths = [record.parent for record in self.root.glob(f"workspaces/*/{RECORD}")]
        return list(map(WorkspaceFolder, sorted(paths, key=modified, reverse=True)))

    def last_of(self, source: str) -> WorkspaceFolder | None:
        """The latest workspace of this MODEL, unless its files have changed since."""
        for folder in self.recent():
            with suppress(InputError):
                if folder.opened().is_of(source) and not folder.source_problem():
                    return folder
        return None


def delete_expired() -> None:
    """The stores of a classroom's past visitors, and uploads that never became a workspace."""
    now, data = time.time(), data_folder()
    for store in data.glob("classroom/*"):
        if now - modified(store) > CLASSROOM_DAYS * _DAY:
            shutil.rmtree(store, ignore_errors=True)
    for path in (*data.glob("owner/workspaces/*"), *data.glob("*/*/workspaces/*")):
        is_unused = not WorkspaceFolder(path).exists and not WorkspaceFolder(path).version_ids()
        if is_unused and now - modified(path) > _DAY:
            shutil.rmtree(path, ignore_errors=True)
