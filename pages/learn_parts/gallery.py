"""The built-in rules, each run on its example, and the guide to writing one."""

import streamlit as st

from graphwright.api.rules import rules
from graphwright.lessons.gallery import demonstrate, guide
from graphwright.lessons.playground import REWRITING, sketch_of_lesson
from graphwright.pages.learn_parts.frames import show_graph
from graphwright.pages.learn_parts.once import for_everybody
from graphwright.pages.learn_parts.state import LearnState
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.text import escape
from graphwright.passes.rewrite.rule import RuleInfo

_RULES = {rule.name: rule for rule in sorted(rules(), key=lambda rule: (rule.set, rule.name))}
_FIRST = "merge-transposes"


def show_gallery(learner: LearnState) -> None:
    with st.container(key="learn-heading", horizontal=True, vertical_alignment="center"):
        st.header("Rule gallery", anchor=False, width="content")
        st.caption(f"The optimizer's {len(_RULES)} rules, each run on its own example")
    index, entry = st.columns([1, 3], gap="medium")
    chosen = _RULES.get(learner.rule, _RULES[_FIRST])
    with index:
        words = st.text_input(
            "Search the rules",
            placeholder="Name, set or operator",
            icon=":material/search:",
            label_visibility="collapsed",
            **setting(learner.space, "learn.search", ""),
        )
        names = [name for name, rule in _RULES.items() if _mentions(rule, words or "")]
        if not names:
            st.caption("No rule mentions that.")
        st.container(key="learn-index").radio(
            "Rule",
            names,
            index=None,
            format_func=lambda name: f"{name} :gray[:small[{_RULES[name].set}]]",
            label_visibility="collapsed",
            **linked(
                "learn-rule", chosen.name if chosen.name in names else None, learner.show_rule
            ),
        )
    with entry:
        _show_rule(learner, chosen)


def _mentions(rule: RuleInfo, words: str) -> bool:
    text = f"{rule.name} {rule.set} {rule.summary} {rule.example.before} {rule.example.after}"
    return all(word in text.casefold() for word in words.casefold().split())


def _show_rule(learner: LearnState, rule: RuleInfo) -> None:
    shown = for_everybody(demonstrate, rule.name)
    badges = [
        f":blue-badge[{rule.accuracy}]",
        f":gray-badge[priority {rule.priority.name.lower()}]",
    ]
    if not rule.is_default:
        badges.append(":orange-badge[off by default]")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{rule.name}**&ensp;{' '.join(badges)}", width="stretch")
        st.button(
            "Edit the example",
            icon=":material/science:",
            disabled=shown.sketch is None,
            on_click=learner.play_with,
            args=(shown.sketch,),
        )
    reasons = rule.explanation.partition("\n\n")[2]
    st.container(key="learn-method").markdown(f"**{rule.summary}** {reasons}")
    sides = {"before": shown.before, "after": shown.after}
    for column, (side, frame) in zip(st.columns(2), sides.items(), strict=True):
        with column:
            show_graph(frame, f"learn-{rule.name}-{side}", height=340)
            st.code("\n".join([f"# {side}", *rule.example.lines(side)]), language=None)
    st.caption(escape(f"{' '.join(shown.sentences)} {shown.verification.capitalize()}."))


def show_guide(learner: LearnState) -> None:
    with st.container(key="learn-guide", width=820):
        st.markdown("#" + guide())
        st.button(
            "Try rules in the playground",
            type="primary",
            icon=":material/science:",
            on_click=lambda: learner.play_with(sketch_of_lesson(REWRITING)),
        )
