"""From a goal on Open to a download."""

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

import graphwright
from graphwright.pages.shared import pairs, visitors
from graphwright.pages.shared.recipes import queue_recipe
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.runtime.process.child import CancelledError
from graphwright.runtime.timing import BUSY, Timing
from graphwright.tests.models import model_from, run
from graphwright.tests.pages.driver import PATIENCE_MS
from graphwright.tests.pages.test_journeys import ENDLESS
from graphwright.views.comparison import TOKEN_RATE


def texts(elements):
    return " ".join(each.value for each in elements).replace("\\", "").replace("\u2060", "")


def pursue(page, **settings):
    page.space.settings.update({f"goal.{key}": value for key, value in settings.items()})
    page.settle().app.button("goal-run").click()
    return page.settle()


def downloads(page):
    return [each.label for each in page.app.get("download_button")]


def test_three_clicks_lead_from_an_upload_to_a_smaller_verified_model(visit, tmp_path):
    original = graphwright.load("sample:residual_cnn")
    graphwright.save(original, tmp_path / "net.onnx")
    visitor = visit().upload(tmp_path / "net.onnx").click("Run")
    expect(visitor.keyed("goal-outcome")).to_contain_text("verified: equal")
    downloaded = visitor.download("Download “optimized”")

    assert downloaded.stat().st_size < (tmp_path / "net.onnx").stat().st_size
    session = onnxruntime.InferenceSession(downloaded)
    (port,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 2 for size in port.shape]
    feed = {port.name: np.random.default_rng(0).random(shape, np.float32)}
    np.testing.assert_allclose(session.run(None, feed), run(original, feed), atol=1e-5)


def test_an_error_on_generated_inputs_is_called_so_and_the_outcome_lasts(run_page):
    page = pursue(run_page("open", "sample:residual_cnn"), budget="5%")
    assert [each.name for each in page.space.versions] == ["original", "optimized", "quantized"]
    visitors.close_all()
    page = run_page("open", token=page.token)
    assert downloads(page) == ["Download “quantized”"]
    assert "held-out generated samples" in texts(page.app.caption)
    assert "The error on real data is unknown" in texts(page.app.warning)


def test_a_missed_budget_is_said_and_the_earlier_stage_is_offered(run_page, tmp_path):
    page = run_page("open", "sample:residual_cnn")
    (port,) = page.space.model.required_inputs
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    np.savez(tmp_path / "one.npz", **{port.name: np.ones(shape, np.float32)})
    page.space.settings.update({"data.path": tmp_path / "one.npz"})
    pursue(page, budget="5%")
    assert "is not confirmed" in texts(page.app.warning)
    assert (downloads(page), page.space.version.name) == (["Download “optimized”"], "optimized")


def test_a_recipe_that_gains_nothing_offers_nothing(run_page):
    page = pursue(run_page("open", model_from("g (float[2] x) => (float[2] y) { y = Relu(x) }")))
    assert "is not even 1% smaller" in texts(page.app.info)
    assert (downloads(page), page.space.version.name) == ([], "original")


def test_a_device_that_wants_fixed_sizes_gets_them(run_page):
    page = run_page("open", model_from("g (float[N,2] x) => (float[N,2] y) { y = Relu(x) }"))
    page.space.target_source = "qnn"
    pursue(page, aim="device").app.button("fix-sizes-goal").click()
    figures = {metric.label: metric.value for metric in pursue(page).app.metric}
    assert figures["Predicted on CPU"] == "0"
    assert page.space.model.graph.inputs[0].shape == (1, 2)


def test_a_decoder_is_judged_on_its_own_text_and_timed_by_the_token(run_page):
    page = pursue(run_page("open", "sample:decoder"), budget="10%")
    assert downloads(page) == ["Download “quantized”"]
    assert page.space.version.step.low == "int4"
    assert TOKEN_RATE in [metric.label for metric in page.app.metric]


def test_text_waits_for_its_tokenizer_in_a_popover_that_stays_open(visit, tmp_path):
    (tmp_path / "lines.txt").write_text("the cat sat\n" * 8)
    visitor = visit().open("sample:transformer")
    visitor.page.get_by_text("5%", exact=True).click()
    visitor.settle().click("Add data")
    zone = visitor.page.locator('[class*="st-key-data-files"] input[type=file]')
    zone.set_input_files(tmp_path / "lines.txt")
    expect(visitor.keyed("goal")).to_contain_text("tokenizer")
    expect(visitor.page.get_by_text("The model's tokenizer.json", exact=True)).to_be_visible()
    assert not visitor.settle().keyed("goal-run").count()
    popover = visitor.page.get_by_test_id("stPopoverBody")
    expect(popover.get_by_test_id("stAlertContentInfo")).to_contain_text("tokenizer")
    assert not popover.get_by_role("button", name="Try again").count()


def test_stopping_a_recipe_ends_the_stage_that_is_running(run_page):
    page = run_page("open", graphwright.load(onnx.parser.parse_model(ENDLESS)))
    queue_recipe(page.space, [Optimize()])
    page.app.run()
    (job,) = [job for _, job in page.space.jobs.items() if not job.finished.is_set()]
    page.app.button("recipe-stop").click().run()
    assert job.finished.wait(PATIENCE_MS / 1000)
    assert isinstance(job.error, CancelledError)


def test_times_that_are_in_doubt_can_be_measured_again(run_page, monkeypatch):
    def timings():
        results = (job.result for _, job in page.space.jobs.items())
        return [each for each in results if isinstance(each, list) and isinstance(each[0], Timing)]

    monkeypatch.setattr(pairs, "timing_doubts", lambda found: [BUSY] if found else [])
    page = run_page("export", graphwright.load("sample:hard_swish"))
    (first,) = timings()
    page.app.button(key="measure-again").click()
    page.settle()
    (second,) = timings()
    assert second is not first
