"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import re
import shlex
from pathlib import Path

import pytest

import graphwright
from graphwright.cli.main import run
from graphwright.views.rule_reference import rule_reference

ROOT = Path(graphwright.__file__).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Each fenced block's language, the file that it is to be saved as, and its text."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r'^```(\w*)(?: title="(.+)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)


def has_examples(page):
    return any(language in ("python", "console") for language, _, _ in blocks(page))


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """The examples of a page run in order, in one folder."""
    monkeypatch.chdir(tmp_path)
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
