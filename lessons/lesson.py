"""What a lesson is made of. Prose is Markdown; whatever may quote a model is plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.analysis.violations import Violation
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.views.animation import Animation, Frame

MAX_QUESTIONS = 24

Answers = Sequence[Any]
"""One for each question: a Number's int, a Choice's option, or the options picked of Several."""


@dataclass(frozen=True)
class Number:
    label: str
    step: int = 1


@dataclass(frozen=True)
class Choice:
    label: str
    options: Sequence[str]
    initial: int = 0


@dataclass(frozen=True)
class Several:
    label: str
    options: Sequence[str]


Question = Number | Choice | Several


@dataclass(frozen=True)
class Marking:
    """What a checker says of an answer."""

    faults: Sequence[str]
    frame: Frame
    """The answer as a picture."""
    praise: str = ""
    """Why it is right, for when there is no fault."""


@dataclass(frozen=True)
class Exercise:
    task: str
    frame: Frame
    questions: Sequence[Question]
    mark: Callable[[Answers], Marking]

    def __post_init__(self) -> None:
        if not self.questions:
            raise InputError("this graph leaves nothing to ask in such an exercise")
        if len(self.questions) > MAX_QUESTIONS:
            raise InputError(
                f"an exercise asks at most {MAX_QUESTIONS} questions, "
                f"and this graph would need {len(self.questions)}"
            )


@dataclass(frozen=True, kw_only=True)
class Lesson:
    name: str
    """Links hold it, so it never changes."""
    title: str
    question: str
    problem: str
    sample: str
    method: str
    play: Callable[[Model], Animation]
    credit: str
    temptation: str
    """The obvious approach, and why it fails."""
    give_in: Callable[[], Marking]
    """Really takes that approach, and has the result checked."""
    realistic_sample: str
    in_practice: str
    command: tuple[str, ...]
    """The command that does the same to any model, and its flags."""
    exercise: Callable[[Model], Exercise]
    exercise_graph: str
    """As typed in the playground, or "sample:NAME"."""
    play_sample: Callable[[Model], Animation] | None = None
    """If the small sample is played with other options than any other model."""


def in_words(model: Model, violations: Iterable[Violation]) -> list[str]:
    def subject(violation: Violation) -> str:
        if isinstance(violation.subject, int):
            return f"Node {model.nodes[violation.subject].label}"
        if any(violation.subject in node.outputs for node in model.graph.nodes):
            return f"Tensor {violation.subject!r}"
        return violation.subject[:1].upper() + violation.subject[1:]

    return list(dict.fromkeys(f"{subject(each)} {each.problem}." for each in violations))
