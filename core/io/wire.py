"""Just enough of the protobuf wire format to step over weights instead of reading them.

Reading swaps each large tensor's bytes for a note of where they lie. Writing does the reverse.
Everything else is left to the protobuf library.
"""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import TensorProto

from graphwright.core.limits import MAX_NESTING
from graphwright.core.tensor import Tensor

LARGE_BYTES = 1024
NOTE_KEY = "graphwright:span"

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
# For each kind of message, the field numbers in onnx.proto that lead towards a tensor.
_LEADS_TO = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
    "tensor": {},
}
_RAW_DATA = 9
_FLOAT_DATA = 4  # Packed, so its bytes are those of raw_data.
_MAX_DEPTH = 3 * (MAX_NESTING + 2)


def without_weights(stream: BinaryIO, size: int) -> bytes:
    """A serialized ModelProto in which large tensors only note "offset:length"."""
    return _skim(stream, size, "model", depth=0)


def _skim(stream: BinaryIO, end: int, kind: str, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise DecodeError("messages are nested too deeply")
    parts, copied = [], stream.tell()
    for number, start, payload, stop in _fields(stream, end):
        if stop - payload <= LARGE_BYTES:
            continue
        if kind == "tensor" and number in (_RAW_DATA, _FLOAT_DATA):
            stand_in = note(f"{payload}:{stop - payload}")
        elif number in _LEADS_TO[kind]:
            inner = _skim(stream, stop, _LEADS_TO[kind][number], depth + 1)
            stand_in = _header(number, len(inner)) + inner
        else:
            continue
        parts += [_read(stream, copied, start), stand_in]
        copied = stop
    return b"".join([*parts, _read(stream, copied, end)])


def _read(stream: BinaryIO, start: int, stop: int) -> bytes:
    stream.seek(start)
    return stream.read(stop - start)


def note(text: str) -> bytes:
    """A piece of a TensorProto that stands in for its values."""
    proto = TensorProto()
    proto.external_data.add(key=NOTE_KEY, value=text)
    return proto.SerializeToString()


def with_weights(
    message: bytes, weights: Sequence[Tensor], kind: str = "model"
) -> list[bytes | Tensor]:
    """The pieces of a file, given a ModelProto whose large tensors note an index in `weights`."""
    if kind == "tensor":
        proto = TensorProto.FromString(message)
        if not proto.external_data or proto.external_data[0].key != NOTE_KEY:
            return [message]
        weight = weights[int(proto.external_data.pop().value)]
        return [proto.SerializeToString() + _header(_RAW_DATA, weight.nbytes), weight]
    pieces: list[bytes | Tensor] = []
    key, copied = NOTE_KEY.encode(), 0
    for number, start, payload, stop in _fields(io.BytesIO(message), len(message)):
        if number in _LEADS_TO[kind] and message.find(key, payload, stop) >= 0:
            inner = with_weights(message[payload:stop], weights, _LEADS_TO[kind][number])
            pieces += [message[copied:start], _header(number, total_bytes(inner)), *inner]
            copied = stop
    return [*pieces, message[copied:]]


def total_bytes(pieces: Sequence[bytes | Tensor]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def _fields(stream: BinaryIO, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number and where it starts, where its payload starts, and where it stops."""
    start = stream.tell()
    while start < end:
        number, wire_type = divmod(_read_varint(stream), 8)
        if number == 0 or wire_type not in (_VARINT, _FIXED64, _DELIMITED, _FIXED32):
            raise DecodeError("not a protobuf field")
        if wire_type == _DELIMITED:
            length = _read_varint(stream)
        elif wire_type == _VARINT:
            _read_varint(stream)
            length = 0
        else:
            length = 8 if wire_type == _FIXED64 else 4
        payload = stream.tell()
        if payload + length > end:
            raise EOFError
        yield number, start, payload, payload + length
        start = stream.seek(payload + length)


def _read_varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise EOFError
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError("a number is too long")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _header(number: int, length: int) -> bytes:
    return _varint(number * 8 + _DELIMITED) + _varint(length)
