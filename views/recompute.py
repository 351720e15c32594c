"""A recomputation plan as charts, and as overlays for the canvas."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import cast

from plotly import graph_objects as go

from graphwright.core.model import Model, NodeId
from graphwright.core.steps import Step
from graphwright.passes.recompute.problem import Plan, Problem, live_bytes
from graphwright.passes.recompute.result import RecomputeResult
from graphwright.views import palette
from graphwright.views.canvas.overlay import Categories, Mark, Overlay
from graphwright.views.model_chart import UNDIMMED, chart_text

Point = tuple[int, float]
"""A peak in bytes, and the share of FLOPs that it adds."""
Load = Sequence[tuple[NodeId, int]]

_UNITS = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
_MARGIN = {"l": 8, "r": 8, "t": 26, "b": 8}
_SHOWN_SHARE = 0.6
"""The frontier climbs steeply at its low end, which would flatten the rest of it."""


def _unit_for(largest: int) -> tuple[str, int]:
    return next((unit for unit in _UNITS if largest >= 4 * unit[1]), ("B", 1))


def _title(text: str) -> dict[str, object]:
    return {"text": text, "standoff": 4}


def frontier_chart(
    frontiers: Mapping[str, Sequence[Point]], chosen: Point | None, *, dark: bool = False
) -> go.Figure:
    """Steps, not slopes: a budget between two plans buys the lower of them."""
    largest = max(peak for points in frontiers.values() for peak, _ in points)
    dearest = max(share for points in frontiers.values() for _, share in points)
    unit, scale = _unit_for(largest)
    figure = go.Figure()
    for index, (name, points) in enumerate(frontiers.items()):
        figure.add_scatter(
            name=name,
            x=[peak / scale for peak, _ in points],
            y=[share for _, share in points],
            customdata=[[peak] for peak, _ in points],
            mode="lines+markers",
            line={
                "shape": "hv",
                "color": palette.series_color(index).on(dark),
                "dash": "dot" if index else "solid",
            },
            marker={"size": 5},
            unselected=UNDIMMED,
            hovertemplate=f"%{{x:,.1f}} {unit} for %{{y:.1%}} more FLOPs<extra>{name}</extra>",
        )
    if chosen:
        ring = {
            "size": 15,
            "symbol": "circle-open",
            "color": palette.TEXT.on(dark),
            "line_width": 2,
        }
        figure.add_scatter(
            name="This plan",
            x=[chosen[0] / scale],
            y=[chosen[1]],
            mode="markers",
            marker=ring,
            hoverinfo="skip",
        )
    top = max(min(dearest, _SHOWN_SHARE), chosen[1] if chosen else 0, 0.01) * 1.1
    return figure.update_layout(
        legend=_LEGEND,
        margin=_MARGIN,
        xaxis={
            "title": _title(f"Predicted peak ({unit})"),
            "rangemode": "tozero",
            "fixedrange": True,
        },
        yaxis={
            "title": _title("More FLOPs"),
            "tickformat": "~%",
            "range": [-top / 20, top],
            "fixedrange": True,
        },
    )


def live_chart(
    loads: Mapping[str, Load], model: Model, budget: int | None, *, dark: bool = False
) -> go.Figure:
    """Before and after. `model` holds the nodes of both."""
    unit, scale = _unit_for(max((size for load in loads.values() for _, size in load), default=0))
    figure = go.Figure()
    for color, (name, load) in zip((palette.EDGE, palette.BLUE), loads.items(), strict=False):
        figure.add_scatter(
            name=name,
            x=list(range(1, len(load) + 1)),
            y=[size / scale for _, size in load],
            text=[chart_text(model.nodes[node].label, 40) for node, _ in load],
            customdata=[[node] for node, _ in load],
            mode="lines+markers",
            marker={"opacity": 0},
            line={"shape": "hvh", "color": color.on(dark), "width": 1.5},
            fill="tozeroy",
            fillcolor=_translucent(color.on(dark)),
            hovertemplate=f"%{{y:,.1f}} {unit} at %{{text}}<extra>{name}</extra>",
        )
    if budget is not None:
        line = {"dash": "dash", "color": palette.RED.on(dark), "width": 1}
        figure.add_hline(budget / scale, line=line, annotation_text="Budget")
    return figure.update_layout(
        legend=_LEGEND,
        margin=_MARGIN,
        xaxis={"title": _title("Nodes run"), "fixedrange": True},
        yaxis={"title": _title(f"Live ({unit})"), "rangemode": "tozero", "fixedrange": True},
    )


def _translucent(color: str) -> str:
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},0.2)"


def plan_overlay(
    model: Model, copies: Mapping[NodeId, NodeId], checkpoints: Collection[str], peak: NodeId | None
) -> Overlay:
    """For the recomputed model."""
    kept = set(checkpoints)
    kinds = {node.id: "Checkpoint" for node in model.graph.nodes if kept.intersection(node.outputs)}
    kinds |= dict.fromkeys(copies.values(), "Freed early") | dict.fromkeys(copies, "Copy")
    colors = {"Checkpoint": palette.BLUE, "Freed early": palette.SAND, "Copy": palette.ORANGE}
    return Overlay(
        colors=Categories(kinds, colors) if copies else None,
        marks=[] if peak is None else [Mark("Sets the peak", palette.RED, [peak])],
    )


def first_restart(
    model: Model, copies: Collection[NodeId], checkpoints: Collection[str]
) -> tuple[NodeId, ...]:
    """The first copy that starts from a checkpoint: a place where the plan shows itself."""
    kept = set(checkpoints)
    starts = (n.id for n in model.graph.nodes if n.id in copies and kept.intersection(n.inputs))
    return tuple(islice(starts, 1))


def load_of(problem: Problem, plan: Plan) -> Load:
    """The live bytes at each node of a plan."""
    nodes = (problem.tasks[index].node for index in plan.schedule)
    return tuple(zip(nodes, live_bytes(problem, plan.schedule), strict=True))


def split_nodes(problem: Problem, step: Step) -> Sequence[NodeId]:
    """Where a step cuts the order into blocks. The end of the last block is no cut."""
    return problem.nodes_of(cast(Sequence[int], step.state.get("splits", ()))[:-1])


def step_loads(problem: Problem, result: RecomputeResult, step: Step | None) -> dict[str, Load]:
    """The live bytes of the original, and of the plan that one step of a search is about."""
    loads: dict[str, Load] = {"Before": result.live_before}
    if step and isinstance(plan := step.state.get("plan"), Plan):
        loads["This plan"] = load_of(problem, plan)
    elif step and step.nodes:
        loads["The final plan"] = result.live_after
    return loads


def step_overlay(problem: Problem, step: Step | None) -> Overlay:
    """For the original model: what one step of a search copies, or what it holds and acts on."""
    if step is None:
        return Overlay()
    if "plan" not in step.state:
        held = cast(Collection[NodeId], step.state.get("held", ()))
        colors = Categories(dict.fromkeys(held, "In memory"), {"In memory": palette.BLUE})
        return Overlay(colors=colors, marks=[Mark("This step", nodes=step.nodes)])
    splits = split_nodes(problem, step)
    kinds = dict.fromkeys(step.nodes, "Runs again") | dict.fromkeys(splits, "Split point")
    legend = {"Split point": palette.BLUE} if splits else {}
    return Overlay(colors=Categories(kinds, legend | {"Runs again": palette.ORANGE}))
