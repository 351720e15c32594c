"""Tensors as real numbers, and the error between two of them."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.runtime.compare.metrics import MASKED

QUANTIZED_TYPES = frozenset(
    getattr(TensorProto, name) for name in ("INT4", "UINT4", "INT8", "UINT8", "INT16", "UINT16")
)


@dataclass(frozen=True)
class Quantization:
    """What the integers of a quantized tensor stand for: `(integer - zero_point) * scale`."""

    scale: float
    zero_point: int


def quantizations(model: Model) -> dict[str, Quantization]:
    """An operator that reads a quantized tensor takes its scale and zero point right after it."""
    found: dict[str, Quantization] = {}
    for node in model.graph.nodes:
        if "Linear" not in node.op and node.op_type != "QGemm":
            continue
        for slot, name in enumerate(node.inputs):
            scale, zero = (model.constants.get(node.input(slot + step)) for step in (1, 2))
            if not (scale and scale.size == 1 and scale.dtype in dtypes.FLOATS):
                continue
            step = float(scale.numpy().item())
            if name not in model.constants and 0 < step < math.inf:
                is_given = zero and zero.size == 1 and zero.dtype in QUANTIZED_TYPES
                zero_point = int(zero.numpy().item()) if zero and is_given else 0
                found.setdefault(name, Quantization(step, zero_point))
    return found


def is_float(dtype: int) -> bool:
    return dtype == dtypes.DOUBLE or "float" in dtypes.type_name(dtype)


def as_real(values: Array, quantization: Quantization | None = None) -> Array:
    if values.dtype in (np.float32, np.float64):
        return values
    if quantization and dtypes.onnx_type(values.dtype) in QUANTIZED_TYPES:
        return (values.astype(np.float32) - quantization.zero_point) * quantization.scale
    return values.astype(np.float64 if values.dtype.itemsize > 2 else np.float32)


def as_stored(values: Array, dtype: int, quantization: Quantization | None) -> Array:
    """The inverse of `as_real`."""
    kind = dtypes.numpy_type(dtype)
    with np.errstate(all="ignore"):
        if quantization and dtype in QUANTIZED_TYPES and dtype in dtypes.NATIVE:
            levels = np.rint(values / quantization.scale) + quantization.zero_point
            values = np.clip(levels, np.iinfo(kind).min, np.iinfo(kind).max)
        return np.asarray(values, kind, order="C")


def without_specials(want: Array, got: Array) -> tuple[Array, Array]:
    """Both with zeros where both hold a mask, a NaN or the same infinity."""
    is_masked = (want <= MASKED) & (got <= MASKED)
    is_shared = is_masked | (np.isnan(want) & np.isnan(got)) | (np.isinf(want) & (want == got))
    return np.where(is_shared, 0, want), np.where(is_shared, 0, got)


def relative_error(want: Array, got: Array) -> float:
    """The relative L2 error. It is infinite where a NaN or an infinity comes or goes."""
    if want.shape != got.shape:
        return math.inf
    with np.errstate(all="ignore"):
        if not (want.min(initial=0) > MASKED and want.max(initial=0) < math.inf):
            want, got = without_specials(want, got)
        error, size = _norm(got - want), _norm(want)
    if not math.isfinite(error):
        return math.inf
    return error / (size or _norm(got) or 1.0)


def _norm(values: Array) -> float:
    norm = float(np.linalg.norm(values.reshape(-1)))
    # Squares overflow and underflow float32 long before the values do.
    is_safe = 1e-15 < norm < math.inf or not values.any()
    return norm if is_safe else float(np.linalg.norm(values.reshape(-1).astype(np.float64)))
