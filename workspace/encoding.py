"""How a workspace's values and steps are written as JSON. Nothing here is a pickle.

Numbers, text and null stand for themselves, and an array for a tuple. Any other value is an object
with one key, which names its kind. The names of the classes in `_CLASSES` and of their fields are
part of the format, and so are the ids that `load` gives to nodes: changing one needs a migration.
"""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.history import Edit, History, Stored
from graphwright.core.io.staging import staged
from graphwright.core.io.wire import LARGE_BYTES
from graphwright.core.model import Body, FunctionKey, Graph, Model, Node, Port, RawAttribute
from graphwright.core.storage import SourceFile, Span
from graphwright.core.tensor import Tensor
from graphwright.passes.contract import Verdict
from graphwright.passes.options import Options
from graphwright.passes.registry import step_named

FORMAT = 1
WEIGHTS = "weights"
_CLASSES = {
    kind.__name__: kind
    for kind in (Body, FunctionKey, Graph, Node, Port, RawAttribute, Tensor, Verdict)
}
_COLLECTIONS = {kind.__name__: kind for kind in (list, set, frozenset)}


class LaterFormatError(InputError):
    """The file is sound, but not for this release to read or to replace."""


def read_document(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        found = document["format"]
        if found > FORMAT:
            raise LaterFormatError(f"it was stored by a later Graphwright, in format {found}")
        # Without this, a changed digit would give another model under the same verdict.
        if document.pop("checksum", None) not in (None, _checksum(document)):
            raise ValueError("the checksum differs")
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"its file {path.name} is missing or damaged") from error
    return document


def write_document(path: Path, document: Mapping[str, Any]) -> None:
    content = {**document, "format": FORMAT}
    _write_whole(path, [json.dumps({**content, "checksum": _checksum(content)}).encode()])


def _checksum(document: Mapping[str, Any]) -> str:
    return _hash(json.dumps(document, sort_keys=True).encode())


def _write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """After a crash the file is either complete or as it was."""
    with staged(path) as draft, draft.open("wb") as stream:
        stream.writelines(chunks)
        stream.flush()
        os.fsync(stream.fileno())


class Encoding:
    """Paths inside `folder` are written relative to it, so that it can be moved."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, tuple):
            return list(map(self.encode, value))
        kind, content = self._tagged(value)
        return {kind: content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        name = type(value).__name__
        if isinstance(value, bytes):
            return "bytes", base64.b64encode(value).decode()
        if isinstance(value, Mapping):
            return "mapping", self.encode(tuple(value.items()))
        if isinstance(value, os.PathLike):
            value = Path(value)
            is_inside = value.is_relative_to(self.folder)
            path = value.relative_to(self.folder) if is_inside else value.absolute()
            return "path", path.as_posix()
        if isinstance(value, Options):
            return "options", [value.command_name(), self._encode_each(value.keywords())]
        if name in _COLLECTIONS:
            return name, self.encode(tuple(value))
        if _CLASSES.get(name) is not type(value):
            raise TypeError(f"a workspace cannot store a {name}")
        values = ((each, getattr(value, each.name)) for each in fields(value))
        return name, self._encode_each({f.name: v for f, v in values if v != f.default})

    def _encode_each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return tuple(map(self.decode, data))
        return self._untagged(*next(iter(data.items()))) if isinstance(data, dict) else data

    def _untagged(self, kind: str, content: Any) -> Any:
        match kind:
            case "bytes":
                return base64.b64decode(content)
            case "mapping":
                return dict(self.decode(content))
            case "path":
                return self.folder / content
            case "options":
                return step_named(content[0])(**self._decode_each(content[1]))
            case _ if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](self.decode(content))
        return _CLASSES[kind](**self._decode_each(content))

    def _decode_each(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in data.items()}


class HistoryEncoding(Encoding):
    """For the steps of a model that was made from `original`.

    A weight that the original holds is only referred to. A new one goes to a file that is named
    by its hash, so that versions share it.
    """

    def __init__(self, folder: Path, original: Model) -> None:
        super().__init__(folder)
        self._original = original
        self.new_weights: dict[str, bytes | Span] = {}
        """What the encoded steps need in the folder of weights, by file name."""

    def encode_steps(self, history: History) -> list[dict[str, Any]]:
        def parts(step: Edit) -> dict[str, Any]:
            values = {each.name: getattr(step, each.name) for each in fields(step)}
            values["removed"] = tuple(node.id for node in step.removed)
            values["frames"] = {key: graph and graph.frame for key, graph in step.frames.items()}
            return {name: value for name, value in values.items() if value}

        return [self._encode_each(parts(step)) for step in history.steps]

    def decode_steps(self, parent: Model, steps: Iterable[Mapping[str, Any]]) -> Editor:
        editor = Editor(parent)
        for parts in map(self._decode_each, steps):
            removed = tuple(editor.contents.nodes[node] for node in parts.get("removed", ()))
            stored = {name: Stored(*pair) for name, pair in parts.get("stored", {}).items()}
            editor.apply(Edit(**{"why": "", **parts, "removed": removed, "stored": stored}))
        return editor

    def write_weights(self) -> None:
        for name, data in self.new_weights.items():
            if not (path := self.folder / WEIGHTS / name).exists():
                _write_whole(path, _chunks(data))

    def _tagged(self, value: Any) -> tuple[str, Any]:
        files = self._original.files
        if isinstance(value, Span) and value.file in files:
            return "span", [files.index(value.file), value.offset, value.length]
        if not _is_large(value):
            return super()._tagged(value)
        name = _hash(value)
        if name not in self._decoded_weights:
            self.new_weights[name] = value
        return "span" if isinstance(value, Span) else "large", name

    def _untagged(self, kind: str, content: Any) -> Any:
        if kind not in ("span", "large"):
            return super()._untagged(kind, content)
        if isinstance(content, list):
            return Span(self._original.files[content[0]], *content[1:])
        data = self._decoded_weights.get(content)
        if data is None:
            file = SourceFile.at(self.folder / WEIGHTS / content)
            data = Span(file, 0, file.size)
            if _hash(data) != content:
                raise ValueError("a weight is not the one that was stored")
        return data.read() if kind == "large" and isinstance(data, Span) else data

    @cached_property
    def _decoded_weights(self) -> Mapping[str, bytes | Span]:
        """Those of the original that are no stretch of its files, as in ONNX text."""
        every = (tensor.data for tensor in self._original.tensors())
        files = self._original.files
        own = (data for data in every if not (isinstance(data, Span) and data.file in files))
        return {_hash(data): data for data in own if _is_large(data)}


def structure_hash(model: Model) -> str:
    """Of its nodes, wiring and interface. It tells whether stored steps gave what they once did."""
    nodes = sorted((node.id, node.op, node.inputs, node.outputs) for node in model.nodes.values())
    weights = sorted(name for graph in model.graphs.values() for name in graph.initializers)
    ports = [(p.name, p.dtype, p.shape) for p in (*model.graph.inputs, *model.graph.outputs)]
    return _hash(json.dumps([nodes, weights, ports], default=int).encode())


def _is_large(value: object) -> bool:
    return isinstance(value, Span) or (isinstance(value, bytes) and len(value) > LARGE_BYTES)


def _chunks(data: bytes | Span) -> Iterable[bytes]:
    return [data] if isinstance(data, bytes) else data.chunks()


def _hash(data: bytes | Span) -> str:
    hasher = hashlib.sha256()
    for chunk in _chunks(data):
        hasher.update(chunk)
    return hasher.hexdigest()
