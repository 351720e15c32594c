"""`graphwright.training_step`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData, drafted
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.rewrite.optimize import optimize
from graphwright.passes.training.backward import LEAST_OPSET, NoGradientError, with_gradients
from graphwright.passes.training.embeddings import with_lean_embedding_gradients
from graphwright.passes.training.gradient_check import GradientCheck, check_step
from graphwright.passes.training.losses import choose_output, loss_named, with_loss
from graphwright.passes.training.scatters import with_ordered_sums
from graphwright.passes.training.step import TrainingStep
from graphwright.passes.training.weights import choose_weights, stopped_weights, with_feedable
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import Inputs


@dataclass(frozen=True, eq=False)
class TrainingStepResult:
    model: Model
    loss: str
    """The kind of loss. Its value is the model's first output."""
    prediction: str
    """The original's output that the loss judges."""
    target: str | None
    """The input that the loss adds, if it needs one."""
    gradients: Mapping[str, str] = field(repr=False)
    """From each trained weight, which is now an input with a default, to its gradient's output."""
    parameters: int
    opset_before: int
    fixed: Sizes
    """The axes that are no longer dynamic."""
    check: GradientCheck
    notes: tuple[str, ...] = ()
    """Which weights get a gradient of zero, and why."""

    def to_json(self) -> dict[str, object]:
        return {
            "nodes": self.model.node_count,
            "loss": self.loss,
            "loss_output": self.model.graph.outputs[0].name,
            "prediction": self.prediction,
            "target": self.target,
            "gradients": dict(self.gradients),
            "parameters": self.parameters,
            "opset_before": self.opset_before,
            "opset_after": self.model.opset,
            "fixed": self.fixed.to_json(),
            "notes": list(self.notes),
            "verified": self.check.status == "passed",
            "gradient_check": self.check.to_json(),
        }


def training_step(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    loss: str = "mse",
    prediction: str | None = None,
    train: Sequence[str] = (),
    freeze: Sequence[str] = (),
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> TrainingStepResult:
    """Turn an inference model into one graph that gives a loss and its gradients.

    `loss` is "mse", "l1", "cross-entropy", "binary-cross-entropy" or "mean-square", and judges the
    output `prediction`, by default the first of floats. `train` and `freeze` choose weights by
    name or pattern. `dims` and `shapes` fix those axes in the step. The gradients are held against
    finite differences, on `inputs` if given; CheckError says if they disagree.
    """
    if require_verified and not verify:
        raise InputError("--require-verified and --no-verify contradict each other")
    opened, kind = load(model), loss_named(loss)
    opened.require_onnx("differentiate")
    judged = choose_output(opened, prediction)
    weights = choose_weights(opened, judged, train, freeze)
    notes = _note_stopped(opened, weights, judged)
    forward = with_feedable(opened, weights)
    fixed, every = given_sizes(opened, dims, shapes), choose_sizes(opened, dims, shapes, inputs)
    build = partial(_build, forward, loss, judged, weights)
    try:
        step = build(fixed)
    except NoGradientError:
        if every.shapes == fixed.shapes:
            raise
        # Some gradients, that of Conv among them, can be written only for known sizes.
        fixed = every
        step = build(fixed)

    def checked(candidate: Model) -> GradientCheck:
        if not verify:
            return GradientCheck("not verified", "verification was turned off")
        check = check_step(forward, replace(step, model=candidate), kind, fixed, inputs)
        if check.status == "failed" or (require_verified and check.status != "passed"):
            raise CheckError(check.summary + ("; nothing was written" if output else ""))
        return check

    if output is None:
        check = checked(step.model)
    else:
        with drafted(step.model, output, external_data) as draft:
            check = checked(load(draft))
    parameters = sum(forward.graph.initializers[name].size for name in weights)
    return TrainingStepResult(
        step.model,
        loss,
        judged,
        step.target,
        step.gradients,
        parameters,
        opened.opset,
        fixed,
        check,
        notes,
    )


def _note_stopped(model: Model, weights: Sequence[str], prediction: str) -> tuple[str, ...]:
    """A step in which every gradient is zero could train nothing, so it is refused."""
    stopped = stopped_weights(model, weights, prediction)
    if not stopped:
        return ()
    name, node = next(iter(stopped.items()))
    cause = f"the operator {node.op} (node {node.label!r}) lets no gradient through to {name!r}"
    if len(stopped) == len(weights):
        raise NoGradientError(f"cannot differentiate {model.name}: {cause}")
    return (f"the gradient is always zero for {len(stopped):,} of the weights: {cause}",)


def _build(
    forward: Model, loss: str, prediction: str, weights: Sequence[str], fixed: Sizes
) -> TrainingStep:
    """Optimized before, to hand onnx-ad constant shapes; and after, since it is wasteful."""
    ports = tuple(port for port in forward.graph.outputs if port.name == prediction)
    options: dict[str, Any] = {"dims": fixed.symbols, "shapes": fixed.shapes, "verify": False}
    narrowed = forward.with_graph(replace(forward.graph, outputs=ports))
    raised = LEAST_OPSET if forward.opset < LEAST_OPSET else None
    simple = optimize(narrowed, opset=raised, **options).model
    scored, target = with_loss(simple, loss_named(loss), prediction)
    report_progress("Writing the backward pass")
    derived, gradients = with_gradients(scored, weights)
    lean = with_lean_embedding_gradients(optimize(derived, verify=False).model)
    step = optimize(with_ordered_sums(lean), verify=False).model
    return TrainingStep(step, prediction, target, gradients)
