"""Plays an animation in the stepper, and lets a teacher take it away."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from graphwright.core.errors import InputError
from graphwright.lessons.links import Bookmark, to_query
from graphwright.pages.learn_parts.frames import show_graph, show_state
from graphwright.pages.learn_parts.once import in_child
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.stepper import playhead, stepper
from graphwright.pages.shared.text import escape
from graphwright.views.animation import Animation
from graphwright.views.animation_export import offline_page, svg_frames

SPLIT = (11, 10)
"""Of the width, between the canvas and what is beside it."""


@st.fragment
def play(
    learner: LearnState,
    animation: Animation,
    title: str,
    key: str,
    beneath: Callable[[], None] | None = None,
) -> None:
    """A step only picks a frame that is already there, so it costs the same on any algorithm."""
    if learner.wanted_step is not None:
        playhead(learner.space, animation.steps, key=key).go_to(learner.wanted_step)
        learner.wanted_step = None
    done = stepper(learner.space, animation.steps, key=key, noun="kind of step", title_of=_title)
    frame = animation.frames[done]
    picture, side = st.columns(SPLIT, gap="medium")
    with picture:
        show_graph(frame, key, stepping=animation.frames[0].model is not animation.frames[-1].model)
    with side:
        with st.container(key="learn-state"):
            show_state(frame, key)
        if done == len(animation.steps):
            st.info(escape(animation.outcome), icon=":material/flag:")
        if beneath:
            beneath()
        share(replace(learner.place, step=done), animation, title)


def _title(action: str) -> str:
    """A rule's name stays as it is spelt."""
    return action if "-" in action else action.capitalize()


def share(place: Bookmark, animation: Animation | None = None, title: str = "") -> None:
    label = "Share this step, or export the run" if animation else "Share"
    opened = st.popover(label, icon=":material/ios_share:", key="learn-share", on_change="rerun")
    if not opened.open:
        return
    with opened, st.container(width=460):
        _show_link("A link to this place", place)
        if place.sketch and not place.sketch.is_exercise and animation:
            task = replace(place, step=None, sketch=replace(place.sketch, is_exercise=True))
            _show_link("A link that sets this graph as an exercise", task)
        if animation:
            _show_downloads(animation, title, place.topic)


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
