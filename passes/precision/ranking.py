"""The search beyond depth: lower first the layers that save most for the error that they add.

One sensitive layer in the middle drags half of a graph to the precise side of any depth cut.
Measuring each layer alone finds it. Rounding errors are nearly independent, so their squares add
up: this is a knapsack, whose usual greedy order is weight over value.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphwright.core.model import NodeId
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step
from graphwright.passes.precision.bisection import ErrorOf, Nodes, verdict
from graphwright.runtime.compare.metrics import format_error

MAX_SINGLE_TRIALS = 4


@dataclass(frozen=True)
class Sensitivity:
    nodes: Nodes
    """One layer, or several in a row where there were too few evaluations for each."""
    error: float
    """With these nodes at the low precision, and all others in float."""
    saving: float
    """An estimate, in seconds or in bytes."""

    @property
    def harm_per_saving(self) -> float:
        return self.error**2 / self.saving if self.saving else math.inf


def measure_sensitivity(
    layers: Sequence[Nodes],
    savings: Mapping[NodeId, float],
    error_of: ErrorOf,
    evaluations: int,
    steps: Recorder = None,
) -> list[Sensitivity]:
    """The layers, best to lower first.

    With fewer evaluations than layers, half of them go to runs of layers, and the rest to
    halving the run that does most harm, again and again.
    """
    found: dict[range, Sensitivity] = {}
    total = min(len(layers), evaluations)

    def measure(run: range) -> None:
        nodes = frozenset().union(*(layers[index] for index in run))
        found[run] = Sensitivity(nodes, error_of(nodes), sum(savings[node] for node in nodes))
        if steps is not None:
            what = "this layer" if len(run) == 1 else f"these {len(run)} layers"
            sentence = f"With only {what} lowered, the error is {format_error(found[run].error)}."
            state = {"low": nodes, "error": found[run].error}
            steps.append(Step("sensitivity", sentence, tuple(sorted(nodes)), (), state))

    count = len(layers) if len(layers) <= evaluations else (evaluations + 1) // 2
    for index in range(count):
        report_progress("Measuring each layer's sensitivity", index, total)
        measure(range(index * len(layers) // count, (index + 1) * len(layers) // count))
    for done in range(count, evaluations - 1, 2):
        divisible = [run for run in found if len(run) > 1]
        if not divisible:
            break
        report_progress("Measuring each layer's sensitivity", done, total)
        worst = max(divisible, key=lambda run: found[run].error)
        del found[worst]
        measure(worst[: len(worst) // 2])
        measure(worst[len(worst) // 2 :])
    return sorted(found.values(), key=lambda layer: layer.harm_per_saving)


def lower_in_order(
    start: Nodes,
    ranked: Sequence[Sensitivity],
    error_of: ErrorOf,
    limit: float,
    steps: Recorder = None,
) -> Nodes:
    """Add to `start`, which is within the limit, as many of the best layers as fit, by halving.

    Lowering all of them is known to exceed it.
    """
    waiting = [layer.nodes for layer in ranked if not layer.nodes <= start]
    passing, failing = 0, len(waiting)
    while failing - passing > 1:
        count = (passing + failing) // 2
        low = start.union(*waiting[:count])
        error = error_of(low)
        passing, failing = (count, failing) if error <= limit else (passing, count)
        if steps is not None:
            origin = "the best cut" if start else "nothing"
            sentence = (
                f"Starting from {origin} and lowering the best {count} of {len(waiting)} layers, "
                f"{verdict(error, limit)}."
            )
            steps.append(_step("rank", sentence, low, low - start, error))
    return start.union(*waiting[:passing])


def fill_the_gap(
    start: Nodes,
    ranked: Sequence[Sensitivity],
    error_of: ErrorOf,
    limit: float,
    steps: Recorder = None,
) -> Nodes:
    """The next layer in order was too much, but a later and smaller one may still fit."""
    low, trials = start, 0
    for layer in ranked:
        if trials == MAX_SINGLE_TRIALS:
            break
        if layer.nodes <= low or math.hypot(error_of(low), layer.error) > limit:
            continue
        trials += 1
        tried = low | layer.nodes
        error = error_of(tried)
        if error <= limit:
            low = tried
        if steps is not None:
            sentence = f"One more layer may fit. With it lowered, {verdict(error, limit)}."
            steps.append(_step("fill", sentence, tried, layer.nodes, error))
    return low


def _step(action: str, sentence: str, low: Nodes, looked_at: Nodes, error: float) -> Step:
    return Step(action, sentence, tuple(sorted(looked_at)), (), {"low": low, "error": error})
