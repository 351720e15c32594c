"""What `optimize` does with the checks: it stops a wrong step, and withholds an unchecked one."""

import importlib
import json
from dataclasses import replace

import pytest

from graphwright import optimize
from graphwright.cli.main import run
from graphwright.core.errors import CheckError
from graphwright.core.io.save import save
from graphwright.passes.rewrite.proposal import Replace, op
from graphwright.passes.rewrite.rule import Example, rule
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.passes.validation import check
from graphwright.tests.models import model_from, ops

EXAMPLE = Example(inputs="float[2] x", before="y = Abs(x)", after="y = Relu(x)")


@rule(root="Abs", example=EXAMPLE)
def abs_is_relu(node, graph):
    """It is wrong on purpose."""
    return Replace(node, by=op.Relu(node.inputs[0]))


@rule(root="?", example=EXAMPLE)
def magic_is_relu(node, graph):
    """Nobody can tell."""
    return Replace(node, by=op.Relu(node.inputs[0]))


def vendors(graph):
    return model_from(graph).changed(opsets={"": 18, "acme": 1, "local": 1})


def in_rare_branch(nodes):
    return f"""g (float[4] x) => (float[4] y) <float key = {{0.123}}> {{
        s = Sin(x)  total = ReduceSum<keepdims = 0>(s)  e = Exp(total)  rare = Equal(e, key)
        y = If(rare) <then_branch = a () => (float[4] t) {{ {nodes} }},
                      else_branch = b () => (float[4] n) {{ n = Neg(x) }}> }}"""


UNSEEN = {
    "before a custom operator": "g (float[N] x) => (float[N] y) { t = Abs(x)  y = acme.Magic(t) }",
    "after a custom operator": "g (float[N] x) => (float[N] y) { "
    "m = acme.Magic(x)  t = Cast<to = 1>(m)  y = Abs(t) }",
    "in a rare branch": in_rare_branch("t = Abs(x)"),
    "in a function": in_rare_branch("t = local.F(x)")
    + '<domain: "local", opset_import: ["" : 18]> F (p) => (q) { c = Cast<to = 1>(p)  q = Abs(c) }',
}


@pytest.fixture(params=["python", "text"])
def wrong_rule(request, tmp_path):
    if request.param == "python":
        return abs_is_relu
    path = tmp_path / "mine.onnxtxt"
    path.write_text(
        "abs_is_relu (float[4] x) => (float[4] y) before { y = Abs(x) } after { y = Relu(x) }"
    )
    return path


@pytest.mark.parametrize("place", UNSEEN)
def test_a_wrong_rule_is_stopped_where_no_whole_run_sees_it(place, wrong_rule, tmp_path):
    model, output = vendors(UNSEEN[place]), tmp_path / "out.onnx"
    message = "checked alone.*wrong step is 1, by the rule abs-is-relu.*nothing was written"
    with pytest.raises(CheckError, match=message):
        optimize(model, output, rules=[wrong_rule])
    assert not output.exists()
    assert "abs-is-relu" in optimize(model, rules=[wrong_rule], verify=False).history.counts


def test_a_wrong_rule_is_stopped_on_a_tensor_of_which_nothing_is_known():
    model = vendors("g (float[N] x) => (y) { t = acme.Magic(x)  y = Abs(t) }")
    with pytest.raises(CheckError, match="abs-is-relu"):
        optimize(model, rules=[abs_is_relu])


def test_the_verdict_says_what_was_covered(tmp_path, capsys):
    assert run(["optimize", "sample:redundant", "-o", str(tmp_path / "out.onnx"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    count = len(found["steps"])
    assert found["verification"]["steps"] == {"alone": count, "total": count}
    assert {step["check"]["status"] for step in found["steps"]} == {"checked"}
    report = tmp_path / "report.html"
    summary = optimize("sample:redundant", report=report).verification.summary
    assert f"for the whole model; all {count} steps checked alone" in summary
    assert f"all {count} steps checked alone" in report.read_text()


def test_checked_steps_do_not_make_a_whole_model_verified(tmp_path):
    model = vendors("g (float[N] x) => (float[N] y) { a = Neg(x)  b = Neg(a)  y = acme.Magic(b) }")
    result = optimize(model)
    assert (ops(result.model), result.verified) == (["acme::Magic"], False)
    assert result.verification.summary.startswith("not verified as a whole: ONNX Runtime cannot")
    assert result.verification.summary.endswith("checked alone")
    save(model, tmp_path / "in.onnx")
    words = ["optimize", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx")]
    assert run([*words, "--require-verified"]) == 1


def test_a_step_that_nothing_can_check_is_a_near_miss():
    model = vendors("g (float[N] x) => (float[N] y) { a = Identity(x)  y = acme.Magic(a) }")
    result = optimize(model, rules=[magic_is_relu])
    assert ops(result.model) == ["acme::Magic"]
    (miss,) = [miss for miss in result.near_misses if miss.rule == "magic-is-relu"]
    assert "neither alone nor by a whole run" in miss.reason
    assert ops(optimize(model, rules=[magic_is_relu], verify=False).model) == ["Relu"]


def test_after_a_hang_only_steps_that_the_whole_run_executes_are_made(monkeypatch):
    monkeypatch.setattr(check, "_TIME_LIMIT", 0)
    monkeypatch.setattr(check, "_MAX_FAILURES", 1)
    graph = in_rare_branch("t = Cast<to = 1>(x)").replace("s = Sin(x)", "s = Cast<to = 1>(x)")
    result = optimize(model_from(graph), only=["drop-same-type-cast"])
    assert result.verified
    assert "Cast" not in ops(result.model)
    assert sum(node.op == "Cast" for node in result.model.nodes.values()) == 1
    assert result.verification.steps.alone < result.verification.steps.total
    assert any("neither alone" in miss.reason for miss in result.near_misses)


@rule(root="Relu", example=EXAMPLE)
def relu_hides_nan(node, graph):
    """It is wrong only for NaN, which a step's own check leaves to the whole run."""
    zero = op.Sub(node.inputs[0], node.inputs[0])
    is_positive = op.Greater(node.inputs[0], zero)
    return Replace(node, by=op.Where(is_positive, node.inputs[0], op.Cast(is_positive, to=1)))


@pytest.mark.parametrize(("wrong", "operator"), [(abs_is_relu, "Abs"), (relu_hides_nan, "Relu")])
def test_a_built_in_step_that_makes_a_difference_is_left_out(wrong, operator, monkeypatch):
    module = importlib.import_module("graphwright.passes.rewrite.optimize")
    monkeypatch.setattr(module, "BUILT_IN", (*BUILT_IN, replace(wrong, set="cleanup")))
    graph = f"g (float[N] x) => (float[N] y) {{ a = Neg(x)  b = Neg(a)  y = {operator}(b) }}"
    result = optimize(model_from(graph))
    assert (ops(result.model), result.verified) == ([operator], True)
    (warning,) = result.warnings
    assert warning.startswith(f"the rule {wrong.name} was left out at y, because it made")
