"""Makes a training step of the open model, where recomputation has most to gain."""

from dataclasses import replace

import streamlit as st

from graphwright.core import dtypes
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.passes import pass_job
from graphwright.pages.shared.settings import setting
from graphwright.passes.training.backward import GRADIENT_SUFFIX
from graphwright.passes.training.losses import LOSSES
from graphwright.passes.training.training_step import TrainingStep, TrainingStepResult
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.workspace.workspace import Workspace

_ASKED = "recompute.training"


def is_training_step(space: Workspace) -> bool:
    """By its outputs, so that a step that was made elsewhere and opened here counts too."""
    return any(port.name.endswith(GRADIENT_SUFFIX) for port in space.model.graph.outputs)


def offer_training_step(space: Workspace) -> None:
    if is_training_step(space) or space.transient.get(_ASKED, (None,))[0] is space.version:
        return
    floats = [port.name for port in space.model.graph.outputs if port.dtype in dtypes.FLOATS]
    with st.popover("Training step", icon=":material/swap_vert:"):
        st.caption("Forward pass, loss and gradients in one graph, as a new version.")
        loss = st.selectbox(
            "Loss",
            LOSSES,
            format_func=lambda name: LOSSES[name].description.capitalize(),
            **setting(space, "recompute.loss", "mse"),
        )
        prediction = st.selectbox("Of the output", floats) if len(floats) > 1 else None
        patterns = st.text_input(
            "Weights to train",
            placeholder="All; or names and patterns, such as head.*",
            **setting(space, "recompute.train", ""),
        )
        if st.button("Make the step", type="primary"):
            train = patterns.replace(",", " ").split()
            step = TrainingStep(loss=loss, prediction=prediction, train=train, **space.sizes)
            space.transient[_ASKED] = space.version, step
            st.rerun()  # Without the popover, which would otherwise stay open.


def make_asked_step(space: Workspace) -> bool:
    """Whether a step is in the making, in which case the page should wait for it."""
    version, step = space.transient.get(_ASKED, (None, None))
    if version is not space.version:
        return False
    result = pass_job("Making the training step", step, space.model)
    if result is not None:
        del space.transient[_ASKED]
        space.keep("training step", step, replace(result, notes=_notes_on(result)))
        st.rerun()
    st.button("Back to this model", on_click=space.transient.pop, args=(_ASKED, None))
    return True


def _notes_on(result: TrainingStepResult) -> list[str]:
    notes = list(result.notes)
    if result.model.opset != result.original.opset:
        notes.append(f"the opset was raised from {result.original.opset} to {result.model.opset}")
    if result.fixed.symbols:
        notes.append(f"the step is fixed at {describe_symbols(result.fixed.symbols)}")
    if result.check.status != "passed":
        notes.append(result.check.summary)
    return notes


def show_step_notes(space: Workspace) -> None:
    """They hold for the versions made from the step, too."""
    for version in space.version.lineage:
        if isinstance(version.step, TrainingStep):
            show_notes(version.notes)
