import shutil

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.samples import sample_path
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.navigation import PAGES
from graphwright.tests.pages.versions import keep_model


@pytest.fixture
def exported(tmp_path):
    """A folder that holds a model, and its weights in a file of their own."""
    proto = encode(load("sample:residual_cnn"))
    for weight in proto.graph.initializer:
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name)
        )
    folder = tmp_path / "export"
    folder.mkdir()
    onnx.save(proto, folder / "net.onnx", save_as_external_data=True, location="net.data")
    return folder


def figures(run):
    return {metric.label: metric.value for metric in run.app.metric}


def upload(run, *paths):
    files = [(path.name, path.read_bytes(), "application/octet-stream") for path in paths]
    run.app.file_uploader[0].set_value(files)
    return run.settle()


def errors(run):
    return [error.value.replace("\\", "").replace("\u2060", "") for error in run.app.error]


def test_one_click_on_a_sample_gives_figures_advice_and_the_command(run_page):
    run = run_page("open")
    run.app.button("sample-residual_cnn").click()
    assert figures(run.settle())["Nodes"] == "36"
    assert any("36 →" in text.value for text in run.app.markdown)
    assert run.app.code[-1].value == "graphwright info sample:residual_cnn"


def test_sizes_reach_the_figures_and_the_command(run_page):
    run = run_page("open", "sample:redundant")
    run.app.number_input("dim-batch").set_value(1000)
    assert figures(run.settle())["FLOPs"].endswith(" k")
    assert run.app.code[-1].value.endswith("--dim batch=1000")


def test_real_inputs_reach_the_command(run_page, tmp_path):
    np.savez(tmp_path / "real.npz", x=np.ones((500, 8), np.float32))
    run = upload(run_page("open", "sample:redundant"), tmp_path / "real.npz")
    assert figures(run)["FLOPs"].endswith(" k")
    assert run.app.code[-1].value.endswith("--inputs real.npz")


def test_missing_external_data_is_named_and_can_be_added(run_page, exported):
    run = upload(run_page("open"), exported / "net.onnx")
    (error,) = errors(run)
    assert "net.data" in error
    assert run.space.store.root.name not in error
    upload(run, exported / "net.onnx", exported / "net.data")
    assert run.space.model.has_external_data


def test_missing_weights_can_still_be_added_after_a_reload(run_page, exported):
    first = upload(run_page("open"), exported / "net.onnx")
    reloaded = run_page("open", token=first.token)
    assert "net.data" in errors(reloaded)[0]
    assert any("A folder" in text.value for text in reloaded.app.markdown)
    assert upload(reloaded, exported / "net.data").space.model.has_external_data
    assert figures(run_page("open", token=first.token))["Nodes"] == "36"


def test_an_incomplete_upload_can_be_discarded(run_page, exported):
    run = upload(run_page("open"), exported / "net.onnx")
    run.app.button("discard-upload").click()
    assert not errors(run.settle())
    assert not errors(run_page("open", token=run.token))
    assert not list(run.space.store.root.rglob("*.onnx"))


def test_weights_may_come_beside_a_zip(run_page, exported, tmp_path):
    weights = (exported / "net.data").rename(tmp_path / "net.data")
    shutil.make_archive(tmp_path / "net", "zip", tmp_path, "export")
    assert upload(run_page("open"), tmp_path / "net.zip", weights).space.model.has_external_data


def test_only_what_gains_enough_is_advised_and_the_best_comes_first(run_page, monkeypatch):
    gains = {"streams": 0.0, "memory": 0.9, "optimize": 0.2, "precision": 0.7}
    for name, entry in PAGES.items():
        found = [Advice(f"advice {name}", "", gains[name])] if name in gains else []
        monkeypatch.setattr(entry.module(), "advice", lambda _, found=found: found, raising=False)
    shown = [text.value for text in run_page("open", "sample:hard_swish").app.markdown]
    assert [text for text in shown if "advice" in text] == [
        f"**advice {name}**" for name in ("precision", "optimize", "memory")
    ]


def test_a_zip_of_several_models_asks_which(run_page, exported, tmp_path):
    shutil.copy(exported / "net.onnx", exported / "other.onnx")
    shutil.make_archive(tmp_path / "both", "zip", tmp_path, "export")
    run = upload(run_page("open"), tmp_path / "both.zip")
    assert run.app.selectbox[0].options == ["export/net.onnx", "export/other.onnx"]
    run.app.selectbox[0].select_index(1)
    assert run.settle().space.model.name == "other"


def test_a_plain_graph_opens_and_optimize_says_that_it_needs_a_model(run_page, tmp_path):
    (tmp_path / "notes.dot").write_text("digraph { a -> b -> d; a -> c -> d }")
    run = upload(run_page("open"), tmp_path / "notes.dot")
    assert figures(run) == {"Nodes": "4"}
    assert not errors(run)
    assert "needs an ONNX model" in errors(run_page("optimize", run.space.model))[0]


def test_a_bad_file_costs_one_line_and_not_the_open_model(run_page, tmp_path):
    (tmp_path / "photo.onnx").write_bytes(b"\xff\xd8 not a model")
    run = run_page("open", "sample:hard_swish")
    run.app.button("open-another").click()
    upload(run.settle(), tmp_path / "photo.onnx")
    assert errors(run) == ["cannot open photo.onnx: it is not an ONNX model"]
    run.app.button("open-back").click()
    assert figures(run.settle())["Nodes"] == "5"


def test_a_corrected_file_replaces_the_one_of_its_name(run_page):
    run = run_page("open")
    good = sample_path("hard_swish").read_bytes()
    run.app.file_uploader[0].set_value([("a.onnxtxt", text, "text/plain") for text in (b"?", good)])
    assert figures(run.settle())["Nodes"] == "5"


def test_versions_can_be_chosen_and_removed(run_page):
    run = run_page("open", "sample:hard_swish")
    keep_model(run.space, "cut", load("sample:redundant"), choose=False)
    run.settle().app.selectbox("version").set_value("cut")
    assert figures(run.settle())["Nodes"] == "9"
    run.app.button("remove-cut").click()
    assert figures(run.settle())["Nodes"] == "5"


def test_a_folder_uploads_and_is_drawn(visit, exported):
    visitor = visit().upload(exported)
    expect(visitor.page.locator(".gw-canvas[data-ready=true]")).to_be_visible()
    assert "graphwright info net.onnx" in visitor.text
