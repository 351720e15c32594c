"""Finds a TensorProto's values: in the proto, in a span of the model file, or in external data."""

import math
from collections.abc import Callable
from pathlib import Path

from google.protobuf.message import Message
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.errors import InputError, MissingDataError, one_line
from graphwright.core.io.wire import LARGE_BYTES, NOTE_KEY
from graphwright.core.limits import MAX_RANK
from graphwright.core.remarks import readable
from graphwright.core.storage import SourceFile, Span
from graphwright.core.tensor import Tensor

LFS_POINTER = b"version https://git-lfs"
_LOCATING_FIELDS = ("dims", "data_type", "raw_data", "external_data", "data_location")
_DESCRIBING_FIELDS = ("name", "doc_string", "metadata_props")


class WeightFinder:
    def __init__(self, file: SourceFile | None, fetch: Callable[[str], object] | None) -> None:
        """`fetch` is called with each external location first, so that a hub can download it."""
        self._file = file
        self._fetch = fetch
        self.data_files: dict[str, SourceFile] = {}

    def tensor(self, proto: TensorProto, *, keep_name: bool) -> Tensor:
        """Takes the values out of `proto`."""
        name, dtype, shape = proto.name, proto.data_type, tuple(proto.dims)
        if dtype not in dtypes.KNOWN:
            raise InputError(f"the tensor {name!r} has the unknown element type {dtype}")
        if len(shape) > MAX_RANK or any(size < 0 for size in shape):
            raise InputError(f"the tensor {name!r} has an impossible shape")
        expected = dtypes.byte_count(dtype, math.prod(shape))
        data = self._raw_data(proto, expected)
        if data is not None and (len(data) != expected or dtype == dtypes.STRING):
            raise InputError(f"the tensor {name!r} holds {len(data)} bytes, but needs {expected}")
        for field in _LOCATING_FIELDS:
            proto.ClearField(field)
        described = TensorProto(
            name=readable(name) if keep_name and name else None,
            doc_string=readable(proto.doc_string) or None,
            metadata_props=proto.metadata_props,
        )
        if data is not None:
            return Tensor(dtype, shape, data, extras=described.SerializeToString())
        for field in _DESCRIBING_FIELDS:
            proto.ClearField(field)
        typed = Tensor(
            dtype, shape, proto.SerializeToString(), False, described.SerializeToString()
        )
        try:
            typed.numpy()
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"the tensor {name!r} is damaged: {one_line(error)}") from error
        return typed

    def embed(self, message: Message) -> None:
        """Bring external data into a message that we carry without reading it."""
        pending = [message]
        for current in pending:
            if isinstance(current, TensorProto):
                if current.external_data:
                    current.CopyFrom(self.tensor(current, keep_name=True).to_proto())
                continue
            for field, value in current.ListFields():
                if field.message_type:
                    pending.extend([value] if isinstance(value, Message) else value)

    def _raw_data(self, proto: TensorProto, expected: int) -> bytes | Span | None:
        where = {entry.key: readable(entry.value) for entry in proto.external_data}
        if proto.data_location == TensorProto.EXTERNAL:
            file = self._data_file(where.get("location", ""))
            offset, length = where.get("offset") or "0", where.get("length") or str(expected)
        elif NOTE_KEY in where and self._file:
            file = self._file
            offset, _, length = where[NOTE_KEY].partition(":")
        else:
            is_empty = not expected and proto.data_type != dtypes.STRING
            return proto.raw_data if proto.raw_data or is_empty else None
        if not (offset.isdecimal() and length.isdecimal()):
            raise InputError(f"the tensor {proto.name!r} has a bad offset or length")
        span = Span(file, int(offset), int(length) or expected)
        if span.offset + span.length > file.size:
            with file.open() as stream:
                pointer = stream.read(len(LFS_POINTER)) == LFS_POINTER
            cause = "is a Git LFS pointer; run `git lfs pull`" if pointer else "is cut short"
            raise InputError(f"the external data file {file.path.name} {cause}")
        return span if span.length > LARGE_BYTES else span.read()

    def _data_file(self, location: str) -> SourceFile:
        if location not in self.data_files:
            self.data_files[location] = SourceFile.at(self._locate(location))
        return self.data_files[location]

    def _locate(self, location: str) -> Path:
        if self._file is None:
            raise InputError(f"the external data file {location!r} needs a model file beside it")
        outside = InputError(f"the external data file {location!r} is outside the model's folder")
        relative = Path(location.replace("\\", "/"))
        if relative.anchor or ".." in relative.parts or "\0" in location:
            raise outside
        if self._fetch:
            self._fetch(relative.as_posix())
        folder = self._file.path.parent
        path = (folder / relative).resolve()
        # In a download cache, the model and its data are both links into the folder of blobs.
        is_cached = _blob_folder(path) == _blob_folder(self._file.path.resolve())
        if not (path.is_relative_to(folder.resolve()) or is_cached):
            raise outside
        if not path.is_file():
            place = "in that subfolder" if relative.parent.parts else "beside the model"
            raise MissingDataError(f"the external data file {location!r} is missing {place}")
        return path


def _blob_folder(file: Path) -> Path:
    """The file's folder. The hub's cache spreads its blobs over subfolders such as `blobs/3f`."""
    is_spread = file.parent.parent.name == "blobs" and len(file.parent.name) == 2
    return file.parent.parent if is_spread else file.parent
