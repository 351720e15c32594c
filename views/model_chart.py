"""A chart whose horizontal axis runs through the whole model, with the model's parts above it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from plotly import graph_objects as go

from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.units import counted
from graphwright.views import palette
from graphwright.views.canvas.architecture import Part, architecture_of
from graphwright.views.text import visible

UNDIMMED = {"marker": {"opacity": 1}}
"""For a trace's `unselected`. Plotly would fade everything but the point that was clicked."""

_RULER_AXES = (8, 9)
_RULER_PIXELS = 19
_AXIS_PIXELS = 55
_MOST_TITLES = 8
"""Of a longer stack, the copies show only their numbers."""

_known_titles = WeakKeyDictionary[Part, Sequence[str]]()


class _Span(NamedTuple):
    part: Part
    title: str
    label: str
    start: float
    end: float


def chart_text(text: str, limit: int = 60) -> str:
    """Plotly reads HTML tags in every label."""
    return escape(visible(text, limit), quote=False)


def time_ticks(model: Model) -> dict[str, str]:
    """For an axis. A plain graph's costs have no unit."""
    return {"tickformat": ",~g"} if model.is_plain else {"tickformat": "~s", "ticksuffix": "s"}


def part_name(model: Model, node: NodeId) -> str:
    """The copy or the section of the architecture that a node lies in, or "" if there is none."""
    part = architecture_of(model, MAIN)
    if part is None:
        return ""
    name = ""
    for outer, number in part.along(part.path_to([node])):
        name = _titles(outer)[number]
        if outer.parts[number].kind == "copy":
            break
    return name


def describe_place(model: Model, node_id: NodeId) -> str:
    """As "Softmax in layer.0", or else the node's name."""
    node, part = model.nodes[node_id], part_name(model, node_id)
    return f"{node.op_type} in {part}" if part and not model.is_plain else visible(node.label, 30)


def _titles(outer: Part) -> Sequence[str]:
    """Of its parts. Copies of one title, as in the stages of a ResNet, get their scope's too."""
    if outer not in _known_titles:
        titles = [p.title + (f" × {p.copies:,}" if p.kind == "stack" else "") for p in outer.parts]
        if outer.kind == "stack" and len(set(titles)) < len(titles):
            titles = [
                "/".join(part.scope.split("/")[-2:]) or title
                for part, title in zip(outer.parts, titles, strict=True)
            ]
        _known_titles[outer] = titles
    return _known_titles[outer]


@dataclass
class ModelChart:
    """The `customdata` of whatever can be clicked is an index into `nodes`."""

    model: Model
    position: Mapping[NodeId, float]
    """Where each node ends on the horizontal axis."""
    start: float
    """Where that axis begins."""
    height: int
    dark: bool = False
    figure: go.Figure = field(default_factory=go.Figure)
    nodes: list[Sequence[NodeId]] = field(default_factory=list)
    top: float = 1.0
    """The share of the height that lies below the ruler."""

    def __post_init__(self) -> None:
        self.figure.update_layout(
            showlegend=False,
            barmode="overlay",
            dragmode="zoom",
            uniformtext={"minsize": 10, "mode": "hide"},
            margin={"l": 8, "r": 8, "t": 4, "b": 8},
            xaxis={"anchor": "free", "position": 0, "range": self.extent, "zeroline": False,
                   "showgrid": False, "automargin": True, "title_standoff": 6},
        )  # fmt: skip
        if whole := architecture_of(self.model, MAIN):
            self._add_ruler(whole)

    def link(self, groups: Iterable[Sequence[NodeId]]) -> list[int]:
        """The `customdata` for a trace whose points stand for these nodes."""
        first = len(self.nodes)
        self.nodes += groups
        return list(range(first, len(self.nodes)))

    @property
    def extent(self) -> list[float]:
        """A range for the axis, with a margin that keeps the last node in sight."""
        end = max(self.position.values(), default=self.start)
        margin = (end - self.start) / 150 or 1
        return [self.start - margin, end + margin]

    def mark(self, selected: Iterable[NodeId]) -> None:
        """Draw a line at the first and at the last of the selected nodes."""
        places = [self.position[node] for node in selected if node in self.position]
        line = {"color": palette.TEXT.on(self.dark), "width": 1, "dash": "dot"}
        for x in {min(places), max(places)} if places else ():
            self.figure.add_shape(type="line", x0=x, x1=x, yref="paper", y0=0, y1=1, line=line)

    def _add_ruler(self, whole: Part) -> None:
        """One row for the architecture's boxes, and one for what these hold."""
        outer = self._spans(whole, self.start, max(self.position.values(), default=0))
        inner = [span for box in outer for span in self._spans(box.part, box.start, box.end)]
        for axis, spans in zip(_RULER_AXES, (outer, inner), strict=True):
            if spans:
                self._add_row(axis, spans)
        band = {"type": "rect", "yref": "paper", "y0": 0, "y1": self.top, "layer": "below",
                "fillcolor": palette.BAND.on(self.dark), "line": {"width": 0}}  # fmt: skip
        self.figure.layout.shapes = [{**band, "x0": s.start, "x1": s.end} for s in inner[::2]]
        self.top -= 4 / self.height

    def _spans(self, outer: Part, start: float, end: float) -> list[_Span]:
        """Parts overlap on the axis. One ends at its last node before the bulk of the next."""
        placed = [
            (places[len(places) * 3 // 4], places, part, title)
            for part, title in zip(outer.parts, _titles(outer), strict=True)
            if (places := sorted(self.position[n] for n in part.nodes if n in self.position))
        ]
        placed.sort(key=lambda entry: entry[0])
        ends = [
            max(place for place in places if place <= bulk)
            for (_, places, *_), (bulk, *_) in pairwise(placed)
        ]
        spans = []
        for (_, _, part, title), last in zip(placed, [*ends, end], strict=False):
            if (stop := min(last, end)) > start:
                is_brief = part.kind == "copy" and len(outer.parts) > _MOST_TITLES
                numbers = ".".join(re.findall(r"\d+", title)) if is_brief else ""
                spans.append(_Span(part, title, numbers or title, start, stop))
                start = stop
        return spans

    def _add_row(self, axis: int, spans: Sequence[_Span]) -> None:
        bottom = self.top - _RULER_PIXELS / (self.height - _AXIS_PIXELS)
        self.figure.add_bar(
            x=[(span.start + span.end) / 2 for span in spans],
            width=[span.end - span.start for span in spans],
            y=[1] * len(spans),
            yaxis=f"y{axis}",
            marker={
                "color": palette.GREY.on(self.dark),
                "line": {"color": palette.BACKGROUND.on(self.dark), "width": 1},
            },
            text=[chart_text(span.label, 24) for span in spans],
            textfont={"color": palette.TEXT.on(self.dark), "size": 11},
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            customdata=self.link(span.part.nodes for span in spans),
            hovertext=[
                f"{chart_text(s.title)}: {counted(len(s.part.nodes), 'node')}" for s in spans
            ],
            hoverinfo="text",
            unselected=UNDIMMED,
        )
        self.figure.layout[f"yaxis{axis}"] = {
            "domain": [bottom, self.top],
            "range": [0, 1],
            "visible": False,
            "fixedrange": True,
        }
        self.top = bottom
