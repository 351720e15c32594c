import json
import platform

import onnx
import pytest

import graphwright
from graphwright.cli.main import run
from graphwright.passes.recompute.study import measure_both
from graphwright.tests.models import model_from

MIB = 1 << 20
on_linux = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="peaks are measured there")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def answer(capsys, *words):
    assert run([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_tensor_budget_is_met_with_identical_outputs(capsys, out):
    found = answer(capsys, "recompute", "sample:checkpoints", "-o", out, "--tensor-budget", "7MiB")
    assert (found["peak_before_bytes"], found["peak_after_bytes"]) == (9 * MIB, 7 * MIB)
    assert found["verified"]
    assert len(graphwright.load(out).graph.nodes) == 16 + len(found["copies"]) == 18


@on_linux
@pytest.mark.parametrize("strategy", ["graphwright", "megengine"])
def test_a_budget_holds_for_the_real_peak(strategy):
    options = {"strategy": strategy, "verify": False, "measure": True}
    result = graphwright.recompute("sample:checkpoints", budget="9MiB", **options)
    assert result.copies  # The tensors alone would fit as they are.
    assert result.measured.after.peak_bytes <= 9 * MIB < result.measured.before.peak_bytes


@on_linux
def test_a_budget_that_only_the_tensors_fit_is_missed_and_the_one_offered_is_met(capsys, out):
    words = ["recompute", "sample:checkpoints", "-o", str(out), "--no-verify", "--budget"]
    assert run([*words, "3MiB", "--json"]) == 1
    offered = json.loads(capsys.readouterr().out)["lowest_peak_bytes"]
    assert not out.exists()
    assert 3 * MIB < answer(capsys, *words, offered)["measured_peak_bytes"] <= offered


def test_one_run_confirms_no_budget_where_the_data_decides_a_size():
    model = model_from("""g (int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
        r = Range(zero, n, one)  y = Add(r, r) }""")
    with pytest.raises(graphwright.CheckError, match="the data decides"):
        graphwright.recompute(model, budget="1GiB")


def test_megengine_is_a_strategy(capsys, out):
    words = ["recompute", "sample:checkpoints", "-o", out, "--strategy", "megengine", "--no-verify"]
    assert answer(capsys, *words)["peak_after_bytes"] == 6 * MIB
    assert answer(capsys, *words, "--generations", 20)["peak_after_bytes"] == 5 * MIB


def test_an_impossible_budget_exits_1_with_the_lowest_peak_and_its_node(capsys, out):
    assert run(["recompute", "sample:checkpoints", "-o", str(out), "--budget", "2MiB"]) == 1
    assert "lowest peak found is 3.0 MiB (3145728 bytes), at g7" in capsys.readouterr().err
    assert not out.exists()


def test_an_impossible_budget_still_answers_in_json(capsys, out):
    words = ["recompute", "sample:checkpoints", "-o", str(out), "--budget", "2MiB", "--json"]
    assert run(words) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["met"], found["lowest_peak_bytes"]) == (False, 3 * MIB)
    assert graphwright.load("sample:checkpoints").graph.nodes[found["peak_node"]].label == "g7"


def test_one_name_to_keep_is_that_name_and_not_its_letters():
    result = graphwright.recompute("sample:checkpoints", keep="a1", verify=False)
    assert result.copies
    assert all(result.original.nodes[node].output != "a1" for node in result.copies.values())


@pytest.mark.parametrize(("ir_version", "opset"), [(3, 7), (4, 9), (5, 10)])
def test_anchors_are_valid_in_old_opsets(out, ir_version, opset):
    original = onnx.parser.parse_model(
        f"""<ir_version: {ir_version}, opset_import: ["" : {opset}]>
        g (float[64,16] x) => (float[64,16] y) {{
            a = Exp(x)  wide = Concat<axis = 0>(a, a, a, a)  s = Sin(wide)
            r = ReduceMean<axes = [0]>(s)  y = Add(a, r) }}"""
    )
    result = graphwright.recompute(original, out, anchors=True, require_verified=True)
    assert "Slice" in {node.op for node in result.model.graph.nodes}
    onnx.checker.check_model(out, full_check=True)


def test_no_gain_says_what_holds_the_peak(capsys, out):
    assert run(["recompute", "sample:hard_swish", "-o", str(out)]) == 0
    printed = capsys.readouterr().out
    assert "no gain" in printed
    assert "read by this node" in printed
    assert "PRIORITY_BASED" in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "lots"], "a size such as 300MiB"),
        (["--budget", "5MiB", "--extra-compute", "10%"], "either a budget"),
        (["--extra-compute", "much"], "like 30%"),
        (["--extra-compute", "-1"], "a share from 0"),
        (["--strategy", "megengine", "--extra-compute", "1"], "no limit on compute"),
        (["--pool-size", "0"], "from 1 to 1000"),
        (["--keep", "A1"], "did you mean 'a1'"),
    ],
)
def test_bad_options_exit_2(capsys, out, flags, message):
    assert run(["recompute", "sample:checkpoints", "-o", str(out), *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_training_step_is_made_and_then_planned(capsys, out):
    step = answer(capsys, "training-step", "sample:conv_batch_norm", "-o", out, "--dim", "batch=4")
    assert step["verified"]
    plan = answer(capsys, "recompute", out, "-o", out, "--anchors")
    assert plan["verified"]
    assert plan["added_flops"] <= 0.3 * plan["flops"]


@on_linux
def test_the_saving_is_real():
    result = graphwright.recompute("sample:checkpoints", verify=False)
    measured = measure_both(result, "no arena")
    saved = measured.before.peak_bytes - measured.after.peak_bytes
    assert saved == pytest.approx(4 * MIB, rel=0.25)


def test_a_graph_past_the_limit_and_a_plain_graph_are_refused(tmp_path, monkeypatch):
    (tmp_path / "g.dot").write_text("digraph { a -> b }")
    for function in (graphwright.recompute, graphwright.training_step):
        with pytest.raises(graphwright.InputError, match="plain graph"):
            function(tmp_path / "g.dot")
    monkeypatch.setattr("graphwright.passes.recompute.reading.MAX_NODES", 15)
    with pytest.raises(graphwright.InputError, match="at most 15 nodes"):
        graphwright.recompute("sample:checkpoints")
