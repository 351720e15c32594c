"""Remembers results by the call that made them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_LONGEST_COMPARED = 1000


class _Identity:
    """Stands for an object that is too large to compare, and keeps its id from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def call_key(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Hashable:
    """Options count by value; models, arrays and large results by identity."""
    return function, _frozen(args), _frozen(dict(sorted(kwargs.items())))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, set | frozenset):
        return frozenset(value)
    if isinstance(value, Mapping):
        return Mapping, tuple((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    kind: Any = type(value)
    if kind.__eq__ is object.__eq__:
        return _Identity(value)
    if is_dataclass(value):
        parts = [getattr(value, field.name) for field in fields(value)]
        if any(isinstance(p, Mapping | Sequence) and len(p) > _LONGEST_COMPARED for p in parts):
            return _Identity(value)
        return kind, _frozen(parts)
    return value if isinstance(value, Hashable) else _Identity(value)


class Memo(Generic[Value]):
    """A mapping that drops what was used longest ago. Several tabs may use it at once."""

    def __init__(self, capacity: int, on_drop: Callable[[Value], None] = lambda _: None) -> None:
        self._capacity = capacity
        self._on_drop = on_drop
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
                if len(self._values) > self._capacity:
                    self.drop(next(iter(self._values)))
            self._values.move_to_end(key)
            return self._values[key]

    def items(self) -> list[tuple[Hashable, Value]]:
        with self._lock:
            return list(self._values.items())

    def drop(self, key: Hashable) -> None:
        with self._lock:
            if key in self._values:
                self._on_drop(self._values.pop(key))

    def drop_if(self, is_stale: Callable[[Value], bool]) -> None:
        with self._lock:
            for key, value in self.items():
                if is_stale(value):
                    self.drop(key)

    def clear(self) -> None:
        self.drop_if(lambda _: True)
