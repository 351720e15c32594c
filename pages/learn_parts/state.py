"""Where one visitor is on the Learn page, and how links take them elsewhere."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import streamlit as st

from graphwright.lessons.lesson import Answers, Question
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
from graphwright.pages.shared.visitors import store, token, workspace_of
from graphwright.workspace.folder import new_id
from graphwright.workspace.workspace import Workspace

_FOLLOWED = "learn-followed"
"""In the session, since each tab has an address of its own."""
_STATE = "learn.learner"
"""In the session, this tab's. In the store's settings, the place that was last used."""
_SOLVED = "learn.solved."
_ANSWERS = "learn.answers."
_DRAFT = "learn.draft."
"""Each lesson, exercise and draft has its own key, so that tabs and servers only add to them."""


@dataclass
class LearnState:
    """One tab's place. What is solved, answered and drafted is in the visitor's store."""

    topic: str = TOPICS[0]
    part: str = PARTS[0]
    rule: str = ""
    sketch: Sketch = field(default_factory=lambda: next(iter(examples().values())))
    wanted_step: int | None = None
    """From a link, until there is a stepper to show it."""
    is_predicting: bool = False
    uses_open_model: bool = False
    """In place of a lesson's realistic sample."""

    @property
    def space(self) -> Workspace:
        """Learn keeps its place whichever model is open."""
        return workspace_of(token())

    @property
    def solved(self) -> set[str]:
        return {key.removeprefix(_SOLVED) for key in store().settings() if key.startswith(_SOLVED)}

    def tick_off(self, lesson: str) -> None:
        store().settings()[_SOLVED + lesson] = True

    @property
    def exercise_name(self) -> str:
        """A lesson's name, or for a typed exercise a digest of what sets it."""
        if self.topic != PLAYGROUND:
            return self.topic
        text = json.dumps([self.sketch.chosen_pass, self.sketch.graph, self.sketch.rules])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def answers_to(self, questions: Sequence[Question]) -> Answers:
        """As last entered. An answer to a question that has since changed is not offered."""
        stored = store().settings().get(_ANSWERS + self.exercise_name, {})
        found = (stored.get(f"{n} {question.label}") for n, question in enumerate(questions))
        pairs = zip(questions, found, strict=True)
        return [
            answer if question.allows(answer) else question.initial for question, answer in pairs
        ]

    def keep_answers(self, questions: Sequence[Question], answers: Answers) -> None:
        labels = (f"{number} {question.label}" for number, question in enumerate(questions))
        store().settings()[_ANSWERS + self.exercise_name] = dict(zip(labels, answers, strict=True))

    @property
    def drafts(self) -> dict[str, Sketch]:
        """Everything that the visitor has typed, each as it was last edited, the oldest first."""
        settings = store().settings()
        return {key: Sketch(**settings[key]) for key in sorted(settings) if key.startswith(_DRAFT)}

    @property
    def place(self) -> Bookmark:
        sketch = self.sketch if self.topic == PLAYGROUND else None
        return Bookmark(
            self.topic, self.part, sketch=sketch, rule=self.rule, is_predicting=self.is_predicting
        )

    def follow_link(self) -> None:
        """Once for each address: after that, the visitor's own moves count."""
        given = st.query_params.to_dict()
        if not given or given == st.session_state.get(_FOLLOWED):
            return
        place = from_parameters(given)
        st.session_state[_FOLLOWED] = given
        self.topic, self.part, self.rule = place.topic, place.part, place.rule
        self.sketch, self.wanted_step = place.sketch or self.sketch, place.step
        self.is_predicting = place.is_predicting
        # A step in a link is a step of the sample.
        self.uses_open_model = self.uses_open_model and place.step is None

    def go_to(self, topic: str, part: str = PARTS[0]) -> None:
        self.topic, self.part = topic, part
        self._moved()

    def predict(self, is_on: bool) -> None:
        self.is_predicting = is_on
        self._moved()

    def use_open_model(self, is_on: bool) -> None:
        self.uses_open_model = is_on
        self._moved()

    def show_rule(self, name: str) -> None:
        self.rule = name
        self._moved()

    def play_with(self, sketch: Sketch) -> None:
        self.sketch = sketch
        self.go_to(PLAYGROUND)

    def edit(self, **changes: Any) -> None:
        edited = replace(self.sketch, **changes)
        key = next((key for key, draft in self.drafts.items() if draft == self.sketch), None)
        if key or changes.keys() & {"graph", "rules"}:
            store().settings()[key or _DRAFT + new_id()] = asdict(edited)
        self.play_with(edited)

    def _moved(self) -> None:
        """The address follows, without the graph: a reload must not bring back an older one."""
        self.wanted_step = None
        store().settings()[_STATE] = asdict(self)
        parameters = to_parameters(replace(self.place, sketch=None))
        st.session_state[_FOLLOWED] = parameters
        if parameters != st.query_params.to_dict():
            st.query_params.from_dict(parameters)


def learn_state() -> LearnState:
    """A new tab starts where the visitor last was, and from then on goes its own way."""
    if _STATE not in st.session_state:
        last = store().settings().get(_STATE, {})
        is_known = last.get("topic") in TOPICS
        values = last | {"sketch": Sketch(**last["sketch"])} if is_known else {}
        st.session_state[_STATE] = LearnState(**values)
    learner: LearnState = st.session_state[_STATE]
    return learner
