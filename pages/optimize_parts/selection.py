"""What was clicked on the canvas: the steps that made it, and the choice to protect it."""

import streamlit as st

from graphwright.core.model import Model, Node
from graphwright.core.names import shortened
from graphwright.pages.optimize_parts.choices import choices_of, set_member
from graphwright.pages.optimize_parts.shown_step import ShownStep
from graphwright.pages.shared.canvas import Selection
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded

_STEPS_SHOWN = 8


def show_selection(shown: ShownStep, selection: Selection) -> None:
    nodes = [shown.model.nodes[node] for node in selection.nodes if node in shown.model.nodes]
    node = nodes[0] if len(nodes) == 1 else None
    tensor = selection.tensor or (next(filter(None, node.outputs), None) if node else None)
    if not (node or tensor):
        return
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            kind, name = (node.op_type, node.label) if node else ("Tensor", tensor or "")
            st.markdown(f"**{escape(kind)}**&ensp;{escape(shortened(name, 36))}", width="stretch")
            if tensor in shown.space.cached(_tensor_names, shown.result.history.original):
                _protect(shown, tensor, "keep", "Keep tensor", "survives under its name")
                _protect(shown, tensor, "boundary", "Boundary", "and all above it stay as they are")
        if node:
            _show_story(shown, node)


def _tensor_names(model: Model) -> frozenset[str]:
    return frozenset(name for graph in model.graphs.values() for name in graph.defined_names())


def _protect(shown: ShownStep, tensor: str, field: str, label: str, effect: str) -> None:
    is_on = tensor in getattr(choices_of(shown.space), field)
    if st.button(
        label,
        key=f"optimize-protect-{field}",
        icon=":material/check_box:" if is_on else ":material/check_box_outline_blank:",
        size="small",
        help=f"{escape(shortened(tensor))} {effect}.",
    ):
        set_member(shown.space, field, tensor, not is_on)
        st.rerun()


def _show_story(shown: ShownStep, node: Node) -> None:
    grouped, history = shown.grouped, shown.grouped.history
    made = list(dict.fromkeys(map(grouped.group_of, history.origin(node.id).steps)))
    numbered = enumerate(history.steps, start=1)
    ended = [grouped.group_of(n) for n, s in numbered if any(o.id == node.id for o in s.removed)]
    survives = node.output in shown.space.cached(_tensor_names, shown.result.model)
    fate = "Its tensor stays to the end; the node is replaced in" if survives else "Removed by"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        earlier = f" {len(made) - _STEPS_SHOWN:,} steps and" if made[_STEPS_SHOWN:] else ""
        st.caption(f"Made by{earlier}" if made else "From the original.", width="content")
        _step_buttons(shown, made[-_STEPS_SHOWN:])
        st.caption(fate if ended else "It stays to the end.", width="content")
        _step_buttons(shown, ended)
    for miss in shown.result.near_misses:
        if miss.node == node.id:
            st.caption(f"**{escape(miss.rule)}** declined: {worded(miss.reason)}")


def _step_buttons(shown: ShownStep, numbers: list[int]) -> None:
    for number in numbers:
        st.button(
            f"step {number:,}",
            key=f"optimize-story-{number}",
            size="small",
            help=escape(shown.grouped.groups[number - 1].title),
            on_click=shown.go_to,
            args=(number,),
        )
