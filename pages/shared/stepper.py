"""Plays the recorded steps of any algorithm.

@st.fragment
def replay(space, steps):
    done = stepper(space, steps, key="memory")
    draw(state_after(steps[:done]))
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

from graphwright.core.steps import Step
from graphwright.pages.shared.components import component
from graphwright.workspace.workspace import Workspace

_JS = Path(__file__).with_name("stepper.js").read_text(encoding="utf-8")
_CSS = Path(__file__).with_name("stepper.css").read_text(encoding="utf-8")
_AHEAD = (1, -1, 2, 3, -2, 4, 5)
"""How many stops away the steps are that the browser is told of, the likeliest first."""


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
    is_going_back: bool = False
    stops: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for number, step in enumerate(self.steps, start=1):
            self.stops.setdefault(step.action, []).append(number)

    def go_to(self, done: int) -> None:
        self.is_going_back = done < self.done
        self.done = max(0, min(done, len(self.steps)))

    def neighbours(self) -> list[int]:
        """Where the next few moves may lead."""
        stops = self.stops[self.action] if self.action else range(len(self.steps) + 1)
        here = bisect_left(stops, self.done)
        places = (here - offset if self.is_going_back else here + offset for offset in _AHEAD)
        return [stops[place] for place in places if 0 <= place < len(stops)]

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
    title: bool = False,
    unit: str = "Step",
) -> int:
    """Draw the controls, and return how many steps are done: from 0 to `len(steps)`.

    Call it in the fragment that draws the step, so that nothing else runs again. `noun` and
    `title_of` name the actions in the filter; `sentence` shows what the step decided, and `title`
    only its action and its `state["where"]`. `unit` is the word before the number.
    """
    head = playhead(space, steps, key=key, start=start)

    def move() -> None:
        request = st.session_state[f"{key}-stepper"].get("move")
        head.moves += 1
        if isinstance(request, int):
            head.go_to(request)

    def words(done: int) -> tuple[str, str]:
        if not done:
            return "Start", "No step yet."
        step = steps[done - 1]
        detail = step.sentence if sentence else str(step.state.get("where", ""))
        return title_of(step.action), detail

    told = [head.done, *head.neighbours()] if sentence or title else []
    actions = sorted(head.stops, key=lambda action: -len(head.stops[action]))
    component("stepper", _JS, _CSS)(
        key=f"{key}-stepper",
        data={
            "done": head.done,
            "count": len(steps),
            "moves": head.moves,
            "noun": noun,
            "actions": [
                (each, f"{title_of(each)} ({len(head.stops[each]):,})") for each in actions
            ],
            "action": head.action,
            "stops": head.stops[head.action] if head.action else None,
            "words": {str(done): words(done) for done in told},
            "isBrief": not sentence,
            "unit": unit,
            "key": key,
        },
        on_move_change=move,
        on_filter_change=lambda: head.filter_by(st.session_state[f"{key}-stepper"].get("filter")),
    )
    return head.done
