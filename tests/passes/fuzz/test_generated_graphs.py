"""A short run of the search. `benchmarks/soundness.py` is the long one."""

import pytest

from graphwright.passes.rewrite.proposal import Replace, op
from graphwright.passes.rewrite.rule import rule
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz import trial
from graphwright.tests.passes.fuzz.search import search_until


def test_generated_graphs_keep_their_meaning():
    tally = search_until(500, first_seed=0)
    assert not tally.findings
    assert len(tally.rules) > 0.7 * len(BUILT_IN)
    assert tally.unstable_runs < 10


@pytest.mark.parametrize(
    ("wrong", "finding"),
    [
        (lambda x: op.Relu(x), "wrong"),
        (lambda x: op.Neg(op.Neg(op.Abs(x))), "loop"),
        (lambda x: op.Unsqueeze(x, axes=[0]), "rule fault"),
        (lambda x: op.Reshape(op.Sqrt(op.Mul(x, x)), shape=[2]), "fails to run"),
    ],
)
def test_the_trial_catches_a_bad_rule(monkeypatch, wrong, finding):
    @rule(root="Abs", example=BUILT_IN[0].example)
    def bad(node, graph):
        """It is wrong on purpose."""
        return Replace(node, by=wrong(node.inputs[0]))

    monkeypatch.setattr(trial, "_DEFAULT", [bad])
    with pytest.raises(trial.Finding, match=finding):
        trial.require_sound(model_from("g (float[N] x) => (y) { y = Abs(x) }"))
