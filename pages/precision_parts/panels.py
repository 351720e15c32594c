"""The views of a finished search. Each returns what to lay over the canvas."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.core.model import MAIN
from graphwright.core.names import shortened
from graphwright.core.units import format_bytes
from graphwright.pages.precision_parts.picking import Picking
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.finding import Shown, choose_view, show_model_chart
from graphwright.pages.shared.prompting import prompt_box
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import BYTES, show_rows
from graphwright.pages.shared.text import escape
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.model_chart import part_name
from graphwright.views.precision import (
    describe_sensitivities,
    describe_steps,
    sensitivity_overlay,
    step_nodes,
    step_overlay,
)
from graphwright.views.precision_charts import allocation_chart, candidate_chart, depth_chart
from graphwright.views.precision_layers import (
    PrecisionLayer,
    by_sensitivity,
    layer_chart,
    layers_of,
    layers_overlay,
)

_ROWS_IN_VIEW = 5
_CHART_HEIGHT = 245
_NAME_LIMIT = 34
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
class PrecisionPanels:
    picking: Picking
    above_canvas: DeltaGenerator

    def show(self) -> Shown:
        panels: dict[str, Callable[[], Shown]] = {"Layers": self._layers}
        if self.picking.result.goal.scheme is None:
            panels |= {"Size and error": self._candidates, "Steps": self._steps}
        if self.picking.request.is_decoder:
            panels["Prompt"] = self._prompt
        if len(panels) == 1:
            return self._layers()
        return panels[choose_view(self.picking.space, "precision.view", list(panels))]()

    def _picked_layers(self) -> list[PrecisionLayer]:
        return self.picking.space.cached(layers_of, self.picking.result, self.picking.picked)

    def _picture(self) -> Shown:
        """The picked candidate on the whole model, by its bits or by each layer's sensitivity."""
        space, result = self.picking.space, self.picking.result
        overlay = layers_overlay(result, self.picking.picked, self._picked_layers())
        if result.outcome.sensitivities:
            with self.above_canvas:
                if choose_view(space, "precision.colors", ["Bits", "Sensitivity"]) != "Bits":
                    overlay = sensitivity_overlay(result)
        return Shown(replace(overlay, whole=True))

    def _layers(self) -> Shown:
        space, result, layers = self.picking.space, self.picking.result, self._picked_layers()
        chart = layer_chart(space.model, layers, dark=is_dark())
        show_model_chart(space, chart, key="precision-layer-chart")
        ranked = by_sensitivity(layers)
        columns: dict[str, list[object]] = {
            "Layer": [shortened(layer.name, _NAME_LIMIT) for layer in ranked],
            "In": [part_name(space.model, layer.nodes[0]) or None for layer in ranked],
            "Precision": [layer.precision for layer in ranked],
            "Error alone": [layer.sensitivity for layer in ranked],
            "Bytes": [layer.size for layer in ranked],
        }
        show_rows(
            space,
            [layer.nodes for layer in ranked],
            {name: cells for name, cells in columns.items() if set(cells) != {None}},
            key="precision-layers",
            most=_ROWS_IN_VIEW,
            formats={"Error alone": st.column_config.NumberColumn(format="%.3g"), "Bytes": BYTES},
        )
        st.caption(escape(describe_sensitivities(result)))
        return self._picture()

    def _candidates(self) -> Shown:
        picking, result = self.picking, self.picking.result
        show_chart(
            candidate_chart(result, picking.picked, dark=is_dark()),
            key="precision-candidates",
            height=_CHART_HEIGHT,
            on_click=lambda point: picking.pick(point["customdata"][0]),
        )
        by_size = sorted(result.candidates, key=lambda candidate: candidate.size)
        best = picking.search.chosen.number
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            st.select_slider(
                "Candidate",
                [candidate.number for candidate in by_size],
                format_func=lambda n: f"{format_bytes(result.candidates[n].size)} (no. {n})",
                label_visibility="collapsed",
                **linked("precision-picked", picking.number, picking.pick),
            )
            is_best = picking.number == best
            st.button("The search's choice", disabled=is_best, on_click=picking.pick, args=(best,))
        return self._picture()

    def _steps(self) -> Shown:
        space, result = self.picking.space, self.picking.result
        steps, has_cuts = result.outcome.steps, bool(result.outcome.depths)
        if has_cuts:
            start = sum(step.action in ("extreme", "cut") for step in steps)
        else:
            upgrades = (n for n, step in enumerate(steps, start=1) if step.action == "upgrade")
            start = next(upgrades, len(steps))
        title_of = _STAGES.__getitem__
        done = stepper(space, steps, key="precision", start=start, noun="stage", title_of=title_of)
        chart = depth_chart if has_cuts else allocation_chart
        show_chart(chart(result, steps[:done], dark=is_dark()), key="precision-steps", height=210)
        st.caption(escape(describe_steps(result)))
        step = steps[done - 1] if done else None
        overlay: Overlay = step_overlay(result, step)
        # The strips of a folded model show every step with the whole model in view.
        if step is None or architecture_of(space.model, MAIN):
            return Shown(replace(overlay, whole=True))
        return Shown(overlay, tuple(step_nodes(result, step)))

    def _prompt(self) -> Shown:
        space, picking = self.picking.space, self.picking
        names = space.version.name, f"candidate {picking.number}"
        prompt_box(space, space.model, picking.made.model, names)
        return self._picture()
