"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import json
import re
import shlex
from pathlib import Path

import pytest

import graphwright
from graphwright.cli.main import run
from graphwright.passes.registry import PASSES
from graphwright.views.rule_reference import rule_reference

ROOT = Path(graphwright.__file__).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Each fenced block's language, the file that it is to be saved as, and its text."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)


def has_examples(page):
    return any(language in ("python", "console") for language, _, _ in blocks(page))


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def run_examples(page):
    """The examples of a page run in order, in one folder."""
    namespace = {"__name__": "example"}
    for language, file_name, text in blocks(page):
        if file_name:
            Path(file_name).write_text(text, encoding="utf-8")
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE):
                program, *arguments = shlex.split(line, comments=True)
                assert (program, run(arguments)) == ("graphwright", 0), line


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_rule_reference_is_current():
    assert (ROOT / "docs" / "rules.md").read_text(encoding="utf-8") == rule_reference(), "make docs"


def test_the_pass_that_the_manual_walks_through_gets_a_command_a_function_and_a_step(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    found = {
        name or language: text for language, name, text in blocks(ROOT / "docs/architecture.md")
    }
    Path("strip_names.py").write_text(found["strip_names.py"], encoding="utf-8")
    monkeypatch.setattr(
        graphwright.passes, "__path__", [*graphwright.passes.__path__, str(tmp_path)]
    )
    ((name, home),) = json.loads("{" + found["text"].strip(",\n") + "}").items()
    monkeypatch.setitem(PASSES, name, home)
    Path("recipe.toml").write_text(f'format = 1\n[[step]]\npass = "{name}"\nspare = "Clip"')

    assert run([name, "sample:hard_swish", "-o", "command.onnx", "--spare", "Clip"]) == 0
    assert "Verified" in capsys.readouterr().out
    assert graphwright.strip_names("sample:hard_swish", "function.onnx", spare=["Clip"]).verified
    del graphwright.strip_names
    graphwright.run("recipe.toml", "sample:hard_swish", "recipe.onnx")
    for way in ("command", "function", "recipe"):
        nodes = graphwright.load(f"{way}.onnx").graph.nodes
        assert [node.name for node in nodes] == ["", "clip", "", "", ""]
