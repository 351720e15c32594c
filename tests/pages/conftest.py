"""Two ways to test a page: `visit` drives a real browser, and `run_page` needs none."""

import os
import secrets

import pytest
from streamlit.testing.v1 import AppTest

from graphwright.pages.shared import safety, visitors
from graphwright.pages.shared.failures import FAULT
from graphwright.tests.pages.driver import PATIENCE_MS, Visitor, chromium, chromium_path, serve
from graphwright.tests.pages.versions import open_in
from graphwright.workspace.folder import new_id

_PAGE_SCRIPT = """
from graphwright.pages.shared.navigation import PAGES
PAGES[{name!r}].show()
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the browser tests on one worker, so that they share a server and a browser."""
    for item in items:
        if {"browser", "server", "classroom"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("app"))


@pytest.fixture(scope="session")
def browser():
    if not chromium_path():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the browser tests need Chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server():
    with serve() as address:
        yield address


@pytest.fixture(scope="session")
def classroom():
    with serve("--classroom") as address:
        yield address


@pytest.fixture
def visit(browser, server):
    """Makes visitors. The test fails if one is left with a script error or a fault on screen."""
    made = []

    def new_visitor(address=server, **options):
        made.append(Visitor(browser, address, **options))
        return made[-1]

    yield new_visitor
    faults = [error for visitor in made for error in visitor.errors if FAULT in error]
    faults += [error for visitor in made for error in visitor.script_errors]
    for visitor in made:
        visitor.close()
    assert not faults


class PageRun:
    """A page in Streamlit's AppTest, as `app`, with its workspace as `space`."""

    def __init__(self, name, model, token=None):
        """With the `token` of another run, it is a new tab of that browser."""
        self.token = token or secrets.token_hex(visitors.TOKEN_BYTES)
        if token is None:
            safety.options.owners.add(self.token)
        script = _PAGE_SCRIPT.format(name=name)
        self.app = AppTest.from_string(script, default_timeout=PATIENCE_MS / 1000)
        self.app.session_state[visitors.COOKIE] = self.token
        if model is not None:
            self.app.session_state[visitors.CURRENT] = new_id()
            open_in(self.space, model)

    @property
    def space(self):
        return visitors.workspace_of(self.token, self.app.session_state[visitors.CURRENT])

    def settle(self):
        """Run the page, and again after each job that it starts."""
        while True:
            self.app.run()
            assert not self.app.exception
            if not self.app.get("progress"):
                return self
            for _, job in self.space.jobs.items():
                assert job.finished.wait(PATIENCE_MS / 1000)


@pytest.fixture
def run_page():
    yield lambda name, model=None, token=None: PageRun(name, model, token).settle()
    visitors.close_all()
