"""Carries tensors of the types that NumPy lacks, such as int4 or bfloat16, in and out of a run.

Outside the runtime they are arrays of `ml_dtypes`, as in the onnx package. That package packs and
unpacks them, and is imported only when a model needs it.
"""

import ctypes
from typing import Any

import numpy as np


def is_narrow(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"


def has_narrow_type(declared: str) -> bool:
    """`declared` is the runtime's name of a type, such as "tensor(bfloat16)"."""
    narrow = ("bfloat16", "float8", "float6", "float4", "int4", "uint4", "int2", "uint2")
    return declared.removeprefix("tensor(").startswith(narrow)


def to_runtime(values: Any, value_class: Any) -> Any:
    """`value_class` is the runtime's `OrtValue`."""
    from onnx import numpy_helper

    tensor = numpy_helper.from_array(values)
    value = value_class.ortvalue_from_shape_and_type(list(values.shape), tensor.data_type)
    if values.size:
        ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_runtime(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    tensor = TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return numpy_helper.to_array(tensor)
