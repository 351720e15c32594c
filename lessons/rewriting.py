"""Rewriting: rules with priorities, run to a fixed point, within a boundary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations

from graphwright.analysis.sized import SizedModel
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import Answers, Choice, Exercise, Lesson, Marking
from graphwright.lessons.listing import nodes_around, spelt
from graphwright.lessons.prediction import Decision
from graphwright.lessons.rule_runs import (
    NOTHING_MORE,
    animation_of,
    built_in,
    has_just_ended,
    is_change,
    loop_faults,
    rules_table,
    run,
    run_at_sizes,
)
from graphwright.passes.rewrite.rule import Priority, Rule
from graphwright.passes.rewrite.text_rules import PRIORITIES, parse_rules, priority_named
from graphwright.runtime.compare.models import compare_models
from graphwright.views.animation import Animation, Frame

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


def play(sized: SizedModel) -> Animation:
    rules = built_in()
    return animation_of(run_at_sizes(sized, rules), rules)


def play_sample(sized: SizedModel) -> Animation:
    rules = parse_rules(RULES)
    return animation_of(run(sized.model, rules, boundary=[_BOUNDARY]), rules, [_BOUNDARY])


def _named(step: Step) -> str:
    return f"{step.action}: {str(step.state['summary']).removesuffix('.')}"


def decide(animation: Animation, done: int) -> Decision | None:
    step, question = animation.steps[done], "Which rule changes the graph next?"
    fired = [_named(each) for each in animation.steps if is_change(each) and each.state["summary"]]
    # The rules that fire at about the same time are the hardest to rule out.
    near = sorted(enumerate(fired), key=lambda pair: abs(pair[0] - done))
    if has_just_ended(animation, done):
        rivals = {rule: "It has no match left that is allowed." for _, rule in near}
        return Decision(question, NOTHING_MORE, rivals)
    if not is_change(step) or not step.state["removed"]:
        return None
    why = "It has no allowed match now, or must wait for an earlier priority or an earlier node."
    return Decision(question, _named(step), {NOTHING_MORE: ""} | {rule: why for _, rule in near})


def with_a_rule_and_its_inverse() -> Marking:
    rules = parse_rules(RULES + _DISTRIBUTE)
    done = run(load("sample:negations"), rules, boundary=[_BOUNDARY])
    return Marking(loop_faults(done), animation_of(done, rules, [_BOUNDARY]).frames[-1])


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
    return Exercise(
        "Give each rule a different priority, so that the graph ends with "
        f"{counted(goal, 'node')}. "
        f"From first to last, the priorities are {', '.join(PRIORITIES)}. "
        f"The graph starts as: {'; '.join(spelt(model, n) for n in nodes_around(model, ()))}.",
        replace(Frame.with_types(model), table=rules_table(rules)),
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
    faults = loop_faults(done)
    if len(set(answers)) < len(answers):
        faults.append("Two rules share a priority, so the order of the nodes decides between them.")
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
    builds_on={"folding": "what a rule does", "subexpressions": "how one change allows the next"},
    problem="""
Folding and merging are both **rules**: each replaces a few nodes by others that compute the same.
An **engine** applies many rules to one graph. Here are three more:

| Rule | Looks for | Puts there | Priority |
|---|---|---|---|
| cancel | −(−x) | x | front |
| subtract | a + (−b) | a − b | high |
| factor | a·b + a·c | a·(b + c) | middle |

One rewrite can uncover another, or spoil it. So **priorities** say which rule goes first: front,
then high, then middle. The engine goes on to a **fixed point**, where no rule applies.

Suppose too that another program will later put its own values into the tensor `b`. That makes `b`
a **boundary**: what depends on it now must still depend on it afterwards. How small can this graph
get?
""",
    sample="negations",
    method="""
A rule may fire only while no rule of an earlier priority can. After each change, the engine looks
at the neighbouring nodes again, since they may now match a rule. A rewrite that would bypass the
boundary is refused.
""",
    play=play,
    play_sample=play_sample,
    decide=decide,
    credit="""
From **Alibaba MNN**, whose model converter runs rules of five priorities to a fixed point, and
undoes a rewrite that crosses a boundary.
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
These are Graphwright's own rules, on a small language model as an exporter writes it. Watch the
priorities: cleaning up goes first, so that the later rules can recognise their patterns.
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
