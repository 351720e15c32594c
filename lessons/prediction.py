"""Turns the next recorded step of a run into a question, to be answered before it is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from graphwright.core.model import NodeId
from graphwright.views.animation import Animation

_MOST_RIVALS = 4


@dataclass(frozen=True)
class Decision:
    """A step as the choice that the algorithm faced. All of it is plain text."""

    question: str
    taken: str
    rivals: Mapping[str, str]
    """Plausible other answers, each with what is wrong with it, or with ""."""
    nodes: Sequence[NodeId] = ()
    """What the question is about. They are pointed out, so they must not give the answer away."""


Decide = Callable[[Animation, int], Decision | None]
"""The choice after so many steps are done, or None if the next step follows from no choice."""


@dataclass(frozen=True)
class Prediction:
    decision: Decision
    options: Sequence[str]

    def objection(self, guess: str) -> str:
        """What is wrong with a guess, or "" if it is right."""
        if guess == self.decision.taken:
            return ""
        why = self.decision.rivals[guess]
        return f"You chose “{guess}”. {why} The answer is “{self.decision.taken}”."


def prediction(decide: Decide, animation: Animation, done: int) -> Prediction | None:
    """The same for every student. The place of the right option says nothing."""
    decision = decide(animation, done) if done < len(animation.steps) else None
    rivals = [each for each in decision.rivals if each != decision.taken] if decision else []
    if decision is None or not rivals:
        return None
    options = [decision.taken, *rivals[:_MOST_RIVALS]]
    Random(f"{done} {decision.question}").shuffle(options)
    return Prediction(decision, options)
