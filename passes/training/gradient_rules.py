"""Gradients that onnx-ad lacks: convolutions in groups, and sizes that only a run can tell.

A rule gets onnx-ad's context, a node, and the gradients of the node's outputs. It returns a
gradient for each input. Each gradient has one more axis at its end, which for us is always 1.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from onnx import NodeProto, TensorProto
from onnx_ad import UnsupportedOperator
from onnx_ad.rules import REVERSE, attribute

Context = Any
Gradients = Sequence[str | None]

_slice_as_pad = REVERSE["Slice"]
_conv_transpose_of_fixed_weight = REVERSE["ConvTranspose"]
_table_lock = threading.Lock()


@contextmanager
def installed() -> Iterator[None]:
    """onnx-ad has one table of rules for the whole process, so ours are in it only for a block."""
    ours = {"Conv": _conv, "ConvTranspose": _conv_transpose, "Slice": _slice}
    with _table_lock:
        theirs = {op: REVERSE[op] for op in ours}
        REVERSE.update(ours)
        try:
            yield
        finally:
            REVERSE.update(theirs)


def _conv(context: Context, node: NodeProto, gradients: Gradients) -> Gradients:
    x, weight = node.input[:2]
    window, dy = _window(context, node), _output_gradient(context, node, gradients)
    dx = _spread(context, dy, weight, window, x) if context.asked_for(x) else None
    dw = _correlate(context, x, dy, window, weight) if context.asked_for(weight) else None
    return _with_last_axis(context, dx, dw, _bias_gradient(context, node, dy))


def _conv_transpose(context: Context, node: NodeProto, gradients: Gradients) -> Gradients:
    """A Conv with its input and output exchanged, so their gradients exchange their parts."""
    if attribute(node, "output_shape"):
        return list(_conv_transpose_of_fixed_weight(context, node, gradients))
    x, weight = node.input[:2]
    window, dy = _window(context, node), _output_gradient(context, node, gradients)
    dx = None
    if context.asked_for(x):
        dx = _crop(context, context.b.op("Conv", [dy, weight], **window), x)
    dw = _correlate(context, dy, x, window, weight) if context.asked_for(weight) else None
    return _with_last_axis(context, dx, dw, _bias_gradient(context, node, dy))


def _slice(context: Context, node: NodeProto, gradients: Gradients) -> Gradients:
    """Slicing each element's own position in the same way tells where its gradient goes."""
    try:
        return list(_slice_as_pad(context, node, gradients))
    except UnsupportedOperator:
        pass
    x, op, ints = node.input[0], context.b.op, context.b.ints
    zero, one = (context.b.constant(value, TensorProto.INT64) for value in (0, 1))
    every = op("Reshape", [op("Range", [zero, op("Size", [x]), one]), context.shape_of(x)])
    taken = op("Slice", [every, *node.input[1:]])
    operands = context.zeros(x), taken, _output_gradient(context, node, gradients)
    scattered = op("ScatterElements", [op("Reshape", [each, ints([-1])]) for each in operands])
    return [context.reshape_like(scattered, x), *(None for _ in node.input[1:])]


def _window(context: Context, node: NodeProto) -> dict[str, Any]:
    if (padding := attribute(node, "auto_pad", "NOTSET")) not in ("NOTSET", "VALID"):
        raise UnsupportedOperator(f"a {node.op_type} needs explicit pads, not {padding}")
    axes = context.rank(node.input[0]) - 2
    defaults = {"group": 1, "strides": [1] * axes, "dilations": [1] * axes, "pads": [0, 0] * axes}
    return {name: attribute(node, name, default) for name, default in defaults.items()}


def _spread(context: Context, dy: str, weight: str, window: dict[str, Any], x: str) -> str:
    """The gradient of a Conv's input: each output goes back over the window that it summed."""
    strides, pads = window["strides"], window["pads"]
    if set(strides) == {1}:
        return str(context.b.op("ConvTranspose", [dy, weight], **window))
    # The last few inputs may lie in no window. Spread too far, and cut that off again.
    front = [*pads[: len(strides)], *(0 for _ in strides)]
    beyond = {**window, "pads": front, "output_padding": [stride - 1 for stride in strides]}
    return _crop(context, context.b.op("ConvTranspose", [dy, weight], **beyond), x)


def _correlate(context: Context, x: str, dy: str, window: dict[str, Any], weight: str) -> str:
    """The gradient of a Conv's weight: a Conv of `x` with `dy`, summed over the batch.

    So the batch takes the place of the channels, and strides that of dilations.
    """
    op, ints, groups = context.b.op, context.b.ints, window["group"]
    spatial = range(2, context.rank(weight))
    swap = [1, 0, *spatial]
    if groups == 1:
        images = op("Transpose", [x], perm=swap)
    else:
        sizes = op("Shape", [x], start=2)
        grouped = op("Reshape", [x, op("Concat", [ints([0, groups, -1]), sizes], axis=0)])
        turned = op("Transpose", [grouped], perm=[2, 1, 0, *(axis + 1 for axis in spatial)])
        images = op("Reshape", [turned, op("Concat", [ints([0, -1]), sizes], axis=0)])
    exchanged = {**window, "strides": window["dilations"], "dilations": window["strides"]}
    product = op("Conv", [images, op("Transpose", [dy], perm=swap)], **exchanged)
    return _crop(context, op("Transpose", [product], perm=swap), weight)


def _crop(context: Context, value: str, like: str) -> str:
    axes = range(2, context.rank(like))
    op, ints = context.b.op, context.b.ints
    ends = op("Shape", [like], start=2)
    return str(op("Slice", [value, ints(0 for _ in axes), ends, ints(axes)]))


def _bias_gradient(context: Context, node: NodeProto, dy: str) -> str | None:
    if len(node.input) < 3 or not context.asked_for(node.input[2]):
        return None
    others = [0, *range(2, context.rank(node.input[0]))]
    return str(context.reduce_sum(dy, others, keepdims=0))


def _output_gradient(context: Context, node: NodeProto, gradients: Gradients) -> str:
    return str(context.squeeze(context.full(gradients[0], node.output[0]), [-1]))


def _with_last_axis(context: Context, *gradients: str | None) -> Gradients:
    return [each and context.unsqueeze(each, [-1]) for each in gradients]
