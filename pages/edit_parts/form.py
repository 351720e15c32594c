"""The form with which an edit of the selection is made."""

from collections.abc import Sequence

import streamlit as st

from graphwright.analysis.describe import describe_port
from graphwright.core.errors import GraphwrightError, InputError
from graphwright.core.model import MAIN, Model
from graphwright.core.names import shortened
from graphwright.pages.edit_parts.actions import (
    Action,
    FormField,
    model_actions,
    node_actions,
    tensor_actions,
)
from graphwright.pages.edit_parts.draft import EditDraft
from graphwright.pages.shared.canvas import SELECTED_TENSOR, select_tensor
from graphwright.pages.shared.failures import show_error
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import empty_uploader, save_uploads, uploaded, uploader_key
from graphwright.passes.edit.catalogue import CHANGING, KINDS
from graphwright.passes.edit.fitting import MisfitError
from graphwright.workspace.workspace import Workspace

_REFUSAL = "edit-refusal"
_FILE = "edit-file"
_WHOLE = "The whole model"


def show_form(space: Workspace, draft: EditDraft, model: Model) -> int | None:
    """Returns the node at which the last edit was refused, if it was."""
    subject, actions = _subject(space, model)
    by_title = {action.title: action for action in actions}
    action = by_title[
        st.selectbox("Edit", by_title, key="edit-action", label_visibility="collapsed")
    ]
    with st.form("edit-form", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            keys = [
                _field(part, f"edit-field-{index}-{hash((subject, action.title, part.default))}")
                if isinstance(part, FormField)
                else ""
                for index, part in enumerate(action.parts)
            ]
            st.form_submit_button(
                "Apply", type="primary", on_click=_apply, args=(space, draft, action, keys)
            )
        warning = " This changes what the model computes." if action.kind in CHANGING else ""
        st.caption(escape(KINDS[action.kind].flag.help.partition(" INPUT")[0] + warning))
    refusal = st.session_state.pop(_REFUSAL, None)
    with st.container(key=_REFUSAL):
        if refusal:
            show_error(refusal)
    return refusal.node if isinstance(refusal, MisfitError) else None


def _subject(space: Workspace, model: Model) -> tuple[str, list[Action]]:
    """Shows what is selected, in a list from which a port can be picked as well."""
    sides = {"Input": model.graph.inputs, "Output": model.graph.outputs}
    choices: dict[str, str | None] = {_WHOLE: None}
    for side, ports in sides.items():
        choices |= {f"{side} {shortened(p.name, 40)}: {describe_port(p)}": p.name for p in ports}
    tensor = space.transient.get(SELECTED_TENSOR)
    nodes = [
        model.nodes[n] for n in space.selection if n in model.nodes and model.nodes[n].graph == MAIN
    ]
    if tensor and tensor in model.graph.defined_names():
        port = next((label for label, name in choices.items() if name == tensor), None)
        subject, actions = port or f"Tensor {shortened(tensor)}", tensor_actions(model, tensor)
    elif nodes:
        subject = (
            f"{nodes[0].op} at {shortened(nodes[0].label)}"
            if len(nodes) == 1
            else f"{len(nodes)} nodes"
        )
        actions = node_actions(model, nodes)
    else:
        subject, actions = _WHOLE, model_actions(model)

    def pick(label: str) -> None:
        if label in choices:
            select_tensor(space, choices[label])

    st.selectbox(
        "Click a port, a weight or a node, or pick a port here",
        list(dict.fromkeys([*choices, subject])),
        **linked("edit-subject", subject, pick),
    )
    return subject, list(actions)


def _field(field: FormField, key: str) -> str:
    if field.choices:
        st.selectbox(field.label, field.choices, key=key)
    elif field.is_long:
        st.text_area(field.label, field.default, key=key)
    else:
        st.text_input(field.label, field.default, key=key)
    if field.files:
        st.file_uploader("Or a file", type=field.files, key=uploader_key(_FILE))
    return key


def _apply(space: Workspace, draft: EditDraft, action: Action, keys: Sequence[str]) -> None:
    sent = None
    try:
        texts = []
        for part, key in zip(action.parts, keys, strict=True):
            if isinstance(part, str):
                texts.append(part)
            elif part.files and (files := uploaded(_FILE)):
                (sent,) = save_uploads(files, space.new_subfolder())
                texts.append(str(sent))
            elif typed := st.session_state[key].strip():
                texts.append(part.choices.get(typed, typed))
            elif not part.label.endswith("(optional)"):
                raise InputError(f"fill in the field “{part.label}”")
        draft.add(f"{action.kind} {''.join(texts)}")
    except GraphwrightError as error:
        space.discard(sent)
        st.session_state[_REFUSAL] = error
        return
    empty_uploader(_FILE)
    if action.title == "Rename":
        select_tensor(space, texts[-1])
