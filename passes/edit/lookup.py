"""Reads the text of an edit, and finds the things that it names."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from graphwright.core import dtypes
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Port

_TYPES = {dtypes.type_name(dtype): dtype for dtype in dtypes.NATIVE} | {
    "float32": dtypes.FLOAT,
    "float64": dtypes.DOUBLE,
    "half": dtypes.FLOAT16,
}


class MalformedError(InputError):
    """The text of an edit does not have the form that its flag asks for."""


def _cuts(text: str, mark: str) -> Iterator[tuple[str, str]]:
    places = (place for place, letter in enumerate(text) if letter == mark)
    return ((text[:place].strip(), text[place + 1 :].strip()) for place in places)


def halves(text: str, mark: str = "=", known: Collection[str] = ()) -> tuple[str, str]:
    """Cuts at the first mark, unless a known name holds one, as TensorFlow's "input:0" does."""
    cuts = [(left, right) for left, right in _cuts(text, mark) if left and right]
    if not cuts:
        raise MalformedError
    return next((cut for cut in reversed(cuts) if cut[0] in known), cuts[0])


def listed(text: str, known: Collection[str] = ()) -> list[str]:
    return [text] if text in known else [name.strip() for name in text.split(",") if name.strip()]


def port_named(ports: Sequence[Port], kind: str, name: str) -> Port:
    port = next((port for port in ports if port.name == name), None)
    if port is None:
        raise unknown_name(kind, name, [port.name for port in ports])
    return port


def names_of(ports: Sequence[Port]) -> list[str]:
    return [port.name for port in ports]


def axis_of(port: Port, text: str) -> int:
    if port.shape is None:
        raise InputError(f"{port.name!r} declares no shape")
    if not text.removeprefix("-").isdecimal():
        raise MalformedError
    if not -len(port.shape) <= int(text) < len(port.shape):
        raise InputError(f"{port.name!r} has {len(port.shape)} axes, and no axis {text}")
    return int(text) % len(port.shape)


def port_and_axis(ports: Sequence[Port], kind: str, text: str) -> tuple[Port, int]:
    """From "NAME:AXIS", or from "NAME" for its last axis."""
    is_bare = text in names_of(ports) or ":" not in text
    name, axis = (text, "-1") if is_bare else halves(text, ":", names_of(ports))
    port = port_named(ports, kind, name)
    return port, axis_of(port, axis)


def type_named(name: str) -> int:
    if name.casefold() not in _TYPES:
        raise unknown_name("type", name, _TYPES)
    return _TYPES[name.casefold()]


def numbers_in(text: str) -> list[float]:
    """As "0.5, 1/255"."""
    numbers = []
    for word in text.strip("[]() ").replace(",", " ").split():
        above, _, below = word.partition("/")
        try:
            numbers.append(float(above) / float(below or 1))
        except (ValueError, ZeroDivisionError):
            raise InputError(f"{word!r} is not a number") from None
    if not numbers or not np.isfinite(numbers).all():
        raise MalformedError
    return numbers
