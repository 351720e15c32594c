"""What a page lays over the graph. All of it is plain data; the legend follows from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphwright.core.model import NodeId
from graphwright.views import palette
from graphwright.views.palette import Color


@dataclass(frozen=True)
class Categories:
    """A colour for each kind of node, such as its stream. Nodes of no kind turn grey."""

    of: Mapping[NodeId, str]
    colors: Mapping[str, Color] = field(default_factory=dict)
    """In the legend's order. Other kinds take the free ones of `palette.SERIES` as they appear."""


@dataclass(frozen=True)
class Numbers:
    """A colour for each amount, which is also written beside the node."""

    of: Mapping[NodeId, float]
    unit: Literal["count", "bytes", "seconds", "plain"] = "plain"
    log: bool = False
    """Spread the colours by order of magnitude."""


@dataclass(frozen=True)
class Group:
    """Nodes with one outline, which the reader can fold into one box. Groups do not overlap."""

    label: str
    nodes: Collection[NodeId]
    color: Color | None = None
    """By default `palette.series_color` of the group's place in the list."""


@dataclass(frozen=True)
class Mark:
    """One entry of the legend: a ring around nodes, and a heavy line along tensors and edges."""

    label: str
    color: Color = palette.CHANGED
    nodes: Collection[NodeId] = ()
    tensors: Collection[str] = ()
    edges: Collection[tuple[NodeId, NodeId]] = ()
    """From a producer to a reader. A pair that no tensor joins gets a dashed arrow."""


@dataclass(frozen=True)
class Bands:
    """Numbered stripes. Each node then sits in the row of its depth, and nothing is folded."""

    selected: tuple[int, int] | None = None
    """The first and last depth to tint."""
    cut: int | None = None
    """Draws a line between this depth and the next."""
    notes: Mapping[int, str] = field(default_factory=dict)
    """A few words beside a depth's number."""


@dataclass(frozen=True)
class Overlay:
    title: str = ""
    """Heads the legend."""
    colors: Categories | Numbers | None = None
    """By default, nodes are coloured by the category of their operator."""
    groups: Sequence[Group] = ()
    marks: Sequence[Mark] = ()
    dimmed: Collection[NodeId] = ()
    notes: Mapping[NodeId, str] = field(default_factory=dict)
    """A word or two on a node's corner."""
    bands: Bands | None = None
    whole: bool = False
    """Asks for the whole model in view. When this turns on, open blocks are folded and the picture
    is fitted to the canvas, whatever is selected or in focus. The reader can then move as usual."""
