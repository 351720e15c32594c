"""The app from end to end, in a real browser."""

import re

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

from graphwright.core.io.load import load
from graphwright.core.io.save import save
from graphwright.core.samples import sample_path
from graphwright.pages.shared.failures import FAULT
from graphwright.pages.shared.navigation import PAGES
from graphwright.tests.models import run

AWKWARD = "<img src=x onerror=fail()> **bold** [a](/b) :red[c] $d$ \"e\" 'f' \\N 名前 שם"
ENDLESS = """
<ir_version: 10, opset_import: ["" : 18]>
endless (float[2] x) => (float[2] y) <int64 rounds = {9000000000000}, bool go = {1}> {
  same = Identity(x)
  y = Loop(rounds, go, same) <body = round (int64 i, bool c, float[2] s) => (bool d, float[2] t) {
    d = Identity(c)
    t = Sin(s)
  }>
}"""


def canvas_of(visitor):
    canvas = visitor.page.locator(".gw-canvas[data-ready=true]").first
    expect(canvas).to_be_visible()
    return canvas


def click_on_canvas(visitor, subject):
    visitor.page.wait_for_timeout(600)  # The nodes glide to their places.
    point = canvas_of(visitor).evaluate("(root, s) => root.viewer.pointOf(s)", subject)
    visitor.page.mouse.click(point["x"], point["y"])
    visitor.settle()


def test_upload_explore_step_reload_and_download(visit, tmp_path):
    original = load("sample:conv_batch_norm")
    save(original, tmp_path / "net.onnx")
    visitor = visit().upload(tmp_path / "net.onnx", then="explore")
    click_on_canvas(visitor, original.graph.nodes[2].id)
    assert "BatchNormalization" in visitor.text

    visitor.go("optimize").expect_step(1)
    expect(visitor.keyed("close-up").locator("g.graph")).to_have_count(2)
    assert "normalize" in visitor.keyed("optimize-selection").inner_text()  # It is still selected.
    visitor.page.keyboard.press("ArrowRight")
    visitor.expect_step(2)
    start = visitor.keyed("optimize-chart").locator(".point").first.bounding_box()
    visitor.page.mouse.click(start["x"] + start["width"], start["y"] + 10, delay=50)
    visitor.expect_step(0)
    visitor.page.get_by_role("button", name="Play", exact=True).click()
    visitor.expect_step(2)
    visitor.click("Keep as a version").reload().expect_step(2)
    assert "Kept" in visitor.text

    downloaded = visitor.go("export").download("Download")
    assert [node.op_type for node in onnx.load(downloaded).graph.node] == ["Conv", "Relu"]
    feed = {"x": np.random.default_rng(0).random((2, 1, 8, 8), np.float32)}
    got = onnxruntime.InferenceSession(downloaded).run(None, feed)
    np.testing.assert_allclose(got, run(original, feed), atol=1e-5)

    inside = (visitor.address, "blob:", "data:")
    assert [url for url in visitor.requests if not url.startswith(inside)] == []
    assert not visitor.page.get_by_text("Deploy").count()
    assert visitor.page.url == f"{visitor.address}/export"  # A link carries no workspace.
    assert "No model is open" in visit().go("export").text


def test_awkward_names_stay_text_on_every_page(visit, tmp_path):
    proto = onnx.parser.parse_model(sample_path("transposes").read_text())
    for node in proto.graph.node:
        node.name += AWKWARD
        for names in (node.input, node.output):
            names[:] = [name + AWKWARD for name in names]
    for port in (*proto.graph.input, *proto.graph.output):
        port.name += AWKWARD
        port.type.tensor_type.shape.dim[1].dim_param = port.name
    path = tmp_path / "_[a](b)_ & 名前's.onnx"
    onnx.save(proto, path)

    visitor = visit(dark=True).upload(path)
    click_on_canvas(visitor, load(path).graph.nodes[2].id)
    main = visitor.page.get_by_test_id("stMain")
    for name in PAGES:
        visitor.go(name)
        assert not main.locator("img[src=x], a[href='/b'], a[href=b], .katex").count(), name
        assert not main.locator("strong", has_text=re.compile("^bold$")).count(), name
        assert not [error for error in visitor.errors if FAULT in error], name
        if name == "optimize":
            assert AWKWARD[-30:] in visitor.text
            assert visitor.keyed("close-up").get_by_text("名前 שם").count()


def test_cancel_ends_an_endless_model_and_the_app_goes_on(visit, tmp_path):
    (tmp_path / "endless.onnxtxt").write_text(ENDLESS)
    visitor = visit().open(tmp_path / "endless.onnxtxt").go("optimize", wait=False)
    verifying = visitor.keyed("job-Checking each step and the whole result")
    verifying.get_by_role("button", name="Cancel").click()
    expect(visitor.page.get_by_text("was cancelled")).to_be_visible()
    expect(visitor.page.get_by_role("button", name="Keep as a version")).to_be_disabled()
    visitor.page.get_by_role("button", name="First step").click()
    visitor.expect_step(0)
