"""The checker alone: right steps pass, and wrong ones of every kind are found."""

from dataclasses import replace

import numpy as np
import pytest

from graphwright.core.history import Edit, History, Stored
from graphwright.core.io.load import load
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.examples import run_on_example
from graphwright.passes.rewrite.proposal import Replace, op, rebuilt
from graphwright.passes.rewrite.rule import rule
from graphwright.passes.rewrite.run import RewriteSettings, rewrite
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.passes.validation import check
from graphwright.passes.validation.check import StepChecker
from graphwright.tests.models import model_from

DEFAULT = [each for each in BUILT_IN if each.is_default]


def checks_of(done):
    return StepChecker(in_process=True).check(done.history, done.facts)


def statuses(done):
    return [each.status for each in checks_of(done)]


def rewritten(model, by):
    """One step, in which `by(node)` takes the place of the node that makes `y`."""

    @rule(root="*", example=BUILT_IN[0].example)
    def trial(node, graph):
        """It may well be wrong."""
        return Replace(node, by=by(node)) if node.output == "y" else None

    model = model_from(model) if isinstance(model, str) else model
    done = rewrite(model, [trial], RewriteSettings(stop_after=1))
    assert done.history.counts == {"trial": 1}
    return done


def with_weights(graph, **weights):
    placeholders = ", ".join(f"float {name} = {{0}}" for name in weights)
    model = model_from(graph.replace("{", f"<{placeholders}> {{", 1))
    tensors = {name: Tensor.of(np.float32(values)) for name, values in weights.items()}
    return model.with_graph(replace(model.graph, initializers=tensors))


@pytest.fixture
def regions_run(monkeypatch):
    regions, compare = [], check.compare_sides
    monkeypatch.setattr(check, "compare_sides", lambda r: regions.append(r) or compare(r))
    return regions


@pytest.mark.parametrize(
    "each", [each for each in BUILT_IN if each.accuracy != "approximate"], ids=lambda r: r.name
)
def test_the_example_of_every_rule_is_checked_alone(each):
    assert set(statuses(run_on_example(each))) == {"checked"}


@pytest.mark.parametrize("sample", ["control_flow", "residual_cnn", "transformer"])
def test_every_step_of_a_sample_is_checked_alone(sample):
    done = rewrite(load(f"sample:{sample}"), DEFAULT, RewriteSettings(opset=23))
    assert set(statuses(done)) == {"checked"}


def first(node):
    return node.inputs[0]


WRONG = {
    "on negative values": ("(float[N] x) => (y) { y = Abs(x) }", first),
    "on large values": (
        "(float[2] x) => (y) <float a = {0}, float b = {600}> { y = Clip(x, a, b) }",
        lambda node: op.Relu("x"),
    ),
    "on tiny values": ("(float[N] x) => (y) <float e = {1e-6}> { y = Add(x, e) }", first),
    "at its own constant": (
        "(float[N] x) => (y) <float c = {0.37}> { y = Greater(x, c) }",
        lambda node: op.GreaterOrEqual(*node.inputs),
    ),
    "where NaN goes": (
        "(float[N] x) => (y) { s = Sqrt(x)  y = Mul(s, s) }",
        lambda node: op.Abs("x"),
    ),
    "on negative integers": (
        "(int64[N] x) => (y) <int64 c = {3}> { y = Mod(x, c) }",
        lambda node: rebuilt(node, *node.inputs, fmod=1),
    ),
    "about axes": ("(float[A,B] x) => (y) { y = Transpose(x) }", first),
    "about sizes of one name": (
        "(float[N] x, float[N] z) => (y) { y = Shape(x) }",
        lambda node: op.Shape("z"),
    ),
    "on a long axis": (
        "(float[N] x) => (y) <int64[1] a = {0}, int64[1] b = {512}> { y = Slice(x, a, b) }",
        first,
    ),
    "in folding": (
        "() => (y) <float[2] a = {1, 2}> { y = Exp(a) }",
        lambda node: np.float32([2.7183, 7.4]),
    ),
    "about a duplicate": (
        "(float[N] a, float[N] b) => (y, z) { z = Sub(b, a)  y = Sub(a, b) }",
        lambda node: "z",
    ),
    "about the range upstream": ("(float[N] x) => (y) { t = Tanh(x)  y = Relu(t) }", first),
    "behind a layer": (
        "(float[N,4] x, float[4,4] w) => (y) { t = MatMul(x, w)  y = Relu(t) }",
        first,
    ),
}


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_step_is_found(kind):
    graph, by = WRONG[kind]
    assert statuses(rewritten(f"g {graph}", by)) == ["wrong"]


def test_a_step_may_rely_on_the_range_upstream():
    graph = "g (float[N] x) => (y) { s = Sigmoid(x)  t = Transpose(s)  y = Relu(t) }"
    (found,) = checks_of(rewritten(graph, first))
    assert found.status == "checked"
    assert "2 nodes upstream" in found.detail


def test_a_step_that_relies_on_the_weights_before_it_is_no_alarm():
    graph = "g (float[N,5] x) => (y) { s = Sigmoid(x)  t = MatMul(s, w)  y = Relu(t) }"
    assert statuses(rewritten(with_weights(graph, w=np.ones((5, 5))), first)) == ["doubtful"]


def test_losing_digits_is_doubtful_and_the_old_nodes_rounding_is_no_fault():
    constants = "<float c = {3000}, float zero = {0}>"
    cancelling = f"g (float[N] x) => (y) {constants} {{ t = Add(x, c)  y = Sub(t, c) }}"
    assert statuses(rewritten(cancelling, lambda node: "x")) == ["checked"]
    plain = f"g (float[N] x) => (y) {constants} {{ y = Add(x, zero) }}"
    assert statuses(rewritten(plain, lambda node: op.Sub(op.Add("x", "c"), "c"))) == ["doubtful"]


def test_one_wrong_element_of_a_computed_weight_is_found_on_a_large_image():
    weight = np.random.default_rng(0).normal(size=(8, 3, 7, 7))
    graph = "g (float[1,3,224,224] x) => (y) { t = Conv<pads = [3,3,3,3]>(x, w)  y = Neg(t) }"
    model, negated = with_weights(graph, w=weight), np.float32(-weight)

    def by(node):
        return op.Conv("x", Tensor.of(negated), pads=[3, 3, 3, 3])

    (right,) = checks_of(rewritten(model, by))
    assert (right.status, "shortened" in right.detail) == ("checked", True)
    negated[7, 2, 6, 6] += 0.1
    assert statuses(rewritten(model, by)) == ["wrong"]


def test_like_steps_share_a_check_unless_they_compute_weights(regions_run):
    random = np.random.default_rng(0)
    weights = {name: random.normal(size=(20, 20)) for name in ("v", "w")}
    biases = {name: random.normal(size=20) for name in ("p", "q")}
    layers = "a = MatMul(x, v)  b = {0}(a, p)  c = Relu(b)  d = MatMul(c, w)  y = {0}(d, q)"
    for operator, runs in (("Add", 1), ("Mul", 2)):
        graph = f"g (float[N,20] x) => (y) {{ {layers.format(operator)} }}"
        regions_run.clear()
        assert (
            statuses(rewrite(with_weights(graph, **weights, **biases), DEFAULT)) == ["checked"] * 2
        )
        assert len(regions_run) == runs


def test_dead_code_duplicates_and_inlining_need_no_run(regions_run):
    model = model_from(
        """g (float[N] x) => (y) <bool yes = {1}> {
            dead = Exp(x)  a = Sin(x)  b = Sin(x)  c = local.Twice(a, b)
            y = If(yes) <then_branch = t () => (m) { m = acme.Magic(c) },
                         else_branch = e () => (n) { n = Neg(c) }> }
        <domain: "local", opset_import: ["" : 18, "acme" : 1]>
        Twice (p, q) => (r) { s = acme.Magic(p)  r = Add(s, q) }"""
    ).changed(opsets={"": 18, "acme": 1, "local": 1})
    inlining = [replace(each, off_because="") for each in BUILT_IN if each.set == "functions"]
    done = rewrite(model, [*DEFAULT, *inlining])
    assert {"remove-dead-node", "inline-function", "inline-constant-if"} < set(done.history.counts)
    assert set(statuses(done)) == {"checked"}
    assert not regions_run


def status_of(model, step):
    (found,) = StepChecker(in_process=True).check(History(model, [step]), [{}])
    return found.status


def test_a_record_that_breaks_the_model_is_wrong():
    model = model_from("g (float[2] x) => (y) <float c = {2}> { t = Mul(x, c)  y = Neg(t) }")
    assert status_of(model, Edit("r", "", removed=model.graph.nodes[:1])) == "wrong"
    assert status_of(model, Edit("r", "", dropped=("c",))) == "wrong"
    other = {"c": Stored(0, Tensor.of(np.float32(3)))}
    assert status_of(model, Edit("r", "", stored=other)) == "wrong"


def test_an_opset_that_changes_the_meaning_of_an_untouched_node_is_wrong():
    model = model_from("g (float[2,3,4] x) => (y) { y = Softmax<axis = 1>(x) }", opset=12)
    assert status_of(model, Edit("r", "", header={"opsets": {"": 13}})) == "wrong"
    assert set(statuses(rewrite(model, [], RewriteSettings(opset=13)))) == {"checked"}


def test_types_that_numpy_lacks_are_checked_too():
    model = model_from("g (float[N] x) => (y) { t = Cast<to = 16>(x)  y = Cast<to = 1>(t) }", 13)
    assert set(statuses(rewrite(model, [], RewriteSettings(opset=21)))) == {"checked"}


def test_a_step_may_hand_on_a_type_that_numpy_lacks():
    model = model_from("g (bfloat16[N] x) => (y) { u = Cast<to = 16>(x)  y = Cast<to = 1>(u) }")
    rules = [each for each in BUILT_IN if each.name == "drop-same-type-cast"]
    assert set(statuses(rewrite(model, rules))) == {"checked"}
