"""Edit: how do I make this model fit the program that has to call it?"""

import streamlit as st

from graphwright.pages.edit_parts.draft import EditDraft
from graphwright.pages.edit_parts.form import show_form
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.downloads import file_stem, result_download
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.text import escape
from graphwright.passes.driver import check_result
from graphwright.passes.edit.edit import Edited
from graphwright.passes.edit.facts import facts_of
from graphwright.views.canvas.architecture import carry_architecture
from graphwright.views.edit import edit_overlay
from graphwright.workspace.workspace import Workspace

_MARKS = {
    "verified": ":green[:material/verified: Verified:]",
    "checked": ":orange[:material/edit: Changed on purpose:]",
    "not verified": ":orange[:material/warning: Not verified:]",
}


def show() -> None:
    space = start_page("edit", sizes=True)
    draft = EditDraft.of(space)
    picture, side = st.columns([3, 2])
    toolbar = picture.container(horizontal=True, wrap=False)
    toolbar.button("Undo", icon=":material/undo:", disabled=not draft.done, on_click=draft.undo)
    toolbar.button("Redo", icon=":material/redo:", disabled=not draft.undone, on_click=draft.redo)
    result = draft.result(draft.done)
    with side:
        broken = show_form(space, draft, result.model)
    with picture:
        _draw(space, draft, result, broken)
    with side.container(key="edit-steps"):
        checked = _show_steps(draft, result)
    with toolbar:
        st.space("stretch")
        _offer(space, draft, checked)
    if draft.done:
        with side:
            pass_box(space, draft.step, f"{file_stem(space)}.edited.onnx")


def _draw(space: Workspace, draft: EditDraft, result: Edited, broken: int | None) -> None:
    before = draft.result(draft.done[:-1]).model
    carry_architecture(space.model, result.model)
    overlay = space.cached(edit_overlay, before, result.model, broken)
    facts = None if any(space.sizes.values()) and not draft.done else facts_of(result.model)
    focus = () if broken not in result.model.nodes else (broken,)
    workspace_canvas(
        space, key="edit-canvas", model=result.model, overlay=overlay, facts=facts, focus=focus
    )


def _show_steps(draft: EditDraft, result: Edited) -> Edited | None:
    """Returns the result with its verdict, once it has one."""
    if not draft.done:
        st.caption("No edits yet. Each one is run against what it means, and can be undone.")
        sizes = (size for port in result.model.required_inputs for size in port.shape or ())
        if any(isinstance(size, str) for size in sizes):
            st.caption("To fix a dynamic axis, set it under Sizes, and see Optimize's Options.")
        return None
    status, steps = st.container(), st.container(gap="xsmall")
    lines = []
    for number, step in enumerate(result.history.steps, 1):
        steps.markdown(f"**{number}.** {escape(step.why)}")
        lines.append(steps.empty())
    show_notes(result.notes)
    with status:
        checked = run_job(
            "Checking", check_result, draft.step, result, heavy=is_large(result.model)
        )
    for line, check in zip(lines, checked.checks if checked else (), strict=False):
        line.caption(f"{_MARKS[check.status]} {escape(check.summary)}.")
    return checked


def _offer(space: Workspace, draft: EditDraft, checked: Edited | None) -> None:
    def keep() -> None:
        with errors_shown():
            if checked:
                space.keep("edited", draft.step, checked, parent=draft.version)
                draft.clear()

    if checked:
        result_download(space, checked, f"{file_stem(space)}.edited", key="download-edited")
    else:
        st.button("Download", icon=":material/download:", disabled=True)
    st.button("Keep as a version", icon=":material/history:", disabled=not checked, on_click=keep)
