"""The buttons that download a model, or another file."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import streamlit as st

from graphwright.core.model import Model
from graphwright.pages.shared.text import escape
from graphwright.passes.contract import Pass, Result, Verdict
from graphwright.workspace.download import download_name, packed
from graphwright.workspace.version import Version, safe_stem
from graphwright.workspace.workspace import Workspace


def file_stem(space: Workspace, version: Version | None = None) -> str:
    """What to call the files that are made of a version, by default the chosen one."""
    version = version or space.version
    name = version.file_name.removesuffix(".onnx") if version.parent else version.model.name
    return safe_stem(name)


def download_button(label: str, content: Any, name: str, **options: Any) -> None:
    """`content` may be a function, which then runs on the click. The page does not run again."""
    st.download_button(
        label, content, name, on_click="ignore", icon=":material/download:", **options
    )


def version_download(space: Workspace, version: Version, *, key: str) -> None:
    """A kept version, marked if any pass that led to it fell short."""
    label = escape(f"Download “{version.name}”") + _caveat(_verdicts(version))
    kind = "secondary" if _caveat(_verdicts(version)) else "primary"
    model_download(space, version.model, file_stem(space, version), label=label, key=key, type=kind)


def result_download(space: Workspace, result: Result, stem: str, *, key: str) -> None:
    """The same for what a pass has made of the chosen version, whether or not it is kept."""
    label = "Download" + _caveat([*_verdicts(space.version), result.verdict])
    is_wrong = result.verdict.status == "wrong"
    model_download(space, result.model, stem, label=label, key=key, disabled=is_wrong)


def offer_result(space: Workspace, step: Pass[Any], result: Result, name: str, stem: str) -> None:
    """Its download, and a button that keeps it as the version `name`."""
    result_download(space, result, stem, key=f"download-{name}")
    if st.button("Keep as a version", icon=":material/history:"):
        space.keep(name, step, result)
        st.rerun()


def _verdicts(version: Version) -> list[Verdict]:
    return [each.verdict for each in version.lineage if each.verdict]


def _caveat(verdicts: Iterable[Verdict]) -> str:
    failed = {verdict.status for verdict in verdicts if not verdict.has_passed}
    if not failed:
        return ""
    return " (target missed)" if "missed" in failed else " (not verified)"


def model_download(
    space: Workspace,
    model: Model,
    stem: str,
    *,
    label: str,
    companions: Mapping[str, bytes] | None = None,
    **options: Any,
) -> None:
    """Nothing is written until it is pressed. `options` go to st.download_button."""
    name = space.cached(download_name, model, stem, bool(companions))
    is_pressed = st.download_button(
        label,
        partial(packed, model, name, companions or {}),
        name,
        mime="application/octet-stream",
        icon=":material/download:",
        **options,
    )
    if is_pressed and space.has_changed_on_disk:
        st.rerun()  # The download has failed, and only a run of the whole page says why.
