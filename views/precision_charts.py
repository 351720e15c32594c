"""Charts of a mixed-precision search. What was not measured is marked as predicted."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from graphwright.core.steps import Step
from graphwright.core.units import capitalized, format_bytes, format_seconds
from graphwright.passes.precision.bisection import SIDES, reversals
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import metric_name
from graphwright.views import palette
from graphwright.views.model_chart import UNDIMMED

_SIDE_COLORS = {"front": palette.BLUE, "back": palette.GREEN}
_PREDICTED = "diamond-open"


def depth_chart(result: QuantizeResult, steps: Sequence[Step], *, dark: bool = False) -> go.Figure:
    """Error against the depth of the cut. The probes among `steps` are numbered."""
    figure, cuts = go.Figure(), result.outcome.cuts
    for side in SIDES:
        own = sorted((cut for cut in cuts if cut.side == side), key=lambda cut: cut.depth)
        figure.add_scatter(
            x=[cut.depth for cut in own],
            y=[_plotted(cut.error) for cut in own],
            name=f"{side} precise",
            mode="lines+markers",
            line={"color": _SIDE_COLORS[side].on(dark), "width": 1.5},
            hovertemplate=f"{side} cut at %{{x}}<br>error %{{y:.3g}}<extra></extra>",
        )
    if rises := reversals(cuts):
        figure.add_scatter(
            x=[cut.depth for cut in rises],
            y=[_plotted(cut.error) for cut in rises],
            name="not monotone",
            mode="markers",
            marker={"symbol": "x-thin", "line": {"color": palette.RED.on(dark), "width": 1.5}},
            hoverinfo="skip",
        )
    probes = [step.state for step in steps if step.action == "cut"]
    figure.add_scatter(
        x=[probe["depth"] for probe in probes],
        y=[_plotted(probe["error"]) for probe in probes],
        text=[str(number) for number in range(1, len(probes) + 1)],
        mode="markers+text",
        marker={"size": 19, "color": [_SIDE_COLORS[str(p["side"])].on(dark) for p in probes]},
        textfont={"color": palette.SURFACE.on(dark), "size": 11},
        showlegend=False,
        hoverinfo="skip",
    )
    if steps and steps[-1].action == "cut":
        ends = probes[-1]["failing"], probes[-1]["passing"]
        shade = _SIDE_COLORS[str(probes[-1]["side"])].on(dark)
        figure.add_vrect(*ends, fillcolor=shade, opacity=0.12, line_width=0, layer="below")
    figure.update_layout(xaxis={"title": "Depth of the cut", "fixedrange": True})
    return _with_line(figure, result, "limit", result.outcome.limit, dark)


def candidate_chart(result: QuantizeResult, picked: Candidate, *, dark: bool = False) -> go.Figure:
    """Error against size, and against latency if that counts. `customdata` has the number.

    A measured candidate shows the worse of its two errors.
    """
    known = [each for each in result.candidates if _error(each) is not None]
    measured = [each for each in known if each.is_measured]
    kinds = {
        "meets the target": (palette.GREEN, [c for c in measured if result.meets(c)]),
        "misses it": (palette.SLATE, [c for c in measured if not result.meets(c)]),
        "predicted": (palette.MUTED, [c for c in known if not c.is_measured]),
    }
    ring = {"symbol": "circle-open", "size": 19, "color": palette.ACCENT.on(dark), "line_width": 2}
    places = {"x": _size, "x2": _latency} if result.outcome.depths else {"x": _size}
    figure = go.Figure()
    for axis, place in places.items():
        figure.add_scatter(
            x=[place(picked)],
            y=[_error(picked)],
            xaxis=axis,
            mode="markers",
            marker=ring,
            unselected=UNDIMMED,
            showlegend=False,
            hoverinfo="skip",
        )
        for name, (color, members) in kinds.items():
            symbol = _PREDICTED if name == "predicted" else "circle"
            figure.add_scatter(
                x=list(map(place, members)),
                y=list(map(_error, members)),
                xaxis=axis,
                customdata=[[each.number] for each in members],
                text=list(map(_summary, members)),
                hovertemplate="%{text}<extra></extra>",
                name=name,
                showlegend=axis == "x",
                mode="markers",
                marker={"size": 9, "color": color.on(dark), "symbol": symbol},
                unselected=UNDIMMED,
            )
    if "x2" in places:
        latency = {"domain": [0.54, 1], "title": "Latency here", "ticksuffix": "s", "anchor": "y"}
        figure.update_layout(xaxis={"domain": [0, 0.48]}, xaxis2=latency)
    return _with_line(_over_sizes(figure, result, dark), result, "target", result.target, dark)


def allocation_chart(
    result: QuantizeResult, steps: Sequence[Step], *, dark: bool = False
) -> go.Figure:
    """The path that more and more bits have taken by the end of `steps`, and what was measured."""
    figure = go.Figure()
    hollow = {"symbol": _PREDICTED, "size": 6, "color": palette.MUTED.on(dark)}
    solid = {"size": 9, "color": palette.BLUE.on(dark)}
    ring = {"symbol": "circle-open", "size": 19, "color": palette.ACCENT.on(dark), "line_width": 2}

    def add(among: Sequence[Step], keys: Sequence[str], **style: Any) -> None:
        points = [(s.state["size"], s.state[key]) for s in among for key in keys if key in s.state]
        figure.add_scatter(
            x=[size for size, _ in points],
            y=[_plotted(error) for _, error in points],
            mode="markers",
            showlegend="name" in style,
            **style,
        )

    sized = [step for step in steps if "size" in step.state]
    both = "error", "predicted_error"
    # The whole run is there unseen, so that the axes stay still from step to step.
    add([s for s in result.outcome.steps if "size" in s.state], both, opacity=0, hoverinfo="skip")
    add(sized, ["predicted_error"], name="predicted", marker=hollow)
    add(sized, ["error"], name="measured", marker=solid)
    add([s for s in steps[-1:] if "size" in s.state], both, marker=ring, hoverinfo="skip")
    limit = result.outcome.limit
    return _with_line(_over_sizes(figure, result, dark), result, "limit", limit, dark)


def _over_sizes(figure: go.Figure, result: QuantizeResult, dark: bool) -> go.Figure:
    figure.update_layout(xaxis={"title": "Size", "ticksuffix": "B"})
    if math.isfinite(result.room):
        line = {"color": palette.RED.on(dark), "dash": "dot", "width": 1.5}
        figure.add_vline(result.room, line=line, name="size limit", showlegend=True)
    return figure.update_xaxes(tickformat="~s", nticks=6)


def _error(candidate: Candidate) -> float | None:
    return _plotted(candidate.worst_error) if candidate.is_measured else candidate.predicted_error


def _latency(candidate: Candidate) -> float | None:
    return _plotted(candidate.latency)


def _size(candidate: Candidate) -> float | None:
    return candidate.size


def _summary(candidate: Candidate) -> str:
    lines = [f"Candidate {candidate.number}, {format_bytes(candidate.size)}"]
    if not candidate.is_measured:
        return "<br>".join([*lines, f"predicted error {candidate.predicted_error:.3g}"])
    lines.append(f"measured error {candidate.worst_error:.3g}")
    if math.isfinite(candidate.latency):
        lines.append(f"{candidate.scheme}, {format_seconds(candidate.latency)}")
    return "<br>".join(lines)


def _plotted(number: Any) -> float | None:
    return float(number) if math.isfinite(number) else None


def _with_line(
    figure: go.Figure, result: QuantizeResult, label: str, error: float, dark: bool
) -> go.Figure:
    line = {"color": palette.MUTED.on(dark), "dash": "dash", "width": 1}
    if math.isfinite(error):
        ends = {"xref": "paper", "x0": 0, "x1": 1, "y0": error, "y1": error}
        figure.add_shape(type="line", **ends, line=line, name=label, showlegend=True)
    figure.update_traces(cliponaxis=False)
    name = metric_name(result.goal.metric)
    return figure.update_layout(
        yaxis={"title": capitalized(name), "rangemode": "tozero", "fixedrange": True},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False},
        margin={"l": 8, "r": 8, "t": 30, "b": 8},
    )
