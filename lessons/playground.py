"""Runs any lesson's algorithm on a typed graph, and tries out typed rules.

All of it works on what a visitor has typed, so the app calls it in a child process.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphwright.analysis.sized import SizedModel
from graphwright.core.errors import CheckError, GraphwrightError, InputError
from graphwright.core.model import Model
from graphwright.core.samples import sample_path
from graphwright.core.units import capitalized
from graphwright.lessons import checking, rewriting, rule_runs
from graphwright.lessons.catalogue import LESSONS
from graphwright.lessons.lesson import Exercise
from graphwright.lessons.links import DRAW, Sketch
from graphwright.lessons.reading import line_of, read_graph, require_short
from graphwright.lessons.running import both_outputs
from graphwright.passes.rewrite.examples import MismatchError, check_rule
from graphwright.passes.rewrite.optimize import blame
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.selection import gather_rules
from graphwright.passes.rewrite.text_rules import parse_rules
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Verification
from graphwright.views.animation import Animation, Frame, Table

REWRITING = rewriting.LESSON.name
CHECKING = checking.LESSON.name
RULES_OF = {REWRITING: rewriting.RULES, CHECKING: checking.RULES}
"""The passes that take typed rules, each with those of its lesson."""
MAX_RULES = 12

_WRONG_RULE = """\
# The root of a square is the number itself. Or is it?
root_of_square (float[4] x) => (float[4] y)
before { t = Mul(x, x)  y = Sqrt(t) }
after  { y = Identity(x) }
"""
_NORM = """\
distance (float[4] a, float[4] b) => (float[4] y)
{
  gap = Sub(a, b)
  square = Mul(gap, gap)
  size = Sqrt(square)
  y = Tanh(size)
}
"""
_PLAIN = """\
digraph {
  load [bytes=4]  blur [bytes=4, cost=3]  edges [bytes=2, cost=2]
  load -> blur -> sharpen -> mix -> save
  load -> edges -> mask -> mix
}
"""


def sketch_of_lesson(name: str) -> Sketch:
    graph = sample_path(LESSONS[name].sample).read_text(encoding="utf-8")
    return Sketch(graph, name, RULES_OF.get(name, ""))


def examples() -> dict[str, Sketch]:
    tangle = rewriting.LESSON.exercise_graph.lstrip()
    return {
        "A graph in ONNX text": Sketch(_NORM),
        "A plain graph in DOT": Sketch(_PLAIN, "depth"),
        "Rules whose order matters": Sketch(tangle, REWRITING, rewriting.RULES),
        "A rule that is wrong": Sketch(_NORM, REWRITING, _WRONG_RULE),
    }


@dataclass(frozen=True)
class Fault:
    """Something wrong with what was typed."""

    message: str
    line: int | None = None
    counterexample: Table | None = None


@dataclass(frozen=True)
class PlaygroundRun:
    drawing: Frame | None = None
    """The graph alone, if it could be read."""
    animation: Animation | None = None
    exercise: Exercise | None = None
    graph_fault: Fault | None = None
    rule_faults: Sequence[Fault] = ()
    pass_fault: Fault | None = None
    priorities: Mapping[str, str] = field(default_factory=dict)
    """Of the typed rules, and of the built-in ones that fired or were moved."""

    @property
    def faults(self) -> list[Fault]:
        return list(filter(None, (self.graph_fault, *self.rule_faults, self.pass_fault)))


def try_sketch(sketch: Sketch) -> PlaygroundRun:
    """A fault is part of the outcome, so that whatever did work can still be shown."""
    try:
        model = read_graph(sketch.graph)
    except InputError as error:
        return PlaygroundRun(graph_fault=Fault(str(error), line_of(str(error))))
    drawn = PlaygroundRun(Frame.with_types(model))
    try:
        if sketch.chosen_pass == DRAW:
            return drawn
        if sketch.chosen_pass in RULES_OF:
            return _try_rules(sketch, model, drawn)
        lesson = LESSONS[sketch.chosen_pass]
        if sketch.is_exercise:
            return _with_exercise(drawn, lesson.exercise(model))
        return replace(drawn, animation=lesson.play(SizedModel(model)))
    except GraphwrightError as error:
        return replace(drawn, pass_fault=Fault(str(error)))


def _with_exercise(drawn: PlaygroundRun, exercise: Exercise) -> PlaygroundRun:
    exercise.require_choice()
    return replace(drawn, exercise=exercise)


def _try_rules(sketch: Sketch, model: Model, drawn: PlaygroundRun) -> PlaygroundRun:
    try:
        require_short(sketch.rules, "rules")
        own = parse_rules(sketch.rules)
        if len(own) > MAX_RULES:
            raise InputError(f"the playground takes up to {MAX_RULES} rules")
    except InputError as error:
        return replace(drawn, rule_faults=[Fault(str(error), line_of(str(error)))])
    drawn = replace(drawn, rule_faults=list(filter(None, map(_fault_of, own))))
    if sketch.is_exercise:
        exercise = checking.exercise if sketch.chosen_pass == CHECKING else rewriting.exercise
        return _with_exercise(drawn, exercise(model, sketch.rules))
    built_in = rule_runs.built_in(sketch.built_in) if sketch.built_in else []
    rules = rewriting.with_priorities(gather_rules(built_in, own), sketch.priorities)
    if sketch.chosen_pass == CHECKING:
        return replace(
            drawn, animation=checking.play_with(SizedModel(model), rules), rule_faults=()
        )
    done = rule_runs.run(model, rules)
    animation, verification = rule_runs.animation_of(done, rules), compare_models(model, done.model)
    shown = {*(rule.name for rule in own), *done.history.counts, *sketch.priorities}
    played = replace(
        drawn,
        animation=replace(
            animation, outcome=f"{animation.outcome} {capitalized(verification.summary)}."
        ),
        priorities={rule.name: rule.priority.name.lower() for rule in rules if rule.name in shown},
    )
    if verification.status != "different":
        return played
    culprit = blame(done.history, verification).partition("; --skip")[0] or verification.reason
    table = None if drawn.rule_faults else _counterexample(model, done.model, verification)
    fault = Fault(f"Your graph now computes something else: {culprit}.", counterexample=table)
    return replace(played, animation=animation, pass_fault=fault)


def _fault_of(rule: Rule) -> Fault | None:
    try:
        check_rule(rule)
    except MismatchError as error:
        sides = rule.example.model("before"), rule.example.model("after")
        table = _counterexample(*sides, error.verification)
        reason = "here is a counterexample" if table else error.verification.reason
        return Fault(f"The rule {rule.name} is wrong: {reason}.", counterexample=table)
    except CheckError as error:
        return Fault(str(error))
    return None


def _counterexample(before: Model, after: Model, verification: Verification) -> Table | None:
    """The verifier's inputs, and what each graph makes of them."""
    if verification.counterexample is None:
        return None
    differing = [output.name for output in verification.outputs if output.status == "different"]
    return both_outputs(before, after, verification.counterexample.feed, differing)
