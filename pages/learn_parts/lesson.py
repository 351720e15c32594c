"""One lesson, in five parts."""

import streamlit as st

from graphwright.core.io.load import SAMPLE_PREFIX
from graphwright.lessons.catalogue import (
    LESSONS,
    lesson_exercise,
    realistic_animation,
    sample_animation,
    wrong_way,
)
from graphwright.lessons.lesson import Lesson
from graphwright.lessons.links import PARTS, PLAYGROUND
from graphwright.lessons.playground import sketch_of_lesson
from graphwright.pages.learn_parts.exercise import show_exercise
from graphwright.pages.learn_parts.frames import show_graph, show_state, show_verdict
from graphwright.pages.learn_parts.once import for_everybody
from graphwright.pages.learn_parts.player import SPLIT, play
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.commands import command_line, show_commands
from graphwright.pages.shared.settings import linked

_TITLES = dict(
    zip(PARTS, ("Problem", "Algorithm", "Wrong way", "Real model", "Exercise"), strict=True)
)


def show_lesson(learner: LearnState, lesson: Lesson) -> None:
    with st.container(key="learn-heading", horizontal=True, vertical_alignment="center"):
        st.header(lesson.title, anchor=False, width="content")
        st.caption(lesson.question, width="stretch")
        st.segmented_control(
            "Part of the lesson",
            PARTS,
            format_func=_TITLES.__getitem__,
            required=True,
            label_visibility="collapsed",
            **linked("learn-part", learner.part, lambda part: learner.go_to(lesson.name, part)),
        )
    show_part = (_problem, _algorithm, _wrong_way, _realistic, _exercise)[PARTS.index(learner.part)]
    show_part(learner, lesson, f"learn-{lesson.name}-{learner.part}")


def _problem(learner: LearnState, lesson: Lesson, key: str) -> None:
    picture, side = st.columns(SPLIT, gap="medium")
    with side:
        st.container(key="learn-prose").markdown(lesson.problem)
        with st.container(horizontal=True):
            _onward(learner, lesson, "Watch the algorithm")
            st.button(
                "Edit this graph",
                icon=":material/science:",
                on_click=lambda: learner.play_with(sketch_of_lesson(lesson.name)),
            )
        st.container(key="learn-credit").markdown(lesson.credit)
    with picture:
        show_graph(for_everybody(sample_animation, lesson.name).frames[0], key)


def _algorithm(learner: LearnState, lesson: Lesson, key: str) -> None:
    def method() -> None:
        st.container(key="learn-method").markdown(lesson.method)

    play(learner, for_everybody(sample_animation, lesson.name), lesson.title, key, method)


def _wrong_way(learner: LearnState, lesson: Lesson, key: str) -> None:
    verdict = for_everybody(wrong_way, lesson.name)
    picture, side = st.columns(SPLIT, gap="medium")
    with picture:
        show_graph(verdict.frame, key)
    with side:
        st.markdown(lesson.temptation)
        show_verdict(verdict, "We did just that, and had it checked.")
        show_state(verdict.frame, key)
        _onward(learner, lesson, "Now on a real model")


def _realistic(learner: LearnState, lesson: Lesson, key: str) -> None:
    def in_practice() -> None:
        command, *flags = lesson.command
        st.container(key="learn-method").markdown(lesson.in_practice)
        show_commands([command_line([command, SAMPLE_PREFIX + lesson.realistic_sample, *flags])])

    title = f"{lesson.title}: {lesson.realistic_sample}"
    play(learner, for_everybody(realistic_animation, lesson.name), title, key, in_practice)


def _exercise(learner: LearnState, lesson: Lesson, key: str) -> None:
    def tick_off() -> None:
        if lesson.name not in learner.solved:
            learner.tick_off(lesson.name)
            st.rerun()
        names = [*LESSONS, PLAYGROUND]
        following = names[names.index(lesson.name) + 1]
        label = f"Next: {LESSONS[following].title if following in LESSONS else 'the playground'}"
        st.button(label, icon=":material/arrow_forward:", on_click=learner.go_to, args=(following,))

    show_exercise(learner, for_everybody(lesson_exercise, lesson.name), key, tick_off)


def _onward(learner: LearnState, lesson: Lesson, label: str) -> None:
    following = PARTS[PARTS.index(learner.part) + 1]
    st.button(
        label,
        type="primary",
        icon=":material/arrow_forward:",
        on_click=learner.go_to,
        args=(lesson.name, following),
    )
