"""Draws the values of one input, in keeping with its role."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from onnx import TypeProto

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.core.limits import MAX_GENERATED_BYTES
from graphwright.core.tensor import Tensor
from graphwright.core.units import format_bytes
from graphwright.runtime.inputs.axes import evaluate
from graphwright.runtime.inputs.roles import Kind, Role

Numbers = Literal["ordinary", "small", "large", "positive", "sparse"]
Mask = Literal["full", "padded", "blank row"]

_SPREAD: Mapping[Numbers, float] = {"small": 0.003, "large": 8.0}
"""Small values expose a wrong epsilon, and large ones a wrong limit, as of Relu6."""
_WORDS = ("the", "Graph", "a", "", "of two", "naïve", "1", "2.5")
_SEQUENCE_LENGTH = 3
_PACKED_INTEGERS = frozenset(
    dtype for dtype in dtypes.KNOWN - dtypes.NATIVE if "int" in dtypes.type_name(dtype)
)


@dataclass(frozen=True)
class Drawer:
    """Everything that the values of one feed share."""

    random: np.random.Generator
    symbols: Mapping[str, int]
    numbers: Numbers = "ordinary"
    mask: Mask = "full"
    length: int = 1
    """Of the sequences that lengths refer to."""
    past: int = 0
    integer: int | None = None
    """The one value for every integer, where the model has rejected variety."""

    def tensor(self, dtype: int, shape: tuple[int, ...], role: Role) -> Array:
        require_modest_size(dtypes.byte_count(dtype, math.prod(shape)))
        values: Any
        if dtype == dtypes.STRING:
            values = self.random.choice(_WORDS, shape)
        elif role.kind == Kind.MASK:
            values = self._mask(shape)
        elif dtype == dtypes.BOOL:
            values = self.random.random(shape) < 0.5
        elif role.kind == Kind.START and not role.tables:
            values = self.random.integers(0, 2, shape) - (9 if self.numbers == "large" else 0)
        elif dtype in _PACKED_INTEGERS:
            values = self.random.integers(0, 16, shape)  # The conversion wraps them round.
        elif dtype in dtypes.INTEGERS or role.tables:
            values = self._integers(dtype, shape, role)
        else:
            values = self._floats(dtype, shape, role)
        return np.asarray(values).astype(dtypes.numpy_type(dtype), copy=False)

    def container(self, kind: TypeProto) -> Any:
        """A sequence, map or optional. Recursion is bounded by the nesting that ONNX can parse."""
        match kind.WhichOneof("value"):
            case "sequence_type":
                element = kind.sequence_type.elem_type
                return [self.container(element) for _ in range(_SEQUENCE_LENGTH)]
            case "optional_type":
                is_absent = self.mask != "full"
                return None if is_absent else self.container(kind.optional_type.elem_type)
            case "map_type":
                is_text = kind.map_type.key_type == dtypes.STRING
                return {key: self.random.normal() for key in (_WORDS if is_text else range(8))}
            case "tensor_type" if kind.tensor_type.elem_type in dtypes.KNOWN:
                tensor = kind.tensor_type
                shape = [
                    dim.dim_value if dim.dim_value > 0 else self.symbols.get(dim.dim_param, 2)
                    for dim in tensor.shape.dim
                ]
                is_ranked = tensor.HasField("shape")
                return self.tensor(tensor.elem_type, tuple(shape) if is_ranked else (2,), Role())
        raise InputError("an input has a type for which no values can be generated")

    def override(self, default: Tensor) -> Array:
        """A value near the default, so that a variance stays positive and an index stays small."""
        values = default.numpy()
        if default.dtype == dtypes.BOOL:
            return np.asarray(~values)
        if default.dtype in dtypes.INTEGERS:
            return np.asarray(np.where(values > 1, values - 1, values + 1), values.dtype)
        typical = float(np.abs(values).mean()) if values.any() else 1.0
        factor, shift = self.random.uniform(0.5, 1.5, (2, *values.shape))
        return np.asarray(values * factor + 0.25 * typical * shift, values.dtype)

    def _mask(self, shape: tuple[int, ...]) -> Array:
        mask = np.ones(shape, bool)
        if self.mask != "full" and mask.size and shape:
            rows = mask.reshape(-1, shape[-1])
            kept = self.random.integers(1, max(2, shape[-1]), (len(rows), 1))
            rows[:] = np.arange(shape[-1]) < kept
            rows[1::2] = rows[1::2, ::-1]  # Decoders are padded on the left.
            if self.mask == "blank row":
                rows[-1] = False
        return mask

    def _integers(self, dtype: int, shape: tuple[int, ...], role: Role) -> Any:
        if role.kind == Kind.SAMPLE_RATE:
            return np.full(shape, 16000)
        if role.kind == Kind.LENGTHS:
            lengths = np.full(shape, self.length)
            if self.mask != "full":
                shorter = lengths.reshape(-1)[1:]
                shorter[:] = self.random.integers(1, max(2, self.length), shorter.size)
            return lengths
        if self.integer is not None:
            return np.full(shape, self.integer)
        # A table whose length is not known still has its first rows.
        rows = min((evaluate(dim, self.symbols) or 2 for dim in role.tables), default=None)
        if role.kind == Kind.POSITIONS:
            positions = self.past + np.arange(shape[-1]) if shape else np.array(self.past)
            return np.broadcast_to(positions % rows if rows else positions, shape).copy()
        if rows:
            most = np.iinfo(dtypes.numpy_type(dtype)).max if dtype in dtypes.INTEGERS else rows
            return self.random.integers(0, max(1, min(rows, most)), shape)
        if role.kind == Kind.SIZE:
            return self.random.integers(1, 5, shape)
        if dtypes.bit_width(dtype) == 8:
            return self.random.integers(0, 256, shape, np.uint8)
        if self.numbers == "large" and dtype in dtypes.SIGNED:
            return self.random.integers(-20, 10, shape)
        return self.random.integers(1 if self.numbers == "positive" else 0, 10, shape)

    def _floats(self, dtype: int, shape: tuple[int, ...], role: Role) -> Any:
        if role.kind == Kind.SIZE:
            return self.random.integers(1, 3, shape)
        if role.kind == Kind.SETTING:
            return self.random.uniform(0.5, 1.2, shape)
        precision = np.float64 if dtype == dtypes.DOUBLE else np.float32
        if self.numbers == "positive":
            return 0.05 + 0.9 * self.random.random(shape, precision)
        values = self.random.standard_normal(shape, precision) * _SPREAD.get(self.numbers, 1.0)
        if self.numbers == "sparse":
            # The zeros keep their sign, since a division tells -0 from 0.
            return np.where(self.random.random(shape, np.float32) < 0.3, 0 * values, values)
        return values


def require_modest_size(count: int) -> None:
    if count > MAX_GENERATED_BYTES:
        raise InputError(
            f"its inputs would take {format_bytes(count)}, "
            f"and at most {format_bytes(MAX_GENERATED_BYTES)} is generated"
        )
