"""Learn: how does this algorithm work, on a graph that I can edit?"""

from pathlib import Path

import streamlit as st

from graphwright.lessons.catalogue import COURSE, LESSONS
from graphwright.lessons.links import GALLERY, GUIDE, PLAYGROUND
from graphwright.pages.learn_parts.gallery import show_gallery, show_guide
from graphwright.pages.learn_parts.lesson import show_lesson
from graphwright.pages.learn_parts.playground import show_playground
from graphwright.pages.learn_parts.state import LearnState, learn_state
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.header import page_header

_WORKSHOP = {
    PLAYGROUND: ("Playground", "science", show_playground),
    GALLERY: ("Rule gallery", "grid_view", show_gallery),
    GUIDE: ("Write a rule", "edit_note", show_guide),
}


def show() -> None:
    st.html(Path(__file__).with_name("learn_parts") / "learn.css")
    learner = learn_state()
    with st.container(key="learn", horizontal=True, wrap=False, gap="medium"):
        with st.container(key="learn-rail", width=212, gap=None):
            page_header("learn")
            rail = st.container(gap=None)
        with st.container(width="stretch"):
            with st.container(key="learn-notices"), errors_shown():
                learner.follow_link()
            with rail:
                _show_rail(learner)
            if learner.topic in LESSONS:
                show_lesson(learner, LESSONS[learner.topic])
            else:
                _WORKSHOP[learner.topic][2](learner)


def _show_rail(learner: LearnState) -> None:
    def entry(topic: str, title: str, symbol: str | None) -> None:
        with st.container(key=f"learn-{'here' if topic == learner.topic else 'entry'}-{topic}"):
            st.button(
                title,
                key=f"learn-go-{topic}",
                icon=f":material/{symbol}:" if symbol else None,
                icon_position="right" if topic in LESSONS else "left",
                type="tertiary",
                width="stretch",
                on_click=learner.go_to,
                args=(topic,),
            )

    solved = learner.solved
    numbers = {name: number for number, name in enumerate(LESSONS, start=1)}
    for unit, lessons in COURSE.items():
        st.caption(unit)
        for lesson in lessons:
            title = f":gray[{numbers[lesson.name]}]&ensp;{lesson.title}"
            entry(lesson.name, title, "check_circle" if lesson.name in solved else None)
    st.caption("Workshop")
    for topic, (title, symbol, _) in _WORKSHOP.items():
        entry(topic, title, symbol)
