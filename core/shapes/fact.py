"""What is known of one tensor."""

import math
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.shapes.dims import Dim, is_unknown
from graphwright.core.tensor import Tensor

Shape = tuple[Dim, ...]
Values = tuple[Dim | None, ...]

MAX_VALUES = 64
"""Tensors that hold shapes are short. The elements of longer ones are not followed."""
VALUE_TYPES = frozenset({dtypes.INT64, dtypes.INT32, dtypes.BOOL})


@dataclass(frozen=True, slots=True)
class Fact:
    dtype: int = dtypes.UNKNOWN
    shape: Shape | None = None
    """None when even the rank is unknown."""
    values: Values | None = None
    """The elements of a short integer or boolean tensor in row order, None where unknown."""
    constant: Tensor | None = field(default=None, compare=False)

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        values = None
        if tensor.dtype in VALUE_TYPES and tensor.size <= MAX_VALUES:
            values = tuple(map(int, tensor.numpy().reshape(-1).tolist()))
        return cls(tensor.dtype, tensor.shape, values, tensor)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        if self.shape is None or not all(isinstance(dim, int) for dim in self.shape):
            return None
        return cast(tuple[int, ...], self.shape)

    @property
    def size(self) -> int | None:
        shape = self.static_shape
        return None if shape is None else math.prod(shape)

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, if every one is a known integer."""
        if self.values is None or not all(isinstance(value, int) for value in self.values):
            return None
        return cast(tuple[int, ...], self.values)

    def elements(self) -> Array | None:
        """The elements as an array of objects, on which NumPy's own indexing does the work."""
        size, shape = self.size, self.static_shape
        if shape is None or size is None or size > MAX_VALUES or self.dtype not in VALUE_TYPES:
            return None
        return np.array(self.values or [None] * size, object).reshape(shape)

    def describe(self) -> str:
        """As "float[batch,3,?]"."""
        return dtypes.describe_type(self.dtype, self.shape)


NOTHING_KNOWN = Fact()


def best_of(old: Fact, new: Fact) -> Fact:
    """Two true facts about one tensor, as one. It changes only to become more precise."""
    if old == new or old.constant:
        return old
    shape = new.shape if old.shape is None else old.shape
    if old.shape and new.shape and old.rank == new.rank:
        shape = tuple(map(_more_precise, old.shape, new.shape))
    values = old.values or new.values
    if old.values and new.values and len(old.values) == len(new.values):
        pairs = zip(old.values, new.values, strict=True)
        values = tuple(
            b if a is None else a if b is None else _more_precise(a, b) for a, b in pairs
        )
    return Fact(old.dtype or new.dtype, shape, values, new.constant)


def _more_precise(old: Dim, new: Dim) -> Dim:
    if isinstance(old, int):
        return old
    return new if isinstance(new, int) or (is_unknown(old) and not is_unknown(new)) else old


def contradict(first: Fact, second: Fact) -> bool:
    """Whether the two cannot describe the same tensor."""
    if first.dtype and second.dtype and first.dtype != second.dtype:
        return True
    if first.shape is None or second.shape is None:
        return False
    return first.rank != second.rank or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(first.shape, second.shape, strict=True)
    )
