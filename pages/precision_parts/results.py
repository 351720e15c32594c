"""The three views of a finished search. Each returns what to lay over the canvas."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.core.model import NodeId
from graphwright.core.units import format_bytes
from graphwright.pages.precision_parts.request import SearchRequest
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.metrics import format_error
from graphwright.passes.precision.result import QuantizeResult
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.precision import (
    describe_candidate,
    precision_overlay,
    sensitivity_overlay,
    speed_up,
    step_nodes,
)
from graphwright.views.precision_charts import candidate_chart, depth_chart
from graphwright.workspace.workspace import Workspace

Picture = tuple[Overlay, list[NodeId]]
"""An overlay, and the nodes to look at."""

_ROWS_IN_VIEW = 9
_PICKED = "precision.picked"
_STAGES = {
    "extreme": "Extreme",
    "cut": "Depth cut",
    "scheme": "Other scheme",
    "sensitivity": "Sensitivity",
    "rank": "Best layers",
    "fill": "One more layer",
    "result": "Result",
}


@dataclass(frozen=True)
class Views:
    space: Workspace
    request: SearchRequest
    result: QuantizeResult
    above_canvas: DeltaGenerator

    @property
    def picked(self) -> Candidate:
        candidate: Candidate | None = self.space.settings.get(_PICKED)
        return (
            candidate if candidate and candidate in self.result.candidates else self.result.chosen
        )

    @property
    def flags(self) -> tuple[str, ...]:
        """Which is fastest can vary from run to run, so a kept candidate goes by its number."""
        is_best = self.picked is self.result.chosen
        return self.request.flags if is_best else self._flags_of(self.picked)

    def _flags_of(self, candidate: Candidate) -> tuple[str, ...]:
        return (*self.request.flags, "--candidate", str(candidate.number))

    def _pick(self, number: int) -> None:
        self.space.settings[_PICKED] = self.result.candidates[number]

    def candidates(self) -> Picture:
        result, picked = self.result, self.picked
        held_out = picked.held_out_error
        show_figures(
            {
                "Error": format_error(picked.error),
                "Held out": "none" if held_out is None else format_error(held_out),
                "Speed on this CPU": speed_up(result, picked),
                "Size": format_bytes(picked.size),
            }
        )
        show_chart(
            candidate_chart(result, picked, dark=is_dark()),
            key="precision-candidates",
            height=250,
            on_click=lambda point: self._pick(point["customdata"][0]),
        )
        with st.container(horizontal=True, wrap=False):
            st.selectbox(
                "Candidate",
                range(len(result.candidates)),
                format_func=self._title,
                label_visibility="collapsed",
                **linked("precision-picked", picked.number, self._pick),
            )
            kept = self.space.version_of(picked.model)
            # No callback, and a key for each model: a click that arrives together with a changed
            # setting must keep neither the old result nor a new one that nobody has seen.
            if st.button(
                f"Kept as “{kept.name}”" if kept else "Keep as a version",
                key=f"precision-keep-{id(picked.model)}",
                type="primary",
                disabled=bool(kept or picked.failure),
            ):
                self._keep(picked)
                st.rerun()  # The header lists the versions.
        if picked.failure:
            st.error(escape(f"ONNX Runtime could not run it: {picked.failure}"))
        return precision_overlay(result, picked.low), []

    def _title(self, number: int) -> str:
        candidate = self.result.candidates[number]
        mark = " (best)" if candidate is self.result.chosen and self.result.met else ""
        return f"{number}{mark}: {describe_candidate(self.result, candidate)}"

    def _keep(self, candidate: Candidate) -> None:
        result = self.result
        note = f"{result.verdict_on(candidate)} ({result.samples.describe()})"
        name = "float16" if result.goal.low == "float16" else "quantized"
        command = ["quantize", *self._flags_of(candidate)]
        # Staying on the float version lets the user go on comparing.
        self.space.add_version(name, candidate.model, command, note=note, choose=False)

    def search(self) -> Picture:
        result, outcome = self.result, self.result.outcome
        bisecting = sum(step.action in ("extreme", "cut") for step in outcome.steps)
        with self.above_canvas:
            done = stepper(
                self.space,
                outcome.steps,
                key="precision",
                start=bisecting,
                noun="stage",
                title_of=_STAGES.__getitem__,
            )
        cut = outcome.cut
        show_figures(
            {
                "Search limit": format_error(outcome.limit),
                "Best cut": f"{cut.side}, {cut.depth}" if cut else "none",
                "To bisect": f"{outcome.bisection_evaluations:,}",
                "Evaluations": f"{outcome.evaluations:,}",
            }
        )
        chart = depth_chart(result, outcome.steps[:done], dark=is_dark())
        show_chart(chart, key="precision-depths", height=250)
        st.caption(
            "One side of a cut stays precise. Each numbered probe halves the range in which the "
            "best cut can lie, as in the bisection solver of Samsung's ONE compiler."
        )
        if not done:
            return precision_overlay(result, frozenset()), []
        step = outcome.steps[done - 1]
        low = step.state["low"]
        assert isinstance(low, frozenset)
        return precision_overlay(result, low, step), step_nodes(result, step)

    def sensitivity(self) -> Picture:
        result, model = self.result, self.request.model
        layers = result.outcome.sensitivities[::-1]
        if not layers:
            st.info("This search did not need, or did not reach, the sensitivity of each layer.")
            return precision_overlay(result, self.picked.low), []
        st.caption(
            "The error with one layer lowered and all others in float, measured on a few samples. "
            "Those that do most harm for what they are estimated to save come first."
        )
        groups = [result.originals(layer.nodes) for layer in layers]
        total = sum(layer.saving for layer in layers) or 1
        linked_table(
            self.space,
            groups,
            {
                "Layer": [model.nodes[group[0]].label if group else "" for group in groups],
                "Error alone": [layer.error for layer in layers],
                "Of the saving": [layer.saving / total for layer in layers],
                "Lowered": [layer.nodes <= self.picked.low for layer in layers],
            },
            key="precision-layers",
            height=330 if len(layers) > _ROWS_IN_VIEW else "content",
            column_config={
                "Layer": st.column_config.TextColumn(width=170),
                "Error alone": st.column_config.NumberColumn(format="%.3g"),
                "Of the saving": st.column_config.NumberColumn(format="percent"),
            },
        )
        return sensitivity_overlay(result), []
