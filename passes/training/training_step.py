"""The `training-step` pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphwright.core.editor import Editor
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.passes.contract import NOT_COMPARED, NOT_RUN, Pass, Result, Verdict
from graphwright.passes.options import option
from graphwright.passes.rewrite.optimize import optimize_in
from graphwright.passes.training.backward import LEAST_OPSET, NoGradientError, add_gradients
from graphwright.passes.training.embeddings import shrink_embedding_gradients
from graphwright.passes.training.gradient_check import GradientCheck, StepModel, check_step
from graphwright.passes.training.losses import LOSSES, LossName, add_loss, choose_output
from graphwright.passes.training.scatters import order_sums
from graphwright.passes.training.weights import choose_weights, make_feedable, stopped_weights
from graphwright.runtime.inputs.sizes import Sizes, choose_sizes, given_sizes

_UNCHECKED = GradientCheck("not verified", NOT_RUN.reason)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingStepResult(Result):
    loss: str
    """The kind of loss. Its value is the model's first output."""
    prediction: str
    """The original's output that the loss judges."""
    target: str | None
    """The input that the loss adds, if it needs one."""
    gradients: Mapping[str, str]
    """From each trained weight, which is now an input with a default, to its gradient's output."""
    parameters: int
    fixed: Sizes
    """The axes that are no longer dynamic."""
    forward: Model
    """The inference model, with the trained weights among its inputs."""
    check: GradientCheck = _UNCHECKED

    @property
    def verified(self) -> bool:
        return self.check.status == "passed"

    @property
    def verdict(self) -> Verdict:
        if self.check.status == "failed":
            return Verdict("wrong", self.check.summary)
        return Verdict("checked" if self.verified else "not verified", self.check.summary)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "nodes": self.model.node_count,
            "loss": self.loss,
            "loss_output": self.model.graph.outputs[0].name,
            "prediction": self.prediction,
            "target": self.target,
            "gradients": dict(self.gradients),
            "parameters": self.parameters,
            "opset_before": self.original.opset,
            "opset_after": self.model.opset,
            "fixed": self.fixed.to_json(),
            "gradient_check": self.check.to_json(),
        }


@dataclass(frozen=True, kw_only=True)
class TrainingStep(Pass[TrainingStepResult]):
    """Make one graph of a model, a loss and the gradients of its weights.

    Sizes that are given are fixed in the step. The gradients are held against finite differences.
    """

    loss: LossName = option("mse", "What to minimise. All but mean-square add an input.")
    prediction: str | None = option(
        None, "The output to judge; by default the first of floats.", metavar="OUTPUT"
    )
    train: Sequence[str] = option(
        (), "Train only these: a name, or a pattern such as 'head.*'.", metavar="WEIGHT"
    )
    freeze: Sequence[str] = option((), "Do not train these.", metavar="WEIGHT")

    keeps_results = False

    def run(self, model: Model) -> TrainingStepResult:
        model.require_onnx("differentiate")
        fixed, every = given_sizes(model, self.dims, self.shapes), choose_sizes(model, **self.sizes)
        try:
            return self._built(model, fixed)
        except NoGradientError:
            if every.shapes == fixed.shapes:
                raise
            # Some gradients, that of AveragePool among them, can be written only for known sizes.
            return self._built(model, every)

    def check(self, result: TrainingStepResult, written: Model) -> TrainingStepResult:
        step = StepModel(written, result.prediction, result.target, result.gradients)
        found = check_step(result.forward, step, LOSSES[self.loss], result.fixed, self.inputs)
        return replace(result, check=found, verification=NOT_COMPARED)

    def _built(self, model: Model, fixed: Sizes) -> TrainingStepResult:
        """Optimized before, to hand onnx-ad constant shapes; and after, since it is wasteful."""
        judged = choose_output(model, self.prediction)
        weights = choose_weights(model, judged, self.train, self.freeze)
        notes = _note_stopped(model, weights, judged)
        editor = Editor(model)
        make_feedable(editor, weights)
        forward = editor.model()
        editor.set_interface(outputs=tuple(p for p in model.graph.outputs if p.name == judged))
        editor.commit("choose-prediction", f"Of the outputs, only {judged} is judged.")
        raised = LEAST_OPSET if model.opset < LEAST_OPSET else None
        optimize_in(editor, opset=raised, dims=fixed.symbols, shapes=fixed.shapes)
        target = add_loss(editor, LOSSES[self.loss], judged)
        report_progress("Writing the backward pass")
        gradients = add_gradients(editor, weights)
        optimize_in(editor)
        shrink_embedding_gradients(editor)
        order_sums(editor)
        optimize_in(editor)
        return TrainingStepResult(
            model=editor.model(),
            history=editor.history(),
            notes=notes,
            loss=self.loss,
            prediction=judged,
            target=target,
            gradients=gradients,
            parameters=sum(forward.graph.initializers[name].size for name in weights),
            fixed=fixed,
            forward=forward,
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
