"""Plays the recorded steps of any algorithm.

@st.fragment
def replay(space, steps):
    done = stepper(space, steps, key="memory")
    draw(state_after(steps[:done]))
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

from graphwright.core.steps import Step
from graphwright.pages.shared.settings import linked
from graphwright.workspace.workspace import Workspace

_JS = Path(__file__).with_name("stepper.js").read_text(encoding="utf-8")
_CSS = Path(__file__).with_name("stepper.css").read_text(encoding="utf-8")


@dataclass
class Playhead:
    """Where a visitor is in one run of an algorithm."""

    steps: Sequence[Step]
    done: int = 0
    """How many steps have been taken, so `steps[done - 1]` is the one on screen."""
    action: str | None = None
    """If set, moving stops only at the steps of this action."""
    moves: int = 0
    """Counts the browser's requests, so that it knows when its last one was answered."""
    stops: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for number, step in enumerate(self.steps, start=1):
            self.stops.setdefault(step.action, []).append(number)

    def go_to(self, done: int) -> None:
        self.done = max(0, min(done, len(self.steps)))

    def next_of(self, action: str) -> None:
        """Jump to the action's next step, or after its last one to its first."""
        stops = self.stops[action]
        self.done = stops[bisect_right(stops, self.done) % len(stops)]

    def filter_by(self, action: str | None) -> None:
        self.action = action if action in self.stops else None
        if self.action and self.done not in self.stops[self.action]:
            self.next_of(self.action)


def playhead(space: Workspace, steps: Sequence[Step], *, key: str, start: int = 0) -> Playhead:
    """The stepper's state, which a callback may move. Other steps begin again at `start`."""
    head: Playhead | None = space.transient.get(f"{key}.playhead")
    if head is None or not (head.steps is steps or head.steps == steps):
        head = space.transient[f"{key}.playhead"] = Playhead(steps)
        head.go_to(start)
    return head


def stepper(
    space: Workspace,
    steps: Sequence[Step],
    *,
    key: str,
    start: int = 0,
    noun: str = "action",
    title_of: Callable[[str], str] = str,
    sentence: bool = True,
) -> int:
    """Draw the controls, and return how many steps are done: from 0 to `len(steps)`.

    Call it in the fragment that draws the step, so that nothing else runs again. `noun` and
    `title_of` name the actions in the filter; `sentence` shows what the step decided.
    """
    head = playhead(space, steps, key=key, start=start)

    def move() -> None:
        request = st.session_state[f"{key}-stepper"].get("move")
        head.moves += 1
        if isinstance(request, int):
            head.go_to(request)

    step = steps[head.done - 1] if head.done else None
    with st.container(horizontal=True, wrap=False):
        # Registering is cheap, and a test's runtime does not outlive one run.
        st.components.v2.component("graphwright_stepper", js=_JS, css=_CSS)(
            key=f"{key}-stepper",
            data={
                "done": head.done,
                "count": len(steps),
                "moves": head.moves,
                "stops": head.stops[head.action] if head.action else None,
                "action": title_of(step.action) if step else "Start",
                "sentence": (step.sentence if step else "No step yet.") if sentence else None,
            },
            on_move_change=move,
        )
        st.selectbox(
            f"Stop only at one {noun}",
            sorted(head.stops, key=lambda action: -len(head.stops[action])),
            index=None,
            format_func=lambda action: f"{title_of(action)} ({len(head.stops[action]):,})",
            placeholder=f"Every {noun}",
            label_visibility="collapsed",
            icon=":material/filter_list:",
            width=270,
            **linked(f"{key}-filter", head.action, head.filter_by),
        )
    return head.done
