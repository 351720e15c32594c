"""Runs that ONNX Runtime completes, though they have no one right result."""

from functools import reduce
from itertools import permutations

import numpy as np

from graphwright.core import dtypes
from graphwright.core.operators import BROADCASTING

_GROWING = {"Add", "Conv", "Div", "Exp", "Gemm", "MatMul", "Mul", "Pow", "ReduceSum", "Sub"}
_SHRINKING = {"Div", "Exp", "Mul", "Pow", "Sigmoid", "Softmax", "Softplus"}
"""They never give 0 for finite operands that are not 0, except by rounding."""


def undefined_by(model, arrays, *, rounds):
    """What makes the run with these tensors undefined, or None.

    Whether a tensor overflows depends on the order of operations, which `rounds` lets change.
    In float16 it also depends on the runtime, which may compute in float32.
    """
    known = {name: tensor.numpy() for name, tensor in model.constants.items()} | arrays
    for node in model.graph.nodes:
        names = [name for name in node.inputs if name]
        if known.keys() >= set(names):
            inputs = [known[name] for name in names]
            if node.op == "SequenceConstruct":
                known[node.output] = inputs
            elif node.op in _GROWING and _overflows(node, inputs, known.get(node.output), rounds):
                return "an overflow in the original"
            elif node.op in _SHRINKING and _underflows(inputs, known.get(node.output)):
                return "an underflow in float16"
            elif node.op == "Mul" and rounds and _is_infinity_times_subnormal(inputs):
                return "infinity times a subnormal number"
            elif reason := _breach(node, inputs, model.opset):
                return reason
    return None


def _overflows(node, inputs, result, rounds):
    if result is None or not (rounds or result.dtype == np.float16):
        return False
    is_usable = [np.isfinite(array) for array in inputs]
    if node.op == "Div":
        is_usable.append(inputs[1] != 0)
    if node.op not in BROADCASTING:
        is_usable = [each.all() for each in is_usable]
    return reduce(np.logical_and, is_usable, np.isinf(result)).any()


def _underflows(inputs, result):
    """The runtime may keep such a value in float32, where a step tells it from 0."""
    if result is None or result.dtype != np.float16:
        return False
    is_usable = [np.isfinite(array) & (array != 0) for array in inputs]
    return reduce(np.logical_and, is_usable, result == 0).any()


def _is_infinity_times_subnormal(inputs):
    """Some kernels flush such a number to 0, which makes the product NaN."""
    if inputs[0].dtype.kind != "f":
        return False
    least = np.finfo(inputs[0].dtype).smallest_normal
    return any(np.any(np.isinf(a) & (b != 0) & (abs(b) < least)) for a, b in permutations(inputs))


def _breach(node, inputs, opset):
    settings = node.attributes
    match node.op:
        case "Concat":
            if len({tuple(np.delete(array.shape, settings["axis"])) for array in inputs}) > 1:
                return "Concat of other shapes"
        case "ConcatFromSequence":
            axes = [] if settings.get("new_axis") else [settings["axis"]]
            if len({tuple(np.delete(array.shape, axes)) for array in inputs[0]}) > 1:
                return "Concat of other shapes"
        case "PRelu":
            if np.broadcast_shapes(*(array.shape for array in inputs)) != inputs[0].shape:
                return "a slope that stretches its tensor"
        case "Hardmax" | "LogSoftmax" | "Softmax":
            if (
                not -inputs[0].ndim
                <= settings.get("axis", 1 if opset < 13 else -1)
                < inputs[0].ndim
            ):
                return "an axis that the tensor lacks"
        case "Reshape":
            if settings.get("allowzero") and {0, -1} <= set(inputs[1]):
                return "Reshape with allowzero, 0 and -1"
        case "AveragePool" if not settings.get("auto_pad", "").startswith("SAME"):
            padding = np.reshape(settings.get("pads", (0, 0)), (2, -1)).sum(axis=0)
            if any(padding + inputs[0].shape[2:] < settings["kernel_shape"]):
                return "a window larger than its input"
        case "Cast" if settings["to"] in dtypes.INTEGERS and inputs[0].dtype.kind == "f":
            limits = np.iinfo(dtypes.numpy_type(settings["to"]))
            values = inputs[0].astype(np.float64)
            if not np.all((values > limits.min - 1) & (values < limits.max + 1)):
                return "Cast of a float that the integer cannot hold"
    return None
