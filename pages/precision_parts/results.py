"""The three views of a finished search. Each returns what to lay over the canvas."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.core.model import NodeId
from graphwright.core.units import format_bytes
from graphwright.pages.precision_parts.request import SearchRequest
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.downloads import result_download
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.compare.metrics import format_error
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
    "measure": "Measurement",
    "upgrade": "More bits",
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
        candidate: Candidate | None = self.space.transient.get(_PICKED)
        return (
            candidate if candidate and candidate in self.result.candidates else self.result.chosen
        )

    @property
    def made(self) -> QuantizeResult:
        """The search, with the picked candidate as its model."""
        if self.picked is self.result.chosen:
            return self.result
        return self.space.cached(self.result.with_candidate, self.picked)

    @property
    def step(self) -> Quantize:
        return self.request.step.repeating(self.made)

    def _pick(self, number: int) -> None:
        self.space.transient[_PICKED] = self.result.candidates[number]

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
        name = "float16" if result.goal.low == "float16" else "quantized"
        with st.container(horizontal=True):
            st.selectbox(
                "Candidate",
                range(len(result.candidates)),
                format_func=self._title,
                label_visibility="collapsed",
                **linked("precision-picked", picked.number, self._pick),
            )
            made_here = (v for v in self.space.versions if v.parent is self.space.version)
            kept = next((version for version in made_here if version.step == self.step), None)
            # No callback, and a key for each model: a click that arrives together with a changed
            # setting must keep neither the old result nor a new one that nobody has seen.
            if st.button(
                f"Kept as “{kept.name}”" if kept else "Keep as a version",
                key=f"precision-keep-{id(picked.model)}",
                type="primary",
                disabled=bool(kept or picked.failure),
            ):
                # Staying on the float version lets the user go on comparing.
                self.space.keep(name, self.step, self.made, choose=False)
                st.rerun()  # The header lists the versions.
            if not picked.failure:
                result_download(self.space, self.made, name, key=f"download-{id(picked.model)}")
        if picked.failure:
            st.error(escape(f"ONNX Runtime could not run it: {picked.failure}"))
        return precision_overlay(result, picked.low), []

    def _title(self, number: int) -> str:
        candidate = self.result.candidates[number]
        mark = " (best)" if candidate is self.result.chosen and self.result.met else ""
        return f"{number}{mark}: {describe_candidate(self.result, candidate)}"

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
