import json

import onnx
import pytest

from graphwright.cli.main import run


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for op in ("Relu", "Abs", "Unheard"):
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
            g (float[n,2] x) => (float[n,2] y) {{ [twin] a = Neg(x)  [twin] y = {op}(a) }}""")
        onnx.save(model, f"{op}.onnx")


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [("Relu", "Relu", "equal"), ("Relu", "Abs", "different"), ("Unheard", "Abs", "not verified")],
)
def test_json_and_exit_status(a, b, status, capsys):
    exit_status = run(["verify", f"{a}.onnx", f"{b}.onnx", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["format"], found["status"]) == (1, status)
    assert (found["equal"], exit_status) == ((True, 0) if status == "equal" else (False, 1))


def test_a_counterexample_never_replaces_a_model(capsys):
    assert run(["verify", "Relu.onnx", "Abs.onnx", "--counterexample", "Abs.onnx"]) == 2
    assert "name the file .npz" in capsys.readouterr().err


def test_a_saved_counterexample_can_be_replayed(capsys):
    assert run(["verify", "Relu.onnx", "Abs.onnx", "--counterexample", "bad.npz"]) == 1
    assert "input x = float32[" in capsys.readouterr().out
    assert run(["verify", "Relu.onnx", "Abs.onnx", "--inputs", "bad.npz"]) == 1
    assert "(inputs: bad.npz)" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [["--dim", "m=1"], ["--inputs", "no.npz"], ["--time-limit", "0"]])
def test_bad_options_are_one_line(flags, capsys):
    assert run(["verify", "Relu.onnx", "Relu.onnx", *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
