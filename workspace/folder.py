"""One workspace on disk.

    workspace.json   the model that was opened, and its files as they were then
    hashes.json      the hashes of those files, from when the first version was kept
    settings.json    the user's choices, and in sizes.json those for the dynamic axes
    versions/        a file for each version: its pass, its verdict and its steps
    weights/         the weights that passes made, named by their hash
    uploads/         what the user sent, and copies of arrays for renamed inputs

A version's file is written last and never changed, so a crash can lose only the one being saved.
"""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from graphwright.core.errors import InputError
from graphwright.core.io.load import HUB_PREFIXES, SAMPLE_PREFIX
from graphwright.core.storage import SourceFile
from graphwright.passes.contract import Pass
from graphwright.workspace.encoding import (
    WEIGHTS,
    Encoding,
    HistoryEncoding,
    read_document,
    structure_hash,
    write_document,
)
from graphwright.workspace.version import ORIGINAL, Version

RECORD = "workspace.json"
_HASHES = "hashes.json"
_ABOUT = ("step", "verdict", "notes")


def new_id() -> str:
    """Unique among all servers, and in the order of time."""
    return f"{time.time_ns():x}-{secrets.token_hex(3)}"


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += Path(parent, name).stat().st_size
            except FileNotFoundError:
                continue  # Another server has just removed it.
    return total


def modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return time.time()  # Another server has just removed it.


@dataclass(frozen=True)
class Opened:
    """The model that a workspace starts from."""

    label: str
    """What commands call it."""
    files: tuple[SourceFile, ...]
    """The file that `load` was given, and then its external data."""

    def files_now(self) -> tuple[SourceFile, ...]:
        """Those that are still there, as they are now."""
        return tuple(SourceFile.at(file.path) for file in self.files if file.path.is_file())

    def is_of(self, source: str) -> bool:
        """Whether a command's MODEL names it."""
        if source.startswith((SAMPLE_PREFIX, *HUB_PREFIXES)):
            return source == self.label
        return Path(source).expanduser().absolute() in [file.path for file in self.files[:1]]


@dataclass(frozen=True)
class WorkspaceFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def exists(self) -> bool:
        """False while its model is still being opened, and once it has been deleted."""
        return (self.path / RECORD).exists()

    def lock(self) -> FileLock:
        return FileLock(self.path / "versions.lock")

    def new_upload_folder(self) -> Path:
        folder = self.path / "uploads" / new_id()
        folder.mkdir(parents=True)
        return folder

    def renamed_copies(self, arrays: Path) -> Path:
        """The folder for copies of the user's arrays, which may themselves lie anywhere."""
        place = arrays.relative_to(self.path) if arrays.is_relative_to(self.path) else arrays
        return self.path / "uploads" / f"renamed-{hashlib.sha256(bytes(place)).hexdigest()[:12]}"

    def remove_upload(self, path: Path) -> None:
        """It stays if the pass of a stored version has read it, or may have."""
        with self.lock():
            recipes = self.recipes()
            read = [each for _, steps in recipes.values() for each in steps[-1].paths()]
            is_read = any(p.is_relative_to(path) or path.is_relative_to(p) for p in read)
            if is_read or len(recipes) < len(self.version_ids()):
                return
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def delete(self) -> None:
        (self.path / RECORD).unlink(missing_ok=True)  # First, so that no half of it ever opens.
        shutil.rmtree(self.path, ignore_errors=True)

    # The model that was opened

    def create(self, opened: Opened) -> None:
        files = tuple((file.path, file.stamp) for file in opened.files)
        record = {"label": opened.label, "files": Encoding(self.path).encode(files)}
        write_document(self.path / RECORD, record)

    def opened(self) -> Opened:
        record = read_document(self.path / RECORD)
        try:
            files = Encoding(self.path).decode(record["files"])
            return Opened(record["label"], tuple(SourceFile(*file) for file in files))
        except (LookupError, TypeError) as error:
            raise InputError(f"its file {RECORD} is damaged") from error

    def source_problem(self, now: Sequence[SourceFile] | None = None) -> str:
        """Which of the user's own files has changed or gone, if any. `now` is `files_now()`."""
        opened, hashes = self.opened(), self.path / _HASHES
        found = {file.path: file for file in (opened.files_now() if now is None else now)}
        known = read_document(hashes)["sha256"] if hashes.exists() else {}
        outside = self._outside_files()
        for file in opened.files:
            if file.path not in found:
                return f"{file.path.name} has gone"
            # A file that was only touched, or copied back, is still the same one.
            was, is_suspect = (
                known.get(str(file.path)),
                file in outside and file != found[file.path],
            )
            if is_suspect and not (was and was == _sha256(file.path)):
                return f"{file.path.name} has changed"
        if tuple(found.values()) != opened.files:
            self.create(replace(opened, files=tuple(found.values())))
        return ""

    def _outside_files(self) -> list[SourceFile]:
        return [file for file in self.opened().files if not file.path.is_relative_to(self.path)]

    def _record_hashes(self) -> None:
        if not (self.path / _HASHES).exists():
            files = self._outside_files()
            hashes = {str(file.path): _sha256(file.path) for file in files}
            for file in files:
                file.require_unchanged()
            write_document(self.path / _HASHES, {"sha256": hashes})

    # Versions

    def version_ids(self) -> list[str]:
        """Parents come before the versions that were made from them."""
        paths = (self.path / "versions").glob("*.json")
        names = (path.stem for path in paths if re.fullmatch("[0-9]+-[0-9a-f]+", path.stem))
        return sorted(names, key=lambda name: (int(name.partition("-")[0]), name))

    def next_version_id(self) -> str:
        last = max((int(name.partition("-")[0]) for name in self.version_ids()), default=0)
        return f"{last + 1}-{secrets.token_hex(4)}"

    def _version_file(self, version_id: str) -> Path:
        return self.path / "versions" / f"{version_id}.json"

    def write_version(self, version: Version, require_room: Callable[[int], None]) -> None:
        """Call it with the lock held."""
        assert version.parent
        assert version.history is not None
        encoding = HistoryEncoding(self.path, version.lineage[0].model)
        document = {
            "name": version.name,
            "file_name": version.file_name,
            "parent": version.parent.id,
            **{key: encoding.encode(getattr(version, key)) for key in _ABOUT},
            "steps": encoding.encode_steps(version.history),
            "structure": structure_hash(version.model),
            "weights": list(encoding.new_weights),
        }
        weights = encoding.new_weights.items()
        new = (len(data) for name, data in weights if not (self.path / WEIGHTS / name).exists())
        require_room(sum(new) + len(str(document)))
        self._record_hashes()
        encoding.write_weights()
        write_document(self._version_file(version.id), document)

    def read_version(self, version_id: str, known: dict[str, Version]) -> Version:
        """`known` holds its parent."""
        document = read_document(self._version_file(version_id))
        encoding = HistoryEncoding(self.path, known[ORIGINAL].model)
        try:
            parent = known[document["parent"]]
            editor = encoding.decode_steps(parent.model, document["steps"])
            step, verdict, notes = encoding.decode([document[k] for k in _ABOUT])
            names = version_id, document["name"], editor.model(), document["file_name"]
            if structure_hash(editor.model()) != document["structure"]:
                raise ValueError("the steps give another model")
        except (OSError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"a part of {document.get('name')!r} is missing or damaged") from error
        return Version(*names, parent, step, editor.history(), verdict, notes)

    def recipes(self) -> dict[str, tuple[str, list[Pass[Any]]]]:
        """Each version's name and passes, by id. They need no model, so they outlive its file."""
        found: dict[str, tuple[str, list[Pass[Any]]]] = {}
        for version_id in self.version_ids():
            with suppress(InputError, LookupError, TypeError):  # The others are still of use.
                document = read_document(self._version_file(version_id))
                earlier = [] if document["parent"] == ORIGINAL else found[document["parent"]][1]
                step = Encoding(self.path).decode(document["step"])
                found[version_id] = document["name"], [*earlier, step]
        return found

    def copy_recipes(
        self, other: "WorkspaceFolder", require_room: Callable[[int], None]
    ) -> list[tuple[str, list[Pass[Any]]]]:
        """The recipes for another workspace, which gets its own copy of the uploads they read."""

        def copied(_: object, path: Path) -> Path:
            if not path.is_relative_to(self.path):
                return path
            upload = Path(*path.relative_to(self.path).parts[:2])
            if not (other.path / upload).exists():
                require_room(bytes_in(self.path / upload))
                shutil.copytree(self.path / upload, other.path / upload)
            return other.path / path.relative_to(self.path)

        recipes = self.recipes().values()
        return [(name, [step.with_paths(copied) for step in steps]) for name, steps in recipes]

    def remove_versions(self, version_ids: list[str]) -> None:
        """Call it with the lock held. Weights go with the last version that needs them."""
        for version_id in reversed(version_ids):
            self._version_file(version_id).unlink(missing_ok=True)
        try:
            rest = [read_document(self._version_file(each)) for each in self.version_ids()]
        except InputError:
            return  # What a file that we cannot read needs is unknown, so nothing goes.
        needed = {name for document in rest for name in document["weights"]}
        for path in (self.path / WEIGHTS).glob("*"):
            if path.is_dir():
                shutil.rmtree(path)  # The draft of a save that was cut short.
            elif path.name not in needed:
                path.unlink()


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
