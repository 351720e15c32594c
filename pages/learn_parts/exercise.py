"""Asks an exercise's questions, keeps the answers, and has them marked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import streamlit as st

from graphwright.lessons.lesson import (
    LARGEST_ANSWER,
    Answers,
    Choice,
    Exercise,
    Number,
    Question,
    Real,
    Several,
)
from graphwright.pages.learn_parts.frames import show_graph, show_state, show_verdict
from graphwright.pages.learn_parts.player import SPLIT, share
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.text import escape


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
        _ask(learner, attempt)
        verdict = None
        if attempt.answers is not None:
            verdict = run_job("Marking", exercise.mark, attempt.answers)
        if verdict:
            show_verdict(verdict, "Not yet.")
        if verdict and not verdict.faults:
            on_solved()
        frame = verdict.frame if verdict else exercise.frame
        show_state(frame, key)
        # What the task says beside the graph stays in view while the answer is improved.
        if verdict and exercise.frame.table:
            show_state(exercise.frame, f"{key}-task")
        share(learner.place)
    with picture:
        show_graph(frame, key)


def _ask(learner: LearnState, attempt: _Attempt) -> None:
    """There is no form, since an answer in a form reaches us only when it is handed in."""
    questions = attempt.exercise.questions
    keys = [f"learn-answer-{learner.exercise_name}-{number}" for number in range(len(questions))]
    for key, answer in zip(keys, learner.answers_to(questions), strict=True):
        st.session_state.setdefault(key, answer)

    def answers() -> Answers:
        return [st.session_state[key] for key in keys]

    def keep() -> None:
        learner.keep_answers(questions, answers())

    def hand_in() -> None:
        attempt.answers = answers()

    grid = st.grid(min_column_width=max(map(_column_width, questions)), gap="xsmall")
    for question, key in zip(questions, keys, strict=True):
        _widget(grid.container(), question, key=key, on_change=keep)
    st.button("Check my answer", type="primary", on_click=hand_in)


def _column_width(question: Question) -> int:
    if isinstance(question, Choice):
        return 160 if max(map(len, (question.label, *question.options))) > 10 else 118
    return 200 if isinstance(question, Several) else 118


def _widget(cell: Any, question: Question, **state: Any) -> None:
    label = escape(question.label)
    match question:
        case Number():
            cell.number_input(label, 0, LARGEST_ANSWER, step=question.step, **state)
        case Real():
            bound = float(LARGEST_ANSWER)
            cell.number_input(label, -bound, bound, step=1.0, format="%g", **state)
        case Choice():
            cell.selectbox(label, question.options, **state)
        case Several():
            cell.multiselect(label, question.options, placeholder="None", **state)
