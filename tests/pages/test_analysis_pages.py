"""Explore, Depth, Compare and Export."""

import zipfile

import numpy as np
import pytest

import graphwright
from graphwright.core.io.plain import parse_plain
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.runtime.compare.verification import Verification
from graphwright.tests.models import model_from, run
from graphwright.tests.pages.versions import keep_model
from graphwright.tests.runtime.decoders import with_noise

HOSTILE = "<img src=x onerror=alert(1)> **b** [l](//x) '中'"
GRAPH = """g (float[N,9] x) => (float[N,9] y) <float[9] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    ["%s"] a = Mul(x, w)  b = Identity(a)  c = Relu(b)  y = %s(c, a) }"""
MODEL = model_from(GRAPH % (HOSTILE, "Add"))
WRONG = model_from(GRAPH % ("", "Sub"))
TASKS = parse_plain("digraph { a -> {b c} -> d; b [cost=5] }", ".dot")


def figures(page):
    return {metric.label: metric.value for metric in page.app.metric}


def downloads(page):
    return [each.label for each in page.app.get("download_button") if "recipe" not in each.label]


def with_settings(page, settings):
    page.space.settings.update(settings)
    return page.settle()


def test_the_inspector_and_the_cut(run_page):
    page = run_page("explore", MODEL)
    page.space.select([MODEL.graph.nodes[0].id])
    assert figures(page.settle()) == {"FLOPs": "9", "Parameters": "9", "Writes": "36 B"}
    assert page.app.get("plotly_chart")
    assert "About Mul" in page.app.expander[0].label

    next(button for button in page.app.button if button.label == "Cut out").click()
    assert "verified" in page.settle().app.success[0].value
    assert "--from x --to a" in page.app.code[-1].value


@pytest.mark.parametrize("model", [MODEL, TASKS])
def test_every_view_of_depth(run_page, model):
    page = run_page("depth", model)
    layers = "3" if model.is_plain else "4"
    assert page.app.markdown[0].value.startswith(f"**{layers} layers** deep")
    assert figures(with_settings(page, {"depth.view": "Layers"}))["Layers"] == layers
    page.app.slider[0].set_range(1, 2)
    assert figures(page.settle())["Layers"] == "2"
    path = figures(with_settings(page, {"depth.view": "Critical path"}))
    assert path["On the path"] == f"{layers} nodes"
    assert figures(with_settings(page, {"depth.view": "Cut"}))["Tensors that cross"] == "2"
    assert not with_settings(page, {"depth.view": "Algorithm"}).app.error


@pytest.mark.parametrize("view", ["Layers", "Critical path", "Cut"])
def test_depth_keeps_repeated_blocks_folded_unless_asked(run_page, monkeypatch, view):
    drawn = []
    monkeypatch.setattr(
        "graphwright.pages.depth.workspace_canvas", lambda *_, overlay, **__: drawn.append(overlay)
    )
    layers = " ".join(f"a{n} = Mul(x{n}, x{n}) b{n} = Tanh(a{n}) c{n} = Neg(b{n}) "
        f"x{n + 1} = Add(c{n}, x{n})" for n in range(40))  # fmt: skip
    page = run_page("depth", model_from(f"g (float[4] x0) => (float[4] x40) {{ {layers} }}"))
    with_settings(page, {"depth.view": view})
    assert drawn[-1].bands is None
    page.app.toggle("depth.rows").set_value(True)
    page.settle()
    assert drawn[-1].bands is not None


def test_a_plain_graph_is_explored_but_not_run(run_page):
    page = run_page("explore", TASKS)
    assert figures(with_settings(page, {"explore.measure": "Cost"}))["Cost"] == "8"
    page = run_page("export", TASKS)
    assert (figures(page), downloads(page)) == ({"Nodes": "4"}, [])


def test_a_wrong_version_is_withheld(run_page):
    page = run_page("export", MODEL)
    keep_model(page.space, "wrong", WRONG)
    assert "not offered" in page.settle().app.error[1].value
    assert not downloads(page)


def test_export_points_to_a_version_that_was_kept_and_not_chosen(run_page):
    page = run_page("export", MODEL)
    keep_model(page.space, "later", MODEL.changed(), choose=False)
    assert downloads(page.settle()) == ["Download “original”"]
    page.app.button("export-latest").click()
    assert page.settle().space.version.name == "later"


def test_compare_points_to_a_kept_version_that_it_does_not_show(run_page):
    page = run_page("compare", MODEL)
    keep_model(page.space, "chosen", MODEL.changed())
    keep_model(page.space, "later", MODEL.changed(), choose=False)
    page.settle().app.button("compare-latest").click()
    assert page.settle().space.version.name == "later"


def test_the_inspector_gives_numbered_ports_one_row(run_page):
    names = [f"past{number}" for number in range(5)]
    inputs = ", ".join(f"float[2] {name}" for name in names)
    model = model_from(f"g ({inputs}) => (float[2] y) {{ y = Sum({', '.join(names)}) }}")
    shown = " ".join(each.proto.body for each in run_page("explore", model).app.get("html"))
    assert "5 like past0" in shown
    assert "past1" not in shown


def test_counts_that_differ_say_why_and_the_inspector_has_numbers(run_page):
    model = model_from("""g (float[N,2] x) => (float[N,2] y) {
        c = Constant<value_float = 2.0>()  d = Neg(c)  e = Constant<value_float = 3.0>()
        a = Mul(x, d)  y = Add(a, e) }""")

    def captions(page):
        return " ".join(each.value for each in page.settle().app.caption).replace("\\", "")

    assert "leaves out 2 Constant nodes, of 5 in all" in captions(run_page("open", model))
    page = run_page("explore", model)
    page.space.set_dim("N", 7)
    assert "For one run at N=7" in captions(page)
    assert any("float[7,2]" in each.proto.body for each in page.app.get("html"))
    page.space.select(node.id for node in model.graph.nodes[2:])
    assert "leaves out 1 Constant node" in captions(page)
    assert page.app.subheader[0].value == "2 nodes"
    next(button for button in page.app.button if button.label == "Cut out").click()
    assert "1 node came along" in page.settle().app.success[0].value


def test_fixed_axes_and_intended_changes_are_no_mismatch(run_page):
    page = run_page("export", MODEL)
    fixed = graphwright.optimize(MODEL, dims={"N": 2}, verify=False).model
    keep_model(page.space, "fixed", fixed, Optimize(dims={"N": 2}))
    assert downloads(page.settle()) == ["Download the model"]
    page.space.choose(page.space.versions[0])
    keep_model(page.space, "rough", WRONG, Quantize(), Verification("equal", ""))
    assert "not meant to be equal" in page.settle().app.info[0].value
    assert downloads(page) == ["Download the model"]


def test_the_first_difference_is_pinned_in_precision(run_page):
    page = run_page("compare", MODEL)
    assert "Choose another version" in page.app.info[0].value
    wrong = keep_model(page.space, "wrong", WRONG)

    def press(label):
        next(button for button in page.app.button if button.label == label).click()

    page.settle()
    press("Go to the first difference")
    (selected, _) = page.settle().space.selection
    assert wrong.model.nodes[selected].op not in {node.op for node in MODEL.nodes.values()}
    assert figures(with_settings(page, {"compare.panel": "Speed"})).keys() >= {"Nodes", "Latency"}
    with_settings(page, {"compare.panel": "Layers", "compare.max_error": 1e9})
    assert page.app.success[0].value.startswith("Met")
    press("Pin in Precision")
    page.app.run()
    assert page.space.version is page.space.versions[0]
    assert page.space.settings["precision.pins"] == dict.fromkeys(page.space.selection, "high")


def test_compare_shows_a_decoders_quality_and_speed(run_page):
    model = graphwright.load("sample:decoder")
    page = run_page("compare", model)
    keep_model(page.space, "noisy", with_noise(model, 0.01))
    with_settings(page, {"compare.panel": "Outputs", "compare.max_error": 0.5})
    assert "own text" in page.app.success[0].value
    assert list(figures(page)) == ["KL divergence", "Same top token", "Perplexity"]
    with_settings(page, {"compare.panel": "Speed", "compare.context": 9})
    assert figures(page).keys() >= {"Tokens a second", "First token", "Latency"}
    assert any("a prompt of 9 tokens" in caption.value for caption in page.app.caption)


def test_export_and_compare_in_a_browser(visit, tmp_path):
    graphwright.save(MODEL, tmp_path / "m.onnx")
    graphwright.save(WRONG, tmp_path / "wrong.onnx")
    visitor = visit().open(tmp_path / "m.onnx", then="export")
    visitor.page.get_by_text("With test data").click()
    with zipfile.ZipFile(visitor.settle().download("Download the model")) as archive:
        archive.extractall(tmp_path / "got")
    feed, expected = (np.load(tmp_path / f"got/{n}.npz") for n in ("inputs", "expected_outputs"))
    (answer,) = run(graphwright.load(tmp_path / "got/m.onnx"), dict(feed))
    assert np.array_equal(answer, expected["y"])

    visitor.go("compare").click("Compare with a file")
    visitor.page.locator("[class*=st-key-second-model] input").set_input_files(
        tmp_path / "wrong.onnx"
    )
    visitor.page.get_by_role("button", name="Go to the first difference").wait_for()
    assert "Different: in the output 'y'" in visitor.settle().errors[0]
    visitor.page.keyboard.press("Escape")
    assert "own error" in visitor.click("Go to the first difference").text
    left, right = visitor.page.locator(".gw-canvas").element_handles()
    before = right.evaluate("canvas => canvas.viewer.camera.zoom")
    left.query_selector("canvas.surface").press("-")
    follows = "([a, b, before]) => b.viewer.camera.zoom < before && !a.viewer.camera.glide"
    visitor.page.wait_for_function(follows, arg=[left, right, before])
    visitor.page.get_by_role("radio", name="Changes").click()
    visitor.page.get_by_text("1 removed, 1 added").wait_for()
    visitor.page.get_by_role("radio", name="Report").click()
    report = visitor.click("Make a report").download("Download the report")

    visitor.requests.clear()
    visitor.page.goto(report.as_uri())
    visitor.page.frame_locator("iframe").first.locator(".gw-canvas[data-ready=true]").wait_for()
    assert visitor.page.locator(".verdict").inner_text().startswith("Different")
    assert [url for url in visitor.requests if url.startswith("http")] == []


def test_depth_says_which_nodes_and_sizes_its_figures_are_of(run_page):
    model = model_from("""g (float[N] x) => (float[N] y) {
        c = Constant<value = float {2}>()  d = Neg(c)  y = Mul(x, d) }""")
    captions = [each.value.replace("\\", "") for each in run_page("depth", model).app.caption]
    (basis,) = (caption for caption in captions if "Counts" in caption)
    assert "At N=" in basis
    assert "(choose your own under Sizes). Counts 1 of 3 nodes" in basis
    assert basis.endswith("not the 1 of type Constant, nor the 1 that no input reaches.")


@pytest.mark.parametrize("name", ["memory", "streams"])
def test_much_work_on_weights_alone_is_pointed_out(run_page, name):
    def captions(graph):
        return " ".join(each.value for each in run_page(name, model_from(graph)).app.caption)

    ones = ", ".join(["1"] * 256)
    tied = f"""g (float[1,16] x) => (float[1,16] y) <float[16,16] w = {{{ones}}}> {{
        t = Transpose(w)  y = MatMul(x, t) }}"""
    assert "KiB are computed from weights alone" in captions(tied)
    square = "g (float[1,16] x) => (float[1,1] y) { t = Transpose(x)  y = MatMul(x, t) }"
    assert "from weights alone" not in captions(square)
