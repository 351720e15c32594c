"""What the pages of the analyses share: a finding in one sentence, then views of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.pages.shared.charts import show_chart
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape
from graphwright.runtime.inputs.sizes import Sizes, describe_symbols
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.model_chart import ModelChart, part_name
from graphwright.workspace.workspace import Workspace

BYTES = st.column_config.NumberColumn(format="localized")
SHARE = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
_ROW_PIXELS = 31
_NAME_LIMIT = 32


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
    remembered = space.settings.get(key)
    view = st.segmented_control(
        "View",
        names,
        required=True,
        label_visibility="collapsed",
        width="stretch",
        wrap=True,
        **linked(
            key,
            remembered if remembered in names else names[0],
            lambda name: space.settings.update({key: name}),
        ),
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


def node_names(model: Model, nodes: Sequence[NodeId]) -> dict[str, list[str]]:
    """Columns for a table: the end of each name, and the part of the model if it has parts."""
    names = {"Node": [shortened(model.nodes[node].label, _NAME_LIMIT) for node in nodes]}
    parts = [part_name(model, node) for node in nodes]
    return names | ({"In": parts} if any(parts) else {})


def show_rows(
    space: Workspace,
    groups: Sequence[Sequence[NodeId]],
    columns: Mapping[str, Sequence[Any]],
    *,
    key: str,
    most: int,
    formats: Mapping[str, Any] | None = None,
    times: Collection[str] = (),
) -> None:
    """A table that is linked to the canvas, and scrolls if it has more than `most` rows.

    The columns in `times` hold seconds, or a plain graph's costs.
    """
    cells, config = dict(columns), dict(formats or {})
    for name in set(times).intersection(cells):
        cells[name], config[name] = _time_column(space.model, cells[name])
    height = "content" if len(groups) <= most else (most + 1) * _ROW_PIXELS
    linked_table(space, groups, cells, key=key, height=height, column_config=config, placeholder="")


def _time_column(model: Model, times: Sequence[float]) -> tuple[Sequence[float], Any]:
    """It counts significant digits, so only zero shows as zero."""
    if model.is_plain:
        return times, st.column_config.NumberColumn(format="%.10g")
    scale, unit = (1e3, "ms") if max(times, default=0) >= 1e-3 else (1e6, "µs")
    return [time * scale for time in times], st.column_config.NumberColumn(format=f"%.4g {unit}")
