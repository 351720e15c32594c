"""Runs any lesson's algorithm on a typed graph, and tries out typed rules.

All of it works on what a visitor has typed, so the app calls it in a child process.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from graphwright.core.errors import CheckError, GraphwrightError, InputError
from graphwright.core.model import Model
from graphwright.core.samples import sample_path
from graphwright.lessons import rewriting
from graphwright.lessons.catalogue import LESSONS
from graphwright.lessons.lesson import Exercise
from graphwright.lessons.links import DRAW, Sketch
from graphwright.lessons.reading import line_of, read_graph, require_short
from graphwright.passes.rewrite.examples import MismatchError, check_rule
from graphwright.passes.rewrite.optimize import blame
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.selection import gather_rules, select_rules
from graphwright.passes.rewrite.text_rules import parse_rules
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.session import RunError, Session
from graphwright.views.animation import Animation, Frame, Table

REWRITING = rewriting.LESSON.name
MAX_RULES = 12
_SHOWN_VALUES = 8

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
    return Sketch(graph, name, rewriting.RULES if name == REWRITING else "")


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
        if sketch.chosen_pass == REWRITING:
            return _try_rules(sketch, model, drawn)
        lesson = LESSONS[sketch.chosen_pass]
        if sketch.is_exercise:
            return replace(drawn, exercise=lesson.exercise(model))
        return replace(drawn, animation=lesson.play(model))
    except GraphwrightError as error:
        return replace(drawn, pass_fault=Fault(str(error)))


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
        return replace(drawn, exercise=rewriting.exercise(model, sketch.rules))
    built_in = select_rules(BUILT_IN, sketch.built_in, (), ()) if sketch.built_in else []
    rules = rewriting.with_priorities(gather_rules(built_in, own), sketch.priorities)
    done = rewriting.run(model, rules)
    animation, verification = rewriting.animation_of(done, rules), compare_models(model, done.model)
    shown = {*(rule.name for rule in own), *done.history.counts, *sketch.priorities}
    played = replace(
        drawn,
        animation=replace(
            animation, outcome=f"{animation.outcome} {verification.summary.capitalize()}."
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
    feed = verification.counterexample.feed
    rows = [(name, _shown(value)) for name, value in feed.items()]
    differing = [output.name for output in verification.outputs if output.status == "different"]
    for side, model in (("before", before), ("after", after)):
        try:
            with Session(model) as session:
                outputs = session.run(feed)
        except RunError as error:
            rows.append((side, f"fails: {error}"))
        else:
            rows += [(f"{name} {side}", _shown(outputs[name])) for name in differing or outputs]
    return Table(("Tensor", "Values"), rows)


def _shown(value: object) -> str:
    return np.array2string(np.asarray(value), precision=4, threshold=_SHOWN_VALUES, separator=", ")
