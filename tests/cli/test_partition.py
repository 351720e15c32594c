import json

import pytest

from graphwright.cli.main import run

DOT = """digraph {
    a [op=Relu, bytes=10]; b [op="Top K", bytes=20]; c [op=Add, bytes=30]; d [bytes=40]
    a -> b -> c -> d; a -> c
}"""


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "g.dot").write_text(DOT)
    return str(tmp_path / "g.dot")


def answer(capsys, *arguments):
    assert run(["partition", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_regression_sample(capsys):
    found = answer(capsys, "sample:late_cycle", "--explain", "n4", "7")
    assert (found["format"], found["groups"]) == (1, [[0, 3, 7], [1, 6]])
    assert found["apart"] == [[4, 7]]
    assert found["explanation"]["path"] == [[4, 5], [5, 6], [1, 2], [2, 3]]
    assert answer(capsys, "sample:crossing")["groups"] == [[0, 4]]


def test_a_plain_graph_in_both_modes(capsys, plain):
    assert answer(capsys, plain)["groups"] == [["c", "d"]]
    assert answer(capsys, plain, "--fusable", "Relu,Top K")["groups"] == [["a", "b"]]
    found = answer(capsys, plain, "--unsupported", "Top K")
    assert (found["groups"], found["proof"]) == ([["a"], ["c", "d"]], ["a", "b", "c"])
    assert found["crossing"] == {"a": 10, "b": 20, "d": 40}
    assert answer(capsys, plain, "--target", "nnapi")["groups"] == [["a"], ["c"]]


def test_lists_add_up(capsys, tmp_path):
    (tmp_path / "a b.txt").write_text("relu\ntanh\n")
    lists = ("--supported", str(tmp_path / "a b.txt"), "--supported", "Add")
    assert answer(capsys, "sample:crossing", *lists)["groups"] == [[0, 1], [4]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "predictions for a back end that fuses"),
        (("--target", "nnapi"), "Add --dim batch=1"),
        (("--unsupported", "Softmax"), "region 0 -> (Softmax) -> region 1"),
    ],
)
def test_the_report(capsys, flags, words):
    assert run(["partition", "sample:transformer", *flags]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--unsupported", "SOFTMX"), "did you mean 'Softmax'"),
        (("--target", "nnapi", "--supported", "Add"), "only one of"),
        (("--target", "nnapi", "--max-size", "2"), "cannot go with a device"),
        (("--max-size", "0"), "at least 1"),
        (("--forward-output", "cc"), "did you mean 'c'"),
        (("--explain", "a", "z"), "no node named 'z'"),
        (("-o", "out.onnx"), "plain graph"),
    ],
)
def test_bad_usage(capsys, plain, flags, words):
    assert run(["partition", plain, *flags]) == 2
    assert words in capsys.readouterr().err
