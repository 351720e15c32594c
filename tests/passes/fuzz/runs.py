"""Runs models in this process and compares their results, sharing nothing with `verify`."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

_TOLERANCE = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
_SIZES = ((2, 3, 5), (1,), (4,), (1, 4), (3, 1), (0, 2, 3, 2, 2, 2, 2, 2))
"""A row for each run: the k-th symbol takes the k-th size."""
_SPECIAL = (0.0, np.nan, np.inf, -np.inf, 1e30, -1e30)


def session_for(proto, *, reuse_memory=True):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_reuse = reuse_memory
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, enable_fallback=False)


def checker_error(proto, *, full):
    try:
        onnx.checker.check_model(proto, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())
    return None


def feeds_for(proto, generator):
    """A feed for each row of sizes. Every other one overrides the float defaults."""
    stored = {tensor.name for tensor in proto.graph.initializer}
    for number, row in enumerate(_SIZES):
        sizes, feed, turn = {}, {}, int(generator.integers(3)) * (0 in row)
        for port in proto.graph.input:
            kind = port.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
            overrides = number % 2 and proto.ir_version > 3 and dtype.kind == "f"
            if port.name in stored and not overrides:
                continue
            shape = [
                dim.dim_value
                if dim.HasField("dim_value")
                else sizes.setdefault(
                    dim.dim_param or (port.name, axis), row[(len(sizes) - turn) % len(row)]
                )
                for axis, dim in enumerate(kind.shape.dim)
            ]
            feed[port.name] = _values(generator, shape, dtype, signed=number % 2)
        yield feed


def _values(generator, shape, dtype, *, signed):
    if dtype.kind == "f":
        return np.asarray(generator.normal(0, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    return np.asarray(
        generator.integers(-3 if signed and dtype.kind == "i" else 0, 4, shape), dtype
    )


def with_special_values(feed, generator):
    def spiced(array):
        special = generator.choice(_SPECIAL, array.shape)
        with np.errstate(over="ignore"):
            return np.where(generator.random(array.shape) < 0.3, special, array).astype(array.dtype)

    return {name: spiced(a) if a.dtype.kind == "f" else a for name, a in feed.items()}


def nudged(feed, generator):
    """Each float moves by a few units in its last place."""

    def moved(array):
        factor = 1 + np.finfo(array.dtype).eps * generator.integers(-4, 5, array.shape)
        return np.asarray(array * factor, array.dtype)

    return {name: moved(a) if a.dtype.kind == "f" else a for name, a in feed.items()}


def difference(want, got, *, least_precise=None):
    """How two results differ, or None. Floats must be equal unless a float type is named."""
    if isinstance(want, list):
        if not isinstance(got, list) or len(want) != len(got):
            return "the lists differ in length"
        pairs = zip(want, got, strict=True)
        found = (difference(a, b, least_precise=least_precise) for a, b in pairs)
        return next(filter(None, found), None)
    want, got = np.asarray(want), np.asarray(got)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{want.dtype}{list(want.shape)} became {got.dtype}{list(got.shape)}"
    if want.dtype.kind == "f":
        tolerance = least_precise and max(_TOLERANCE[least_precise], _TOLERANCE[want.dtype.name])
        want, got = want.astype(np.float64), got.astype(np.float64)
        scale = np.clip(np.abs(want[np.isfinite(want)]).max(initial=0), 1e-2, 1e2)
        wrong = ~np.isclose(got, want, tolerance or 0, (tolerance or 0) * scale, equal_nan=True)
    else:
        wrong = np.asarray(want != got)
    return f"{want[wrong][0]} became {got[wrong][0]}" if wrong.any() else None
