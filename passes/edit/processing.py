"""Edits that put a few nodes in front of an input or behind an output."""

from functools import partial

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Port
from graphwright.passes.edit.definitions import Converting, Definition
from graphwright.passes.edit.lookup import (
    halves,
    names_of,
    numbers_in,
    port_and_axis,
    port_named,
    type_named,
)
from graphwright.passes.edit.surgery import open_port, with_type
from graphwright.passes.rewrite.optimize import optimize_in

_IMAGENET = "0.485,0.456,0.406:0.229,0.224,0.225"
_TRANSPOSE_RULES = (
    "merge-transposes",
    "drop-idle-transpose",
    "sink-transposes",
    "remove-dead-node",
)


def _input_and_rest(editor: Editor, text: str) -> tuple[Port, str]:
    inputs = editor.frame().inputs
    name, rest = halves(text, "=", names_of(inputs))
    return port_named(inputs, "input", name), rest


def _new_type(port: Port, text: str) -> int:
    dtype = type_named(text)
    if port.dtype not in dtypes.NATIVE:
        raise InputError(f"{port.name!r} does not hold plain numbers")
    if dtype == port.dtype:
        raise InputError(f"{port.name!r} is {dtypes.type_name(dtype)} already")
    return dtype


def cast(dtype: int, values: Array) -> Array:
    return values.astype(dtypes.numpy_type(dtype))


def _sample_as(dtype: int, values: Array) -> Array:
    """Floats near 0 would all become the same integer, so they are spread out first."""
    if dtype not in dtypes.INTEGERS:
        return cast(dtype, values)
    if values.dtype.kind == "f" and values.size and np.abs(values).max() < 16:
        values = values * 16
    limits = np.iinfo(dtypes.numpy_type(dtype))
    return cast(dtype, np.clip(values.astype(np.float64), limits.min, limits.max))


def set_input_type(editor: Editor, text: str) -> Definition:
    port, wanted = _input_and_rest(editor, text)
    dtype = _new_type(port, wanted)
    editor.add("Cast", (open_port(editor, with_type(port, dtype)),), port.name, to=port.dtype)
    old, new = map(dtypes.type_name, (port.dtype, dtype))
    return Converting(
        why=f"The input {port.name} is now {new}, and is cast to {old}.",
        claim=f"the outputs equal those of the model before, fed the same values as {old}",
        inputs={port.name: partial(cast, port.dtype)},
        inverses={port.name: partial(_sample_as, dtype)},
    )


def set_output_type(editor: Editor, text: str) -> Definition:
    outputs = editor.frame().outputs
    name, wanted = halves(text, "=", names_of(outputs))
    port = port_named(outputs, "output", name)
    dtype = _new_type(port, wanted)
    editor.add("Cast", (name,), open_port(editor, with_type(port, dtype)), to=dtype)
    new = dtypes.type_name(dtype)
    is_lossless = np.can_cast(dtypes.numpy_type(port.dtype), dtypes.numpy_type(dtype))
    return Converting(
        why=f"The output {name} is now cast to {new}.",
        claim=f"the outputs equal those before the edit, cast to {new}",
        notes=() if is_lossless else (f"values of {name!r} that {new} cannot hold are lost",),
        results={name: partial(cast, dtype)},
    )


def channels_last(editor: Editor, text: str) -> Definition:
    frame = editor.frame()
    port = port_named((*frame.inputs, *frame.outputs), "input or output", text)
    if port.shape is None or len(port.shape) < 3:
        raise InputError(f"{text!r} needs a batch, channels and at least one more axis")
    rank = len(port.shape)
    to_last, to_first = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    inner = open_port(
        editor, Port.of(text, port.dtype, tuple(port.shape[axis] for axis in to_last))
    )
    last = {text: partial(np.moveaxis, source=1, destination=-1)}
    first = {text: partial(np.moveaxis, source=-1, destination=1)}
    why = f"{text} now has its channels last."
    claim = "the outputs equal those of the model before, with the channels moved"
    if port in frame.inputs:
        editor.add("Transpose", (inner,), text, perm=to_first)
        definition = Converting(why=why, claim=claim, inputs=first, inverses=last)
    else:
        editor.add("Transpose", (text,), inner, perm=to_last)
        definition = Converting(why=why, claim=claim, results=last)
    editor.commit("channels-last", why)
    if sum(node.op == "Transpose" for node in editor.model().graph.nodes) > 1:
        optimize_in(editor, only=_TRANSPOSE_RULES)
    return definition


def _require_floats(port: Port) -> None:
    if port.dtype not in dtypes.FLOATS:
        advice = "; change its type afterwards, not before" if port.dtype in dtypes.INTEGERS else ""
        raise InputError(f"{port.name!r} does not hold floats{advice}")


def _by_channel(port: Port, text: str) -> Array:
    """The channels are the second axis or the last, whichever has as many."""
    values = np.array(numbers_in(text), dtypes.numpy_type(port.dtype))
    if len(values) == 1:
        return values.reshape(())
    shape = port.shape or ()
    usual = (1, len(shape) - 1) if len(shape) > 3 else range(len(shape))
    axes = [axis for axis in usual if shape[axis] == len(values)]
    if len(axes) != 1:
        found = "two axes" if axes else "no axis"
        raise InputError(f"{port.name!r} has {found} that could be its {len(values)} channels")
    return values.reshape(-1, *[1] * (len(shape) - 1 - axes[0]))


def _affine(scale: Array, shift: Array, values: Array) -> Array:
    return np.asarray(values * scale + shift, values.dtype)


def _standardized(mean: Array, deviation: Array, values: Array) -> Array:
    return np.asarray((values - mean) / deviation)


def scale(editor: Editor, text: str) -> Definition:
    port, given = _input_and_rest(editor, text)
    _require_floats(port)
    factor = _by_channel(port, given)
    if not factor.all():
        raise InputError("a factor of 0 would leave nothing of the input")
    inner = open_port(editor, port)
    editor.add("Mul", (inner,), port.name, editor.constant("scale", factor, port.dtype))
    return Converting(
        why=f"The input {port.name} is first multiplied by {given}.",
        claim="the outputs equal those of the model before, fed the scaled input",
        inputs={port.name: partial(np.multiply, factor)},
        inverses={port.name: partial(_standardized, np.zeros_like(factor), factor)},
    )


def normalize(editor: Editor, text: str) -> Definition:
    port, given = _input_and_rest(editor, text)
    _require_floats(port)
    both = halves(_IMAGENET if given.casefold() == "imagenet" else given, ":")
    mean, deviation = (_by_channel(port, each) for each in both)
    if not deviation.all():
        raise InputError("a standard deviation cannot be 0")
    inner = open_port(editor, port)
    centred = editor.add("Sub", "centred", port.name, editor.constant("mean", mean, port.dtype))
    editor.add("Div", (inner,), centred, editor.constant("deviation", deviation, port.dtype))
    return Converting(
        why=f"The input {port.name} first has {both[0]} taken off, and is divided by {both[1]}.",
        claim="the outputs equal those of the model before, fed the normalized input",
        inputs={port.name: partial(_standardized, mean, deviation)},
        inverses={port.name: partial(_affine, deviation, mean)},
    )


def _softmax(axis: int, values: Array) -> Array:
    wide = values.astype(np.float64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True), values.dtype)


def append_softmax(editor: Editor, text: str) -> Definition:
    port, axis = port_and_axis(editor.frame().outputs, "output", text)
    _require_floats(port)
    last, opset = len(port.shape or ()) - 1, editor.model().opset
    inner = open_port(editor, port)
    if opset >= 13 or axis == last:
        editor.add("Softmax", (port.name,), inner, axis=axis)
    else:
        # Before opset 13, a Softmax spans all the axes from its own to the last.
        swap = tuple({axis: last, last: axis}.get(each, each) for each in range(last + 1))
        swapped = editor.add("Transpose", "swapped", inner, perm=swap)
        shares = editor.add("Softmax", "shares", swapped, axis=last)
        editor.add("Transpose", (port.name,), shares, perm=swap)
    return Converting(
        why=f"The output {port.name} now passes a Softmax along its axis {axis}.",
        claim="the output equals the softmax of that before the edit",
        results={port.name: partial(_softmax, axis)},
    )


def _argmax(axis: int, values: Array) -> Array:
    return np.asarray(values.argmax(axis), np.int64)


def append_argmax(editor: Editor, text: str) -> Definition:
    port, axis = port_and_axis(editor.frame().outputs, "output", text)
    shape = tuple(size for each, size in enumerate(port.shape or ()) if each != axis)
    inner = open_port(editor, Port.of(port.name, dtypes.INT64, shape))
    editor.add("ArgMax", (port.name,), inner, axis=axis, keepdims=0)
    return Converting(
        why=f"The output {port.name} is now the place of the largest value along its axis {axis}.",
        claim="the output equals the argmax of that before the edit",
        results={port.name: partial(_argmax, axis)},
    )
