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
    assert encode(done.history.model_at(0)) == encode(rule.example.model("before"))


@every_rule
def test_explains_itself(rule):
    assert rule.summary.endswith(".")
    assert len(rule.summary) > 20


def test_names_are_distinct():
    names = [rule.name for rule in BUILT_IN]
    assert len(set(names)) == len(names)
    assert not set(names) & {rule.set for rule in BUILT_IN}
