"""A mixed-precision search in words, and laid over the graph."""

import math
from collections import Counter

from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.result import QuantizeResult
from graphwright.views import palette
from graphwright.views.canvas.overlay import Categories, Mark, Numbers, Overlay

_NAMES = {
    "float": "float32",
    "int4": "4-bit",
    "int16": "int16",
    "int8": "8-bit",
    "float16": "float16",
}
_LEFT_ALONE = "left alone"


def landmarks(result: QuantizeResult) -> dict[str, Candidate]:
    """The candidates that a result is best compared with, and the result itself."""
    goal, candidates = result.goal, result.candidates
    found = {f"all {_NAMES[goal.high]}": candidates[0]} if goal.high != "float" else {}
    for each in candidates[1:]:
        if not each.is_measured:
            continue
        if each.origin == "extreme":
            found[f"all {_NAMES[goal.low]}"] = each
        elif each.origin == "scheme" and each.weights:
            found["all weights 8-bit"] = each
        elif each.origin == "scheme":
            found[f"all {_NAMES[goal.low]}, {each.scheme}"] = each
    if result.outcome.bisected and goal.search == "nodes":
        found["best depth cut"] = result.outcome.bisected
    return {**found, "result": result.chosen}


def describe_candidate(result: QuantizeResult, candidate: Candidate) -> str:
    """As "41 of 54 layers in static 8-bit"."""
    if weights := result.weights(candidate):
        counts = Counter(weight.bits for weight in weights)
        mix = ", ".join(f"{count:,} in {bits} bits" for bits, count in sorted(counts.items()))
        return f"{counted(len(weights), 'weight')}: {mix}"
    layers = result.scope.layers(frozenset(result.scope.units))
    lowered = sum(not layer.isdisjoint(candidate.low) for layer in layers)
    if result.goal.low == "float16":
        return f"{lowered:,} of {len(layers):,} nodes in float16"
    return f"{lowered:,} of {len(layers):,} layers in {candidate.scheme} 8-bit"


def speed_up(result: QuantizeResult, candidate: Candidate) -> str:
    if math.isinf(candidate.latency):
        return "-"
    return f"{result.original_latency / candidate.latency:.2f}×"


def precision_overlay(result: QuantizeResult, low: Nodes, step: Step | None = None) -> Overlay:
    """On the model that was given. A step rings the nodes that it is about."""
    goal = result.goal
    kinds = dict.fromkeys(result.left_alone, _LEFT_ALONE)
    kinds.update({node: _NAMES[precision] for node, precision in result.precisions(low).items()})
    colors = {_NAMES[goal.low]: palette.ORANGE, _NAMES[goal.high]: palette.BLUE}
    if _LEFT_ALONE in kinds.values():
        colors[_LEFT_ALONE] = palette.SLATE
    marks = []
    if step and step.action in ("sensitivity", "fill"):
        marks.append(Mark("tried in this step", palette.VIOLET, step_nodes(result, step)))
    return Overlay("Precision", Categories(kinds, colors), marks=marks)


def step_nodes(result: QuantizeResult, step: Step) -> list[int]:
    """Where to look in the given model: at the cut, or at the layer that is tried."""
    nodes = step.nodes
    if step.action == "cut":
        depths, depth = result.outcome.depths, step.state["depth"]
        assert isinstance(depth, int)
        nodes = tuple(sorted(depths, key=lambda node: abs(depths[node] - depth))[:1])
    elif step.action == "rank":
        nodes = ()
    return result.originals(nodes)


def sensitivity_overlay(result: QuantizeResult) -> Overlay:
    layers = result.outcome.sensitivities
    measured = {node: layer.error for layer in layers for node in result.originals(layer.nodes)}
    finite = {node: error for node, error in measured.items() if math.isfinite(error)}
    broken = [Mark("breaks the model", palette.RED, measured.keys() - finite.keys())]
    return Overlay(
        "Error with only this layer lowered",
        Numbers(finite, log=True),
        marks=broken if len(finite) < len(measured) else (),
    )
