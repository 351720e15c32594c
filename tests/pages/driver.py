"""Starts the app and works it through Chromium, as a visitor would."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_IS_SETTLED = """() => {
  const isBusy = !document.querySelector('[data-test-script-state=notRunning]')
    || !document.querySelector('.st-key-page-header')
    || document.querySelector('[class*="st-key-job-"], [data-testid=stSkeleton]');
  window.quietSince = isBusy ? null : window.quietSince ?? performance.now();
  return !isBusy && performance.now() - window.quietSince > 250;
}"""
_IS_ON_TOP = """element => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""

OWNER_LINKS = {}
"""For the address of each server that `serve` started, the one that it printed."""
_LAUNCHERS = {}

expect.set_options(timeout=PATIENCE_MS)


def chromium_path():
    return next(filter(None, map(shutil.which, _BROWSERS)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path())


@contextmanager
def serve(*arguments, data=None, **environment):
    """Run `graphwright app ARGUMENTS` on a free port, and give its address.

    Its workspaces are kept in the folder `data`, or else in a temporary one.
    """
    command = [sys.executable, "-P", "-m", "graphwright", "app", "--port=0", *map(str, arguments)]
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as temporary,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=data is not None,  # So that `crash` ends nothing else.
            env={**os.environ, "GRAPHWRIGHT_DATA": str(data or temporary), **environment},
        ) as launcher,
    ):
        try:
            announcement = next(line for line in launcher.stdout if "http://" in line)
            link = next(word for word in announcement.split() if word.startswith("http://"))
            address = link.partition("/?")[0]
            OWNER_LINKS[address], _LAUNCHERS[address] = link, launcher
            yield address
        finally:
            launcher.terminate()


def crash(address):
    """End a server that `serve` started on a `data` folder, with no chance to tidy up."""
    os.killpg(_LAUNCHERS[address].pid, signal.SIGKILL)


class Visitor:
    """One person, with cookies of their own. `page` is Playwright's. An `owner` has the key."""

    def __init__(self, browser, address, *, size=(1366, 768), dark=False, owner=True):
        self.address = address
        self.context = browser.new_context(
            viewport={"width": size[0], "height": size[1]},
            color_scheme="dark" if dark else "light",
        )
        self.context.set_default_timeout(PATIENCE_MS)
        if owner and address in OWNER_LINKS:
            self.context.request.get(OWNER_LINKS[address])
        self.script_errors = []
        self.requests = []
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.script_errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def settle(self):
        """Wait until no script and no job is running."""
        self.page.evaluate("window.quietSince = null")
        self.page.wait_for_function(_IS_SETTLED, polling=50)
        return self

    def go(self, name, *, wait=True):
        """Move to a page: by the navigation bar if it is there, and otherwise by its address."""
        link = self.page.locator(f'[data-testid=stTopNavLink][href$="/{name}"]:visible')
        # In a narrow window, the links that do not fit are there too, but out of reach.
        if link.count() and link.first.evaluate(_IS_ON_TOP):
            link.first.click()
        else:
            self.page.goto(f"{self.address}/{name}")
        expect(self.keyed("page-header").locator("h1")).to_have_text(name.capitalize())
        return self.settle() if wait else self

    def reload(self):
        self.page.reload()
        return self.settle()

    def open(self, model, then=None):
        """Open "sample:NAME" or a path on the server, and then go to the page `then`."""
        self._offer_models()
        self.page.get_by_label("A path on this machine").fill(str(model))
        self.page.keyboard.press("Enter")
        return self._opened(then)

    def upload(self, *paths, then=None):
        self._offer_models()
        zone = "model-folder" if Path(paths[0]).is_dir() else "model-files"
        self.page.locator(f'[class*="st-key-{zone}"] input[type=file]').set_input_files(paths)
        return self._opened(then)

    def _offer_models(self):
        self.go("open", wait=False)
        expect(self.keyed("open-another").or_(self.keyed("sources")).first).to_be_visible()
        if self.keyed("open-another").count():
            self.keyed("open-another").get_by_role("button").click()

    def _opened(self, then):
        asks = self.keyed("opening").locator("[data-testid=stAlert], [data-testid=stSelectbox]")
        expect(self.keyed("open-another").or_(asks).first).to_be_visible()
        self.settle()
        return self.go(then) if then else self

    def keyed(self, key):
        """The widget or container that was given this key."""
        return self.page.locator(f".st-key-{key.replace('.', '-').replace(' ', '-')}")

    def click(self, label):
        self.page.get_by_role("button", name=label).first.click()
        return self.settle()

    def choose(self, key, option):
        """Pick from the selectbox or multiselect with this key."""
        box = self.keyed(key).get_by_role("combobox")
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option).first.click()
        return self.settle()

    def download(self, label):
        """Press a download button, and give the path of what arrives."""
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=label).first.click()
        path = download.value.path()
        return path.replace(path.with_name(download.value.suggested_filename))

    def expect_step(self, number):
        """Wait for the stepper to show that so many steps are done."""
        expect(self.page.locator(f'output[data-shown="{number}"]')).to_be_visible()

    @property
    def text(self):
        return self.page.get_by_test_id("stMain").inner_text().replace("\u2060", "")

    @property
    def errors(self):
        """The messages of the red boxes on the page."""
        boxes = self.page.locator("[data-testid=stAlertContentError], [data-testid=stException]")
        return [text.replace("\u2060", "") for text in boxes.all_inner_texts()]

    def screenshot(self, path):
        self.page.screenshot(path=path)
        return self

    def close(self):
        self.context.close()
