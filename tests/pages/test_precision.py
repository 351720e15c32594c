import numpy as np
import pytest
import soundfile
from PIL import Image

from graphwright.core.io.save import file_bytes
from graphwright.core.samples import sample_path
from graphwright.tests.models import ops
from graphwright.tests.pages.versions import reproduced
from graphwright.tests.passes.precision.models import noise

SAMPLE = "sample:sensitive_layer"


def press(page, label):
    next(button for button in page.app.button if button.label == label).click()
    return page.settle()


def labels(page):
    return [button.label for button in page.app.button]


def figures(page):
    return {metric.label.partition(", from")[0]: metric.value for metric in page.app.metric}


def prose(page):
    text = " ".join(each.value for each in (*page.app.markdown, *page.app.caption))
    return text.replace("\\", "")


def on_decoder(run_page, settings, name="precision"):
    first = run_page("explore", "sample:decoder")
    first.space.settings.update({"precision.max_samples": 8, **settings})
    return run_page(name, token=first.token)


def test_a_predicted_point_is_measured_before_it_is_kept(run_page, tmp_path, monkeypatch):
    mix = "4-bit and 8-bit weights"
    page = on_decoder(run_page, {"precision.mix": mix, "precision.view": "Steps"})
    assert "Self-sampled text" in prose(page)
    assert figures(page).keys() >= {"KL divergence", "Perplexity", "Same top token"}

    page.space.settings["precision.view"] = "Size and error"
    candidates = page.space.transient["precision.picking"].result.candidates
    predicted = next(each for each in candidates if each.predicted_error)
    page.settle().app.select_slider("precision-picked").set_value(predicted.number)
    assert list(figures(page.settle())) == ["Size", "Predicted KL divergence"]
    assert "is met" not in prose(page)
    assert "Keep as a version" not in labels(page)
    assert not page.app.get("download_button")

    press(page, "Measure this point")
    assert "predicted to be" not in prose(page)
    assert " 11 weights are " in prose(page)
    version = press(page, "Keep as a version").space.versions[1]
    assert f"is {figures(page)['KL divergence']} on 2 held-out" in version.verdict.summary
    assert "quantized" in page.app.get("download_button")[0].label
    monkeypatch.chdir(tmp_path)
    assert file_bytes(reproduced(page.space, version)) == predicted.size


def test_a_size_and_a_target_reach_the_search(run_page):
    mix = "4-bit and 8-bit weights"
    settings = {f"precision.budget.{mix}": "Maximum size", "precision.max_size": "45kB"}
    page = on_decoder(run_page, {"precision.mix": mix, "target": "onnxruntime", **settings})
    version = press(page, "Keep as a version").space.versions[1]
    assert file_bytes(version.model) <= 45_000
    assert any(node.op_type == "MatMulNBits" for node in version.model.nodes.values())

    page.space.settings["precision.max_size"] = "1kB"
    assert "The target is not met" in prose(page.settle())
    page.space.settings["precision.max_size"] = "small"
    assert "should be a size" in page.settle().app.error[0].value


@pytest.mark.parametrize(
    ("kind", "status"), [("Any error", "checked"), ("Do not measure", "not verified")]
)
def test_one_scheme_says_whether_it_was_measured(run_page, kind, status):
    mix = "No search: 8-bit weights"
    page = on_decoder(run_page, {"precision.mix": mix, f"precision.budget.{mix}": kind})
    assert "is met" not in prose(page)
    assert (
        ("Perplexity" in figures(page)) == ("Self-sampled" in prose(page)) == (kind == "Any error")
    )
    assert press(page, "Keep as a version").space.versions[1].verdict.status == status


def test_a_prompt_asks_for_a_tokenizer_and_stays_text(run_page):
    page = run_page("compare", sample_path("decoder"))
    page.space.settings.update({"compare.panel": "Prompt", "prompt.text": "<b>once</b>"})
    assert "needs the model's **tokenizer.json**" in prose(page.settle())

    page.space.settings["data.tokenizer"] = sample_path("decoder").with_suffix(".tokenizer.json")
    assert "They write **the same" in prose(page.settle())
    (shown,) = [each.proto.body for each in page.app.get("html") if "<section>" in each.proto.body]
    assert shown.count("&lt;b&gt;once&lt;/b&gt;") == 2


def test_any_candidate_becomes_a_version_that_its_command_repeats(run_page, tmp_path, monkeypatch):
    page = run_page("precision", SAMPLE)
    for view in ("Steps", "Layers", "Size and error"):
        page.space.settings["precision.view"] = view
        assert not page.settle().app.error
    page.app.select_slider("precision-picked").set_value(3)
    press(page.settle(), "Keep as a version")
    version = page.space.versions[1]
    assert "generated samples" in version.verdict.summary

    monkeypatch.chdir(tmp_path)
    assert ops(reproduced(page.space, version)) == ops(version.model)

    page.space.choose(version)
    assert "already quantized" in page.settle().app.info[0].value


@pytest.mark.parametrize("change", ["budget", "path", "file"])
def test_a_result_goes_when_what_it_depends_on_changes(run_page, tmp_path, monkeypatch, change):
    monkeypatch.setattr("graphwright.pages.precision._UNASKED_BYTES", 0)
    np.save(tmp_path / "rows.npy", noise(8, 24))
    page = run_page("precision", SAMPLE)
    settings = page.space.settings
    settings.update({"data.path": tmp_path / "rows.npy", "precision.search": "depth"})
    press(page.settle(), "Search")
    if change == "budget":
        next(box for box in page.app.number_input if box.label == "Ratio").set_value(0.1)
    elif change == "path":
        page.app.text_input("data-path").set_value("")
    else:
        np.save(tmp_path / "rows.npy", 9 * noise(8, 24))
    press(page, "Keep as a version")
    assert len(page.space.versions) == 1
    assert "have changed" in page.app.info[0].value
    assert "Keep as a version" not in [button.label for button in page.app.button]

    press(press(page, "Search"), "Keep as a version")
    assert len(page.space.versions) == 2


def test_uploaded_data_and_a_pin_reach_the_search(visit, tmp_path):
    np.save(tmp_path / "rows.npy", noise(12, 24))
    visitor = visit().open(SAMPLE).go("precision", wait=False)
    visitor.page.get_by_role("button", name="Add data").click()
    visitor.page.locator("[class*=st-key-data-files] input").set_input_files(tmp_path / "rows.npy")
    visitor.page.get_by_text("12 samples, 3 held out").wait_for()
    visitor.page.get_by_text("What the model is fed").wait_for()
    assert "Generated inputs" not in visitor.text
    visitor.page.keyboard.press("Escape")

    search = visitor.page.get_by_label("Search the graph")
    search.fill("layer5")
    search.press("Enter")
    visitor.page.get_by_role("button", name="Pin precise").click()
    visitor.page.get_by_text("--pin-high").wait_for()
    assert "--data rows.npy" in visitor.text
    assert "--pin-high 8" in visitor.text


def test_pictures_are_previewed_once_their_scaling_is_chosen(run_page, tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.pages.precision._UNASKED_BYTES", 0)
    for number in range(3):
        Image.new("RGB", (40, 50), (number, 0, 255)).save(tmp_path / f"{number}.png")
    (tmp_path / "notes.pdf").write_text("")
    page = run_page("precision", "sample:residual_cnn")
    page.space.settings["data.path"] = tmp_path
    assert "scaled" in page.settle().app.info[0].value

    page.space.settings["data.preset"] = "0-1"
    app = page.settle().app
    assert not app.error
    assert "image: float[1,3,32,32] from 0 to 1" in [code.value for code in app.code]
    assert any("--preprocess 0-1" in code.value for code in app.code)
    assert any("stray file" in caption.value for caption in app.caption)


def test_sound_is_previewed(run_page, tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.pages.precision._UNASKED_BYTES", -1)
    soundfile.write(tmp_path / "a.wav", np.full(800, 0.5), 16_000)
    (tmp_path / "filter.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[N,1,T] x) => (float[N,1,U] y)'
        "<float[1,1,2] w = {1, 2}> { y = Conv(x, w) }"
    )
    page = run_page("precision", tmp_path / "filter.onnxtxt")
    page.space.settings["data.path"] = tmp_path / "a.wav"
    app = page.settle().app
    assert "x: float[1,1,800] from 0.5 to 0.5" in [code.value for code in app.code]
    assert len(app.get("audio")) == 1
