"""A model's history in the stepper: the step that is on screen, and what it changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from threading import Timer

import streamlit as st

from graphwright.core.history import Edit, History
from graphwright.core.model import Model
from graphwright.core.shapes.fact import Fact
from graphwright.core.units import counted
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.charts import is_dark
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.stepper import Playhead, playhead, stepper
from graphwright.pages.shared.text import escape
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.rewrite import facts_of_steps, step_close_up, step_marks
from graphwright.workspace.memo import Memo
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_KEY = "history"
_MODELS_REMEMBERED = 4
_WORTH_PREPARING = 1000
_AFTER_DRAWING_SECONDS = 0.2


@dataclass(frozen=True)
class ShownEdit:
    space: Workspace
    history: History
    head: Playhead
    facts: Mapping[str, Fact]

    @property
    def step(self) -> Edit | None:
        return self.history.steps[self.head.done - 1] if self.head.done else None

    @property
    def model(self) -> Model:
        """The model after the step."""
        return self.model_at(self.head.done)

    def prepare_next(self) -> None:
        """A large model takes a while to rebuild, and the visitor is still reading this step."""
        following = self.head.done + 1
        if following <= len(self.history) and len(self.model.nodes) > _WORTH_PREPARING:
            Timer(_AFTER_DRAWING_SECONDS, lambda: self.model_at(following).constants).start()

    def model_at(self, number: int) -> Model:
        """The last few are remembered: one step's after is the next one's before."""
        recent: Memo[Model] = self.space.transient.setdefault(
            "history.models", Memo(_MODELS_REMEMBERED)
        )
        return recent.get((self.history, number), lambda: self.history.model_at(number))


def show_close_up(shown: ShownEdit, step: Edit) -> None:
    before = shown.model_at(shown.head.done - 1)
    sides = step_close_up(step, before, shown.model, shown.facts, dark=is_dark())
    if not (sides.before or sides.after):
        return
    columns = st.container(key="close-up").columns(2, border=True, gap="xsmall")
    for column, title, source in zip(
        columns, ("Before", "After"), (sides.before, sides.after), strict=True
    ):
        column.caption(title if source else f"{title}: nothing")
        if source:
            # Under one name, the browser would spend longer on morphing edges than on the rest.
            named = source.replace("digraph", f"digraph step_{shown.head.done}", 1)
            column.graphviz_chart(named, alt=f"{title} the step")
    if sides.left_out:
        st.caption(f"Not drawn: {counted(sides.left_out, 'more node')} of this step.")


@st.fragment
def play_version(space: Workspace, version: Version) -> None:
    """The steps of the pass that made a version, whichever pass that was."""
    history = version.history
    assert history is not None
    facts = None
    with st.container(key="history-job"):
        # In other passes a tensor may keep its name but not its type.
        if not version.is_meant_to_differ:
            facts = run_job("Inferring shapes", facts_of_steps, history.original, version.model)
    stepper(space, history.played, key=_KEY, start=1, noun="kind of step", sentence=False)
    shown = ShownEdit(space, history, playhead(space, history.played, key=_KEY), facts or {})
    marks, focus = step_marks(shown.step, shown.model) if shown.step else ([], [])
    picture, side = st.columns([5, 4])
    with picture:
        workspace_canvas(
            space,
            key="history-canvas",
            model=shown.model,
            overlay=Overlay(marks=marks),
            focus=focus,
            facts=shown.facts,
            stepping=True,
        )
    with side:
        if shown.step:
            st.markdown(f"**{escape(shown.step.rule)}**\n\n{escape(shown.step.why)}")
            if shown.step.removed:  # Otherwise there is no before to set beside the canvas.
                show_close_up(shown, shown.step)
        else:
            st.info("This is the model that the pass was given.")
    shown.prepare_next()
