"""What a parent and its child say to each other: pickles, each behind its length.

Only our own two processes write to these pipes, so no pickle of a user's is ever read.
"""

import pickle
from typing import IO, Any

from graphwright.core.collector import collection_paused

PROGRESS, RESULT, ERROR, FAULT = "progress", "result", "error", "fault"
"""Kinds of reply. An error is one that users are meant to see; a fault is any other exception."""

_LENGTH_BYTES = 8


def pack(message: object) -> bytes:
    with collection_paused():
        return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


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
