"""Runs models in this process and compares their results, sharing nothing with `verify`."""

import numpy as np
import onnx
import onnxruntime

_TOLERANCE = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}
_NOISE_MARGIN = 2
_ALL_DIGITS_LOST = 0.25
_WIDE_MARGIN = 100
"""Where rounding alone moves the original by that share of its size, its value says little."""


def session_for(proto, *, reuse_memory=True, pack_weights=True):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_reuse = reuse_memory
    if not pack_weights:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, enable_fallback=False)


def checker_error(proto, *, full):
    try:
        onnx.checker.check_model(proto, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())
    return None


@np.errstate(invalid="ignore", over="ignore")
def distance(want, got):
    """By element. It is infinite between NaN and a number, and 0 between other shapes."""
    want, got = np.asarray(want, np.float64), np.asarray(got, np.float64)
    if want.shape != got.shape:
        return np.zeros(want.shape)
    apart = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
    return np.where((want == got) | (np.isnan(want) & np.isnan(got)), 0, apart)


def finite_sizes(array):
    return np.where(np.isfinite(array), np.abs(array), 0).astype(np.float64)


def difference(want, got, *, least_precise=None, noise=None):
    """How two results differ, or None. Floats must be equal unless a float type is named.

    `noise` is how far the original's own rounding moves each element.
    """
    if isinstance(want, list):
        if not isinstance(got, list) or len(want) != len(got):
            return "the lists differ in length"
        pairs = zip(want, got, strict=True)
        found = (difference(a, b, least_precise=least_precise) for a, b in pairs)
        return next(filter(None, found), None)
    want, got = np.asarray(want), np.asarray(got)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{want.dtype}{list(want.shape)} became {got.dtype}{list(got.shape)}"
    if want.tobytes() == got.tobytes():
        return None
    if want.dtype.kind == "f":
        tolerance = least_precise and max(_TOLERANCE[least_precise], _TOLERANCE[want.dtype.name])
        sizes = finite_sizes(want)
        allowed = (tolerance or 0) * (sizes + np.clip(sizes.max(), 1e-2, 1e2))
        if noise is not None:
            has_no_digit = noise > _ALL_DIGITS_LOST * sizes.max()
            allowed += _NOISE_MARGIN * noise * np.where(has_no_digit, _WIDE_MARGIN, 1)
        wrong = distance(want, got) > allowed
    else:
        wrong = np.asarray(want != got)
        if noise is not None:
            wrong = wrong & (distance(want, got) > _NOISE_MARGIN * noise)
    return f"{want[wrong][0]} became {got[wrong][0]}" if wrong.any() else None
