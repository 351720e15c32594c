from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx_ad.rules import REVERSE

import graphwright
from graphwright.core.editor import Editor
from graphwright.core.io.encode import encode
from graphwright.core.tensor import Tensor
from graphwright.passes.recompute.study import unplanned_peak
from graphwright.passes.training import training_step as module
from graphwright.passes.training.check import probe_gradients
from graphwright.passes.training.losses import LOSSES
from graphwright.passes.training.weights import choose_weights, make_feedable
from graphwright.tests.models import model_from, run

W = np.array([[0.5, -0.2, 0.1], [0.3, 0.8, -0.6]], np.float32)
B = np.array([0.1, -0.1, 0.2], np.float32)


def linear(last="y = Add(p, b)", **options):
    return model_from(
        f"""g (float[N,2] x) => (float[N,3] y)
        <float[2,3] w = {{0.5, -0.2, 0.1, 0.3, 0.8, -0.6}}, float[3] b = {{0.1, -0.1, 0.2}},
         float[3] idle = {{1, 2, 3}}, bool yes = {{1}}, float half = {{0.5}}>
        {{ p = MatMul(x, w) {last} }}""",
        **options,
    )


@pytest.mark.parametrize("rows", [1, 5])
def test_gradients_equal_those_worked_by_hand_at_any_batch_and_any_weights(rows):
    step = graphwright.training_step(linear(), verify=False)
    onnx.checker.check_model(encode(step.model), full_check=True)
    x, target = (np.random.default_rng(n).random((rows, n), np.float32) for n in (2, 3))
    for fed in ({}, {"w": 2 * W}):
        error = x @ fed.get("w", W) + B - target
        expected = [np.mean(error**2), x.T @ error * 2 / error.size, error.sum(0) * 2 / error.size]
        found = run(step.model, {"x": x, "target": target, **fed})
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    assert [port.name for port in step.model.graph.outputs] == ["loss", "w.grad", "b.grad"]


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_passes_finite_differences(loss):
    step = graphwright.training_step(linear(opset=11), loss=loss, dims={"N": 4})
    assert step.check.status == "passed"
    assert (step.original.opset, step.model.opset) == (11, 16)
    assert step.model.graph.inputs[0].shape == (4, 2)


def test_a_convolution_stays_dynamic_and_its_statistics_are_not_trained():
    step = graphwright.training_step("sample:residual_cnn", train=["stem.*"], freeze=["*.bias"])
    assert list(step.gradients) == ["stem.conv.weight", "stem.bn.weight"]
    assert step.check.status == "passed"
    step = graphwright.training_step("sample:residual_cnn", verify=False)
    assert step.fixed.picked == ()


def test_the_rules_of_onnx_ad_are_left_as_another_program_has_set_them(monkeypatch):
    monkeypatch.setitem(REVERSE, "Conv", lambda *_: pytest.fail("its rule was used"))
    before = dict(REVERSE)
    model = model_from("""g (float[1,1,4] x) => (float[1,1,3] y)
        <float[1,1,2] w = {0.5, -0.2}> { y = Conv(x, w) }""")
    assert graphwright.training_step(model).verified
    assert before == REVERSE


def test_weights_in_constant_nodes_are_found_and_settings_are_not():
    model = model_from(
        """g (float[1,1,2,2] x) => (float[1,1,4,4] y) <float[4] scales = {1, 1, 2, 2}> {
            w = Constant<value = float[2] {0.5, 2}>()
            two = Constant<value = float[1] {2}>()
            p = Mul(x, w)  q = Mul(p, two)  y = Resize(q, "", scales) }"""
    )
    assert choose_weights(model, "y") == ("w",)
    assert graphwright.training_step(model).check.status == "passed"


def test_names_that_the_step_wants_may_be_taken():
    model = linear('target = Tanh(p) loss = Sin(target) "w.grad" = Cos(loss) y = Add("w.grad", b)')
    step = graphwright.training_step(model)
    assert step.target != "target"
    assert step.check.status == "passed"


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        ("y = vendor.Relu(p)", {}, "vendor::Relu"),
        ("y = Dropout(p, half, yes)", {}, "Dropout"),
        ("s = SplitToSequence(p) y = ConcatFromSequence<axis = 0>(s)", {}, "ConcatFromSequence"),
        ("y = Hardmax(p)", {}, "Hardmax .* no gradient through to 'w'"),
        ("i = Cast<to = 7>(p) y = Cast<to = 1>(i)", {}, "Cast .* no gradient"),
        ("r = Round(p) y = Add(r, b)", {"train": ["w"]}, "Round .* no gradient"),
        ("d = Det(p) y = Add(p, d)", {"verify": False}, "Det .* no gradient"),
        ("y = Add(p, b)", {"train": "idle"}, "'idle' cannot be trained"),
        ("y = Add(p, b)", {"train": ["W"]}, "did you mean 'w'"),
        ("y = Add(p, b)", {"train": ["idle"]}, "'idle' cannot be trained"),
        ("y = Add(p, b)", {"freeze": ["*"]}, "nothing to train"),
        ("y = Add(p, b)", {"loss": "hinge"}, "loss must be mse or"),
        ("y = Add(p, b)", {"prediction": "p"}, "no output named"),
    ],
)
def test_refusals_name_their_cause(last, options, message):
    model = linear(last)
    with pytest.raises(graphwright.InputError, match=message):
        graphwright.training_step(model.changed(opsets={"": 18, "vendor": 1}), **options)


def test_a_weight_wholly_behind_a_stepwise_operator_is_noted():
    def notes(last):
        return graphwright.training_step(linear(last), verify=False).notes

    (note,) = notes("s = Sign(p) t = Tanh(s) y = Add(t, b)")
    assert "Sign" in note
    assert "'w'" in note
    assert notes("s = Sign(p) y = Mul(s, p)") == ()


@pytest.mark.parametrize("factor", [0, -1, 1.05, np.nan])
def test_finite_differences_catch_a_wrong_gradient(factor):
    def probe(gradient):
        return probe_gradients(lambda w: float(np.sum(w["w"] ** 2.0)), lambda _: W, gradient, 1)[0]

    assert probe({"w": 2 * W}).agrees
    assert not probe({"w": 2 * W * factor}).agrees


def test_a_wrong_step_is_not_written(tmp_path, monkeypatch):
    def with_a_fault(editor, weights):
        gradients = real(editor, weights)
        step = editor.model()
        nodes = (replace(n, op="Mean") if n.op == "Sum" else n for n in step.graph.nodes)
        editor.become(step.with_graph(step.graph.with_nodes(tuple(nodes))), "spoil", "")
        return gradients

    real = module.add_gradients
    monkeypatch.setattr(module, "add_gradients", with_a_fault)
    with pytest.raises(graphwright.CheckError, match=r"nudging 'w'.*nothing was written"):
        graphwright.training_step(linear(), tmp_path / "step.onnx")
    assert not list(tmp_path.iterdir())


def test_a_random_model_is_checked_with_equal_noise():
    model = linear("n = RandomNormal<shape = [3]>() y = Mul(p, n)")
    assert graphwright.training_step(model).check.status == "passed"


def test_a_loss_too_rough_for_finite_differences_is_not_called_wrong():
    model = linear("k = Constant<value_float = 1e9>() m = Mul(p, k) y = Sin(m)")
    assert "too rough" in graphwright.training_step(model).check.summary
    with pytest.raises(graphwright.CheckError, match="not verified"):
        graphwright.training_step(model, require_verified=True)


def test_the_sample_is_a_true_training_step():
    sample = graphwright.load("sample:training_step")
    names = [f"w{layer}" for layer in range(1, 13)]
    editor = Editor(sample)
    make_feedable(editor, names)
    model, random = editor.model(), np.random.default_rng(0)
    feed = {name: random.random((32768, 8), np.float32) for name in ("x", "target")}
    gradients = dict(zip(names, run(model, feed)[1:], strict=True))
    probes = probe_gradients(
        lambda weights: float(run(model, feed | weights)[0]),
        lambda name: sample.graph.initializers[name].numpy(),
        gradients,
        groups=3,
    )
    assert all(probe.agrees and not probe.is_flat for probe in probes)


def test_a_large_table_gets_its_gradient_in_one_piece():
    model = model_from(
        """g (int64[2,3] ids) => (float[2,3,64] y) <float[1] table = {0}>
        { y = Gather(table, ids) }"""
    )
    table = np.random.default_rng(0).random((5000, 64), np.float32)
    model = model.with_graph(replace(model.graph, initializers={"table": Tensor.of(table)}))
    step = graphwright.training_step(model, loss="mean-square", verify=False).model
    ids = np.array([[7, 4999, 7], [0, -1, 7]])
    expected = np.zeros_like(table)
    np.add.at(expected, ids, 2 * table[ids] / table[ids].size)
    np.testing.assert_allclose(run(step, {"ids": ids})[1], expected, rtol=1e-5)
    assert unplanned_peak(step).bytes < 1.2 * table.nbytes


def test_patterns_and_defaults_pass_over_literals_and_masks():
    model = model_from(
        """g (float[2] x) => (float[2] y)
        <float[2] h_weight = {1, 2}, float[2] h_mask = {0, -1e9}, float[1] h_power = {2}> {
            h_literal = Constant<value = float {3}>()
            a = Mul(x, h_weight)  b = Pow(a, h_power)
            c = Add(b, h_mask)  y = Mul(c, h_literal) }"""
    )
    assert choose_weights(model, "y") == choose_weights(model, "y", ["h_*"]) == ("h_weight",)
    assert choose_weights(model, "y", ["h_literal"]) == ("h_literal",)


@pytest.mark.parametrize("lookup", ["Gather(table, ids)", "GatherND(table, ids)"])
def test_repeated_lookups_are_summed_by_a_kernel_that_cannot_race(lookup):
    ids = np.arange(4096).reshape(-1, 2) % 3 - 1
    result = "float[2048,8] y" if "ND" in lookup else "float[2048,2,3,8] y"
    head = f"g (int64[2048,2] ids) => ({result}) <float[1] table = {{0}}>"
    model = model_from(f"{head} {{ y = {lookup} }}")
    table = np.random.default_rng(0).random((2, 3, 8), np.float32)
    model = model.with_graph(replace(model.graph, initializers={"table": Tensor.of(table)}))
    step = graphwright.training_step(model, loss="mean-square", verify=False).model
    assert "ScatterND" not in {node.op for node in step.graph.nodes}
    places = tuple(ids.T) if "ND" in lookup else ids
    expected = np.zeros(table.shape)
    np.add.at(expected, places, 2 * table[places] / table[places].size)
    np.testing.assert_allclose(run(step, {"ids": ids})[1], expected, rtol=1e-3)
