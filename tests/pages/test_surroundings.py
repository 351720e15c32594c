"""The app in a real browser, in the settings that people use it in."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR, create_connection
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from playwright.sync_api import expect

import graphwright
from graphwright.core.samples import sample_path
from graphwright.pages.shared import safety
from graphwright.pages.shared.navigation import PAGES
from graphwright.tests.models import ops
from graphwright.tests.pages.driver import serve
from graphwright.tests.pages.test_journeys import ENDLESS, canvas_of
from graphwright.views.canvas import web

KEEP = "Keep as a version"
MODEL = sample_path("conv_batch_norm").read_bytes()


@contextmanager
def listening(server):
    """Runs a server of the test's own in a thread, and gives its address."""
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def proxy_to(address):
    """It passes everything on, the Host header included, as the manual asks of a proxy."""

    def copy(source, sink):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(SHUT_RDWR)

    class Relay(BaseRequestHandler):
        def handle(self):
            with create_connection(("127.0.0.1", urlsplit(address).port)) as upstream:
                threading.Thread(target=copy, args=(upstream, self.request), daemon=True).start()
                copy(self.request, upstream)

    return listening(ThreadingTCPServer(("127.0.0.1", 0), Relay))


class MockHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_known = self.path == "/owner/repo/resolve/main/net.onnxtxt"
        self.send_response(200 if is_known else 404)
        self.send_header("ETag", hashlib.sha256(MODEL).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("Content-Length", str(len(MODEL)))
        if not is_known:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(MODEL)

    def log_message(self, *_):
        pass


def test_every_page_fits_a_small_dark_window(visit):
    visitor = visit(size=(1024, 640), dark=True).open("sample:conv_batch_norm")
    assert visitor.page.get_by_test_id("stApp").evaluate(
        "app => getComputedStyle(app).colorScheme === 'dark'"
    )
    main = visitor.page.get_by_test_id("stMain")
    for name in PAGES:
        assert not visitor.go(name).errors, name
        assert main.evaluate("main => main.scrollWidth <= main.clientWidth"), name


def test_two_tabs_share_a_workspace_and_each_keeps_its_version(visit):
    visitor = visit().open("sample:conv_batch_norm", then="export")
    first, visitor.page = visitor.page, visitor.context.new_page()
    visitor.go("optimize").click(KEEP).go("export")
    assert "optimized against original" in visitor.text
    visitor.page = first
    assert "You have since kept optimized" in visitor.go("open").go("export").text
    visitor.click("Export optimized")
    assert ops(graphwright.load(visitor.download("Download the model"))) == ["Conv", "Relu"]


def test_a_download_from_a_file_that_has_changed_says_why_it_failed(visit, tmp_path):
    path = tmp_path / "net.onnx"
    graphwright.save(graphwright.load("sample:conv_batch_norm"), path)
    visitor = visit().open(path, then="optimize").click(KEEP).go("export")
    graphwright.save(graphwright.load("sample:redundant"), path)
    visitor.click("Download the model")
    expect(visitor.page.get_by_test_id("stMain")).to_contain_text("has changed")
    expect(
        visitor.page.get_by_role("button", name="Replay the recipe on the new file").first
    ).to_be_visible()


def test_a_classroom_works_behind_a_proxy(visit, classroom):
    with proxy_to(classroom) as address:
        visitor = visit(address).upload(sample_path("conv_batch_norm"), then="optimize")
        visitor.click(KEEP).go("export").reload()
        assert ops(graphwright.load(visitor.download("Download the model"))) == ["Conv", "Relu"]
        other = visit(address)
        assert "No model is open" in other.go("export").text
        assert "A path on this machine" not in other.go("open").text


def test_a_lesson_under_a_base_path_fetches_its_scripts_once(visit):
    with serve("--classroom", STREAMLIT_SERVER_BASE_URL_PATH="tools/graphs") as address:
        visitor, received = visit(f"{address}/tools/graphs"), []
        visitor.page.on("websocket", lambda socket: socket.on("framereceived", received.append))
        visitor.page.goto(f"{visitor.address}/learn?lesson=depth&part=algorithm")
        visitor.expect_step(0)
        visitor.settle()
        received.clear()
        visitor.page.get_by_label("Next step").click()
        visitor.expect_step(1)
        visitor.settle()
        expect(visitor.page.locator("[data-answers]")).to_be_visible()
    scripts = [url for url in visitor.requests if "/tools/graphs/scripts/" in url]
    assert len(scripts) == len(set(scripts)) == 2
    assert sum(map(len, received)) < len(web.script("streamlit.js")) / 2


def test_a_classroom_ends_a_job_at_its_limit(run_page, tmp_path, monkeypatch):
    (tmp_path / "endless.onnxtxt").write_text(ENDLESS)
    monkeypatch.setattr(safety.options, "classroom", True)
    monkeypatch.setattr(safety, "CLASSROOM_JOB_SECONDS", 2)
    run = run_page("optimize", tmp_path / "endless.onnxtxt")
    assert "within 2 seconds" in run.app.error[0].value


def test_a_model_opens_from_the_hub(visit, tmp_path):
    with (
        listening(ThreadingHTTPServer(("127.0.0.1", 0), MockHub)) as hub,
        serve(HF_ENDPOINT=hub, HF_HOME=str(tmp_path), HF_HUB_OFFLINE="0") as address,
    ):
        visitor = visit(address).open("hf://owner/misspelt/net.onnxtxt")
        assert "there is no such model" in visitor.errors[0]
        canvas_of(visitor.open("hf://owner/repo/net.onnxtxt"))
        assert "graphwright info hf://owner/repo/net.onnxtxt" in visitor.text
