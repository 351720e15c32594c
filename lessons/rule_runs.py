"""Runs of the rewrite engine as animations, for the lessons that are made of rules."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from graphwright.analysis.sized import SizedModel
from graphwright.core.history import History
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import capitalized, counted
from graphwright.lessons.listing import listing, nodes_around, spelt
from graphwright.lessons.prediction import Decision
from graphwright.passes.rewrite.rule import CUSTOM_SET, Rule
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten, rewrite
from graphwright.passes.rewrite.selection import select_rules
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame, Frames, Table
from graphwright.views.canvas.labels import Facts
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.rewrite import facts_of_steps, step_marks

MAX_STEPS = 300
"""For typed rules, which may never come to an end."""
NOTHING_MORE = "Nothing more changes"
_MOST_REFUSALS = 8


def built_in(names: Sequence[str] = ()) -> list[Rule]:
    """The named rules, or else those that run by default."""
    return select_rules(BUILT_IN, names, (), ())


def run(model: Model, rules: Sequence[Rule], **settings: Any) -> Rewritten:
    model.require_onnx("rewrite")
    limit = MAX_STEPS if any(rule.set == CUSTOM_SET for rule in rules) else None
    return rewrite(model, rules, RewriteSettings(stop_after=limit, **settings))


def run_at_sizes(sized: SizedModel, rules: Sequence[Rule]) -> Rewritten:
    """As with `optimize --dim`, the first step fixes the axes that were given a size."""
    sized.model.require_onnx("rewrite")
    return run(sized.model, rules, symbols=given_sizes(sized.model, sized.dims, None).symbols)


def loop_faults(done: Rewritten) -> list[str]:
    return [f"{capitalized(loop.describe())}." for loop in done.loops]


def rules_table(rules: Sequence[Rule]) -> Table:
    rows = [(r.name, *("; ".join(r.example.lines(s)) for s in ("before", "after"))) for r in rules]
    return Table(("Rule", "Looks for", "Puts there"), rows)


def animation_of(done: Rewritten, rules: Sequence[Rule], boundary: Sequence[str] = ()) -> Animation:
    """The changes, then some of the matches that were refused, then why the engine stopped."""
    levels = {rule.name: rule.priority.name.lower() for rule in rules}
    counts = done.history.node_counts
    rows: list[Sequence[object]] = [(0, "–", "–", counts[0])]
    for number, step in enumerate(done.history.steps, start=1):
        rows.append((number, step.rule, levels.get(step.rule, "–"), counts[number]))
    return _animation(
        done, rules, facts_of_steps(done.history.original, done.model), rows, boundary
    )


def as_program(done: Rewritten, taught: Collection[str], caveat: str) -> Animation:
    """The same with the program's text beside the graph, in place of rules and priorities.

    It has the `caveat` if none of the `taught` rules fired.
    """
    has_fired = any(rule in done.history.counts for rule in taught)
    return replace(_animation(done, BUILT_IN, {}, None, ()), caveat="" if has_fired else caveat)


def _animation(
    done: Rewritten,
    rules: Sequence[Rule],
    facts: Facts,
    rows: Sequence[Sequence[object]] | None,
    boundary: Sequence[str],
) -> Animation:
    history, steps = done.history, list[Step]()
    summaries = {rule.name: rule.summary for rule in rules}
    for step, change in zip(history.played, history.steps, strict=True):
        summary = summaries.get(change.rule, "")
        state = {"removed": tuple(node.id for node in change.removed), "summary": summary}
        steps.append(replace(step, sentence=f"{step.sentence} {summary}".strip(), state=state))
    for miss in done.near_misses[:_MOST_REFUSALS]:
        sentence = f"The rule {miss.rule} matches at {miss.label}, but {miss.reason}."
        steps.append(Step("refused", sentence, () if miss.node is None else (miss.node,)))
    steps.append(_ending(done))
    frames = Frames(len(steps) + 1, _Replay(history, done.model, steps, facts, rows, boundary).at)
    sizes = f"From {counted(history.node_counts[0], 'node')} to {done.model.node_count}"
    return Animation(steps, frames, f"{sizes} in {counted(len(history), 'rewrite')}.")


@dataclass(frozen=True)
class _Replay:
    history: History
    final: Model
    steps: Sequence[Step]
    facts: Facts
    rows: Sequence[Sequence[object]] | None
    boundary: Sequence[str]

    def at(self, done: int) -> Frame:
        changes = len(self.history)
        model = self.final if done >= changes else self.history.model_at(done)
        marks: list[Mark] = []
        nodes: Sequence[NodeId] = ()
        if 0 < done <= changes:
            marks, nodes = step_marks(self.history.steps[done - 1], model)
        elif done and (nodes := self.steps[done - 1].nodes):
            marks = [Mark("Refused", palette.RED, nodes)]
        if self.boundary:
            marks.append(Mark("Boundary", palette.VIOLET, tensors=self.boundary))
        if self.rows is None:
            table = listing(model, nodes_around(model, nodes))
        else:
            table = Table.log(("Step", "Rule", "Priority", "Nodes"), self.rows[: done + 1])
        return Frame(model, self.facts, Overlay(marks=marks), table, nodes)


def _ending(done: Rewritten) -> Step:
    if done.loops:
        return Step("stopped", f"There is no fixed point: {done.loops[0].describe()}.")
    if not done.is_complete:
        return Step("stopped", f"The rules are stopped after {MAX_STEPS} steps.")
    return Step("fixed point", "No rule can change the graph any more, so the engine stops.")


def is_change(step: Step) -> bool:
    return "removed" in step.state


def has_just_ended(animation: Animation, done: int) -> bool:
    """Whether the last change is behind us, and no step has said so yet."""
    steps = animation.steps
    has_fixed_point = steps[-1].action == "fixed point"
    return has_fixed_point and not is_change(steps[done]) and all(map(is_change, steps[:done]))


Objections = Callable[[Model, Node], Mapping[str, str]]
"""For each verb that cannot be done to a node, why not."""


def next_node(
    animation: Animation, done: int, verbs: Mapping[str, str], objections: Objections
) -> Decision | None:
    """Which node goes next, and how. `verbs` says in words what each rule does to a node."""
    step, model = animation.steps[done], animation.frames[done].model
    removed = cast(Sequence[NodeId], step.state.get("removed", ()))
    if has_just_ended(animation, done):
        taken = NOTHING_MORE
    elif step.action in verbs and removed:
        taken = f"{verbs[step.action]}: {spelt(model, model.nodes[removed[0]])}"
    else:
        return None
    near = nodes_around(model, removed[:1])
    place = next((index for index, node in enumerate(near) if node.id in removed[:1]), len(near))
    rivals = {} if taken == NOTHING_MORE else {NOTHING_MORE: ""}
    for _, node in sorted(enumerate(near), key=lambda pair: abs(pair[0] - place)):
        if node.id not in removed[1:]:
            found = objections(model, node)
            rivals |= {f"{verb}: {spelt(model, node)}": why for verb, why in found.items()}
    question = "The engine takes the nodes from first to last. What does it do next?"
    return Decision(question, taken, rivals, [node.id for node in near])


def first_missed(done: Rewritten, kept: Sequence[Node]) -> list[str]:
    """Of the nodes that an answer keeps, the first that the engine removes. More would tell all."""
    wanted = {node.id for node in kept}
    for step in done.history.steps:
        for node in step.removed:
            if node.id in wanted:
                return [f"Node {node.label} need not stay. The optimizer finds: {step.why}"]
    return []
