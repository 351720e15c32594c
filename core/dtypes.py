"""ONNX element types, which are plain integers, and what NumPy calls them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]

UNKNOWN: int = TensorProto.UNDEFINED
BOOL: int = TensorProto.BOOL
INT32: int = TensorProto.INT32
INT64: int = TensorProto.INT64
FLOAT16: int = TensorProto.FLOAT16
FLOAT: int = TensorProto.FLOAT
DOUBLE: int = TensorProto.DOUBLE
STRING: int = TensorProto.STRING

FLOATS = frozenset({FLOAT16, FLOAT, DOUBLE})
SIGNED = frozenset({TensorProto.INT8, TensorProto.INT16, INT32, INT64})
UNSIGNED = frozenset(
    {TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64}
)
INTEGERS = SIGNED | UNSIGNED
NATIVE = FLOATS | INTEGERS | {BOOL}
"""The types on which NumPy computes as a runtime does."""
KNOWN = frozenset(helper.get_all_tensor_dtypes())


@cache
def numpy_type(dtype: int) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(dtype)


@cache
def onnx_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def type_name(dtype: int) -> str:
    """The name that ONNX text uses, such as "float" or "int64"."""
    return str(TensorProto.DataType.Name(dtype)).lower() if dtype in KNOWN else "?"


@cache
def bit_width(dtype: int) -> int:
    """Bits for each stored element. Types narrower than a byte are packed."""
    if dtype in NATIVE or dtype == STRING:
        return numpy_type(dtype).itemsize * 8
    name = type_name(dtype).removeprefix("u").removeprefix("int").removeprefix("float")
    narrow = name.partition("e")[0]
    return int(narrow) if narrow in ("2", "4", "6") else numpy_type(dtype).itemsize * 8


def byte_count(dtype: int, elements: int) -> int:
    return (elements * bit_width(dtype) + 7) // 8


def describe_type(dtype: int, shape: Sequence[object] | None) -> str:
    """As "float[batch,3,?]"."""
    return type_name(dtype) + ("" if shape is None else describe_shape(shape))


def describe_shape(shape: Sequence[object]) -> str:
    """As "[batch,3,?]"."""
    return f"[{','.join('?' if dim is None else str(dim) for dim in shape)}]"
