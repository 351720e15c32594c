"""Runs a training step and its inference model, to compare gradients with finite differences."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from graphwright.analysis.cost import measure_costs
from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.passes.training.check import JumpError, Probe, probe_gradients
from graphwright.passes.training.losses import Loss, sample_target
from graphwright.runtime.inputs.seeds import random_nodes, seeded, seeded_like
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Feed, Inputs
from graphwright.runtime.inputs.trials import Run, find_runs, supplied_trials
from graphwright.runtime.session import RunError, Session

_LOSS_TOLERANCE = {2: 2e-2, 4: 1e-3, 8: 1e-3}
"""By the bytes of the loss's type."""
_FLOPS_TO_SPEND = 2e11
_FEWEST_GROUPS, _MOST_GROUPS = 4, 48


@dataclass(frozen=True)
class StepModel:
    """A training step, whose first output is the loss, and the names by which it is used."""

    model: Model
    prediction: str
    """The output of the inference model that the loss judges."""
    target: str | None
    gradients: Mapping[str, str]
    """From a weight to the output that holds its gradient."""


@dataclass(frozen=True)
class GradientCheck:
    status: Literal["passed", "failed", "not verified"]
    reason: str = ""
    probes: tuple[Probe, ...] = field(default=(), repr=False)

    @property
    def largest_error(self) -> float | None:
        """Relative, over the groups of weights that move the loss by more than rounding does."""
        return max((probe.error for probe in self.probes if not probe.is_flat), default=None)

    @property
    def summary(self) -> str:
        if self.status == "failed":
            return f"the training step is wrong: {self.reason}"
        if self.status == "not verified":
            return f"not verified: {self.reason}"
        flat = sum(probe.is_flat for probe in self.probes)
        rest = f"; {flat} more barely affect the loss" if flat else ""
        return (
            f"verified: the gradients match finite differences within {self.largest_error:.2%} "
            f"(groups of weights probed: {len(self.probes) - flat}{rest})"
        )

    def to_json(self) -> dict[str, object]:
        return {
            "status": self.status,
            "reason": self.reason,
            "groups": len(self.probes),
            "largest_error": self.largest_error,
        }


def check_step(
    forward: Model, step: StepModel, loss: Loss, fixed: Sizes, inputs: Inputs
) -> GradientCheck:
    """`forward` is the inference model, with the trained weights among its inputs."""
    supplied = supplied_trials(forward, fixed, inputs)
    try:
        # A loss that is not finite is reported as such, without NumPy's warnings.
        with Session(seeded(forward)) as session, np.errstate(all="ignore"):
            run = find_runs(session, forward, fixed, supplied, count=1).accepted[0]
            return _compare(session, forward, run, step, loss)
    except RunError as error:
        return GradientCheck("not verified", f"the original does not run: {error}")


def _compare(
    session: Session, forward: Model, run: Run, step: StepModel, loss: Loss
) -> GradientCheck:
    feed, noisy = run.trial.feed, random_nodes(forward)
    if noisy:
        session.reload()
    first = session.run(feed) if noisy else run.outputs
    prediction = first[step.prediction]
    if not prediction.size:
        return GradientCheck(
            "not verified", "the prediction is empty here; give real data with --inputs"
        )
    target = sample_target(loss, prediction, np.random.default_rng(0))

    def loss_of(outputs: Feed) -> float:
        if outputs[step.prediction].shape != prediction.shape:
            raise JumpError
        return float(loss.compute(outputs[step.prediction].astype(np.float64), target).mean())

    def loss_at(weights: Mapping[str, Array]) -> float:
        if noisy:
            session.reload()  # Only then does a seed draw the same noise again.
        return loss_of(session.run({**feed, **weights}))

    expected = loss_of(first)
    if not math.isfinite(expected):
        return GradientCheck(
            "not verified", "the loss is not finite here; give real data with --inputs"
        )
    try:
        with Session(next(seeded_like(forward, step.model))) as stepping:
            outputs = stepping.run({**feed, step.target: target} if step.target else feed)
    except RunError as error:
        return GradientCheck("failed", f"it does not run: {error}")
    found = float(outputs[step.model.graph.outputs[0].name])
    if not math.isclose(
        found, expected, rel_tol=_LOSS_TOLERANCE[prediction.itemsize], abs_tol=1e-6
    ):
        if noisy:
            reason = f"{noisy[0].label!r} could not be made to draw the same noise in the step"
            return GradientCheck("not verified", reason)
        return GradientCheck("failed", f"its loss is {found:.6g}, and should be {expected:.6g}")
    probes = probe_gradients(
        loss_at,
        lambda name: feed[name] if name in feed else forward.graph.initializers[name].numpy(),
        {name: outputs[gradient] for name, gradient in step.gradients.items()},
        _FEWEST_GROUPS if noisy else _affordable_groups(forward, feed),
    )
    if wrong := next((p for p in probes if p.is_settled and not p.agrees), None):
        others = " and its neighbours" if len(wrong.weights) > 1 else ""
        reason = (
            f"nudging {wrong.weights[0]!r}{others} changes the loss by {wrong.measured:.4g}, "
            f"but the gradients say {wrong.predicted:.4g}"
        )
        return GradientCheck("failed", reason, tuple(probes))
    if rough := sum(not probe.is_settled for probe in probes):
        reason = (
            f"for {rough} of {len(probes)} groups of weights, the loss is too rough for finite "
            "differences to measure its slope"
        )
        return GradientCheck("not verified", reason)
    if all(probe.is_flat for probe in probes):
        return GradientCheck("not verified", "no weight moves the loss by more than rounding does")
    return GradientCheck("passed", probes=tuple(probes))


def _affordable_groups(forward: Model, feed: Feed) -> int:
    """Each group takes at least two runs. A small model gets a group for every weight."""
    shapes = {name: value.shape for name, value in feed.items() if isinstance(value, np.ndarray)}
    runs = _FLOPS_TO_SPEND / (measure_costs(forward, shapes).flops + 1)
    return int(min(max(runs / 2, _FEWEST_GROUPS), _MOST_GROUPS))
