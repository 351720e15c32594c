import json
import random

import numpy as np
import onnx
import pytest

import graphwright
from graphwright import CheckError, InputError
from graphwright.analysis.describe import describe_port
from graphwright.cli.main import run as run_command
from graphwright.core.io.encode import encode
from graphwright.passes.extract import cutting
from graphwright.tests.models import model_from, run

CHAIN = model_from(
    """g (float[N,4] x, float[N,2] z) => (float[N,2] y) <float[1] w = {3}, float[1] v = {5}> {
        [first] a = Add(x, v)  left, right = Split<axis=1, num_outputs=2>(a)
        k = Neg(w)  b = Mul(left, k)  c = Sub(b, right)  y = Add(c, z)
    }"""
)


def interface(model):
    ports = (*model.required_inputs, *model.graph.outputs)
    return [f"{describe_port(port)} {port.name}" for port in ports]


def test_the_command_writes_a_valid_verified_part(tmp_path, capsys):
    graphwright.save(CHAIN, tmp_path / "whole.onnx")
    out = str(tmp_path / "part.onnx")
    words = ["extract", str(tmp_path / "whole.onnx"), "--from", "a", "--to", "b", "-o", out]
    assert run_command([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verified"]
    onnx.checker.check_model(out, full_check=True)
    part = graphwright.load(out)
    assert interface(part) == ["float[N,4] a", "float[N,2] b"]
    assert list(part.graph.initializers) == ["w"]
    assert run(part, {"a": np.ones((1, 4), np.float32)})[0].tolist() == [[-3, -3]]


def test_inputs_that_are_still_needed_stay_and_a_split_gives_up_one_output():
    result = graphwright.extract(CHAIN, starts="left")
    assert result.verification.equal
    assert [port.name for port in result.model.required_inputs] == ["left", "x", "z"]


def test_bodies_take_what_they_capture_along():
    model = model_from(
        """g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
            a = Relu(x)
            i = If(c) <then_branch = t () => (float[2] p) { p = Mul(a, w) },
                       else_branch = e () => (float[2] q) { q = Neg(a) }>
            y = Abs(i) }"""
    )
    assert cutting.boundary_of(model, [model.graph.nodes[1].id]) == (["c", "a"], ["i"])
    assert graphwright.extract(model, starts="a", ends="i").verification.equal
    assert len(graphwright.extract(model, starts="i", verify=False).model.graphs) == 1


def test_noise_is_compared_under_equal_seeds():
    model = model_from(
        """g (float[8] x) => (float[8] y) {
            m = RandomNormalLike(x)  a = Add(x, m)  n = RandomNormalLike(a)  y = Mul(a, n) }"""
    )
    assert graphwright.extract(model, starts="a").verification.equal


def test_ir_version_3_lists_its_weights_as_inputs():
    model = model_from(
        """g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
            a = Relu(x)  y = Mul(a, w) }""",
        opset=8,
        ir_version=3,
    )
    proto = encode(graphwright.extract(model, starts="a", verify=False).model)
    onnx.checker.check_model(proto, full_check=True)
    assert {port.name for port in proto.graph.input} == {"a", "w"}


@pytest.mark.parametrize("seed", range(6))
def test_any_selection_is_a_valid_model(seed):
    model = graphwright.load("sample:transformer")
    chosen = random.Random(seed).sample(list(model.nodes), 12)
    starts, ends = cutting.boundary_of(model, chosen)
    result = graphwright.extract(model, starts=starts, ends=ends)
    assert result.verification.equal
    assert set(chosen) <= set(result.model.nodes)
    onnx.checker.check_model(encode(result.model), full_check=True)


def test_a_wrong_part_is_not_written(tmp_path, monkeypatch):
    wrong = model_from("g (float[N,2] b, float[N,2] right) => (float[N,2] c) { c = Add(b, right) }")
    monkeypatch.setattr("graphwright.passes.extract.extract.cut_out", lambda *_: wrong)
    with pytest.raises(CheckError, match="in the output 'c'"):
        graphwright.extract(CHAIN, tmp_path / "part.onnx", starts=["b", "right"], ends="c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("starts", "ends", "cause"),
    [
        ("lfet", "y", "did you mean 'left'"),
        ("first", "y", "is a node; name a tensor, such as its 'a'"),
        ("c", "a", "downstream"),
        ("a", "a", "both start and end"),
        ((), "x", "no node computes"),
    ],
)
def test_refusals(starts, ends, cause):
    with pytest.raises(InputError, match=cause):
        graphwright.extract(CHAIN, starts=starts, ends=ends)
