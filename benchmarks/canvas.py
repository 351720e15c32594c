"""How soon the canvas draws and answers, in Chromium, beside Netron in the same run.

python -m graphwright.benchmarks.canvas --corpus DIR --rivals-python PYTHON

A first picture is timed from the moment a file is handed to a page that is already open, until
the whole graph is laid out and the first screen of it is drawn.
"""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import click
from playwright.sync_api import Browser, Page
from playwright.sync_api import TimeoutError as BrowserTimeoutError

from graphwright.benchmarks.canvas_graphs import write_attention_stack
from graphwright.core.io.load import load
from graphwright.tests.pages.driver import Visitor, chromium, serve

Row = tuple[str, str, str, str, bool | None]
"""What was measured, our figure, Netron's, the target, and whether it is met."""

_OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
_WARM_UP = "sample:transformer"
_ACTIONS = 15
_MET = {True: "yes", False: "no", None: ""}
_START_CLOCK = """(attribute) => {
  const root = [...document.querySelectorAll('[data-testid=stBidiComponentIsolated]')]
    .map((host) => host.shadowRoot.querySelector('.gw-canvas')).find(Boolean);
  const before = root.dataset[attribute];
  const isDone = () => root.dataset[attribute] !== before
    && document.querySelector('[data-test-script-state=notRunning]');
  window.answered = new Promise((resolve) => {
    const wait = (start) =>
      isDone() ? resolve(performance.now() - start) : setTimeout(wait, 4, start);
    addEventListener('pointerup', (event) => wait(event.timeStamp), { once: true, capture: true });
  });
}"""
_TIME_STEP = """(root, step) => {
  const isShown = () => root.dataset.step === step;
  const isFinished = () => root.dataset.answers !== answers
    && document.querySelector('[data-test-script-state=notRunning]');
  const answers = root.dataset.answers;
  const until = (isDone, start) => new Promise(function wait(resolve) {
    // A task that follows an animation frame runs once that frame is painted.
    const look = () => (isDone() ? resolve(performance.now() - start) : wait(resolve));
    requestAnimationFrame(() => setTimeout(look));
  });
  window.pressed = new Promise((resolve) => {
    const onKey = ({ timeStamp }) => resolve({
      wasAhead: JSON.parse(root.dataset.ahead).includes(step),
      painted: until(isShown, timeStamp),
      finished: until(isFinished, timeStamp),
    });
    addEventListener('keydown', onKey, { once: true, capture: true });
  });
}"""
_READING_MS = 600


@contextmanager
def _visitor(browser: Browser, address: str) -> Iterator[Visitor]:
    """One whose browser has loaded the app and shown a small model."""
    with closing(Visitor(browser, address)) as visitor:
        yield visitor.open(_WARM_UP).settle()


def _first_picture(visitor: Visitor, model: Path) -> float:
    """Of a model that is opened by its path. The count proves that all of it was laid out."""
    nodes = sum(node.op != "Constant" for node in load(model).graph.nodes)
    page = visitor.page
    visitor.click("Open another")
    page.get_by_label("A path on this machine").fill(str(model))
    start = time.perf_counter()
    page.keyboard.press("Enter")
    page.wait_for_function(
        """(nodes) => [...document.querySelectorAll('[data-testid=stBidiComponentIsolated]')]
          .some((host) => host.shadowRoot?.querySelector('.gw-canvas')?.dataset.nodes >= nodes)""",
        arg=nodes,
        polling=20,
    )
    return time.perf_counter() - start


@contextmanager
def _netron(python: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = f"import netron; netron.start(None, ('127.0.0.1', {port}), False); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([python, "-u", "-c", script], **pipes) as server:
        try:
            if not server.stdout.readline():
                raise click.ClickException(f"Netron does not start in {python}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def _netron_picture(browser: Browser, address: str, model: Path, patience: float) -> float | None:
    """None if it has drawn nothing by the time that patience runs out."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.route(_OUTSIDE, lambda route: route.abort())
        context.add_cookies([{"name": "consent", "value": "1", "url": address}])
        page = context.new_page()
        page.goto(address)
        page.wait_for_selector("body.welcome:not(.spinner)", state="attached")
        start = time.perf_counter()
        page.set_input_files("#open-file-dialog", model)
        try:
            drawn = "body.default .graph-node"
            page.wait_for_selector(drawn, state="attached", timeout=1000 * patience)
        except BrowserTimeoutError:
            return None
        return time.perf_counter() - start


def _answer_time(page: Page, attribute: str, act: Callable[[], None]) -> float:
    """Milliseconds from a click until the canvas has its answer, and the page too."""
    page.wait_for_timeout(400)
    page.evaluate(_START_CLOCK, attribute)
    act()
    return page.evaluate("window.answered")


def _clicks(visitor: Visitor, model: Path) -> list[float]:
    page = visitor.go("explore").page
    page.get_by_label("Fold scopes").select_option("0")
    visitor.settle()
    nodes = [node.id for node in load(model).graph.nodes if node.op != "Constant"]
    times = []
    for node in nodes[:: len(nodes) // _ACTIONS]:
        at = page.locator(".gw-canvas").evaluate("(root, node) => root.viewer.pointOf(node)", node)
        times.append(_answer_time(page, "answers", lambda at=at: page.mouse.click(**at)))
    return times


def _step(page: Page, number: int) -> tuple[float, bool]:
    """Milliseconds from the key press to the painted frame, and whether that was sent ahead."""
    page.locator(".gw-canvas").evaluate(_TIME_STEP, f"optimize {number}")
    page.keyboard.press("ArrowRight")
    return page.evaluate("pressed.then(async (step) => [await step.painted, step.wasAhead])")


def _step_rows(visitor: Visitor) -> Iterator[Row]:
    """First with a pause for reading, then as fast as the frames come, which outruns the server."""
    page = visitor.go("optimize").page
    paced, finished = [], []
    for number in range(2, 2 + _ACTIONS):
        page.wait_for_timeout(_READING_MS)
        paced.append(_step(page, number))
        finished.append(page.evaluate("pressed.then((step) => step.finished)"))
    page.wait_for_timeout(_READING_MS)
    hurried = [_step(page, number) for number in range(2 + _ACTIONS, 2 + 4 * _ACTIONS)]
    ahead = sum(was_ahead for _, was_ahead in paced)
    what = f"A step in Optimize on piper, after {_READING_MS} ms of reading"
    yield _answer_row(f"{what} ({ahead} were sent ahead)", [ms for ms, _ in paced], 100)
    yield _answer_row("The same, until the text is there and the server is idle", finished, None)
    yield _answer_row("A step with no pause", [ms for ms, _ in hurried], 100)
    if past := [ms for ms, was_ahead in hurried if not was_ahead]:
        yield _answer_row("Of those, the steps past what was sent ahead", past, 100)


def _server_megabytes() -> tuple[float, float]:
    """Resident in the server, and in its worker processes."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,rss=,args="], text=True)
    processes = [line.split(maxsplit=3) for line in listing.splitlines()]

    def children(parents: list[list[str]]) -> list[list[str]]:
        return [child for child in processes for parent in parents if child[1] == parent[0]]

    launchers = [p for p in children([[str(os.getpid())]]) if "graphwright app" in p[3]]
    server = children(launchers)
    ours, workers = (sum(int(p[2]) for p in group) for group in (server, children(server)))
    return ours * 1024 / 1e6, workers * 1024 / 1e6


def _memory_row(browser: Browser, app: str, model: Path) -> Row:
    with _visitor(browser, app) as visitor:
        server, workers = _server_megabytes()
        _first_picture(visitor, model)
        visitor.settle()
        server_after, workers_after = _server_megabytes()
    growth = server_after - server
    what = f"Server's growth on opening {model.stem} ({model.stat().st_size / 1e6:.0f} MB)"
    figure = f"{growth:.0f} MB (its workers: {workers_after - workers:.0f} MB)"
    return what, figure, "", "under 150 MB", growth < 150


def _race_row(browser: Browser, app: str, netron: str, model: Path, patience: float) -> Row:
    theirs = _netron_picture(browser, netron, model, patience)
    with _visitor(browser, app) as visitor:
        ours = _first_picture(visitor, model)
    ratio, more = (theirs or patience) / ours, "" if theirs else "over "
    figure = f"{ours:.2f} s ({more}{ratio:.1f} times sooner)"
    rival = f"{more}{theirs or patience:.1f} s"
    return f"First picture of {model.stem}", figure, rival, "10 times sooner", ratio >= 10


def _answer_row(what: str, times: list[float], target: int | None) -> Row:
    figure = f"median {median(times):.0f} ms, slowest of {len(times)} {max(times):.0f} ms"
    if target is None:
        return what, figure, "", "", None
    return what, figure, "", f"{target} ms", median(times) <= target


def _measure(corpus: Path, rivals_python: str, folder: Path, patience: float) -> Iterator[Row]:
    piper = corpus / "piper.onnx"
    with serve() as app, _netron(rivals_python) as netron, chromium() as browser:
        yield _memory_row(browser, app, corpus / "distilgpt2.onnx")
        for model in (piper, write_attention_stack(folder / "10,000 nodes.onnx", 10_000)):
            yield _race_row(browser, app, netron, model, patience)
        with _visitor(browser, app) as visitor:
            _first_picture(visitor, piper)
            visitor.settle()
            yield _answer_row("A click in Explore, on piper", _clicks(visitor, piper), 200)
            yield from _step_rows(visitor)
        huge = write_attention_stack(folder / "50,000 nodes.onnx", 50_000)
        with _visitor(browser, app) as visitor:
            seconds = _first_picture(visitor, huge)
        yield f"First picture of {huge.stem}", f"{seconds:.2f} s", "", "5 s", seconds <= 5


@click.command(help=__doc__)
@click.option("--corpus", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--rivals-python", required=True, help="A Python that has netron installed.")
@click.option("--patience", default=45.0, help="Seconds to wait for Netron's picture.")
def main(corpus: Path, rivals_python: str, patience: float) -> None:
    click.echo("| Measured | Graphwright | Netron | Target | Met |\n|---|--:|--:|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for *cells, is_met in _measure(corpus.absolute(), rivals_python, Path(folder), patience):
            click.echo(f"| {' | '.join(cells)} | {_MET[is_met]} |")


if __name__ == "__main__":
    main()
