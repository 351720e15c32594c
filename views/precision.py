"""A mixed-precision search in words, and laid over the graph."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from graphwright.core.model import NodeId
from graphwright.core.steps import Step
from graphwright.core.units import capitalized, counted, format_bytes
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error, metric_name
from graphwright.runtime.decoding.quality import format_perplexity
from graphwright.views import palette
from graphwright.views.canvas.overlay import Categories, Mark, Numbers, Overlay
from graphwright.views.palette import Color

PRECISION_NAMES = {
    "float": "float32",
    "int4": "4-bit",
    "int16": "int16",
    "int8": "8-bit",
    "float16": "float16",
}
_LEFT_ALONE = "left alone"
_COLORS = {
    "4-bit": palette.GREEN,
    "8-bit": palette.ORANGE,
    "int16": palette.BLUE,
    "float16": palette.VIOLET,
    "float32": palette.BLUE,
}
"""From the fewest bits to the most."""


def bits_name(bits: int) -> str:
    """Of a stored weight."""
    return f"{bits}-bit" if bits <= 8 else f"float{bits}"


def precision_colors(names: Collection[str]) -> dict[str, Color]:
    """The fewest bits first."""
    return {name: color for name, color in _COLORS.items() if name in names}


def landmarks(result: QuantizeResult) -> dict[str, Candidate]:
    """The candidates that a result is best compared with, and the result itself."""
    goal, candidates = result.goal, result.candidates
    found = {f"all {PRECISION_NAMES[goal.high]}": candidates[0]} if goal.high != "float" else {}
    for each in candidates[1:]:
        if not each.is_measured:
            continue
        if each.origin == "extreme":
            found[f"all {PRECISION_NAMES[goal.low]}"] = each
        elif each.origin == "scheme" and each.weights:
            found["all weights 8-bit"] = each
        elif each.origin == "scheme":
            found[f"all {PRECISION_NAMES[goal.low]}, {each.scheme}"] = each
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


def candidate_figures(result: QuantizeResult, candidate: Candidate) -> dict[str, str]:
    """By their names. The errors are those on the held-out samples, if there are any."""
    figures = {f"Size, from {format_bytes(result.original_size)}": format_bytes(candidate.size)}
    name = metric_name(result.goal.metric)
    if candidate.predicted_error is not None:
        return figures | {f"Predicted {name}": f"≈ {format_error(candidate.predicted_error)}"}
    if not candidate.is_measured:
        return figures | {"Error": "not measured"}
    error = candidate.error if candidate.held_out_error is None else candidate.held_out_error
    figures[capitalized(name)] = format_error(error)
    if quality := candidate.quality:
        before = format_perplexity(quality.original_perplexity)
        figures.setdefault("KL divergence", format_error(quality.kl))
        figures[f"Perplexity, from {before}"] = format_perplexity(quality.perplexity)
        figures["Same top token"] = f"{quality.top_agreement:.1%}"
    if math.isfinite(candidate.latency):
        figures["Speed, while busy" if result.was_busy else "Speed here"] = speed_up(
            result, candidate
        )
    return figures


def describe_verdict(result: QuantizeResult, candidate: Candidate) -> str:
    """Without a decoder's other figures, and without "met" where any error would have been."""
    goal, samples = result.goal, result.samples
    verdict = result.verdict_on(replace(candidate, quality=None))
    if goal.scheme and goal.ratio == 1 and result.meets(candidate):
        held_out = counted(len(samples.held_out), f"held-out {samples.kind}")
        verdict = f"no limit was set on the error, which was measured on {held_out}"
    return f"{capitalized(verdict)}."


def describe_sensitivities(result: QuantizeResult) -> str:
    if not result.outcome.sensitivities:
        if result.goal.scheme:
            return "With no search, the sensitivity of each layer is not measured."
        return "This search did not need, or did not reach, the sensitivity of each layer."
    if not result.outcome.depths:
        low = PRECISION_NAMES[result.goal.low]
        return f"The error alone is with only that weight in {low}, measured on a few samples."
    scheme = next((f" ({c.scheme})" for c in result.candidates if c.origin == "rank"), "")
    scope, probes = result.scope, result.outcome.sensitivities
    has_runs = any(len({scope.leaders[unit] for unit in probe.nodes}) > 1 for probe in probes)
    runs = " Neighbours with one figure were lowered together." if has_runs else ""
    return f"The error alone is with only that layer lowered{scheme}, on a few samples.{runs}"


def describe_steps(result: QuantizeResult) -> str:
    outcome = result.outcome
    limit = f", to a limit of {format_error(outcome.limit)}" if outcome.limit < math.inf else ""
    count = f"The search took {counted(outcome.evaluations, 'evaluation')}{limit}."
    if not outcome.depths:
        return (
            "Every weight starts at its fewest bits. More bits then go, one weight at a time, "
            f"to where a byte removes the most error. {count}"
        )
    best = f" The best is the {cut.side} cut at {cut.depth}." if (cut := outcome.cut) else ""
    return (
        "One side of a cut stays precise. Each numbered probe halves the range in which the best "
        f"cut can lie, as in the bisection solver of Samsung's ONE compiler.{best} {count}"
    )


def bits_overlay(precisions: Mapping[NodeId, str]) -> Overlay:
    """For weights alone, from the name of the precision that each node's weight has."""
    return Overlay("Weights", Categories(precisions, precision_colors(set(precisions.values()))))


def step_overlay(result: QuantizeResult, step: Step | None) -> Overlay:
    """The precisions at one step of either search, or before the first."""
    state: Mapping[str, Any] = step.state if step else {}
    low = state.get("low", frozenset())
    if result.outcome.depths:
        return precision_overlay(result, low, step)
    floats = result.weights(replace(result.chosen, weights=()))
    precisions = {node: bits_name(weight.bits) for weight in floats for node in weight.nodes}
    bits = state.get("bits", dict.fromkeys(low, 4 if result.goal.low == "int4" else 8))
    for count in set(bits.values()):
        nodes = result.originals(node for node, own in bits.items() if own == count)
        precisions |= dict.fromkeys(nodes, bits_name(count))
    marks = [Mark("in this step", palette.RED, step_nodes(result, step))] if step else []
    return replace(bits_overlay(precisions), marks=[mark for mark in marks if mark.nodes])


def precision_overlay(result: QuantizeResult, low: Nodes, step: Step | None = None) -> Overlay:
    """On the model that was given. A step rings the nodes that it is about."""
    goal = result.goal
    kinds = dict.fromkeys(result.left_alone, _LEFT_ALONE)
    kinds.update(
        {node: PRECISION_NAMES[precision] for node, precision in result.precisions(low).items()}
    )
    colors = precision_colors([PRECISION_NAMES[goal.low], PRECISION_NAMES[goal.high]])
    if _LEFT_ALONE in kinds.values():
        colors[_LEFT_ALONE] = palette.SLATE
    marks = []
    if step and step.action in ("sensitivity", "fill"):
        marks.append(Mark("tried in this step", palette.RED, step_nodes(result, step)))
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
