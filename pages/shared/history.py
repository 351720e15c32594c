"""A model's history in the stepper: the step that is on screen, and what it changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import streamlit as st

from graphwright.core.history import Edit
from graphwright.core.model import Model
from graphwright.core.shapes.fact import Fact
from graphwright.core.units import counted
from graphwright.pages.shared.canvas import (
    NO_FACTS,
    Selection,
    StepPicture,
    send_ahead,
    workspace_canvas,
)
from graphwright.pages.shared.charts import is_dark
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.safety import is_classroom
from graphwright.pages.shared.stepper import Playhead, playhead, stepper
from graphwright.pages.shared.text import escape
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.grouped_history import GroupedHistory, StepGroup
from graphwright.views.rewrite import (
    CloseUp,
    describe_node_change,
    facts_of_steps,
    group_marks,
    step_close_up,
)
from graphwright.workspace.memo import Memo
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_MODELS_REMEMBERED = 16
_MOST_NODES_AHEAD = 20_000
"""The steps of a larger model take too long and too much memory to be prepared on a guess."""


@dataclass(frozen=True)
class ShownEdit:
    """The stepper plays the groups, or the single steps of the one that has been opened."""

    space: Workspace
    grouped: GroupedHistory
    facts: Mapping[str, Fact]
    key: str

    @property
    def head(self) -> Playhead:
        """Among the groups."""
        return playhead(self.space, self.grouped.played, key=self.key, start=1)

    @property
    def group(self) -> StepGroup | None:
        return self.grouped.groups[self.head.done - 1] if self.head.done else None

    @property
    def opened(self) -> StepGroup | None:
        group = self.group
        return group if group is self.space.transient.get(f"{self.key}.opened") else None

    def open_group(self, group: StepGroup | None) -> None:
        self.space.transient[f"{self.key}.opened"] = group
        if group:
            self._playing[1].go_to(group.example - group.start + 1)

    def go_to(self, number: int) -> None:
        """To a group, as a whole."""
        self.open_group(None)
        self.head.go_to(number)

    @property
    def _playing(self) -> tuple[str, Playhead]:
        if not (group := self.opened):
            return self.key, self.head
        key, steps = f"{self.key}-single", self.grouped.history.played[group.start : group.stop]
        return key, playhead(self.space, steps, key=key)

    def _span(self, done: int) -> tuple[int, int, int | None]:
        """The single steps that a place of the stepper stands for, and the one to show."""
        if opened := self.opened:
            stop = opened.start + done
            return (stop - 1, stop, stop - 1) if done else (stop, stop, None)
        if not done:
            return 0, 0, None
        group = self.grouped.groups[done - 1]
        return group.start, group.stop, group.example

    @property
    def made(self) -> int:
        """How many single steps the model on screen has had."""
        return self._span(self._playing[1].done)[1]

    @property
    def indices(self) -> range:
        """Of the single steps that have just been made."""
        return range(*self._span(self._playing[1].done)[:2])

    @property
    def index(self) -> int | None:
        """Of the single step that is shown close up."""
        return self._span(self._playing[1].done)[2]

    @property
    def step(self) -> Edit | None:
        return None if self.index is None else self.grouped.history.steps[self.index]

    @property
    def model(self) -> Model:
        return self.model_at(self.made)

    def model_at(self, number: int) -> Model:
        """The last few are remembered, and with them their layouts."""
        count = _MODELS_REMEMBERED if self._works_ahead else 2
        recent: Memo[Model] = self.space.transient.setdefault(
            f"history.{count}-models", Memo(count)
        )
        return recent.get((self.grouped, number), lambda: self.grouped.model_at(number))

    @property
    def _works_ahead(self) -> bool:
        """Not in a classroom, where the others would wait for steps that may never be shown."""
        is_small = len(self.grouped.history.original.nodes) <= _MOST_NODES_AHEAD
        return is_small and not is_classroom()

    def show_stepper(self, noun: str) -> None:
        if not self.opened:
            self.open_group(None)  # The stepper has been moved away from it.
        key, head = self._playing
        unit = f"Step {self.head.done:,}: place" if self.opened else "Step"
        stepper(self.space, head.steps, key=key, noun=noun, unit=unit, sentence=False, title=True)

    def _picture(self, done: int, marks: Sequence[Mark]) -> StepPicture:
        start, stop, index = self._span(done)
        steps, model = self.grouped.history.steps, self.model_at(stop)
        changed, focus = list[Mark](), list[int]()
        if index is not None:
            changed, focus = group_marks(steps[start:stop], steps[index], model)
        name = f"{self._playing[0]} {done}"
        return StepPicture(name, model, Overlay(marks=[*changed, *marks]), tuple(focus))

    def show_canvas(self, marks: Sequence[Mark] = (), *, follows: bool = True) -> Selection:
        """`marks` come on top of the step's own. Unless it `follows`, the view stays as it is."""
        picture = self._picture(self._playing[1].done, marks)
        return workspace_canvas(
            self.space,
            key=f"{self.key}-canvas",
            model=picture.model,
            overlay=picture.overlay,
            focus=picture.focus if follows else (),
            facts=self.facts,
            stepping=True,
            step=picture.step,
        )

    def send_neighbours(self, marks: Sequence[Mark] = ()) -> None:
        """Call it last, so that nothing on the page waits for it."""
        key, head = self._playing
        places = head.neighbours() if self._works_ahead else ()
        makers = {f"{key} {done}": partial(self._picture, done, marks) for done in places}
        send_ahead(f"{self.key}-canvas", makers, self.facts)


def offer_single_steps(shown: ShownEdit) -> None:
    group, key = shown.group, f"{shown.key}-open-group"
    if shown.opened:
        label, icon, target = "Back to all steps", ":material/unfold_less:", None
    elif group and len(group) > 1:
        label, icon, target = f"Open all {len(group):,}", ":material/unfold_more:", group
    else:
        return
    st.button(label, key=key, icon=icon, size="small", on_click=shown.open_group, args=(target,))


def show_why(shown: ShownEdit, step: Edit) -> None:
    steps = shown.grouped.history.steps
    change = sum(steps[index].node_change for index in shown.indices)
    lead = ""
    if len(shown.indices) > 1:
        effect = f", with {describe_node_change(change)}" if change else ""
        lead = f"**{len(shown.indices):,} alike{effect}.** For example: "
    st.markdown(f"{lead}{escape(step.why)}")


def show_close_up(shown: ShownEdit, step: Edit) -> None:
    index = shown.index or 0
    history, dark = shown.grouped.history, is_dark()

    def draw() -> CloseUp:
        before, after = history.model_at(index), history.model_at(index + 1)
        return step_close_up(step, before, after, shown.facts, dark=dark)

    last: Memo[CloseUp] = shown.space.transient.setdefault("history.close-up", Memo(1))
    sides = last.get((history, index, dark, bool(shown.facts)), draw)
    if not (sides.before or sides.after):
        return
    columns = st.container(key="close-up").columns(2, border=True, gap="xsmall")
    for column, title, source in zip(
        columns, ("Before", "After"), (sides.before, sides.after), strict=True
    ):
        column.caption(title if source else f"{title}: nothing")
        if source:
            # Under one name, the browser would spend longer on morphing edges than on the rest.
            named = source.replace("digraph", f"digraph step_{index}", 1)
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
    shown = ShownEdit(space, version.grouped_history, facts or NO_FACTS, "history")
    shown.show_stepper("kind of step")
    picture, side = st.columns([5, 4])
    with picture:
        shown.show_canvas()
    with side:
        offer_single_steps(shown)
        if step := shown.step:
            show_why(shown, step)
            if step.removed:  # Otherwise there is no before to set beside the canvas.
                show_close_up(shown, step)
        elif not shown.opened:
            st.info("This is the model that the pass was given.")
    shown.send_neighbours()
