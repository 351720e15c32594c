"""The graph canvas as a Streamlit widget."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.pages.shared.workspace import Workspace
from graphwright.views.canvas.overlay import Overlay


@dataclass(frozen=True)
class Selection:
    nodes: tuple[NodeId, ...] = ()
    tensor: str | None = None
    """The edge, graph input, graph output or weight that was clicked."""


def workspace_canvas(
    space: Workspace, *, key: str, model: Model | None = None, **options: Any
) -> Selection:
    """Draw the chosen version, with the selection that every page shares."""
    return graph_canvas(model or space.model, key=key, selected=space.selection, **options)


def graph_canvas(
    model: Model,
    *,
    key: str,
    overlay: Overlay | None = None,
    selected: Iterable[NodeId] = (),
    tensor: str | None = None,
    focus: Iterable[NodeId] = (),
    facts: Mapping[str, Any] | None = None,
    stepping: bool = False,
    height: int | None = None,
    on_select: Callable[[Selection], None] | None = None,
) -> Selection:
    """Draw a model, and return what is selected."""
    st.container(height=height or 560, key=key).caption(f"{model.node_count} nodes")
    return Selection(tuple(selected), tensor)
