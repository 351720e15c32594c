import json

import pytest

from graphwright.cli.main import run

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
OUT_OF_ORDER = """g (float[N,3] x) => (float[N,2] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}> {
    y = Relu(m)  k = Neg(w)  m = MatMul(x, k) }"""
TASKS = "digraph { a [cost=2]; b [cost=5, bytes=64]; c [cost=1]; a -> {b c} -> d }"


@pytest.fixture
def ask(tmp_path, capsys, monkeypatch):
    """Runs a command for people and then with --json, and gives both answers."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnxtxt").write_text(HEADER + OUT_OF_ORDER)
    (tmp_path / "other.onnxtxt").write_text(HEADER + OUT_OF_ORDER.replace("Relu", "Abs"))
    (tmp_path / "tasks.dot").write_text(TASKS)

    def answers(*words):
        assert run(list(words)) == 0
        text = capsys.readouterr().out
        assert run([*words, "--json"]) == 0
        return text, json.loads(capsys.readouterr().out)

    return answers


def test_info(ask):
    text, found = ask("info", "m.onnxtxt", "--dim", "N=10")
    assert (found["nodes"], found["parameters"], found["flops"]) == (3, 6, 120 + 20 + 6)
    assert "float[N,3]" in text


def test_info_runs_a_model_whose_shapes_depend_on_values(ask, tmp_path):
    graph = """g (float[5] x) => (int64[1,K] y) {
        e = Exp(x)  found = NonZero(e)  y = Add(found, found) }"""
    (tmp_path / "m.onnxtxt").write_text(HEADER + graph)
    _, found = ask("info", "m.onnxtxt")
    assert (found["flops"], found["flops_unknown"]) == (15, 0)


def test_depth_follows_the_order_of_the_file(ask):
    text, found = ask("depth", "m.onnxtxt", "--cut", "1")
    assert found["depth"] == [2, None, 1]
    assert (found["critical_path"], found["crossing"]) == ([2, 0], {"m": 8})
    assert "N=1 (picked" in text


def test_depth_of_a_plain_graph(ask):
    text, found = ask("depth", "tasks.dot", "--cut", "1")
    assert found["depth"] == {"a": 0, "b": 1, "c": 1, "d": 2}
    assert (found["critical_path"], found["slack"]["c"]) == (["a", "b", "d"], 4)
    assert found["crossing"] == {"b": 64, "c": 1}
    assert "8 of 9 in all" in text


def test_profile(ask):
    text, found = ask("profile", "m.onnxtxt", "--dim", "N=4096")
    assert {node["node"]: node["op"] for node in found["nodes"]}[2] == "MatMul"
    assert found["operators"]["MatMul"]["seconds"] is not None
    assert "measured" in text
    assert ask("profile", "m.onnxtxt", "--no-measure")[1]["seconds"] is None


def test_profile_of_a_model_that_cannot_run_says_what_to_do(tmp_path, capsys):
    path = tmp_path / "vendor.onnxtxt"
    path.write_text(
        '<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>'
        "g (float[2] x) => (float[2] y) { y = vendor.Twist(x) }"
    )
    assert run(["profile", str(path)]) == 2
    assert "--no-measure" in capsys.readouterr().err
    assert run(["profile", str(path), "--no-measure"]) == 0


def test_diff(ask):
    text, found = ask("diff", "m.onnxtxt", "other.onnxtxt")
    assert (found["identical"], found["removed"], found["added"]) == (False, [0], [0])
    assert "1 removed, 1 added" in text
    assert ask("diff", "tasks.dot", "tasks.dot")[1]["identical"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("depth tasks.dot --cut 9", "between 0 and 2"),
        ("diff m.onnxtxt other.onnxtxt --report m.onnxtxt", "must end in .html"),
        ("profile tasks.dot", "plain graph"),
        ("extract tasks.dot --to b -o x.onnx", "plain graph"),
        ("info m.onnxtxt --dim M=1", "no dimension named 'M'"),
    ],
)
def test_refusals(ask, capsys, words, cause):
    assert run(words.split()) == 2
    assert cause in capsys.readouterr().err
