"""Priorities, fixed points, the history, and rules that misbehave."""

import pickle

import numpy as np
import pytest

from graphwright import (
    CheckError,
    Decline,
    Example,
    InputError,
    Priority,
    Replace,
    load,
    op,
    optimize,
    rule,
)
from graphwright.core.io.encode import encode
from graphwright.core.io.load import parse_text
from graphwright.passes.rewrite.declarations import with_true_declarations
from graphwright.passes.rewrite.run import rewrite
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.rewriting import assert_equivalent, assert_valid, checked

ANY_EXAMPLE = Example(inputs="float[2] x", before="y = Neg(x)", after="y = Neg(x)")
CHAIN = "g (float[2] x) => (float[2] y) { a = Neg(x) b = Exp(a) y = Abs(b) }"


def turning(old, new, priority=Priority.HIGH):
    def propose(node, graph):
        """Swaps one operator for another."""
        return Replace(node, by=getattr(op, new)(*node.inputs))

    propose.__name__ = f"{old}_to_{new}".lower()
    return rule(root=old, example=ANY_EXAMPLE, priority=priority)(propose)


def proposing(root, function):
    def own_rule(node, graph):
        """Whatever the test needs."""
        return function(node, graph)

    return rule(root=root, example=ANY_EXAMPLE)(own_rule)


def fired(done):
    return [step.rule for step in done.history.steps]


def test_an_earlier_level_runs_first_and_again_when_a_later_one_gives_it_work():
    rules = [
        turning("Neg", "Sin", Priority.LOW),
        turning("Abs", "Cos", Priority.FRONT),
        turning("Sin", "Tan", Priority.FRONT),
        turning("Exp", "Log", Priority.LOW),
    ]
    done = rewrite(model_from(CHAIN), rules)
    assert fired(done) == ["abs-to-cos", "neg-to-sin", "sin-to-tan", "exp-to-log"]


def test_the_worked_example_becomes_one_node():
    result = checked(load("sample:hard_swish"))
    assert ops(result.model) == ["HardSwish"]
    assert result.model.graph.nodes[0].output == result.model.graph.outputs[0].name


def test_rules_that_undo_each_other_are_named_and_stopped():
    rules = [turning("Neg", "Sin"), turning("Abs", "Cos"), turning("Sin", "Neg")]
    result = optimize(model_from(CHAIN), rules=rules, verify=False)
    (warning,) = result.warnings
    assert (
        "neg-to-sin and sin-to-neg undo each other" in warning
        or "sin-to-neg and neg-to-sin" in warning
    )
    assert len(result.history) < 10


def test_a_rule_that_undoes_a_built_in_one_is_named_with_it():
    padded = proposing("Exp", lambda node, _: Replace(node, by=op.Exp(op.Identity(node.inputs[0]))))
    (warning,) = optimize(model_from(CHAIN), rules=[padded], verify=False).warnings
    assert "own-rule" in warning
    assert "drop-identity" in warning


def test_a_rule_that_grows_the_graph_for_ever_is_stopped():
    deeper = proposing("Exp", lambda node, _: Replace(node, by=op.Exp(op.Sin(node.inputs[0]))))
    result = optimize(model_from(CHAIN), rules=[deeper], verify=False)
    assert "own-rule rewrites its own result without end" in result.warnings[0]


@pytest.mark.parametrize(
    ("propose", "reason"),
    [
        (lambda node, _: Decline("not today"), "not today"),
        (lambda node, _: Replace(node, by="y"), "depend on itself"),
        (lambda node, _: Replace(node, by=op.Neg("y")), "depend on itself"),
        (lambda node, _: Replace(node, by=op.Neg(node.output)), "depend on itself"),
        (lambda node, _: Replace(node, by="nowhere"), "no tensor 'nowhere'"),
        (lambda node, _: Replace(node, by=op.Cast("a", to=7)), "from float[2] into int64[2]"),
        (lambda node, _: Replace(node, by=np.zeros(3, np.float32)), "into float[3]"),
        (lambda node, _: Replace(node, by=op.Add("a")), "does not take 1 inputs"),
        (lambda node, _: Replace(node, by=op.Not("a")), "does not take float"),
        (lambda node, _: Replace(node, by=op.Gelu("a")), "needs opset 20"),
        (lambda node, _: Replace(node, by=op.Nonsense("a")), "no opset"),
        (lambda node, _: Replace("x", by="a"), "part of the interface"),
    ],
)
def test_a_bad_proposal_is_refused_and_leaves_no_trace(propose, reason):
    model = model_from(CHAIN)
    done = rewrite(model, [proposing("Exp", propose)])
    assert encode(done.model) == encode(model)
    assert [reason in miss.reason for miss in done.near_misses] == [True], done.near_misses


def test_a_refused_proposal_does_not_shift_later_names():
    def first(node, graph):
        """Is refused once its first node has a name."""
        return Replace(node, by=op.Not(op.Sin("a")))

    refused = rule(root="Exp", example=ANY_EXAMPLE)(first)
    accepted = proposing("Exp", lambda node, _: Replace(node, by=op.Cos(op.Sin("a"))))
    model = model_from(CHAIN)
    assert encode(rewrite(model, [refused, accepted]).model) == encode(
        rewrite(model, [accepted]).model
    )


def test_a_rule_that_raises_is_named_with_its_line():
    with pytest.raises(
        InputError, match=r"own-rule failed at line \d+ of test_engine.py: ZeroDivisionError"
    ):
        optimize(model_from(CHAIN), rules=[proposing("Exp", lambda *_: 1 / 0)])


def test_a_wrong_rule_is_found_by_bisection_and_nothing_is_written(tmp_path):
    model = load("sample:transformer")
    wrong = turning("Erf", "Tanh", Priority.LOW)
    steps = optimize(model, rules=[wrong], verify=False).history.steps
    first_wrong = 1 + [step.rule for step in steps].index("erf-to-tanh")
    with pytest.raises(CheckError, match=f"step is {first_wrong}, by the rule erf-to-tanh"):
        optimize(model, tmp_path / "out.onnx", rules=[wrong])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sample", "opset"), [("control_flow", None), ("residual_cnn", None), ("transformer", 23)]
)
def test_every_step_is_a_valid_and_equivalent_model(sample, opset):
    model = load(f"sample:{sample}")
    history = optimize(model, opset=opset, verify=False).history
    assert len(history) > 2
    for number in range(len(history) + 1):
        at = history.model_at(number)
        assert_valid(at)
        assert at.node_count == history.node_counts[number]
        if number % 9 == 1:
            assert_equivalent(model, at, may_refuse_empty=opset is not None)
            stopped = optimize(model, opset=opset, stop_after=number, verify=False)
            assert len(stopped.history) == number
            assert encode(stopped.model) == encode(with_true_declarations(at))


def test_runs_are_identical_and_leave_the_original_as_it_was():
    model = load("sample:transformer")
    before = encode(model)
    first, second = (optimize(model, verify=False) for _ in range(2))
    assert (
        encode(first.model)
        == encode(second.model)
        == encode(first.history.model_at(len(first.history)))
    )
    assert encode(model) == before
    assert encode(pickle.loads(pickle.dumps(first)).history.model_at(5)) == encode(
        first.history.model_at(5)
    )


def test_node_ids_survive_and_are_never_reused():
    result = optimize("sample:transformer", verify=False)
    seen = set(result.history.original.nodes)
    for step in result.history.steps:
        added = {node.id for node in step.added}
        assert not added & seen
        seen |= added
    assert set(result.model.nodes) & set(result.history.original.nodes)
    assert result.model.next_id > max(seen)


def test_the_steps_that_made_a_node_reach_back_through_its_parts():
    result = checked("""g (float[2,3,4] x) => (y, z) {
        a = Transpose<perm = [1, 0, 2]>(x)  b = Transpose<perm = [0, 2, 1]>(a)
        y = Transpose<perm = [1, 0, 2]>(b)  c = Identity(x)  z = Neg(c) }""")
    (turned,) = (node for node in result.model.graph.nodes if node.op == "Transpose")
    made = result.history.origin(turned.id).steps
    assert [result.history.steps[number - 1].rule for number in made] == ["merge-transposes"] * 2


def test_rules_run_inside_bodies_and_may_read_outer_constants():
    result = checked("""g (float[2] x, bool c) => (float[2] y) <float one = {1}> {
        y = If(c) <then_branch = t () => (float[2] a) { m = Mul(x, one)  a = Neg(m) },
                   else_branch = e () => (float[2] b) { b = Identity(x) }> }""")
    assert sorted(node.op for node in result.model.nodes.values()) == ["Identity", "If", "Neg"]
    assert not result.model.graph.initializers


def test_a_tensor_that_only_a_body_reads_is_neither_dead_nor_private():
    result = checked("""g (float[2,3] x, float[3,2] w, float[2] b, bool c) => (y, z) {
        m = MatMul(x, w)  y = Add(m, b)
        z = If(c) <then_branch = t () => (float[2,2] p) { p = Neg(m) },
                   else_branch = e () => (float[2,2] q) { q = Abs(m) }> }""")
    assert ops(result.model) == ["MatMul", "Add", "If"]


def test_a_long_chain_needs_no_recursion():
    nodes = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(3001))
    result = optimize(
        model_from(f"g (float[2] t0) => (float[2] t3001) {{ {nodes} }}"), verify=False
    )
    assert ops(result.model) == ["Neg"]


def test_the_inputs_of_a_wide_node_are_replaced_in_one_step():
    names = [f"t{i}" for i in range(300)]
    nodes = " ".join(
        f"{name} = {'Relu' if i % 2 else 'Identity'}(x)" for i, name in enumerate(names)
    )
    result = checked(
        f"g (float[2] x) => (y) {{ {nodes} y = Concat<axis = 0>({', '.join(names)}) }}"
    )
    assert ops(result.model) == ["Relu", "Concat"]
    assert len(result.history) <= 3


def test_a_stopped_model_keeps_axes_of_one_name_apart():
    model = model_from("""g (float[N] a, float[N] b) => (float[?] y) {
        i = Identity(a)  j = Identity(b)  p = Sin(i)  q = Sin(j)  y = Concat<axis = 0>(p, q) }""")
    stopped = optimize(model, stop_after=1)
    notes = stopped.model.graph.value_info
    assert (len(stopped.history), stopped.verified) == (1, True)
    assert notes["p"].shape != notes["q"].shape


@pytest.mark.parametrize("other", ["Neg(folded)", "Add(x, folded)"])
def test_a_folded_constant_takes_the_name_of_a_functions_output(other):
    model = parse_text(
        f"""<ir_version: 10, opset_import: ["" : 18, "own" : 1]>
        g (float[2] x) => (float[2] y, float[2] z) {{ y, z = own.Both(x) }}
        <domain: "own", opset_import: ["" : 18]> Both (x) => (first, second) {{
            k = Constant<value = float[2] {{1, 2}}>()  folded = Neg(k)  sum = {other}
            first = Mul(x, sum)  second = Identity(folded) }}""",
        "g",
    )
    result = checked(model)
    assert "Identity" not in {node.op for node in result.model.nodes.values()}
    assert not optimize(load(encode(result.model)), verify=False).history.steps
