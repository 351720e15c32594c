"""What the pages of the analyses share: a finding in one sentence, then views of it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.pages.shared.charts import show_chart
from graphwright.pages.shared.settings import one_of
from graphwright.pages.shared.text import escape
from graphwright.runtime.inputs.sizes import Sizes, describe_symbols
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.model_chart import ModelChart
from graphwright.workspace.workspace import Workspace


@dataclass(frozen=True)
class Shown:
    """What a view asks of the canvas, and adds to the command."""

    overlay: Overlay = field(default_factory=Overlay)
    focus: tuple[NodeId, ...] = ()
    flags: tuple[object, ...] = ()


def show_finding(sentence: str, *basis: str) -> None:
    """`sentence` is Markdown. `basis` is plain text, and says what its figures rest on."""
    with st.container(key="finding", gap=None):
        st.markdown(sentence)
        st.caption(escape(" ".join(filter(None, basis))))


def sizes_sentence(sizes: Sizes, opening: str = "At") -> str:
    if not sizes.symbols:
        return ""
    named = describe_symbols({shortened(name, 24): size for name, size in sizes.symbols.items()})
    return f"{opening} {named}{' (choose your own under Sizes)' if sizes.picked else ''}."


def count_sentence(model: Model, included: Collection[NodeId], others: str = "others") -> str:
    """Why a page counts fewer nodes than the file has. `others` names the page's own reason."""
    left_out = [node for node in model.nodes.values() if node.id not in included]
    computing = [node for node in left_out if model.computes(node)]
    inner = sum(node.graph != model.graph.id for node in computing)
    counts = {
        "of type Constant": len(left_out) - len(computing),
        "in bodies and functions": inner,
        others: len(computing) - inner,
    }
    reasons = [f"the {count:,} {reason}" for reason, count in counts.items() if count]
    if not reasons:
        return ""
    return f"Counts {len(included):,} of {len(model.nodes):,} nodes: not {', nor '.join(reasons)}."


def choose_view(space: Workspace, key: str, names: Sequence[str]) -> str:
    """The first is the default."""
    view = st.segmented_control(
        "View",
        names,
        required=True,
        label_visibility="collapsed",
        width="stretch",
        wrap=True,
        **one_of(space, key, names, names[0]),
    )
    return view or names[0]


def show_model_chart(
    space: Workspace,
    chart: ModelChart,
    *,
    key: str,
    on_click: Callable[[Sequence[NodeId]], object] | None = None,
) -> None:
    """By default a click selects the nodes, and the selection is marked."""
    if on_click is None:
        chart.mark(space.selection)

    def clicked(point: dict[str, Any]) -> None:
        if point.get("customdata") in range(len(chart.nodes)):
            (on_click or space.select)(chart.nodes[point["customdata"]])

    show_chart(chart.figure, key=key, height=chart.height, on_click=clicked)
