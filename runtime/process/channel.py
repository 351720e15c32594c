"""What a parent and its child say to each other: pickles, each behind its length.

Only our own two processes write to these pipes, so no pickle of a user's is ever read.
"""

import copy
import io
import pickle
from functools import cache, cached_property
from typing import IO, Any

from graphwright.core.collector import collection_paused

PROGRESS, RESULT, ERROR, FAULT = "progress", "result", "error", "fault"
"""Kinds of reply. An error is one that users are meant to see; a fault is any other exception."""

_LENGTH_BYTES = 8


class _Pickler(pickle.Pickler):
    """Pickles a copy of the attributes, where another thread may add a cached property to them."""

    def reducer_override(self, value: Any) -> Any:
        if not _has_cached_property(value.__class__):
            return NotImplemented
        make, arguments, state, *items = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return make, arguments, copy.copy(state), *items


@cache
def _has_cached_property(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return any(isinstance(member, cached_property) for member in members)


def pack(message: object) -> bytes:
    packed = io.BytesIO()
    with collection_paused():
        _Pickler(packed, pickle.HIGHEST_PROTOCOL).dump(message)
    return packed.getvalue()


def unpack(packed: bytes) -> Any:
    with collection_paused():
        return pickle.loads(packed)


def send(stream: IO[bytes], packed: bytes) -> None:
    stream.write(len(packed).to_bytes(_LENGTH_BYTES))
    stream.write(packed)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next packed message. Raises EOFError once the other side has gone."""
    return _exactly(stream, int.from_bytes(_exactly(stream, _LENGTH_BYTES)))


def _exactly(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data
