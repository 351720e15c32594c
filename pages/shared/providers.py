"""The choice of an execution provider, which all pages share."""

from functools import cache

import streamlit as st

from graphwright.pages.shared.settings import one_of
from graphwright.runtime.providers import CPU, installed_providers
from graphwright.runtime.session import warm_child
from graphwright.workspace.workspace import Workspace


@cache
def available_providers() -> list[str]:
    """Asked of a child, since a plug-in brings a device's driver into its process."""
    with warm_child() as child:
        child.time_limit = None
        return child.call(installed_providers)


def choose_provider(space: Workspace, label: str = "Provider") -> str:
    options = available_providers()
    chosen: str = st.selectbox(
        label,
        options,
        help="ONNX Runtime's back ends on this machine. The extra `webgpu` adds one for most GPUs.",
        **one_of(space, "provider", options, CPU),
    )
    return chosen
