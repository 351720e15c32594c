import json

import onnx
import pytest

from graphwright import load, optimize, save
from graphwright.cli.main import run

RULE_FILE = '''
from graphwright import Example, Replace, op, rule

@rule(root="Relu", example=Example(inputs="float[2] x", before="y = Relu(x)", after="y = {op}(x)"))
def swap_relu(node, graph):
    """Relu becomes something else."""
    return Replace(node, by=op.{op}(node.inputs[0], {settings}))
'''


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def command(*arguments):
    return run([str(argument) for argument in arguments])


def test_json_has_the_promised_keys_and_nothing_else_is_printed(out, capsys):
    assert command("optimize", "sample:residual_cnn", "-o", out, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["verified"]) == (1, True)
    assert report["nodes_before"] > report["nodes_after"] == load(out).node_count
    assert "fold-into-conv" in [step["rule"] for step in report["steps"]]


def test_the_summary_names_rules_near_misses_and_the_verdict(out, capsys):
    assert command("optimize", "sample:transformer", "-o", out) == 0
    printed = capsys.readouterr().out
    assert all(
        part in printed for part in ("fix-reshape-target", "Raise the opset to 23", "Verified")
    )


@pytest.mark.parametrize("external_data", ["never", "always"])
def test_a_model_can_be_optimized_in_place(out, external_data):
    save(load("sample:residual_cnn"), out, external_data=external_data)
    result = optimize(out, out, report=out.with_suffix(".html"))
    assert result.verified
    onnx.checker.check_model(out)
    assert result.to_json()["nodes_after"] == load(out).node_count
    assert "fold-into-conv" in out.with_suffix(".html").read_text(encoding="utf-8")
    save(result.model, out.with_name("again.onnx"))


def test_own_rules_come_from_a_file(out, tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text(RULE_FILE.format(op="LeakyRelu", settings="alpha=0.0"))
    assert command("optimize", "sample:residual_cnn", "-o", out, "--rules", file) == 0
    assert "Relu" not in {node.op for node in load(out).nodes.values()}
    assert command("rules", "swap-relu", "--rules", file) == 0
    assert "Relu becomes something else." in capsys.readouterr().out


def test_a_wrong_rule_exits_with_1_and_harms_no_file(out, tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text(RULE_FILE.format(op="Abs", settings=""))
    out.write_bytes(b"precious")
    assert command("optimize", "sample:residual_cnn", "-o", out, "--rules", file) == 1
    assert "swap-relu" in capsys.readouterr().err
    assert out.read_bytes() == b"precious"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("x = 1\nraise KeyError(2)", "at line 2"),
        ("x = 1", "no rule"),
    ],
)
def test_a_bad_rule_file_gets_one_line(out, tmp_path, capsys, text, message):
    (tmp_path / "mine.py").write_text(text)
    assert command("optimize", "sample:hard_swish", "-o", out, "--rules", tmp_path / "mine.py") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "flags",
    [
        ["--skip", "fold-constans"],
        ["--keep", "nothing"],
        ["--dim", "nothing=3"],
        ["--stop-after", "-1"],
        ["--max-growth", "lots"],
        ["--target", "toaster"],
        ["--inputs", "absent.npz"],
        ["--no-verify", "--require-verified"],
    ],
)
def test_bad_options_get_one_line_and_write_nothing(out, capsys, flags):
    assert command("optimize", "sample:hard_swish", "-o", out, *flags) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not out.exists()


def test_a_model_that_cannot_run_is_written_but_marked(out, tmp_path, capsys):
    source = tmp_path / "custom.onnxtxt"
    source.write_text("""<ir_version: 8, opset_import: ["" : 18, "vendor" : 1]>
        g (float[2] x) => (float[2] y) { a = Identity(x)  y = vendor.Magic(a) }""")
    assert command("optimize", source, "-o", out, "--require-verified") == 1
    assert not out.exists()
    assert command("optimize", source, "-o", out) == 0
    assert "Not verified" in capsys.readouterr().out
    assert load(out).node_count == 1


def test_rules_lists_every_rule(capsys):
    assert command("rules", "--json") == 0
    names = [rule["name"] for rule in json.loads(capsys.readouterr().out)["rules"]]
    assert {"fold-constants", "fuse-attention"} <= set(names)
    assert command("rules") == 0
    assert "fuse-attention" in capsys.readouterr().out


def test_the_report_does_not_replace_a_model_in_text(tmp_path, out):
    source = tmp_path / "model.onnxtxt"
    save(load("sample:hard_swish"), source)
    assert command("optimize", source, "-o", out, "--report", source) == 2
    assert load(source).node_count
