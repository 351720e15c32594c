"""Rewriting: rules with priorities, run to a fixed point, within a boundary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations

from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking
from graphwright.passes.rewrite.rule import Priority, Rule
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten, rewrite
from graphwright.passes.rewrite.text_rules import PRIORITIES, parse_rules, priority_named
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.runtime.compare.models import compare_models
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.rewrite import facts_of_steps, step_marks

MAX_STEPS = 300
_MOST_REFUSALS = 8
_BOUNDARY = "b"

RULES = """\
# Two negations cancel.
# priority: front
cancel (float[4] x) => (float[4] y)
before { t = Neg(x)  y = Neg(t) }
after  { y = Identity(x) }

# Adding a negation is subtracting.
subtract (float[4] a, float[4] b) => (float[4] y)
before { t = Neg(b)  y = Add(a, t) }
after  { y = Sub(a, b) }

# A common factor is multiplied once.
# priority: middle
factor (float[4] a, float[4] b, float[4] c) => (float[4] y)
before { s = Mul(a, b)  t = Mul(a, c)  y = Add(s, t) }
after  { t = Add(b, c)  y = Mul(a, t) }
"""
_DISTRIBUTE = """
# priority: front
distribute (float[4] a, float[4] b, float[4] c) => (float[4] y)
before { t = Add(b, c)  y = Mul(a, t) }
after  { s = Mul(a, b)  t = Mul(a, c)  y = Add(s, t) }
"""


def with_priorities(rules: Sequence[Rule], levels: Mapping[str, str]) -> list[Rule]:
    return [
        replace(rule, priority=priority_named(levels[rule.name])) if rule.name in levels else rule
        for rule in rules
    ]


def run(model: Model, rules: Sequence[Rule], boundary: Sequence[str] = ()) -> Rewritten:
    model.require_onnx("rewrite")
    return rewrite(model, rules, RewriteSettings(boundary=boundary, stop_after=MAX_STEPS))


def play(model: Model) -> Animation:
    rules = [rule for rule in BUILT_IN if rule.is_default]
    return animation_of(run(model, rules), rules)


def play_sample(model: Model) -> Animation:
    rules = parse_rules(RULES)
    return animation_of(run(model, rules, [_BOUNDARY]), rules, [_BOUNDARY])


def animation_of(done: Rewritten, rules: Sequence[Rule], boundary: Sequence[str] = ()) -> Animation:
    """The changes, then some of the matches that were refused, then why the engine stopped."""
    history = done.history
    facts = facts_of_steps(history.original, done.model)
    fences = [Mark("Boundary", palette.VIOLET, tensors=boundary)] if boundary else []
    levels = {rule.name: rule.priority.name.lower() for rule in rules}
    rows = [
        (number, step.rule, levels.get(step.rule, "–"), history.node_counts[number])
        for number, step in enumerate(history.steps, start=1)
    ]
    rows.insert(0, (0, "–", "–", history.node_counts[0]))

    def frame(number: int, model: Model, marks: Sequence[Mark], nodes: Sequence[int]) -> Frame:
        table = Table.log(("Step", "Rule", "Priority", "Nodes"), rows[: number + 1])
        return Frame(model, facts, Overlay(marks=[*marks, *fences]), table, nodes)

    steps, frames = list(history.played), [frame(0, history.original, [], [])]
    for number, change in enumerate(history.steps, start=1):
        after = history.model_at(number)
        frames.append(frame(number, after, *step_marks(change, after)))
    final = frames[-1].model
    for miss in done.near_misses[:_MOST_REFUSALS]:
        nodes = () if miss.node is None else (miss.node,)
        sentence = f"{miss.rule} matches at {miss.label}, but {miss.reason}."
        steps.append(Step("refused", sentence, nodes))
        frames.append(frame(len(history), final, [Mark("Refused", palette.RED, nodes)], nodes))
    steps.append(_ending(done))
    frames.append(frame(len(history), final, [], []))
    change_in_size = f"From {counted(history.node_counts[0], 'node')} to {final.node_count}"
    return Animation(steps, frames, f"{change_in_size} in {counted(len(history), 'rewrite')}.")


def _ending(done: Rewritten) -> Step:
    if done.loops:
        return Step("stopped", f"There is no fixed point: {done.loops[0].describe()}.")
    if not done.is_complete:
        return Step("stopped", f"The rules are stopped after {MAX_STEPS} steps.")
    return Step("fixed point", "A whole round changes nothing, so another would not either.")


def with_a_rule_and_its_inverse() -> Marking:
    rules = parse_rules(RULES + _DISTRIBUTE)
    done = run(load("sample:negations"), rules, [_BOUNDARY])
    faults = [f"{loop.describe().capitalize()}." for loop in done.loops]
    return Marking(faults, animation_of(done, rules, [_BOUNDARY]).frames[-1])


def exercise(model: Model, rule_text: str = RULES) -> Exercise:
    """It starts from the worst order of the rules, and asks for the best."""
    rules = parse_rules(rule_text)
    if not 2 <= len(rules) <= len(Priority):
        raise InputError(f"an exercise in priorities needs 2 to {len(Priority)} rules of your own")
    names = [rule.name for rule in rules]
    runs = {
        order: run(model, with_priorities(rules, dict(zip(names, order, strict=True))))
        for order in permutations(list(PRIORITIES)[: len(rules)])
    }
    counts = {order: done.model.node_count for order, done in runs.items()}
    worst, goal = max(counts, key=counts.__getitem__), min(counts.values())
    if counts[worst] == goal:
        raise InputError("every order of these rules leaves as many nodes, so there is no exercise")
    rows = [(r.name, *("; ".join(r.example.lines(s)) for s in ("before", "after"))) for r in rules]
    return Exercise(
        f"Set the rules' priorities so that the graph ends with {counted(goal, 'node')}.",
        replace(Frame.with_types(model), table=Table(("Rule", "Looks for", "Puts there"), rows)),
        [
            Choice(name, list(PRIORITIES), PRIORITIES[level].value)
            for name, level in zip(names, worst, strict=True)
        ],
        partial(_mark, model, rule_text, goal),
    )


def _mark(model: Model, rule_text: str, goal: int, answers: Answers) -> Marking:
    rules = parse_rules(rule_text)
    rules = with_priorities(rules, {r.name: a for r, a in zip(rules, answers, strict=True)})
    done = run(model, rules)
    fired = ", then ".join(step.rule for step in done.history.steps) or "no rule"
    faults = [f"{loop.describe().capitalize()}." for loop in done.loops]
    if done.model.node_count > goal:
        left = counted(done.model.node_count, "node")
        faults.append(f"The engine applies {fired}. That leaves {left}, and no rule matches them.")
    verification = compare_models(model, done.model)
    if verification.status == "different":
        faults.append(f"The result is {verification.summary}.")
    praise = f"The engine applies {fired}. The result is {verification.summary}."
    return Marking(faults, animation_of(done, rules).frames[-1], praise)


LESSON = Lesson(
    name="rewriting",
    title="Rewriting",
    question="In what order do rules fire, and when do they stop?",
    problem="""
A **rule** replaces a few nodes by others that compute the same. Here are three:

| Rule | Looks for | Puts there | Priority |
|---|---|---|---|
| cancel | −(−x) | x | front |
| subtract | a + (−b) | a − b | high |
| factor | a·b + a·c | a·(b + c) | middle |

One rewrite can uncover another, or spoil it. So the engine needs **priorities** to say which rule
goes first, and must go on to a **fixed point**, where no rule applies.

Suppose too that another part of the program supplies the tensor `b`. It is a **boundary**: what
depends on `b` now must still depend on it afterwards. How small can this graph get?
""",
    sample="negations",
    method="""
A priority runs only while all earlier ones have nothing to do. After each change its neighbours
are looked at again, which is how `subtract` gets a match that was not there at the start. A rewrite
that would bypass the boundary is rolled back.
""",
    play=play,
    play_sample=play_sample,
    credit="""
From **Alibaba MNN**, whose converter runs templates of five priorities to a fixed point in
`TemplateMerge`, and undoes those that cross a boundary.
""",
    temptation="""
**Add every rule that is true.** If a·b + a·c is a·(b + c), the reverse holds too, so add
`distribute`.

Every step is still right, but now there is no fixed point: each rule makes the other's pattern.
Rules must not only be true, they must all lead the same way. This engine notices when it meets a
pattern again, and stops; a plain loop would run for ever.
""",
    give_in=with_a_rule_and_its_inverse,
    realistic_sample="transformer",
    in_practice="""
The built-in rules, on a transformer as an exporter writes it. Watch the priorities: cleaning up
goes first, so that the later rules find their patterns uncluttered.
""",
    command=("optimize", "-o", "optimized.onnx"),
    exercise=exercise,
    exercise_graph="""
tangle (float[4] a, float[4] b, float[4] c) => (float[4] y) {
  [s] s = Mul(a, b)
  [t] t = Mul(a, c)
  [m] m = Neg(t)
  [n] n = Neg(m)
  [y] y = Add(s, n)
}
""",
)
