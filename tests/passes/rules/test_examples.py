"""Each rule's example is its test."""

import pytest

from graphwright.core.io.encode import encode
from graphwright.passes.rewrite.run import Settings, rewrite
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.passes.rewriting import assert_equivalent, assert_valid, structure

every_rule = pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)


@every_rule
def test_turns_before_into_after(rule):
    before = rule.example.model("before")
    done = rewrite(before, [rule], Settings(target=rule.example.target))
    assert set(done.history.counts) == {rule.name}, done.near_misses
    assert structure(done.model) == structure(rule.example.model("after"))
    assert_valid(done.model)
    if rule.accuracy != "approximate":
        assert_equivalent(before, done.model, exact=rule.accuracy == "exact")
    assert encode(done.history.model_at(0)) == encode(before)


@every_rule
def test_explains_itself(rule):
    assert rule.summary.endswith(".")
    assert len(rule.summary) > 20


def test_names_are_distinct():
    names = [rule.name for rule in BUILT_IN]
    assert len(set(names)) == len(names)
    assert not set(names) & {rule.set for rule in BUILT_IN}
