"""One candidate, layer by layer: its precisions and sensitivities, in words and in pictures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.core.model import Model, NodeId
from graphwright.core.units import counted
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.goal import WEIGHT_SCHEMES
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.model_chart import (
    UNDIMMED,
    ModelChart,
    chart_text,
    describe_place,
    part_name,
)
from graphwright.views.precision import (
    PRECISION_NAMES,
    bits_name,
    bits_overlay,
    precision_colors,
    precision_overlay,
)
from graphwright.views.text import visible

_MOST_PARTS = 3
_LANE_SHARE = 0.13
"""Of the chart's height, for the row of precisions."""


@dataclass(frozen=True)
class PrecisionLayer:
    """What a search chooses for: a stored weight, or a heavy node with the light ones after it."""

    name: str
    nodes: tuple[NodeId, ...]
    """Of the given model, in the file's order."""
    precision: str
    sensitivity: float | None
    measured_with: int = 1
    """How many layers were lowered together for that figure."""
    size: int | None = None


def layers_of(result: QuantizeResult, candidate: Candidate) -> list[PrecisionLayer]:
    """In the file's order."""
    if candidate.scheme in WEIGHT_SCHEMES:
        return [
            PrecisionLayer(w.name, w.nodes, bits_name(w.bits), w.sensitivity, size=w.size)
            for w in result.weights(candidate)
            if w.nodes
        ]
    scope, goal, found = result.scope, result.goal, []
    probe_of = {unit: probe for probe in result.outcome.sensitivities for unit in probe.nodes}
    for units in scope.layers(frozenset(scope.units)):
        if not (nodes := tuple(result.originals(units))):
            continue
        is_low = not units.isdisjoint(candidate.low)
        probe = next((probe_of[unit] for unit in units if unit in probe_of), None)
        found.append(
            PrecisionLayer(
                result.original.nodes[nodes[0]].label,
                nodes,
                PRECISION_NAMES[goal.low if is_low else goal.high],
                probe.error if probe else None,
                len({scope.leaders[unit] for unit in probe.nodes}) if probe else 1,
            )
        )
    return sorted(found, key=lambda layer: result.place_of(layer.nodes[0]))


def by_sensitivity(layers: Sequence[PrecisionLayer]) -> list[PrecisionLayer]:
    """The most sensitive first."""
    return sorted(layers, key=lambda layer: -(layer.sensitivity or 0))


def describe_shares(
    result: QuantizeResult, candidate: Candidate, layers: Sequence[PrecisionLayer]
) -> str:
    """As "41 of 54 layers are 8-bit (static), 13 float32, all in layer.0"."""
    is_weights = candidate.scheme in WEIGHT_SCHEMES
    noun = "weight" if is_weights else "node" if result.goal.low == "float16" else "layer"
    counts = Counter(layer.precision for layer in layers)
    if not counts:
        return "No layer is open to choice."
    first, *others = precision_colors(counts)
    scheme = f" ({candidate.scheme})" if first == "8-bit" and not is_weights else ""
    share = f"{counts[first]:,} of" if others else "All" if len(layers) > 1 else "Its"
    verb = "is" if counts[first] == 1 else "are"
    rest = "".join(
        f", {counts[name]:,} {'is' if counts[name] == 1 else 'are'} {name}" for name in others
    )
    higher = (layer for layer in layers if layer.precision != first)
    parts = list(dict.fromkeys(part_name(result.original, layer.nodes[0]) for layer in higher))
    is_local = 0 < len(parts) <= _MOST_PARTS and all(parts)
    where = f" (in {', '.join(visible(part, 24) for part in parts)})" if is_local else ""
    return f"{share} {counted(len(layers), noun)} {verb} {first}{scheme}{rest}{where}."


def most_sensitive(layers: Sequence[PrecisionLayer]) -> PrecisionLayer | None:
    """None also if the worst figure is that of several layers together."""
    worst = next(iter(by_sensitivity(layers)), None)
    return worst if worst and worst.sensitivity and worst.measured_with == 1 else None


def describe_sensitive(model: Model, layers: Sequence[PrecisionLayer]) -> str:
    worst = most_sensitive(layers)
    return f"The most sensitive is {describe_place(model, worst.nodes[0])}." if worst else ""


def layers_overlay(
    result: QuantizeResult, candidate: Candidate, layers: Sequence[PrecisionLayer]
) -> Overlay:
    if candidate.scheme in WEIGHT_SCHEMES:
        overlay = bits_overlay({node: layer.precision for layer in layers for node in layer.nodes})
    else:
        overlay = precision_overlay(result, candidate.low)
    worst = most_sensitive(layers)
    return replace(
        overlay, marks=[Mark("most sensitive", palette.RED, worst.nodes)] if worst else ()
    )


def layer_chart(
    model: Model, layers: Sequence[PrecisionLayer], *, dark: bool = False
) -> ModelChart:
    """A cell for each layer in the colour of its precision, below a bar for its sensitivity."""
    position = {node: end for end, layer in enumerate(layers, start=1) for node in layer.nodes}
    has_bars = any(layer.sensitivity is not None for layer in layers)
    chart = ModelChart(model, position, 0, 190 if has_bars else 130, dark)
    colors = precision_colors({layer.precision for layer in layers})
    shared = {
        "x": [place + 0.5 for place in range(len(layers))],
        "width": 0.85,
        "marker": {
            "color": [colors[layer.precision].on(dark) for layer in layers],
            "line_width": 0,
        },
        "customdata": chart.link(layer.nodes for layer in layers),
        "hovertext": list(map(_summary, layers)),
        "hoverinfo": "text",
        "unselected": UNDIMMED,
    }
    lane = _LANE_SHARE if has_bars else chart.top
    chart.figure.add_bar(y=[1] * len(layers), yaxis="y2", **shared)
    chart.figure.update_layout(
        xaxis={"showticklabels": False, "title": "The layers, in order"},
        yaxis2={"domain": [0, lane], "range": [0, 1], "visible": False, "fixedrange": True},
    )
    if has_bars:
        errors = (layer.sensitivity or 0 for layer in layers)
        chart.figure.add_bar(y=[e if math.isfinite(e) else None for e in errors], **shared)
        domain = [lane + 0.04, chart.top]
        axis = {"domain": domain, "title": "Error alone", "nticks": 4, "fixedrange": True}
        chart.figure.update_layout(yaxis=axis)
    return chart


def _summary(layer: PrecisionLayer) -> str:
    lines = [chart_text(layer.name), layer.precision]
    if layer.sensitivity is not None:
        what = "it" if layer.measured_with == 1 else f"a run of {layer.measured_with} layers"
        lines.append(f"error {format_error(layer.sensitivity)} with only {what} lowered")
    return "<br>".join(lines)
