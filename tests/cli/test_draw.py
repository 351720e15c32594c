import json

import pytest

from graphwright.cli.main import run

STARTS = {"svg": b"<svg", "PNG": b"\x89PNG", "dot": b"digraph", "html": b"<!doctype html>"}


@pytest.mark.parametrize("suffix", STARTS)
def test_the_suffix_chooses_the_format(suffix, tmp_path, capsys):
    output = tmp_path / f"picture.{suffix}"
    assert run(["draw", "sample:control_flow", "-o", str(output), "--dark", "--json"]) == 0
    assert output.read_bytes().startswith(STARTS[suffix])
    printed = json.loads(capsys.readouterr().out)
    assert (printed["kind"], printed["bytes"]) == (suffix.lower(), output.stat().st_size)


def test_a_plain_graph_is_drawn_by_its_names_and_never_overwritten(tmp_path, capsys):
    graph = tmp_path / "plan.dot"
    graph.write_text("digraph { wash -> dry }")
    assert run(["draw", str(graph), "-o", str(tmp_path / "plan.svg")]) == 0
    assert ">wash</text>" in (tmp_path / "plan.svg").read_text(encoding="utf-8")
    assert run(["draw", str(graph), "-o", str(graph)]) == 2
    assert "would replace" in capsys.readouterr().err
    assert graph.read_text() == "digraph { wash -> dry }"


@pytest.mark.parametrize(
    ("name", "flags", "cause"), [("x.pdf", [], ".svg, .png"), ("x.svg", ["--fold=-1"], "level 1")]
)
def test_bad_usage_names_the_cause_and_writes_nothing(name, flags, cause, tmp_path, capsys):
    assert run(["draw", "sample:branchy", "-o", str(tmp_path / name), *flags]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
