"""The Edit page."""

import re

import numpy as np
from playwright.sync_api import expect

import graphwright
from graphwright.tests.models import model_from, run
from graphwright.tests.pages.test_journeys import click_on_canvas

FIXED = model_from(
    """g (float[1,2,3] x) => (float[1,6] y) <int64[2] flat = {1, 6}> {
    r = Relu(x)  f = Reshape(r, flat)  y = Softmax(f) }"""
)


def test_a_batch_is_made_dynamic_renamed_undone_redone_and_repeated(visit, tmp_path):
    graphwright.save(FIXED, tmp_path / "fixed.onnx")
    user = visit().open(tmp_path / "fixed.onnx", then="edit")
    click_on_canvas(user, "x")
    user.settle()
    expect(user.keyed("edit-subject").get_by_role("combobox")).to_have_value(re.compile("Input x"))
    user.click("Apply")
    assert "a batch of N equals N runs" in user.text
    user.choose("edit-action", "Rename")
    user.page.get_by_label("New name").fill("rows")
    user.click("Apply")
    renamed = user.download("Download").read_bytes()
    assert "is now named rows" not in user.click("Undo").text
    assert graphwright.load(user.download("Download")).graph.inputs[0].name == "x"
    assert "is now named rows" in user.reload().click("Redo").text
    downloaded = user.download("Download")
    assert downloaded.read_bytes() == renamed

    batch = np.random.default_rng(0).normal(size=(3, 2, 3)).astype(np.float32)
    rows = [run(FIXED, {"x": row[None]})[0] for row in batch]
    assert np.allclose(run(graphwright.load(downloaded), {"rows": batch})[0], np.concatenate(rows))

    user.click("Keep as a version").go("export").page.get_by_role("tab", name="Recipe").click()
    recipe = user.download("Download the recipe")
    graphwright.run(recipe, tmp_path / "fixed.onnx", output=tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == renamed
    assert not user.errors


def apply(page, title, *texts):
    page.app.selectbox("edit-action").select(title)
    page.settle()
    for field, text in zip([*page.app.text_input, *page.app.text_area], texts, strict=False):
        field.set_value(text)
    return press(page, "Apply")


def press(page, label):
    next(button for button in page.app.button if button.label == label).click()
    return page.settle()


def test_a_misfit_is_refused_and_a_change_of_meaning_is_marked_on_other_pages(run_page):
    page = run_page("edit", FIXED)
    page.space.select([FIXED.graph.nodes[0].id])
    apply(page.settle(), "Replace by ONNX text", "r = Concat<axis=1>(x, x)")
    assert "breaks the Reshape at f" in page.app.error[0].value
    apply(page, "Bypass")
    assert any("y moved by up to" in caption.value for caption in page.app.caption)
    press(page, "Keep as a version")
    assert page.space.model.node_count == 2
    other = run_page("depth", token=page.token)
    assert any("Changed" in text.value for text in other.app.markdown)


def test_a_dynamic_batch_is_not_offered_another_size(run_page):
    def offered(model):
        return run_page("edit", model).app.selectbox(key="edit-action").options

    assert "Change the batch size" in offered(FIXED)
    dynamic = model_from("g (float[batch,3] x) => (float[batch,3] y) { y = Relu(x) }")
    assert "Change the batch size" not in offered(dynamic)
