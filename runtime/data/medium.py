"""What pictures, text and sound share: one input takes the samples, and the rest follow from it."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.limits import MAX_GENERATED_BYTES, MAX_INPUT_BYTES
from graphwright.core.model import Model, Port
from graphwright.core.shapes.infer import infer_shapes, input_dims
from graphwright.core.units import counted, format_bytes
from graphwright.runtime.data.dataset import Dataset, Preview, spread
from graphwright.runtime.inputs.roles import Kind, find_roles
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Feed, Trial, checked_feed

Item = TypeVar("Item")
Shape = tuple[int | str, ...]
"""An axis that is still open has a name."""

_MOST_NAMED = 5
_SEGMENTS = re.compile(r"type_?ids?$|token_?types?$|segment(s|_?ids)?$", re.IGNORECASE)
_CACHE = re.compile(r"past(?![a-z])|cache", re.IGNORECASE)


class Decoded(NamedTuple):
    """One picture, line or recording, without a batch axis."""

    values: Array
    preview: Preview
    length: int = 0
    """How many tokens or frames are not padding."""


class Medium(ABC, Generic[Item]):
    """Turns one kind of data into the inputs of one model."""

    noun: ClassVar[str]
    sample_rate: int | None = None

    def __init__(self, model: Model, given: Sizes) -> None:
        self.model, self._given = model, given
        self._declared = input_dims(model)
        self.roles = find_roles(model, infer_shapes(model))
        ports = [
            port
            for port in model.required_inputs
            if self.roles[port.name].kind is Kind.DATA
            and not self._is_companion(port)
            and self.fits(port, self.shape_of(port))
        ]
        if not ports:
            raise InputError(f"no input takes a {self.noun}")
        self.port, self.shape = ports[0], self.shape_of(ports[0])

    @abstractmethod
    def fits(self, port: Port, shape: Shape) -> bool:
        """Whether this input could take the samples."""

    @property
    @abstractmethod
    def is_batched(self) -> bool:
        """Whether the input's first axis counts samples."""

    @abstractmethod
    def decode(self, item: Item) -> Decoded:
        """Raises BrokenFileError for a broken one."""

    @abstractmethod
    def notes(self) -> Iterator[str]:
        """How the samples were prepared, once they have been."""

    def stacked(self, batch: Sequence[Decoded]) -> Array:
        if len({each.values.shape for each in batch}) > 1:
            raise InputError(f"the {self.noun}s of a batch differ in size; set one with --shape")
        return np.stack([each.values for each in batch])

    def shape_of(self, port: Port) -> Shape:
        """With the sizes that the user gave. Empty if the file does not declare it."""
        declared = self._declared[port.name] or ()
        bound = (self._given.symbols.get(d, d) if isinstance(d, str) else d for d in declared)
        return self._given.shapes.get(port.name) or tuple(bound)

    def read(self, items: Sequence[Item], limit: int) -> Dataset:
        """A broken item gives way to the next one, and is named in the notes."""
        size = self.shape[0] if self.is_batched and isinstance(self.shape[0], int) else 1
        if not 0 < size <= len(items):
            held = counted(len(items), self.noun)
            raise InputError(f"it holds {held}, and the model takes {size} at a time")
        available, broken = len(items) // size, list[str]()
        trials, previews, total = {}, {}, 0
        for place, end in pairwise([*spread(available, limit), available + 1]):
            if not (found := self._batch(items[place * size : end * size], size, broken)):
                continue
            label, batch = found
            trials[place], previews[place] = Trial(label, self._feed(batch)), batch[0].preview
            total += sum(array.nbytes for array in trials[place].feed.values())
            if total > MAX_INPUT_BYTES:
                most = format_bytes(MAX_INPUT_BYTES)
                raise InputError(f"its samples take more than {most}; lower --max-samples")
        if not trials:
            raise InputError(f"too few {self.noun}s can be read: {some_of(broken)}")
        notes = list(self.notes())
        if broken:
            notes.append(f"left out {counted(len(broken), 'broken file')}: {some_of(broken)}")
        return Dataset(trials, available, tuple(notes), previews)

    def _batch(
        self, items: Sequence[Item], size: int, broken: list[str]
    ) -> tuple[str, Sequence[Decoded]] | None:
        def readable() -> Iterator[tuple[str, Decoded]]:
            for item in items:
                try:
                    yield str(item), self.decode(item)
                except BrokenFileError as error:
                    broken.append(f"{item} ({error})")

        found = list(islice(readable(), size))
        return (found[0][0], [each for _, each in found]) if len(found) == size else None

    def _feed(self, batch: Sequence[Decoded]) -> Feed:
        values = self.stacked(batch)
        arrays = {self.port.name: values if self.is_batched else values[0]}
        sizes = dict(zip(self.shape, arrays[self.port.name].shape, strict=False))
        for port in self.model.required_inputs:
            if port is not self.port:
                shape = tuple(sizes.get(dim, dim) for dim in self.shape_of(port))
                arrays[port.name] = self._companion(port, shape, values, batch)
        return checked_feed(self.model, arrays)

    def _is_companion(self, port: Port) -> bool:
        return bool(_SEGMENTS.search(port.name) or _CACHE.search(port.name))

    def _companion(
        self, port: Port, shape: Shape, values: Array, batch: Sequence[Decoded]
    ) -> Array:
        """The value of another input, where it follows from the samples."""
        kind, lengths = self.roles[port.name].kind, np.array([each.length for each in batch])
        along = {Kind.MASK: self.mask(values, batch)}
        along[Kind.POSITIONS] = np.maximum(along[Kind.MASK].cumsum(-1) - 1, 0)
        if kind is Kind.DATA and _SEGMENTS.search(port.name):
            along[kind] = np.zeros_like(along[Kind.MASK])
        if kind in along:
            if not lengths.any() and all(isinstance(dim, int) for dim in shape):
                return np.ones(closed(shape, 1), np.int64)  # A picture's mask may be coarser.
            return along[kind] if len(shape) != along[kind].ndim - 1 else along[kind][0]
        if kind is Kind.LENGTHS and lengths.any() and not _CACHE.search(port.name):
            return lengths if shape else lengths[0]
        if kind is Kind.SAMPLE_RATE and self.sample_rate:
            return np.full(closed(shape, 1), self.sample_rate)
        if _CACHE.search(port.name) and port.dtype in dtypes.KNOWN:
            # Nothing has been read before, so a cache is empty and its switch is off.
            empty = np.zeros((*closed(shape[:1], len(batch)), *closed(shape[1:], 0)))
            if kind is Kind.FLAG or not empty.size:
                return empty
        raise InputError(
            f"a {self.noun} does not tell the input {port.name!r}; save the samples as arrays"
        )

    def mask(self, values: Array, batch: Sequence[Decoded]) -> Array:
        """1 where the batch holds data, and 0 where it is padded."""
        lengths = np.array([[each.length] for each in batch])
        return (np.arange(values.shape[-1]) < lengths).astype(np.int64)


class BrokenFileError(InputError):
    """One file cannot be decoded, which need not stop the others."""


def closed(shape: Shape, size: int) -> tuple[int, ...]:
    """With `size` for each axis that is open."""
    return tuple(dim if isinstance(dim, int) else size for dim in shape)


def require_small(shape: Sequence[int]) -> None:
    if not 0 < 4 * math.prod(shape) <= MAX_GENERATED_BYTES:
        most = format_bytes(MAX_GENERATED_BYTES)
        raise InputError(f"a sample of the shape {list(shape)} is empty, or over {most}")


def some_of(names: Sequence[object]) -> str:
    listed = ", ".join(one_line(str(name), 120) for name in names[:_MOST_NAMED])
    return listed + (f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else "")
