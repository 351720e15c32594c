"""Export: is it still right, what did I gain, and how do I repeat it?"""

from collections.abc import Sequence

import streamlit as st

from graphwright.analysis.diff import find_difference
from graphwright.pages.export_parts.offer import offer_model, verification_of
from graphwright.pages.export_parts.repeating import offer_recipe
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import show_commands
from graphwright.pages.shared.header import offer_later_version, start_page
from graphwright.pages.shared.history import play_version
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.pairs import (
    Pair,
    offer_report,
    pair_commands,
    show_measurements,
    show_outputs,
)
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.verify import Verify
from graphwright.runtime.compare.verification import Verification
from graphwright.views.diff import diff_overlay
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_RESULT = "Result"
_BOXES = {
    "equal": (st.success, "verified"),
    "different": (st.error, "error"),
    "not verified": (st.warning, "warning"),
}


def show() -> None:
    space = start_page("export", sizes=True)
    played = [version for version in space.version.lineage if version.history]
    # It is always there, so that what follows keeps its place and the canvas its viewport.
    with st.container(key="export-views"):
        view = _choose_view(space, played) if played else _RESULT
    if version := next((each for each in played if each.id == view), None):
        play_version(space, version)
    else:
        _export(space)


def _choose_view(space: Workspace, played: Sequence[Version]) -> str:
    titles = {_RESULT: _RESULT} | {each.id: f"Steps: {escape(each.name)}" for each in played}
    return st.segmented_control(
        "View",
        titles,
        default=_RESULT,
        format_func=titles.__getitem__,
        required=True,
        label_visibility="collapsed",
        key=f"export-view-{space.version.id}",
    )


@st.fragment
def _export(space: Workspace) -> None:
    pair = Pair(space.versions[0], space.version)
    check = Verify(dims=pair.fixed_dims, inputs=pair.sizes(space)["inputs"])
    commands = pair_commands(space, pair, check)
    picture, side = st.columns([1.15, 1])
    overlay = None
    with side.container(height="stretch"):
        with st.container(key="export-status"):
            offer_later_version(space, "Export")
            verification = _show_verdict(space, pair)
        with st.container(key="export-figures"):
            timings = show_measurements(space, pair, verification)
        with st.container(key="export-offer", horizontal=True, vertical_alignment="center"):
            if not space.model.is_plain:
                offer_model(space, pair, verification)
            offer_report(space, pair, verification, timings, commands)
            page_link("compare", "Compare layers, versions or files")
        if pair.is_single:
            show_commands(commands)
        else:
            outputs, repeat, recipe = st.tabs(["Verification", "Commands", "Recipe"])
            with outputs:
                differs = verification is not None and verification.status == "different"
                if differs and pair.intended_changes:
                    st.caption("The verdict above counts. This only shows that they are not equal.")
                    with st.expander("The test for equality"):
                        show_outputs(verification)
                else:
                    show_outputs(verification)
            with repeat:
                show_commands(commands)
            with recipe:
                offer_recipe(space)
            if found := run_job("Matching nodes", find_difference, pair.before.model, space.model):
                overlay = space.cached(diff_overlay, found, after=True)
    with picture:
        workspace_canvas(space, key="export-canvas", overlay=overlay)


def _show_verdict(space: Workspace, pair: Pair) -> Verification | None:
    if pair.is_single:
        if space.model.is_plain:
            st.info("A plain graph can be compared with another, but not run.")
        elif len(space.versions) == 1:
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.markdown("This is the model as you opened it.", width="stretch")
                page_link("open", "Choose a goal")
        return None
    found = verification_of(space, pair, "Verifying")
    if found is None:
        return None
    names = f"**{escape(pair.after.name)}** against **{escape(pair.before.name)}**"
    if found.status == "different" and pair.intended_changes:
        why = "; ".join(
            f"{v.name}: {v.verdict.summary}" for v in pair.intended_changes if v.verdict
        )
        st.info(f"{names}: not meant to be equal ({worded(why)})", icon=":material/rule:")
    else:
        box, icon = _BOXES[found.status]
        box(f"{names}, {worded(found.summary)}", icon=f":material/{icon}:")
    return found
