"""Charts of a mixed-precision search. Every figure in them was measured."""

import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from graphwright.core.steps import Step
from graphwright.core.units import format_bytes, format_seconds
from graphwright.passes.precision.bisection import SIDES, reversals
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import metric_name
from graphwright.views import palette

_SIDE_COLORS = {"front": palette.BLUE, "back": palette.GREEN}
_UNFADED = {"marker": {"opacity": 1}}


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
    """The worse of two errors against latency and size. `customdata` is the candidate's number."""
    measured = [each for each in result.candidates if math.isfinite(each.worst_error)]
    kinds = {
        "meets the target": (palette.GREEN, [c for c in measured if result.meets(c)]),
        "does not": (palette.EDGE, [c for c in measured if not result.meets(c)]),
    }
    ring = {"symbol": "circle-open", "size": 17, "color": palette.ACCENT.on(dark), "line_width": 2}
    figure = go.Figure()
    for axis, place in (("x", _latency), ("x2", _size)):
        figure.add_scatter(
            x=[place(picked)],
            y=[_plotted(picked.worst_error)],
            xaxis=axis,
            mode="markers",
            marker=ring,
            unselected=_UNFADED,
            showlegend=False,
            hoverinfo="skip",
        )
        for name, (color, members) in kinds.items():
            figure.add_scatter(
                x=list(map(place, members)),
                y=[each.worst_error for each in members],
                xaxis=axis,
                customdata=[[each.number] for each in members],
                text=list(map(_summary, members)),
                hovertemplate="%{text}<extra></extra>",
                name=name,
                showlegend=axis == "x",
                mode="markers",
                marker={"size": 9, "color": color.on(dark)},
                unselected=_UNFADED,
            )
    figure.update_layout(
        xaxis={"domain": [0, 0.48], "title": "Latency on this CPU", "ticksuffix": "s"},
        xaxis2={"domain": [0.54, 1], "title": "Size", "ticksuffix": "B", "anchor": "y"},
    ).update_xaxes(tickformat="~s", nticks=5, fixedrange=True)
    return _with_line(figure, result, "target", result.target, dark)


def _latency(candidate: Candidate) -> float | None:
    return _plotted(candidate.latency)


def _size(candidate: Candidate) -> float | None:
    return candidate.size


def _summary(candidate: Candidate) -> str:
    return (
        f"Candidate {candidate.number}, {candidate.scheme}<br>"
        f"error {candidate.worst_error:.3g}<br>"
        f"{format_seconds(candidate.latency)}, {format_bytes(candidate.size)}"
    )


def _plotted(number: Any) -> float | None:
    return float(number) if math.isfinite(number) else None


def _with_line(
    figure: go.Figure, result: QuantizeResult, label: str, error: float, dark: bool
) -> go.Figure:
    line = {"color": palette.MUTED.on(dark), "dash": "dash", "width": 1}
    figure.add_shape(
        type="line",
        xref="paper",
        x0=0,
        x1=1,
        y0=error,
        y1=error,
        line=line,
        name=label,
        showlegend=True,
    )
    figure.update_traces(cliponaxis=False)
    name = metric_name(result.goal.metric)
    return figure.update_layout(
        yaxis={"title": name[0].upper() + name[1:], "rangemode": "tozero", "fixedrange": True},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False},
        margin={"l": 8, "r": 8, "t": 30, "b": 8},
    )
