"""Asks an exercise's questions, and has the answers marked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import streamlit as st

from graphwright.lessons.lesson import Answers, Choice, Exercise, Number, Question
from graphwright.pages.learn_parts.frames import show_graph, show_state, show_verdict
from graphwright.pages.learn_parts.player import SPLIT, share
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.text import escape

_LARGEST_ANSWER = 1 << 50


@dataclass
class _Attempt:
    exercise: Exercise
    answers: Answers | None = None
    """As last handed in."""


def show_exercise(
    learner: LearnState, exercise: Exercise, key: str, on_solved: Callable[[], None] = lambda: None
) -> None:
    attempt: _Attempt | None = learner.space.transient.get(key)
    if attempt is None or attempt.exercise is not exercise:
        attempt = learner.space.transient[key] = _Attempt(exercise)
    picture, side = st.columns(SPLIT, gap="medium")
    with side:
        st.container(key="learn-task").markdown(escape(exercise.task))
        _ask(attempt, f"{key}-{id(exercise)}")
        verdict = None
        if attempt.answers is not None:
            verdict = run_job("Marking", exercise.mark, attempt.answers)
        if verdict:
            show_verdict(verdict, "Not yet.")
        if verdict and not verdict.faults:
            on_solved()
        frame = verdict.frame if verdict else exercise.frame
        # What the task says beside the graph stays in view while the answer is improved.
        if verdict and exercise.frame.table:
            show_state(exercise.frame, f"{key}-task")
        show_state(frame, key)
        share(learner.place)
    with picture:
        show_graph(frame, key)


def _ask(attempt: _Attempt, key: str) -> None:
    questions = attempt.exercise.questions
    keys = [f"{key}-{number}" for number in range(len(questions))]
    for name, answer in zip(keys, attempt.answers or (), strict=False):
        st.session_state.setdefault(name, answer)

    def hand_in() -> None:
        attempt.answers = [st.session_state[name] for name in keys]

    with st.form(f"{key}-form", border=False):
        is_wide = not isinstance(questions[0], Number | Choice)
        grid = st.grid(min_column_width=200 if is_wide else 118, gap="xsmall")
        for question, name in zip(questions, keys, strict=True):
            _widget(grid.container(), question, name)
        st.form_submit_button("Check my answer", type="primary", on_click=hand_in)


def _widget(cell: Any, question: Question, key: str) -> None:
    label = escape(question.label)
    if isinstance(question, Number):
        cell.number_input(label, 0, _LARGEST_ANSWER, step=question.step, key=key)
    elif isinstance(question, Choice):
        cell.selectbox(label, question.options, question.initial, key=key)
    else:
        cell.multiselect(label, question.options, placeholder="None", key=key)
