"""Where one visitor is on the Learn page, and how links take them elsewhere."""

from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from graphwright.lessons.links import (
    PARTS,
    PLAYGROUND,
    TOPICS,
    Bookmark,
    Sketch,
    from_parameters,
    to_parameters,
)
from graphwright.lessons.playground import examples
from graphwright.workspace.workspace import Workspace

_FOLLOWED = "learn-followed"
"""In the session, since each tab has an address of its own."""
_STATE = "learn.learner"
"""In the session, this tab's. In the workspace, the one that was last used."""


@dataclass
class LearnState:
    """One tab's place. All tabs of a visitor share `solved` and `drafts`."""

    space: Workspace
    topic: str = TOPICS[0]
    part: str = PARTS[0]
    rule: str = ""
    sketch: Sketch = field(default_factory=lambda: next(iter(examples().values())))
    wanted_step: int | None = None
    """From a link, until there is a stepper to show it."""
    solved: set[str] = field(default_factory=set)
    drafts: list[Sketch] = field(default_factory=list)
    """Everything that the visitor has typed, each as it was last edited."""

    @property
    def place(self) -> Bookmark:
        sketch = self.sketch if self.topic == PLAYGROUND else None
        return Bookmark(self.topic, self.part, sketch=sketch, rule=self.rule)

    def follow_link(self) -> None:
        """Once for each address: after that, the visitor's own moves count."""
        given = st.query_params.to_dict()
        if not given or given == st.session_state.get(_FOLLOWED):
            return
        place = from_parameters(given)
        st.session_state[_FOLLOWED] = given
        self.topic, self.part, self.rule = place.topic, place.part, place.rule
        self.sketch, self.wanted_step = place.sketch or self.sketch, place.step

    def go_to(self, topic: str, part: str = PARTS[0]) -> None:
        self.topic, self.part = topic, part
        self._moved()

    def show_rule(self, name: str) -> None:
        self.rule = name
        self._moved()

    def play_with(self, sketch: Sketch) -> None:
        self.sketch = sketch
        self.go_to(PLAYGROUND)

    def edit(self, **changes: Any) -> None:
        edited = replace(self.sketch, **changes)
        if self.sketch in self.drafts:
            self.drafts[self.drafts.index(self.sketch)] = edited
        elif changes.keys() & {"graph", "rules"}:
            self.drafts.append(edited)
        self.play_with(edited)

    def _moved(self) -> None:
        """The address follows, without the graph: a reload must not bring back an older one."""
        self.wanted_step = None
        self.space.transient[_STATE] = self
        parameters = to_parameters(replace(self.place, sketch=None))
        st.session_state[_FOLLOWED] = parameters
        if parameters != st.query_params.to_dict():
            st.query_params.from_dict(parameters)


def learn_state(space: Workspace) -> LearnState:
    """A new tab starts where the visitor last was, and from then on goes its own way."""
    if _STATE not in space.transient:
        space.transient[_STATE] = st.session_state[_STATE] = LearnState(space)
    elif _STATE not in st.session_state:
        st.session_state[_STATE] = replace(space.transient[_STATE])
    learner: LearnState = st.session_state[_STATE]
    return learner
