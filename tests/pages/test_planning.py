"""The pages Streams and Memory."""

import json
import zipfile

import pytest

from graphwright.tests.analysis.streams.graphs import plain
from graphwright.tests.models import model_from

STREAM_VIEWS = ("Timeline", "Waits", "Ancestry", "Search", "How many", "Export")
MEMORY_VIEWS = ("Arena", "Peak", "Two tensors", "Placement", "Export")


def choose(run, key, value):
    run.app.button_group(key=key).set_value(value)
    run.settle()
    assert not run.app.error


def finding(run):
    return run.app.markdown[0].value


@pytest.mark.parametrize(("page", "views"), [("streams", STREAM_VIEWS), ("memory", MEMORY_VIEWS)])
def test_every_view_takes_a_wide_plain_graph_and_keeps_names_as_text(run_page, page, views):
    names = [f"<b>[{index}](x)" for index in range(70)]
    edges = [edge for name in names for edge in (("top", name), (name, "end"))]
    run = run_page(page, plain(edges, {name: {} for name in ("top", *names, "end")}))
    run.space.select([1])
    choose(run, f"{page}.count", "max")
    for view in views:
        choose(run, f"{page}.view", view)
        assert "--streams max" in run.app.code[-1].value
        texts = (*run.app.markdown, *run.app.caption, *run.app.warning)
        assert not any("<b>" in element.value for element in texts)
        assert not any(
            "<b>[" in chart.proto.spec.encode().decode("unicode_escape")
            for chart in run.app.get("plotly_chart")
        )


def test_choosing_a_stream_names_its_ancestors(run_page):
    run = run_page("streams", "sample:branchy")
    choose(run, "streams.view", "Ancestry")
    run.app.selectbox(key="streams-chosen").set_value(2)
    run.settle()
    said = [element.value for element in run.app.markdown]
    assert "It is fed directly by stream 0, and indirectly by streams 1 and 3." in said
    choose(run, "streams.view", "Waits")
    assert {name[:9] for name in run.app.dataframe[0].value["This node"]} == {"Stream 2:"}
    run.app.selectbox(key="streams-chosen").set_value(None)
    assert f"**{len(run.settle().app.dataframe[0].value)} waits**" in finding(run)


def test_memory_follows_its_options_and_explains_a_pair(run_page):
    run = run_page("memory", "sample:two_streams")
    choose(run, "memory.view", "Two tensors")
    assert "The plan takes **7.0 KiB** (optimal)" in finding(run)
    assert "May share, and do" in run.app.success[0].value
    choose(run, "memory.count", 2)
    assert "The plan takes **12.0 KiB** (optimal)" in finding(run)
    assert "Neither waits for the other" in run.app.warning[0].value
    run.app.toggle(key="memory.alias").set_value(False)
    run.app.multiselect(key="memory.lifelong").set_value(["f"])
    run.settle()
    assert "The plan takes **14.0 KiB** (optimal)" in finding(run)
    assert run.app.code[-1].value.endswith("--streams 2 --no-alias --lifelong f")


def test_memory_plans_for_the_measured_streams_that_were_exported(run_page):
    run = run_page("memory", "sample:branchy")
    choose(run, "memory.count", 4)
    run.app.toggle(key="streams.measured").set_value(True)
    run.settle()
    results = [job.result for _, job in run.space.jobs.items()]
    (assigned,) = (result for result in results if hasattr(result, "timeline"))
    assert results[-1].plan.schedule == assigned.schedule
    assert run.space.settings["streams.count"] == 4
    assert "--schedule branchy-parallel.streams.json" in run.app.code[-1].value


def test_the_arena_is_linked_to_the_canvas_and_both_pages_export(visit):
    visitor = visit().open("sample:two_streams", then="memory")
    page = visitor.page
    page.get_by_role("radio", name="Arena").click()
    rectangle = (
        visitor.settle().keyed("memory-arena").locator(".bartext", has_text="d").bounding_box()
    )
    page.mouse.move(rectangle["x"] - 9, rectangle["y"])
    page.locator(".hovertext").wait_for()
    page.mouse.click(rectangle["x"] - 9, rectangle["y"])
    page.get_by_text("takes 4.0 KiB (inferred) at offset 0").wait_for()
    page.locator('.gw-canvas[data-selected="3"]').wait_for()

    page.get_by_role("radio", name="Export").click()
    assert json.loads(visitor.download("JSON").read_text())["arena_bytes"] == 7 * 1024
    visitor.go("streams")
    page.get_by_role("radio", name="Export").click()
    with zipfile.ZipFile(visitor.download("Model and partition file")) as archive:
        partition = json.loads(archive.read("two_streams-parallel.streams.json"))
    assert partition["streams"] == [["a", "b", "c", "f"], ["d", "e"]]


def test_an_incomplete_plan_claims_no_peak(run_page):
    model = model_from("""g (float[4] x, int64[1] n) => (float[4] y, float[M] z) {
        y = Relu(x)  z = ConstantOfShape(n) }""")
    assert finding(run_page("memory", model)).startswith("**The real peak is not known**")
