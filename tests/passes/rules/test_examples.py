"""Each rule's example is its test."""

import pytest

from graphwright.core.io.encode import encode
from graphwright.passes.rewrite.examples import check_rule, run_on_example
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.passes.rewriting import assert_valid

every_rule = pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)


@every_rule
def test_turns_before_into_after(rule):
    check_rule(rule)
    done = run_on_example(rule)
    assert set(done.history.counts) == {rule.name}
    assert_valid(done.model)


@every_rule
def test_each_step_records_what_it_takes_to_undo_it(rule):
    done = run_on_example(rule)
    history = done.history
    assert encode(history.model_at(len(history))) == encode(done.model)
    for number, step in enumerate(history.steps):
        before, after = history.model_at(number), history.model_at(number + 1)
        undone = dict(after.nodes)
        for node in step.added:
            assert undone.pop(node.id) == node
        undone.update((node.id, before.nodes[node.id]) for node in step.rewired)
        undone.update((node.id, node) for node in step.removed)
        assert undone == dict(before.nodes)
    assert encode(history.original) == encode(rule.example.model("before"))


@every_rule
def test_explains_itself(rule):
    assert rule.summary.endswith(".")
    assert len(rule.summary) > 20


def test_names_are_distinct():
    names = [rule.name for rule in BUILT_IN]
    assert len(set(names)) == len(names)
    assert not set(names) & {rule.set for rule in BUILT_IN}
