"""A constant tensor. Its bytes stay on disk unless they are few."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, numpy_helper

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.storage import CHUNK_BYTES, Span, spill

SPILL_BYTES = 64 << 10
"""A computed tensor larger than this goes to a temporary file."""


@dataclass(frozen=True, eq=False)
class Tensor:
    dtype: int
    shape: tuple[int, ...]
    data: bytes | Span
    raw: bool = True
    """Whether `data` is ONNX's raw_data. If not, it is a TensorProto of typed fields."""
    extras: bytes = b""
    """A TensorProto of the fields that we carry without reading them."""

    @classmethod
    def of(cls, values: ArrayLike, dtype: int | None = None) -> Self:
        array = np.asarray(values, None if dtype is None else dtypes.numpy_type(dtype))
        dtype = dtypes.onnx_type(array.dtype)
        if dtype == dtypes.STRING:
            strings = TensorProto(string_data=numpy_helper.from_array(array).string_data)
            return cls(dtype, array.shape, strings.SerializeToString(), raw=False)
        if dtype not in dtypes.NATIVE:
            return cls(dtype, array.shape, numpy_helper.from_array(array).raw_data)
        if array.nbytes > SPILL_BYTES:
            return cls.of_blocks(dtype, array.shape, [array])
        return cls(dtype, array.shape, array.tobytes())

    @classmethod
    def of_blocks(cls, dtype: int, shape: tuple[int, ...], blocks: Iterable[Array]) -> Self:
        """Join consecutive runs of rows, holding only one of them in memory at a time."""
        kind = dtypes.numpy_type(dtype)
        flat = (np.ascontiguousarray(block, kind).reshape(-1) for block in blocks)
        is_packed = dtypes.bit_width(dtype) < 8
        chunks = _packed(flat, kind) if is_packed else (run.view(np.uint8).data for run in flat)
        small = dtypes.byte_count(dtype, math.prod(shape)) <= SPILL_BYTES
        return cls(dtype, shape, b"".join(chunks) if small else spill(chunks))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that it takes in a file."""
        return len(self.data)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.data, bytes)

    def read(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else self.data.read()

    def chunks(self) -> Iterator[bytes]:
        return iter([self.data]) if isinstance(self.data, bytes) else self.data.chunks()

    def numpy(self) -> Array:
        """All the values, read-only. A large tensor is read anew on each call."""
        if self.raw and self.dtype in dtypes.NATIVE:
            return np.frombuffer(self.read(), dtypes.numpy_type(self.dtype)).reshape(self.shape)
        return numpy_helper.to_array(self.to_proto())

    def rows(self, start: int, stop: int) -> Array:
        """`numpy()[start:stop]`, without reading the other rows."""
        if isinstance(self.data, bytes) or self.dtype not in dtypes.NATIVE:
            return self.numpy()[start:stop]
        row_bytes = self.nbytes // self.shape[0]
        data = self.data.read(start * row_bytes, min(stop, self.shape[0]) * row_bytes)
        return np.frombuffer(data, dtypes.numpy_type(self.dtype)).reshape(-1, *self.shape[1:])

    def columns(self, start: int, stop: int) -> Array:
        """`numpy()[:, start:stop]` of a matrix, without reading the other columns."""
        if isinstance(self.data, bytes) or self.dtype not in dtypes.NATIVE:
            return self.numpy()[:, start:stop]
        kind = dtypes.numpy_type(self.dtype)
        rows, width = self.shape
        starts = range(start * kind.itemsize, self.nbytes, width * kind.itemsize)
        data = self.data.read_many(starts, (min(stop, width) - start) * kind.itemsize)
        return np.frombuffer(data, kind).reshape(rows, -1)

    def row_blocks(self) -> Iterator[tuple[int, int]]:
        """Ranges of rows, each a few megabytes, that cover the tensor."""
        count = self.shape[0]
        step = max(1, CHUNK_BYTES * count // max(1, self.nbytes))
        return ((start, min(start + step, count)) for start in range(0, count, step))

    def reshaped(self, shape: Iterable[int]) -> "Tensor":
        """The same bytes under another shape."""
        return Tensor(self.dtype, tuple(shape), self.data, self.raw)

    @cached_property
    def fingerprint(self) -> tuple[int, tuple[int, ...], bytes]:
        """Equal for equal tensors, and cheap: it samples a large tensor instead of reading it."""
        if isinstance(self.data, Span):
            middle = self.nbytes // 2
            return self.dtype, self.shape, self.data.read(middle, min(middle + 64, self.nbytes))
        data = self.data if self.raw or self.dtype == dtypes.STRING else self.numpy().tobytes()
        return self.dtype, self.shape, data[len(data) // 2 :][:64]

    @cached_property
    def digest(self) -> bytes:
        """Equal exactly when the type, the shape and every bit are."""
        hasher = hashlib.sha256(repr((self.dtype, self.shape)).encode())
        decoded = not self.raw and self.dtype in dtypes.NATIVE
        for chunk in [self.numpy().tobytes()] if decoded else self.chunks():
            hasher.update(chunk)
        return hasher.digest()

    def header(self) -> TensorProto:
        """The TensorProto without its values."""
        proto = TensorProto.FromString(self.extras)
        proto.data_type = self.dtype
        proto.dims.extend(self.shape)
        return proto

    def to_proto(self) -> TensorProto:
        proto = self.header()
        if self.raw:
            proto.raw_data = self.read()
        else:
            proto.MergeFromString(self.read())
        return proto


def _packed(runs: Iterable[Array], kind: np.dtype[Any]) -> Iterator[memoryview]:
    """Values of under 8 bits, several to a byte. A run may end in the middle of one."""
    waiting = np.empty(0, kind)
    for run in runs:
        values = np.concatenate([waiting, run])
        whole, waiting = np.split(values, [len(values) - len(values) % 8])
        yield memoryview(numpy_helper.from_array(whole).raw_data)
    yield memoryview(numpy_helper.from_array(waiting).raw_data)
