"""A rule's example is its test."""

from graphwright.core.errors import CheckError
from graphwright.core.model import Model
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten, rewrite
from graphwright.passes.rewrite.selection import RuleSource, gather_rules
from graphwright.passes.rewrite.structure import have_same_structure
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Verification


class MismatchError(CheckError):
    """A rule changes the values of its example."""

    verification: Verification


def check_rule(rule: RuleSource) -> None:
    """Raise CheckError unless the rule turns its example into its `after`, with the same values.

    `rule` may also be a file, all of whose rules are checked. The values of an approximate rule
    are not compared. When values differ, the error's `verification` has the counterexample.
    """
    for each in gather_rules((), [rule]):
        _require_same_values(each, each.example.model("after"))
        made = _require_turns_into_after(each)
        # Equal structure says nothing of what is inside bodies and functions.
        if len(made.graphs) > 1:
            _require_same_values(each, made)


def run_on_example(rule: Rule) -> Rewritten:
    return rewrite(
        rule.example.model("before"), [rule], RewriteSettings(target=rule.example.target)
    )


def compare_with_example(rule: Rule, after: Model) -> Verification:
    before = rule.example.model("before")
    return compare_models(before, after, exact=rule.accuracy == "exact", in_process=True)


def _require_same_values(rule: Rule, after: Model) -> None:
    if rule.accuracy == "approximate":
        return
    verification = compare_with_example(rule, after)
    if verification.status == "not verified":
        raise CheckError(f"the example of {rule.name} cannot be run: {verification.reason}")
    if not verification.equal:
        inputs = "".join(f"; {n} = {value}" for n, value in verification.shown_inputs().items())
        error = MismatchError(f"the rule {rule.name} changes values: {verification.reason}{inputs}")
        error.verification = verification
        raise error


def _require_turns_into_after(rule: Rule) -> Model:
    done = run_on_example(rule)
    if rule.name not in done.history.counts:
        why = done.near_misses[0].reason if done.near_misses else "it found no match"
        raise CheckError(f"the rule {rule.name} does not fire on its example: {why}")
    if done.loops:
        raise CheckError(done.loops[0].describe())
    after = rule.example.model("after")
    if not have_same_structure(done.model, after):
        raise CheckError(
            f"the rule {rule.name} makes {_spelt(done.model)} of its example, "
            f"and not {_spelt(after)}"
        )
    return done.model


def _spelt(model: Model) -> str:
    nodes = (
        f"{', '.join(node.outputs)} = {node.op}({', '.join(node.inputs)})"
        for node in model.graph.nodes
    )
    return "{" + "  ".join(nodes) + "}"
