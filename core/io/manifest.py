"""The file that says in which order the pieces of a split model run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from graphwright.core.errors import InputError, one_line
from graphwright.core.io.load import read_text

MANIFEST_NAME = "manifest.json"
FORMAT = 1


@dataclass(frozen=True)
class Entry:
    """One piece. Its tensors keep the names that they had in the whole model."""

    file: str
    group: int | None
    """Its index among the groups or regions. None is the CPU's work between them."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Manifest:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    pieces: tuple[Entry, ...]
    """In running order."""

    def to_text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(read_text(path))
            if document["format"] != FORMAT:
                raise InputError(f"its format is {document['format']!r}, and we read {FORMAT}")
            pieces = tuple(map(_entry, document["pieces"]))
            manifest = cls(_names(document["inputs"]), _names(document["outputs"]), pieces)
            manifest._require_running_order()
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            problem = f"it is not the manifest of a split model ({one_line(error)})"
            raise InputError(f"cannot open {path}: {problem}") from error
        except InputError as error:
            raise InputError(f"cannot open {path}: {error}") from error
        return manifest

    def _require_running_order(self) -> None:
        if not self.pieces:
            raise InputError("it lists no piece")
        ready = set(self.inputs)
        for piece in self.pieces:
            if late := [name for name in piece.inputs if name not in ready]:
                raise InputError(f"{piece.file} needs {late[0]!r}, which no earlier piece makes")
            ready.update(piece.outputs)
        if missing := [name for name in self.outputs if name not in ready]:
            raise InputError(f"no piece makes the output {missing[0]!r}")


def _entry(piece: Any) -> Entry:
    file = piece["file"]
    # Windows has the most ways to leave a folder, so its rules serve everywhere.
    if PureWindowsPath(file).name != file or not file.endswith(".onnx"):
        raise InputError(f"the piece {file!r} must be an .onnx file beside the manifest")
    return Entry(file, piece["group"], _names(piece["inputs"]), _names(piece["outputs"]))


def _names(listed: Any) -> tuple[str, ...]:
    return tuple(map(str, listed))
