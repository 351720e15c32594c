"""The controls that say what to partition for."""

from collections import Counter
from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.model import Model
from graphwright.core.targets import preset_paths
from graphwright.core.targets.load import read_operators
from graphwright.pages.shared.providers import available_providers
from graphwright.pages.shared.settings import linked, one_of, setting, several_of
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import save_uploads, uploader
from graphwright.passes.partition.partition import Partition
from graphwright.runtime.providers import CPU
from graphwright.workspace.workspace import Workspace

_LACKING = "partition.lacking"
_MOST_TICKS = 200


def ask(space: Workspace) -> Partition | None:
    """Draws one row of controls. None means that a choice is still to be made."""
    modes = {"Fusion": _fusion, "Target": _target, "My operators": _operators}
    with st.container(horizontal=True, vertical_alignment="center"):
        mode = st.segmented_control(
            "Partition for",
            modes,
            required=True,
            label_visibility="collapsed",
            **setting(space, "partition.mode", "Target" if space.target_source else "Fusion"),
        )
        return modes[mode or "Fusion"](space)


def _fusion(space: Workspace) -> Partition:
    with st.popover("Limits", icon=":material/tune:", key="partition-limits"):
        options: dict[str, Any] = {
            "max_size": _cap(space, "Most nodes in a group", "max_size"),
            "max_inputs": _cap(space, "Most inputs of a group", "max_inputs"),
        }
        outputs = [port.name for port in space.model.graph.outputs]
        forward = st.multiselect(
            "Outputs of the forward pass",
            outputs,
            placeholder="A training step's loss, or none",
            help="No group spans the cut between the forward and the backward pass.",
            **several_of(space, "partition.forward", outputs),
        )
    st.caption("What a back end that fuses pointwise operators would make one kernel of.")
    return Partition(**options, forward_outputs=forward, **space.sizes)


def _cap(space: Workspace, label: str, name: str) -> int | None:
    remembered = setting(space, f"partition.{name}", None)
    cap: int | None = st.number_input(label, 1, value=None, placeholder="no limit", **remembered)
    return cap


def _target(space: Workspace) -> Partition | None:
    source = space.target_source
    st.pills(
        "Preset",
        list(preset_paths()),
        label_visibility="collapsed",
        **linked(
            "partition-preset",
            source if isinstance(source, str) else None,
            lambda name: setattr(space, "target_source", name),
        ),
    )
    provider = _provider(space)
    return (
        Partition(target=source, provider=provider, **space.sizes) if source or provider else None
    )


def _provider(space: Workspace) -> str | None:
    """Only where there is a provider to ask."""
    others = [name for name in available_providers() if name != CPU]
    if not others or space.model.is_plain:
        return None
    chosen: str | None = st.pills(
        "Provider",
        others,
        format_func="Measure on {}".format,
        label_visibility="collapsed",
        **one_of(space, "partition.provider", others, None),
    )
    return chosen


def _operators(space: Workspace) -> Partition:
    counts = space.cached(_operator_counts, space.model)
    lacking = sorted(op for op in space.settings.get(_LACKING, ()) if op in counts)
    offered = sorted(op for op, _ in counts.most_common(_MOST_TICKS))

    def tick(ticked: list[str]) -> None:
        space.settings[_LACKING] = set(lacking).union(offered).difference(ticked)

    with st.popover("Tick the operators", icon=":material/checklist:", key="partition-operators"):
        st.pills(
            "The device has these. Click one to take it away.",
            offered,
            selection_mode="multi",
            format_func=lambda op: f"{escape(op)} :gray[{counts[op]:,}]",
            **linked("partition-ticks", [op for op in offered if op not in lacking], tick),
        )
        with st.container(horizontal=True):
            st.button("All", on_click=space.settings.update, args=({_LACKING: set()},))
            st.button("None", on_click=space.settings.update, args=({_LACKING: set(counts)},))
        uploader(
            "Or a list of the supported operators, as text or CSV",
            key="partition-list",
            on_upload=partial(_read_list, space),
        )
    names = ", ".join(lacking[:8]) + (f" and {len(lacking) - 8} more" if lacking[8:] else "")
    st.caption(escape(f"The device lacks {names}." if lacking else "The device has them all."))
    return Partition(unsupported=lacking or "", **space.sizes)


def _operator_counts(model: Model) -> Counter[str]:
    nodes = model.nodes.values()
    return Counter(node.op for node in nodes if model.computes(node))


def _read_list(space: Workspace, files: list[UploadedFile]) -> None:
    (path,) = save_uploads(files, space.new_subfolder())
    used = {node.op for node in space.model.nodes.values()}
    calls = {key.op for key in space.model.functions}  # These are as good as the nodes in them.
    space.settings[_LACKING] = used - calls - read_operators(path, used)
