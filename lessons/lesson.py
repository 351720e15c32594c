"""What a lesson is made of. Prose is Markdown; whatever may quote a model is plain text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.violations import Violation
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.units import capitalized
from graphwright.lessons.prediction import Decide
from graphwright.views.animation import Animation, Frame

MAX_QUESTIONS = 24
LARGEST_ANSWER = 1 << 50

Answers = Sequence[Any]
"""One for each question: a number, a Choice's option, or the options picked of Several."""


@dataclass(frozen=True)
class Number:
    label: str
    step: int = 1
    initial: int = 0

    def allows(self, answer: object) -> bool:
        return isinstance(answer, int) and 0 <= answer <= LARGEST_ANSWER


@dataclass(frozen=True)
class Real:
    label: str
    initial: float

    def allows(self, answer: object) -> bool:
        return isinstance(answer, float) and abs(answer) <= LARGEST_ANSWER


@dataclass(frozen=True)
class Choice:
    label: str
    options: Sequence[str]
    first: int = 0

    @property
    def initial(self) -> str:
        return self.options[self.first]

    def allows(self, answer: object) -> bool:
        return answer in self.options


@dataclass(frozen=True)
class Several:
    label: str
    options: Sequence[str]

    @property
    def initial(self) -> list[str]:
        return []

    def allows(self, answer: object) -> bool:
        return isinstance(answer, list | tuple) and all(each in self.options for each in answer)


Question = Number | Real | Choice | Several
"""Each has an `initial` answer, and says whether it `allows` one that was stored earlier."""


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
        require_few_questions(len(self.questions))

    def require_choice(self) -> None:
        """An exercise must not be solved by handing it in untouched."""
        if not self.mark([question.initial for question in self.questions]).faults:
            raise InputError(
                "the answer that a student starts from is right, so there is no exercise"
            )


def require_few_questions(count: int) -> None:
    if not count:
        raise InputError("this graph leaves nothing to ask in such an exercise")
    if count > MAX_QUESTIONS:
        raise InputError(
            f"an exercise asks at most {MAX_QUESTIONS} questions, and this graph would need {count}"
        )


@dataclass(frozen=True, kw_only=True)
class Lesson:
    name: str
    """Links hold it, so it never changes."""
    title: str
    question: str
    builds_on: Mapping[str, str]
    """Earlier lessons by name, each with what this one takes from it."""
    problem: str
    sample: str
    method: str
    play: Callable[[SizedModel], Animation]
    decide: Decide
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
    play_sample: Callable[[SizedModel], Animation] | None = None
    """If the small sample is played with other options than any other model."""
    play_realistic: Callable[[SizedModel], Animation] | None = None
    """Likewise for the realistic one."""
    realistic_flags: tuple[str, ...] = ()
    """What `command` needs besides, for the realistic sample."""


def in_words(model: Model, violations: Iterable[Violation]) -> list[str]:
    def subject(violation: Violation) -> str:
        if isinstance(violation.subject, int):
            return f"Node {model.nodes[violation.subject].label}"
        if any(violation.subject in node.outputs for node in model.graph.nodes):
            return f"Tensor {violation.subject!r}"
        return capitalized(violation.subject)

    return list(dict.fromkeys(f"{subject(each)} {each.problem}." for each in violations))
