"""Plays an animation in the stepper, and lets a teacher take it away."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from graphwright.core.errors import InputError
from graphwright.lessons.links import Bookmark, Sketch, to_query
from graphwright.lessons.playground import try_sketch
from graphwright.lessons.prediction import Decide
from graphwright.pages.learn_parts.frames import show_graph, show_state
from graphwright.pages.learn_parts.once import in_child
from graphwright.pages.learn_parts.predicting import quiz_of, show_progress, show_question
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import playhead, stepper
from graphwright.pages.shared.text import escape
from graphwright.views.animation import Animation
from graphwright.views.animation_export import offline_page, svg_frames

_SHARE = "learn-share"
SPLIT = (11, 10)
"""Of the width, between the canvas and what is beside it."""


def play(
    learner: LearnState,
    animation: Animation,
    decide: Decide,
    title: str,
    key: str,
    beneath: Callable[[], None] | None = None,
    *,
    can_share: bool = True,
) -> None:
    """A step redraws only what changes, since each element costs the server of a class time."""
    controls = st.container(key="learn-controls")
    picture, side = st.columns(SPLIT, gap="medium")
    with side:
        st.toggle(
            "Let me predict each step",
            **linked("learn-predict", learner.is_predicting, learner.predict),
        )
        state = st.container(key="learn-state")
        if beneath:
            beneath()
        sharing = st.container()
    space, frames = learner.space, animation.frames
    # Its link names the step, so it has to follow the steps, but only while it is open.
    is_sharing = can_share and st.session_state.get(_SHARE)

    @st.fragment
    def show_step() -> None:
        head = playhead(space, animation.steps, key=key)
        if learner.wanted_step is not None:
            head.filter_by(None)
            head.go_to(learner.wanted_step)
            learner.wanted_step = None
        quiz = quiz_of(space, animation, decide, head, key) if learner.is_predicting else None
        if quiz:
            show_progress(quiz, key)
        else:
            stepper(space, animation.steps, key=key, noun="kind of step", title_of=_title)
        frame = frames[head.done]
        with picture:
            is_changing = frames[0].model is not frames[-1].model
            show_graph(quiz.frame() if quiz else frame, key, stepping=is_changing)
        with state:
            # A fragment may later write only to the containers that its first run wrote to.
            if not (frame.chart or frame.diagram or frame.table):
                st.empty()
            if quiz:
                show_question(quiz, key)
            show_state(frame, key)
            if head.done == len(animation.steps):
                st.info(escape(animation.outcome), icon=":material/flag:")
        if is_sharing:
            with sharing:
                share(replace(learner.place, step=head.done), animation, title)

    with controls:
        if animation.caveat:
            st.info(escape(animation.caveat), icon=":material/info:")
        show_step()
    if can_share and not is_sharing:
        with sharing:
            share(learner.place, animation, title)


def _title(action: str) -> str:
    """A rule's name stays as it is spelt."""
    return action if "-" in action else action.capitalize()


def share(place: Bookmark, animation: Animation | None = None, title: str = "") -> None:
    label = "Share this step, or export the run" if animation else "Share"
    opened = st.popover(label, icon=":material/ios_share:", key=_SHARE, on_change="rerun")
    if not opened.open:
        return
    with opened, st.container(width=460):
        _show_link("A link to this place", place)
        if place.sketch and not place.sketch.is_exercise and animation:
            _offer_exercise(place, replace(place.sketch, is_exercise=True))
        if animation:
            _show_downloads(animation, title, place.topic)


def _offer_exercise(place: Bookmark, sketch: Sketch) -> None:
    """The exercise is set here first, so that no link goes out that can only fail."""
    outcome = run_job("Trying the exercise", try_sketch, sketch)
    if outcome and outcome.exercise:
        task = replace(place, step=None, sketch=sketch, is_predicting=False)
        _show_link("A link that sets this graph as an exercise", task)
    elif outcome:
        st.caption(f"There is no link to an exercise: {escape(outcome.faults[-1].message)}.")


def _show_link(caption: str, place: Bookmark) -> None:
    with st.container(gap="xxsmall"):
        st.caption(caption)
        try:
            st.code(f"{st.context.url or ''}?{to_query(place)}", language=None)
        except InputError as error:
            st.warning(escape(str(error).capitalize()))


def _show_downloads(animation: Animation, title: str, stem: str) -> None:
    """A file is made only when its button is pressed."""
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "SVG frames": (f"{stem}-frames.zip", lambda: in_child(svg_frames, animation, title)),
        "One offline page": (f"{stem}.html", lambda: in_child(offline_page, animation, title)),
    }
    with st.container(horizontal=True):
        for label, (name, make) in files.items():
            st.download_button(label, make, name, on_click="ignore", icon=":material/download:")
