"""One lesson, in five parts."""

import streamlit as st

from graphwright.core.io.load import SAMPLE_PREFIX
from graphwright.core.names import shortened
from graphwright.lessons.catalogue import (
    LESSONS,
    lesson_exercise,
    own_animation,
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
from graphwright.pages.shared.choices import sizes_popover
from graphwright.pages.shared.commands import command_box, command_line, show_commands, size_flags
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import workspace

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
        _show_foundations(learner, lesson)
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


def _show_foundations(learner: LearnState, lesson: Lesson) -> None:
    if not lesson.builds_on:
        st.caption("The course starts here. It assumes that you can program, and nothing more.")
        return
    with st.container(key="learn-builds-on", gap=None):
        st.caption("This lesson builds on")
        for name, what in lesson.builds_on.items():
            st.button(
                f":blue[{LESSONS[name].title}]: {what}",
                key=f"learn-back-{name}",
                type="tertiary",
                wrap=True,
                on_click=learner.go_to,
                args=(name,),
            )


def _algorithm(learner: LearnState, lesson: Lesson, key: str) -> None:
    def method() -> None:
        st.container(key="learn-method").markdown(lesson.method)

    play(
        learner,
        for_everybody(sample_animation, lesson.name),
        lesson.decide,
        lesson.title,
        key,
        method,
    )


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
        command, *flags = (*lesson.command, *lesson.realistic_flags)
        st.container(key="learn-method").markdown(lesson.in_practice)
        show_commands([command_line([command, SAMPLE_PREFIX + lesson.realistic_sample, *flags])])

    if _choose_model(learner, lesson):
        _on_open_model(learner, lesson, f"{key}-own")
        return
    animation = for_everybody(realistic_animation, lesson.name)
    title = f"{lesson.title}: {lesson.realistic_sample}"
    play(learner, animation, lesson.decide, title, key, in_practice)


def _choose_model(learner: LearnState, lesson: Lesson) -> bool:
    """Whether it is the open model."""
    space = workspace()
    with st.container(key="learn-model", horizontal=True, vertical_alignment="center"):
        if not space.versions:
            st.caption(f"This is the sample {escape(lesson.realistic_sample)}.", width="content")
            page_link("open", "Open a model of your own to run the lesson on it")
            return False
        own = f"{shortened(space.versions[0].model.name, 24)} · {space.version.name}"
        titles = {False: f"The sample {lesson.realistic_sample}", True: f"Your model {own}"}
        st.segmented_control(
            "Model",
            titles,
            format_func=lambda is_own: escape(titles[is_own]),
            required=True,
            label_visibility="collapsed",
            **linked("learn-own", learner.uses_open_model, learner.use_open_model),
        )
        if learner.uses_open_model:
            sizes_popover(space)
    return learner.uses_open_model


def _on_open_model(learner: LearnState, lesson: Lesson, key: str) -> None:
    space = workspace()

    def method() -> None:
        st.container(key="learn-method").markdown(lesson.method)
        command_box(space, *lesson.command, *size_flags(space))

    model = space.model
    animation = run_job(
        "Running the lesson",
        own_animation,
        lesson.name,
        model,
        heavy=is_large(model),
        **space.sizes,
    )
    if animation:
        # A link never carries a workspace, and so cannot lead to this run.
        play(learner, animation, lesson.decide, lesson.title, key, method, can_share=False)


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
