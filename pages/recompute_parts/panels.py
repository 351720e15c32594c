"""What holds the peak, what a real run measures, and keeping the result."""

from typing import get_args

import streamlit as st

from graphwright.core.dag import Dag
from graphwright.core.units import format_bytes, format_seconds
from graphwright.pages.shared.downloads import offer_result
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.passes import show_verdict
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.tables import show_rows
from graphwright.pages.shared.text import escape
from graphwright.passes.driver import check_result
from graphwright.passes.recompute.measure import Runtime
from graphwright.passes.recompute.peak import REASONS
from graphwright.passes.recompute.recompute import Recompute
from graphwright.passes.recompute.result import RecomputeResult
from graphwright.passes.recompute.study import measure_both
from graphwright.views.amounts import or_unknown
from graphwright.workspace.workspace import Workspace

OUTPUT = "recomputed.onnx"
_RUNTIMES: dict[Runtime, tuple[str, str]] = {
    "planned": (
        "The plan's settings",
        "This prediction includes the gaps between tensors in the runtime's arena.",
    ),
    "usual arena": (
        "The same, with the usual arena",
        "The runtime's usual arena may have more gaps than one that is sized for the plan.",
    ),
    "no arena": (
        "The same, arena off",
        "Each tensor is its own allocation. This is slower, and is what the prediction adds up.",
    ),
    "default": (
        "Runtime defaults",
        "By default the runtime merges copies with their originals, unless they are anchored.",
    ),
}


def peak_panel(space: Workspace, result: RecomputeResult) -> None:
    held, producer = result.peak.held, space.cached(Dag.of, result.model).producer
    st.markdown(f"The peak is {escape(result.peak.describe())}.")
    show_rows(
        space,
        [(producer[entry.tensor],) for entry in held],
        {
            "Tensor": [entry.tensor for entry in held],
            "Size": [format_bytes(entry.bytes) for entry in held],
            "Why it is there": [REASONS[entry.reason] for entry in held],
        },
        key="recompute-held",
        most=8,
    )
    inputs, weights = format_bytes(result.input_bytes), format_bytes(result.weight_bytes)
    st.caption(
        f"On top of it come {inputs} of inputs and {weights} of weights. The Memory page may show "
        "less: its plan lets more operators overwrite their input than ONNX Runtime does."
    )


def measure_panel(space: Workspace, result: RecomputeResult) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        runtime = st.selectbox(
            "Run both models with",
            get_args(Runtime),
            format_func=lambda name: _RUNTIMES[name][0],
            **setting(space, "recompute.runtime", "planned"),
        )
        if st.button("Measure now", type="primary", icon=":material/speed:"):
            space.transient["recompute.measured"] = result.model, runtime
    measured = None
    if space.transient.get("recompute.measured") == (result.model, runtime):
        inputs = space.sizes["inputs"]
        measured = run_job("Measuring", measure_both, result, runtime, inputs, heavy=True)
    runs = (measured.before, measured.after) if measured else ()
    predicted = result.peak_before_bytes, result.peak_after_bytes
    if runtime == "planned":
        predicted = result.arena_before.bytes, result.arena_after.bytes
    st.table(
        {
            "Model": ["Before", "After"],
            "Predicted for this run": [format_bytes(peak) for peak in predicted],
            "Measured peak": [or_unknown(r.peak_bytes, format_bytes) for r in runs] or ["", ""],
            "Measured time": [format_seconds(run.seconds) for run in runs] or ["", ""],
        },
        hide_index=True,
    )
    st.caption(f"Each model runs in a fresh process on this machine's CPU. {_RUNTIMES[runtime][1]}")
    if runs and runs[0].peak_bytes is None:
        st.caption("A process's peak can be measured only on Linux.")


def save_panel(space: Workspace, step: Recompute, result: RecomputeResult) -> None:
    checked = run_job("Verifying", check_result, step, result, heavy=is_large(result.original))
    if checked is None:
        return
    show_verdict(checked.verdict, checked.verification.notes)
    with st.container(horizontal=True):
        offer_result(space, step, checked, "recomputed", "recomputed")
    st.caption("Load it with `graphwright.open_session(path)`, or without Graphwright like this:")
    st.code(result.snippet(OUTPUT), language="python")
