"""A short run of the search. `benchmarks/soundness.py` is the long one."""

import numpy as np
import pytest

from graphwright.core.io.encode import encode
from graphwright.passes.rewrite.proposal import Replace, op
from graphwright.passes.rewrite.rule import rule
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz import trial
from graphwright.tests.passes.fuzz.graphs import declare_outputs
from graphwright.tests.passes.fuzz.original import Finding, Original
from graphwright.tests.passes.fuzz.search import search


def test_generated_graphs_keep_their_meaning():
    tally = search(500, seed=0)
    assert not tally.findings
    assert len(tally.rules) > 0.7 * len(BUILT_IN)
    assert tally.left_out.total() < 0.2 * tally.tried
    assert tally.runs["compared"] > 0.98 * tally.runs.total()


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
    with pytest.raises(Finding, match=finding):
        trial.require_sound(model_from("g (float[N] x) => (y) { y = Abs(x) }"))


def _mismatch(inputs, before, after):
    """Between two bodies, where the second may round in another order."""
    constants = (
        "float zero = {0}, float half = {0.5}, float mid = {127.5}, float top = {255}, "
        "float mean = {47.6}, float gain = {1e4}, float shift = {476000}, int64[3] order = {1,0,2}"
    )
    protos = [
        encode(model_from(f"g ({inputs}) => (y) <{constants}> {{ {body} }}"))
        for body in (before, after)
    ]
    assert all(map(declare_outputs, protos))
    original = Original(protos[0], protos[0], np.random.default_rng(0))
    original.add_delicate_runs()
    return original.mismatch(protos[1], rounds=True, may_refuse_empty=False)


_PIXELS = "a = Mul(x, half)  b = Add(a, half)  c = Mul(b, top)"
_REGROUPED = "a = Mul(x, mid)  c = Add(a, mid)"


@pytest.mark.parametrize(
    ("inputs", "before", "after", "feed"),
    [
        ("float[N] x, float[N] z", "y = Shape(z)", "y = Shape(x)", "unequal"),
        (
            "float[N,M,16] x",
            f"{_PIXELS}  t = Transpose(c)  y = Floor(t)",
            f"{_REGROUPED}  t = Transpose(c)  y = Floor(t)",
            "on a grid",
        ),
        (
            "float[N,M] x",
            "a = Sub(x, mean)  y = Mul(a, gain)",
            "a = Mul(x, gain)  y = Sub(a, shift)",
            "near a constant",
        ),
        (
            "float[N,M] x, bool[M] keep",
            "y = Where(keep, x, zero)",
            "ones = Cast<to=1>(keep)  y = Mul(x, ones)",
            "became nan",
        ),
        ("float[N] x", "a = Add(x, zero)  y = Reciprocal(a)", "y = Reciprocal(x)", "-inf"),
        (
            "float[N,4,M] x",
            "s = Shape(x)  t = Gather(s, order)  z = Reshape(x, t)  y = Shape(z)",
            "s = Shape(x)  y = Gather(s, order)",
            "empty",
        ),
    ],
)
def test_each_kind_of_input_shows_its_fault(inputs, before, after, feed):
    assert feed in _mismatch(inputs, before, after)


def test_rounding_that_reaches_no_step_is_no_finding():
    assert not _mismatch("float[N,M] x", f"{_PIXELS}  y = Tanh(c)", f"{_REGROUPED}  y = Tanh(c)")


def test_a_step_forbids_only_the_rounding_that_it_passes_on():
    scaled = "r = Add(x, mean)  n = Sub(r, mean)  c = Mul(n, gain)"
    step = "above = Greater(c, top)  y = Where(above, top, c)"
    assert not _mismatch("float[N,M] x", f"{scaled}  {step}", f"c = Mul(x, gain)  {step}")
