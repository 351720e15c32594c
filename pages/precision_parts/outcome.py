"""What the picked candidate is and how good it is, and the way to a version and a download."""

import streamlit as st

from graphwright.pages.precision_parts.picking import Picking
from graphwright.pages.shared.downloads import file_stem, result_download, version_download
from graphwright.pages.shared.finding import show_finding
from graphwright.pages.shared.navigation import PAGES
from graphwright.pages.shared.text import escape
from graphwright.views.precision import describe_verdict
from graphwright.views.precision_layers import describe_sensitive, describe_shares, layers_of
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace


def show_outcome(picking: Picking) -> None:
    result, picked = picking.result, picking.picked
    layers = picking.space.cached(layers_of, result, picked)
    sentences = [
        f"**{escape(describe_shares(result, picked, layers))}**",
        escape(describe_sensitive(result.original, layers)),
    ]
    if not result.fits(picked) or (picked.is_measured and not result.meets(picked)):
        sentences.append(":orange[**The target is not met.**]")
    elif not picked.is_measured:
        sentences.append(":orange[**Not measured.**]")
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show_finding(" ".join(sentences), describe_verdict(result, picked))
        with st.container(horizontal=True, width="content", wrap=False):
            _offer_actions(picking)


def _offer_actions(picking: Picking) -> None:
    space, picked, step = picking.space, picking.picked, picking.step
    made_here = (version for version in space.versions if version.parent is space.version)
    if kept := next((version for version in made_here if version.step == step), None):
        offer_next_steps(space, kept)
    elif picked.failure:
        st.badge("ONNX Runtime cannot run it", color="red", help=escape(picked.failure))
    elif picking.must_be_measured:
        st.button(
            "Check it through its cache" if picked.is_measured else "Measure this point",
            key=f"precision-measure-{id(picked.model)}",
            type="primary",
            icon=":material/speed:",
            help="It can be kept once it has been run.",
            disabled=picking.measuring == picked.number,
            on_click=picking.request_measurement,
        )
    else:
        name = "float16" if picking.result.goal.low == "float16" else "quantized"
        # No callback, and a key for each model: a click that arrives together with a changed
        # setting must keep neither the old result nor a new one that nobody has seen.
        if st.button("Keep as a version", key=f"precision-keep-{id(picked.model)}", type="primary"):
            # Staying on the float version lets the user go on comparing.
            space.keep(name, step, picking.made, choose=False)
            st.rerun()  # The header lists the versions.
        stem = f"{file_stem(space)}.{name}"
        result_download(space, picking.made, stem, key=f"download-{id(picked.model)}")


def offer_next_steps(space: Workspace, kept: Version) -> None:
    version_download(space, kept, key=f"precision-download-{kept.id}")
    for page in (PAGES["compare"], PAGES["export"]):
        if st.button(page.title, key=f"precision-{page.name}", icon=page.icon, type="tertiary"):
            space.choose(kept)
            st.switch_page(page.page())
