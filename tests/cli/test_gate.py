"""`verify` with limits, chosen outputs and layers."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright
from graphwright.cli.main import run
from graphwright.core.errors import CheckError, InputError
from graphwright.workspace.recipe import read_recipe

METRIC = "def metric(expected, actual):\n    return abs(actual / expected).max() - 1\n"


def save(name, outputs, body):
    text = f"""<ir_version: 8, opset_import: ["" : 18]> g (float[n,4] x) => ({outputs})
        <float more = {{1.02}}> {{ {body} }}"""
    onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = "float[n,4] y, float[n,4] z"
    save("a", both, "y = Exp(x) t = Tanh(x) z = Neg(t)")
    save("b", both, "y = Exp(x) t = Tanh(x) u = Mul(t, more) z = Neg(u)")
    save("swapped", "float[n,4] z, float[n,4] y", "z = Exp(x) t = Tanh(x) y = Neg(t)")
    np.save("data.npy", np.random.default_rng(0).standard_normal((40, 4), np.float32))
    Path("metric.py").write_text(METRIC)


def verified(capsys, words):
    status = run(["verify", *words.split(), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("flags", "met", "error"),
    [
        ("--max-error 0.03", True, 0.02),
        ("--max-error 0.015", False, 0.02),
        ("--max-error 0 --output y", True, 0),
        ("--max-error 0 --metric Top1", True, 0),
        ("--max-error 0.01 --metric metric.py", False, 0.02),
        ("--max-error 0.03 --max-size 100%", False, 0.02),
        ("--max-error 0.03 --max-size 1kB", True, 0.02),
    ],
)
def test_the_worst_output_decides(flags, met, error, capsys):
    status, found = verified(capsys, f"a.onnx b.onnx --data data.npy {flags}")
    assert (status, found["met"], len(found["trials"])) == (0 if met else 1, met, 40)
    assert found["error"] == pytest.approx(error, abs=1e-5)


@pytest.mark.parametrize("gate", ["", "--max-error 0.01"])
def test_renamed_outputs_count_only_under_a_map(gate, capsys):
    assert verified(capsys, f"a.onnx swapped.onnx {gate}")[0] == 1
    status, found = verified(capsys, f"a.onnx swapped.onnx --output y=z --output z=y {gate}")
    assert (status, found["equal"]) == (0, True)


def test_the_first_difference_is_named(capsys):
    status, found = verified(capsys, "a.onnx b.onnx --layers --data data.npy --max-samples 2")
    assert (status, found["met"]) == (1, None)
    assert (found["first_difference"]["node"], found["first_difference"]["tensor"]) == (2, "z")
    assert "2 of 40 samples" in found["notes"][-1]
    assert verified(capsys, "a.onnx a.onnx --layers")[1]["first_difference"] is None


def test_a_quantized_model_is_explained_and_gated_as_quantize_measured_it(capsys):
    data = np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)
    source = "sample:residual_cnn"
    options = {"data": [data], "metric": "cosine"}
    result = graphwright.quantize(
        source, "q.onnx", ratio=1, max_evaluations=2, candidate=1, **options
    )
    found = graphwright.verify(source, "q.onnx", max_error=1, **options)
    assert found
    assert found.error == pytest.approx(result.error, rel=1e-3)
    assert run(["verify", source, "q.onnx"]) == 1
    said = capsys.readouterr().out
    assert "none adds more error than quantization explains" in said
    assert "--max-error" in said


def test_a_recipe_stops_at_a_limit_and_a_visitor_runs_no_metric(tmp_path):
    recipe = tmp_path / "recipe.toml"
    steps = 'format = 1\n[[step]]\npass = "optimize"\n[[step]]\npass = "verify"\n'
    recipe.write_text(steps + 'data = "data.npy"\nmax_error = 0\nmetric = "metric.py"\n')
    assert graphwright.run(recipe, "a.onnx").to_json()["steps"][1]["met"] is True
    with pytest.raises(InputError, match="runs Python"):
        read_recipe(recipe, within=tmp_path)
    recipe.write_text(steps + "max_size = 10\n")
    with pytest.raises(
        CheckError, match=r"not met: the size is .* above 10 B.*nothing was written"
    ):
        graphwright.run(recipe, "a.onnx", "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_a_limit_on_latency_is_measured():
    found = graphwright.verify("a.onnx", "a.onnx", max_latency="0ms", data="data.npy")
    assert (found.equal, found.met, bool(found)) == (True, False, False)


def test_one_model_is_held_on_a_provider_against_the_cpu(webgpu, capsys):
    status, found = verified(capsys, f"a.onnx --provider {webgpu} --layers --max-error 1e-3")
    assert (status, found["provider"], len(found["layers"])) == (0, webgpu, 3)
    assert found["error"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a second model"),
        ("--provider nnapi", "not installed"),
        ("b.onnx --output Y", "did you mean 'y'"),
        ("b.onnx --output y=y --output z=y", "the same output"),
        ("b.onnx --metric best", "metric must be l2"),
        ("b.onnx --metric none.py", "no such file"),
        ("b.onnx --max-error nan", "a number from 0"),
        ("b.onnx --max-latency 20", "with its unit"),
        ("b.onnx --max-size nan%", "should"),
    ],
)
def test_bad_options_get_a_message(words, message, capsys):
    assert run(["verify", "a.onnx", *words.split()]) == 2
    assert message in capsys.readouterr().err
