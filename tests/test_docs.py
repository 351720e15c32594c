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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """Each fenced block's language, the file that it is to be saved as, and its text."""
    return FENCED.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link or picture that stays in the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """Those that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def has_examples(page):
    return any(language in ("python", "console") for language, _, _ in blocks(page))


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def run_examples(page):
    """The examples of a page run in order, in one folder. A command may end in "# exits 1"."""
    namespace = {"__name__": "example"}
    for language, file_name, text in blocks(page):
        if file_name:
            Path(file_name).write_text(text, encoding="utf-8")
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE):
                program, *arguments = shlex.split(line, comments=True)
                status = 1 if line.endswith("# exits 1") else 0
                assert (program, run(arguments)) == ("graphwright", status), line


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_pictures_lead_somewhere(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    to_headings = [(path, anchor) for path, anchor in links(page) if anchor]
    assert [(path.name, each) for path, each in to_headings if each not in anchors(path)] == []


def test_every_picture_is_shown_and_small():
    pictures = {path.resolve() for path in (ROOT / "docs").rglob("*.png")}
    assert pictures == {path for page in PAGES for path, _ in links(page) if path.suffix == ".png"}
    assert [path.name for path in pictures if path.stat().st_size > 100_000] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_that_are_not_run_have_real_flags(page, capsys):
    scripts = "".join(text for language, _, text in blocks(page) if language == "sh")
    for line in re.findall(r"^graphwright (.*)", scripts.replace("\\\n", " "), re.MULTILINE):
        command, *arguments = shlex.split(line, comments=True)
        assert run([command, "--help"]) == 0
        known = re.findall(r"--[\w-]+", capsys.readouterr().out)
        assert {word for word in arguments if word.startswith("--")} <= set(known), line


def test_the_readme_links_every_page():
    linked = {path for path, _ in links(PAGES[0])}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []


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
