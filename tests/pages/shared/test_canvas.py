"""The canvas in Chromium: on its own as a saved page, and inside the app."""

import json

import onnx
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from graphwright.core.io.load import load
from graphwright.pages.shared.canvas import facts_at_sizes
from graphwright.tests.analysis.repeats.graphs import decoder
from graphwright.tests.views.canvas.graphs import HOSTILE, chain, hostile, scoped
from graphwright.views.canvas.export import to_html
from graphwright.views.canvas.folding import ARCHITECTURE
from graphwright.views.canvas.navigation import Navigation
from graphwright.views.canvas.overlay import Categories, Group, Mark, Overlay
from graphwright.workspace.folder import Opened
from graphwright.workspace.store import Store
from graphwright.workspace.workspace import Workspace


class Canvas:
    def __init__(self, page):
        self.page = page
        self.root = page.locator(".gw-canvas[data-ready=true]")

    def ask(self, expression):
        return self.root.evaluate(f"({{ viewer }}) => {expression}")

    def click(self, subject, **options):
        self.page.mouse.click(**self.ask(f"viewer.pointOf({json.dumps(subject)})"), **options)

    def click_cell(self, number):
        """Of the first stack."""
        box = "viewer.scene.boxes.find((box) => box.cells.length)"
        x = f"box.left + 9 + (box.width - 18) * {number + 0.4} / box.cells.length"
        at = self.ask(f"(box => viewer.camera.toScreen({{x: {x}, y: box.bottom - 15}}))({box})")
        self.root.click(position=at)

    def expect_selected(self, *nodes):
        expect(self.root).to_have_attribute("data-selected", ",".join(map(str, nodes)))

    def expect_titles(self, *titles):
        shown = (
            "([root, titles]) => root.viewer.scene.boxes.map((box) => box.title).join() === titles"
        )
        self.page.wait_for_function(shown, arg=[self.root.element_handle(), ",".join(titles)])

    def search(self, query):
        self.page.get_by_label("Search the graph").fill(query)
        self.page.keyboard.press("Enter")


@pytest.fixture
def saved(browser, tmp_path):
    errors = []
    page = browser.new_page(reduced_motion="reduce")
    page.on("pageerror", errors.append)

    def show(model, overlay=None):
        path = tmp_path / "picture.html"
        path.write_text(to_html(model, overlay), encoding="utf-8")
        page.goto(path.as_uri())
        return Canvas(page)

    yield show
    page.close()
    assert not errors


def test_selecting_walking_and_tracing(saved):
    overlay = Overlay(
        colors=Categories({0: "early", 1: "early"}),
        groups=[Group("pair", [2, 3])],
        marks=[Mark("waits", edges=[(0, 4)])],
    )
    canvas = saved(scoped(), overlay)
    canvas.click(1)
    canvas.page.keyboard.press("ArrowDown")
    canvas.expect_selected(2)
    assert canvas.ask("viewer.emphasis.litEdges.length") >= 2
    canvas.page.get_by_role("button", name="Ancestors").click()
    canvas.page.get_by_role("button", name="Select these 3").click()
    canvas.expect_selected(2, 1, 0)
    canvas.click("/head/a")
    assert canvas.ask("viewer.selection") == {"nodes": [], "tensor": "/head/a"}
    canvas.page.get_by_role("button", name="early").click()
    canvas.expect_selected(0, 1)


def test_search_folding_and_the_overview(saved):
    canvas = saved(chain(200))
    assert canvas.ask("viewer.camera.zoom") > 0.7
    canvas.search("/n(19/")
    expect(canvas.root).to_contain_text("Invalid regular expression")
    canvas.page.get_by_label("Fold scopes").select_option("1")
    canvas.expect_titles("x", *(f"part{n}" for n in range(20)), "/part19/n199")
    canvas.search("/n15[67]$/")
    canvas.expect_selected(156)
    assert canvas.ask("viewer.camera.shows(viewer.scene.boxOfNode.get(156))")
    canvas.page.get_by_label("Overview").click()
    canvas.click(33)
    canvas.expect_selected(33)


def test_names_stay_text_in_the_tooltip_the_search_and_the_legend(saved):
    canvas = saved(hostile(), Overlay(HOSTILE, marks=[Mark(HOSTILE, nodes=[0])]))
    canvas.click(0)
    expect(canvas.page.get_by_role("tooltip")).to_contain_text("<img src=x")
    canvas.search("<b>op")
    canvas.expect_selected(2)
    assert canvas.page.locator("img").count() == 0
    assert canvas.page.evaluate("window.hacked") is None


def test_in_the_app_a_selection_enters_bodies_and_carries_between_pages(visit):
    visitor = visit().open("sample:control_flow")
    canvas = Canvas(visitor.page)
    canvas.search("times_one")
    canvas.expect_titles("mixed", "Mul", "Relu", "positive")
    visitor.go("explore")
    canvas.expect_titles("mixed", "Mul", "Relu", "positive")
    canvas.expect_selected(
        *(n.id for n in load("sample:control_flow").nodes.values() if n.name == "times_one")
    )

    canvas.root.get_by_role("button", name="control_flow").click()
    visitor.settle()
    canvas.click(0)
    canvas.page.keyboard.press("+")
    visitor.settle().page.wait_for_timeout(300)
    view = "[viewer.scene.id, viewer.camera.x, viewer.camera.zoom]"
    before = canvas.ask(view)
    visitor.page.get_by_role("radio", name="Bytes").click()
    expect(canvas.root.locator(".ramp")).to_be_visible()
    assert canvas.ask(view) == before
    canvas.expect_selected(0)


def test_a_saved_page_opens_as_the_architecture_and_leads_into_a_copy(saved):
    canvas = saved(decoder(12))
    assert canvas.ask("viewer.scene.boxes.length") == 8
    canvas.click_cell(5)
    assert canvas.ask("viewer.scene.isArchitecture") is False
    canvas.page.get_by_label("Fold scopes").select_option("architecture")
    assert canvas.ask("viewer.scene.boxes.length") == 8


def test_in_the_app_copies_open_and_the_saved_picture_follows(visit, tmp_path):
    model = decoder(12)
    onnx.save(model.to_proto(), tmp_path / "decoder.onnx")
    softmax = [node.id for node in model.graph.nodes if node.op == "Softmax"]
    visitor = visit().open(tmp_path / "decoder.onnx", then="explore")
    canvas = Canvas(visitor.page)
    copy = canvas.root.get_by_role("navigation", name="Open parts")
    canvas.click_cell(5)
    expect(copy).to_contain_text("6 of 12")
    canvas.click(softmax[5])
    canvas.expect_selected(softmax[5])
    canvas.root.get_by_label("Next copy").click()
    expect(copy).to_contain_text("7 of 12")
    canvas.expect_selected(softmax[6])
    canvas.search("layers.9/Softmax")
    expect(copy).to_contain_text("10 of 12")
    visitor.settle().click("Save picture")
    picture = visitor.download("SVG").read_text(encoding="utf-8")
    assert "layers × 9" in picture
    assert picture.count(">Softmax<") == 1
    visitor.page.keyboard.press("Escape")
    canvas.root.get_by_role("button", name="Whole model").click()
    expect(copy).to_be_hidden()


def test_labels_have_numbers_for_the_axes_that_have_sizes():
    store = Store.of("token", is_classroom=False)
    space = Workspace(store, store.folder())
    space.open(load("sample:transformer"), Opened("transformer.onnx", ()))
    space.dims["sequence"] = 24
    batch, sequence = facts_at_sizes(space, space.model)[space.model.graph.inputs[0].name].shape[:2]
    space.close()
    assert (str(batch), sequence) == ("batch", 24)


def asking_for_the_whole():
    import streamlit as st

    from graphwright.pages.shared.canvas import graph_canvas
    from graphwright.views.canvas.overlay import Overlay

    state = st.session_state
    overlay = Overlay(whole=True)
    graph_canvas(state.model, key="c", overlay=overlay, focus=state.focus, navigation=state.place)


def test_an_overlay_gets_the_whole_model_in_view_until_the_focus_moves():
    app, place = AppTest.from_function(asking_for_the_whole), Navigation(folding=ARCHITECTURE)
    app.session_state["model"], app.session_state["place"] = decoder(12), place
    for focus, is_whole, path in (([40], True, ()), ([60], False, (1, 2))):
        app.session_state["focus"] = focus
        (sent,) = app.run(timeout=60).get("bidi_component")
        assert json.loads(sent.proto.bytes)["goal"]["whole"] == is_whole
        assert place.folding.path == path


def two_canvases():
    import streamlit as st

    from graphwright.pages.shared.canvas import graph_canvas
    from graphwright.views.canvas.overlay import Overlay

    state = st.session_state
    graph_canvas(state.small, key="left", overlay=Overlay(state.title))
    graph_canvas(state.large, key="right", stepping=True, focus=state.focus)


def test_a_rerun_sends_only_what_has_changed():
    app = AppTest.from_function(two_canvases, default_timeout=60)

    def sent(**state):
        for name, value in state.items():
            app.session_state[name] = value
        assert not app.run().exception
        return [json.loads(element.proto.bytes) for element in app.get("bidi_component")]

    def parts(messages):
        return [{"scene", "paint"} & message.keys() for message in messages]

    both = {"scene", "paint"}
    assert parts(sent(small=scoped(), large=chain(400), title="a", focus=[1])) == [both, both]
    assert parts(sent()) == [set(), set()]
    assert parts(sent(title="b")) == [{"paint"}, set()]
    _, stepped = sent(focus=[399])
    assert stepped["scene"]["leftOut"] == 250
    assert [399] in stepped["scene"]["boxes"]["nodes"]
