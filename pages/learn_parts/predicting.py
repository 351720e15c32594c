"""Asks for an algorithm's next step before it is shown."""

from dataclasses import dataclass, field, replace

import streamlit as st

from graphwright.lessons.prediction import Decide, Prediction, prediction
from graphwright.pages.shared.stepper import Playhead
from graphwright.pages.shared.text import escape
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame
from graphwright.views.canvas.overlay import Mark
from graphwright.workspace.workspace import Workspace


@dataclass
class Quiz:
    """One visitor's way through one run."""

    animation: Animation
    decide: Decide
    head: Playhead
    objections: dict[int, str] = field(default_factory=dict)
    """For each step that was predicted, by its number, what was wrong with the guess, or ""."""

    @property
    def asked(self) -> Prediction | None:
        return prediction(self.decide, self.animation, self.head.done)

    def guess(self, done: int, asked: Prediction, option: str) -> None:
        self.objections[done + 1] = asked.objection(option)
        self.head.go_to(done + 1)

    def skip(self) -> None:
        """Go on by one step, and past all further ones that leave nothing to predict."""
        self.head.go_to(self.head.done + 1)
        while self.head.done < len(self.animation.steps) and self.asked is None:
            self.head.go_to(self.head.done + 1)

    def start_again(self) -> None:
        self.objections.clear()
        self.head.go_to(0)

    def frame(self) -> Frame:
        """The state before the next step, with the question's nodes pointed out."""
        frame, asked = self.animation.frames[self.head.done], self.asked
        if asked is None or not (nodes := asked.decision.nodes):
            return frame
        if len(nodes) > 1:
            # What the last step has changed is often what goes next.
            return replace(frame, overlay=replace(frame.overlay, marks=()), nodes=nodes)
        overlay = replace(
            frame.overlay,
            marks=[*frame.overlay.marks, Mark("Next", palette.BLUE, nodes)],
            dimmed=[node for node in frame.overlay.dimmed if node not in nodes],
        )
        return replace(frame, overlay=overlay, nodes=nodes)


def quiz_of(
    space: Workspace, animation: Animation, decide: Decide, head: Playhead, key: str
) -> Quiz:
    quiz: Quiz | None = space.transient.get(f"{key}.quiz")
    if quiz is None or quiz.head is not head:
        quiz = space.transient[f"{key}.quiz"] = Quiz(animation, decide, head)
    return quiz


def show_progress(quiz: Quiz, key: str) -> None:
    """Stands in for the stepper, whose list of steps and marks would give the answers away."""
    done, count = quiz.head.done, len(quiz.animation.steps)
    right = list(quiz.objections.values()).count("")
    score = f" · {right} of {len(quiz.objections)} predicted right" if quiz.objections else ""
    with st.container(key="learn-progress", horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Step {done:,} of {count:,}**{score}", width="stretch")
        st.button("Start again", key=f"{key}-again", disabled=not done, on_click=quiz.start_again)


def show_question(quiz: Quiz, key: str) -> None:
    done, asked = quiz.head.done, quiz.asked
    sentence = escape(quiz.animation.sentence(done))
    with st.container(key="learn-explanation"):
        if objection := quiz.objections.get(done):
            st.warning(f"**Not quite.** {escape(objection)}\n\n{sentence}", icon=":material/rule:")
        elif done in quiz.objections:
            st.success(f"**Right.** {sentence}", icon=":material/check_circle:")
        elif done:
            st.markdown(sentence)
    if done == len(quiz.animation.steps):
        return
    with st.container(key="learn-question", border=True, gap="xsmall"):
        if asked is None:
            st.markdown("The next step leaves nothing to predict.")
            st.button("Go on", key=f"{key}-skip", type="primary", on_click=quiz.skip)
            return
        st.markdown(escape(asked.decision.question))
        with st.container(horizontal=True, gap="xsmall"):
            for number, option in enumerate(asked.options):
                st.button(
                    escape(option),
                    key=f"{key}-guess-{done}-{number}",
                    wrap=True,
                    on_click=quiz.guess,
                    args=(done, asked, option),
                )
