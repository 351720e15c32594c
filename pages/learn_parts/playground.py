"""The playground: type a graph, and run any pass on it."""

from functools import partial

import streamlit as st

from graphwright.core.names import shortened
from graphwright.core.units import capitalized
from graphwright.lessons.catalogue import LESSONS
from graphwright.lessons.links import DRAW, PASSES, Sketch
from graphwright.lessons.playground import RULES_OF, Fault, PlaygroundRun, examples, try_sketch
from graphwright.lessons.reading import MAX_LETTERS
from graphwright.pages.learn_parts.exercise import show_exercise
from graphwright.pages.learn_parts.frames import show_graph
from graphwright.pages.learn_parts.player import play, share
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.passes.rewrite.text_rules import PRIORITIES
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.views import html

_KEY = "learn-playground"
_TITLES = {DRAW: "Just draw it"} | {name: lesson.title for name, lesson in LESSONS.items()}
_BUILT_IN = list(dict.fromkeys([*(r.set for r in BUILT_IN), *(r.name for r in BUILT_IN)]))
_RULE_FORM = """\
name (float[4] x) => (float[4] y)
before { t = Neg(x)  y = Neg(t) }
after  { y = Identity(x) }"""


def show_playground(learner: LearnState) -> None:
    sketch = learner.sketch
    _show_heading(learner)
    if sketch.is_exercise:
        outcome = run_job("Setting the exercise", try_sketch, sketch)
        if outcome and outcome.exercise:
            show_exercise(learner, outcome.exercise, f"{_KEY}-exercise")
        elif outcome:
            for fault in outcome.faults:
                _show_fault(fault)
        return
    editor, result = st.columns([3, 5], gap="medium")
    with result:
        with st.container(key="learn-trouble"):
            outcome = run_job("Running", try_sketch, sketch)
            if outcome:
                for fault in outcome.rule_faults:
                    _show_fault(fault, sketch.rules)
                _show_fault(outcome.graph_fault, sketch.graph)
                _show_fault(outcome.pass_fault)
        if outcome:
            _show_result(learner, outcome)
    with editor:
        _show_editors(learner, outcome)


def _show_heading(learner: LearnState) -> None:
    sketch, starts = learner.sketch, _drafts_by_title(learner) | examples()
    with st.container(key="learn-heading", horizontal=True, vertical_alignment="center"):
        st.header("Exercise" if sketch.is_exercise else "Playground", anchor=False, width="content")
        title = _TITLES[sketch.chosen_pass]
        st.caption(title if sketch.is_exercise else "Type a graph, and run a pass", width="stretch")
        if not sketch.is_exercise:
            st.selectbox(
                "Example",
                starts,
                index=None,
                placeholder="Examples and your drafts",
                label_visibility="collapsed",
                width=230,
                **linked("learn-example", None, lambda name: learner.play_with(starts[name])),
            )
            st.selectbox(
                "Pass",
                PASSES,
                format_func=_TITLES.__getitem__,
                label_visibility="collapsed",
                icon=":material/play_circle:",
                width=240,
                **linked("learn-pass", sketch.chosen_pass, lambda p: learner.edit(chosen_pass=p)),
            )
        st.toggle(
            "As an exercise",
            disabled=sketch.chosen_pass == DRAW and not sketch.is_exercise,
            **linked(
                "learn-as-exercise", sketch.is_exercise, lambda on: learner.edit(is_exercise=on)
            ),
        )


def _drafts_by_title(learner: LearnState) -> dict[str, Sketch]:
    return {
        f"Draft {number}: {shortened(' '.join(draft.graph.split()), 24)}": draft
        for number, draft in enumerate(learner.drafts.values(), start=1)
    }


def _show_editors(learner: LearnState, outcome: PlaygroundRun | None) -> None:
    sketch = learner.sketch
    has_rules = sketch.chosen_pass in RULES_OF
    with st.container(key="learn-editors"):
        st.text_area(
            "Graph",
            height=190 if has_rules else 420,
            max_chars=MAX_LETTERS,
            help="ONNX text, DOT, node-link JSON, or an edge list such as `a -> b` or `a,b`.",
            **linked("learn-graph", sketch.graph, lambda text: learner.edit(graph=text)),
        )
        if has_rules:
            st.text_area(
                "Your rules",
                height=210,
                max_chars=MAX_LETTERS,
                placeholder=_RULE_FORM,
                help=f"Any number of these:\n```\n{_RULE_FORM}\n```",
                **linked("learn-rules", sketch.rules, lambda text: learner.edit(rules=text)),
            )
    # Leaving a text box sends it, so the button has only to be something to click.
    st.button("Run", key="learn-run", type="primary", icon=":material/play_arrow:")
    if has_rules:
        for name, level in outcome.priorities.items() if outcome else ():
            _choose_priority(learner, name, level)
        st.multiselect(
            "Built-in rules as well",
            _BUILT_IN,
            placeholder="Choose sets or single rules",
            **linked(
                "learn-built-in",
                [name for name in sketch.built_in if name in _BUILT_IN],
                lambda names: learner.edit(built_in=tuple(names)),
            ),
        )


def _choose_priority(learner: LearnState, rule: str, level: str) -> None:
    def move(rule: str, level: str) -> None:
        learner.edit(priorities={**learner.sketch.priorities, rule: level})

    st.segmented_control(
        f"Priority of **{escape(rule)}**",
        PRIORITIES,
        required=True,
        width="stretch",
        **linked(f"learn-priority-{rule}", level, partial(move, rule)),
    )


def _show_result(learner: LearnState, outcome: PlaygroundRun) -> None:
    if outcome.animation:
        lesson = LESSONS[learner.sketch.chosen_pass]
        play(learner, outcome.animation, lesson.decide, lesson.title, _KEY)
    elif outcome.drawing:
        share(learner.place)
        show_graph(outcome.drawing, f"{_KEY}-drawing")


def _show_fault(fault: Fault | None, text: str = "") -> None:
    if fault is None:
        return
    st.error(escape(capitalized(fault.message)), icon=":material/error:")
    if fault.line and text:
        st.html(html.table(_lines_up_to(text, fault.line), kind="state log excerpt"))
    if fault.counterexample:
        st.html(fault.counterexample.to_html())


def _lines_up_to(text: str, line: int) -> list[tuple[int, str]]:
    """A parser may notice a fault only on the line after it."""
    return list(enumerate(text.expandtabs().split("\n"), start=1))[:line][-3:]
