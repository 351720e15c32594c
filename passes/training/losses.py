"""The losses, each twice: as nodes for the step, and in NumPy for the check of its gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Port
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.proved import ranked_shapes

LossName = Literal["mse", "l1", "cross-entropy", "binary-cross-entropy", "mean-square"]
TargetKind = Literal["values", "probabilities", "labels", "none"]


@dataclass(frozen=True)
class Loss:
    description: str
    target: TargetKind
    build: Callable[[Editor, str, str], str]
    """From the names of the prediction and the target, the terms whose mean is the loss."""
    compute: Callable[[Array, Array], Array]


def _square(editor: Editor, prediction: str, _: str) -> str:
    return editor.add("Mul", "loss_terms", prediction, prediction)


def _squared_error(editor: Editor, prediction: str, target: str) -> str:
    return _square(editor, editor.add("Sub", "loss_error", prediction, target), "")


def _absolute_error(editor: Editor, prediction: str, target: str) -> str:
    return editor.add("Abs", "loss_terms", editor.add("Sub", "loss_error", prediction, target))


def _cross_entropy(editor: Editor, logits: str, labels: str) -> str:
    logs = editor.add("LogSoftmax", "loss_logs", logits, axis=-1)
    column = editor.add("Unsqueeze", "loss_labels", labels, editor.constant("last_axis", [-1]))
    picked = editor.add("GatherElements", "loss_picked", logs, column, axis=-1)
    return editor.add("Neg", "loss_terms", picked)


def _binary_cross_entropy(editor: Editor, logits: str, target: str) -> str:
    softplus = editor.add("Softplus", "loss_softplus", logits)
    return editor.add("Sub", "loss_terms", softplus, editor.add("Mul", "loss_hit", logits, target))


def _cross_entropy_of(logits: Array, labels: Array) -> Array:
    picked = np.take_along_axis(logits, labels[..., None], axis=-1)[..., 0]
    return np.asarray(np.logaddexp.reduce(logits, axis=-1) - picked)


LOSSES: dict[str, Loss] = {
    "mse": Loss("mean squared error", "values", _squared_error, lambda y, t: (y - t) ** 2),
    "l1": Loss("mean absolute error", "values", _absolute_error, lambda y, t: np.abs(y - t)),
    "cross-entropy": Loss(
        "cross-entropy of logits on the last axis", "labels", _cross_entropy, _cross_entropy_of
    ),
    "binary-cross-entropy": Loss(
        "binary cross-entropy of logits",
        "probabilities",
        _binary_cross_entropy,
        lambda y, t: np.logaddexp(0, y) - y * t,
    ),
    "mean-square": Loss("mean square of the output", "none", _square, lambda y, _: y * y),
}


def choose_output(model: Model, name: str | None) -> str:
    """The named output, or else the first that holds floats."""
    outputs = {port.name: port for port in model.graph.outputs}
    floats = [port.name for port in outputs.values() if port.dtype in dtypes.FLOATS]
    if name is not None and name not in outputs:
        raise unknown_name("output", name, outputs)
    if name is not None and name not in floats:
        raise InputError(f"the output {name!r} holds no floats, so it has no gradient")
    if not floats:
        raise InputError(f"no output of {model.name} holds floats, so none has a gradient")
    return name or floats[0]


def add_loss(editor: Editor, loss: Loss, output: str) -> str | None:
    """Make the loss the only output. Returns the name of its new input, if it needs one."""
    model = editor.model()
    port = next(port for port in model.graph.outputs if port.name == output)
    inputs, target = model.graph.inputs, None
    if loss.target != "none":
        shape = _declarable_shape(model, port)
        if loss.target == "labels" and not shape:
            raise InputError(f"cross-entropy needs an axis of classes, and {output!r} is a scalar")
        target = editor.names.fresh("labels" if loss.target == "labels" else "target")
        form = (dtypes.INT64, shape[:-1]) if loss.target == "labels" else (port.dtype, shape)
        required = model.required_inputs
        inputs = (*required, Port.of(target, *form), *(p for p in inputs if p not in required))
    value = editor.add("ReduceMean", "loss", loss.build(editor, output, target or ""), keepdims=0)
    editor.set_interface(inputs=inputs, outputs=(Port.of(value, port.dtype, ()),))
    editor.commit("add-loss", f"The loss is the {loss.description}, of {output}.")
    return target


def _declarable_shape(model: Model, port: Port) -> tuple[int | str | None, ...]:
    def declarable(dim: Dim) -> int | str | None:
        return dim if isinstance(dim, int) else str(dim) if str(dim) in symbols else None

    symbols = {dim for given in model.graph.inputs for dim in given.shape or ()}
    shape = ranked_shapes(model)[port.name].shape
    if shape is None:
        raise InputError(f"the rank of {port.name!r} is not known, so a target cannot be declared")
    return tuple(map(declarable, shape))


def sample_target(loss: Loss, prediction: Array, random: np.random.Generator) -> Array:
    if loss.target == "labels":
        return np.asarray(
            random.integers(prediction.shape[-1], size=prediction.shape[:-1]), np.int64
        )
    draw = random.random if loss.target == "probabilities" else random.standard_normal
    return np.asarray(draw(prediction.shape), prediction.dtype)
