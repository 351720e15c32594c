"""Every example in the manual of version 0.1 still runs. `manual` holds them, page by page."""

from pathlib import Path

import pytest

from graphwright.tests.test_docs import PAGES, blocks, run_examples

RELEASED = sorted(Path(__file__).with_name("manual").glob("*.md"))


def examples(page):
    return [block for block in blocks(page) if block[0] in ("python", "console")]


def is_run_with_todays_manual(page):
    released = examples(page)
    return any(examples(today)[: len(released)] == released for today in PAGES)


def test_the_examples_are_found():
    assert sum(len(examples(page)) for page in RELEASED) == 36


@pytest.mark.parametrize(
    "page",
    [page for page in RELEASED if not is_run_with_todays_manual(page)],
    ids=lambda page: page.name,
)
def test_examples_that_the_manual_has_since_changed_still_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
