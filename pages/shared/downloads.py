"""The button that downloads a model."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from graphwright.core.model import Model
from graphwright.workspace.download import download_name, packed
from graphwright.workspace.workspace import Workspace


def file_stem(space: Workspace) -> str:
    """What to call the files that are made of the chosen version."""
    name = (
        space.version.file_name.removesuffix(".onnx") if space.version.parent else space.model.name
    )
    return re.sub(r"[^\w.]+", "-", name).strip("-.") or "model"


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
    st.download_button(
        label,
        partial(packed, model, name, companions or {}),
        name,
        mime="application/octet-stream",
        on_click="ignore",
        icon=":material/download:",
        **options,
    )
