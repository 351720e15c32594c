"""Choices that are written to disk as they are made."""

from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from graphwright.core.errors import InputError
from graphwright.workspace.encoding import Encoding, LaterFormatError, read_document, write_document


class Settings(MutableMapping[str, Any]):
    """A mapping of plain values, paths and options, kept in the file `path` if there is one.

    A change rewrites only its own key, so two servers do not undo each other's choices.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._encoding = Encoding(path.parent if path else Path())
        self._values: dict[str, Any] = {}
        try:
            stored = self._stored()
        except LaterFormatError:
            stored, self._path = {}, None
        for key, data in stored.items():
            # A choice that only a later release knows is left out.
            with suppress(InputError, LookupError, TypeError):
                self._values[key] = self._encoding.decode(data)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._values))

    def __len__(self) -> int:
        return len(self._values)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._values or self._values[key] != value:
            self._save(key, {key: self._encoding.encode(value)})
            self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._save(key, {})

    def _stored(self) -> dict[str, Any]:
        """A file that is missing or damaged holds no choices."""
        try:
            return dict(read_document(self._path)["values"]) if self._path else {}
        except LaterFormatError:
            raise
        except (InputError, LookupError):
            return {}

    def _save(self, key: str, entry: dict[str, Any]) -> None:
        if self._path:
            with FileLock(self._path.with_suffix(".lock")):
                others = {other: data for other, data in self._stored().items() if other != key}
                write_document(self._path, {"values": others | entry})
