"""Work that lasts, and can be repeated: across tabs, restarts and new exports of a model."""

import io
import shlex
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

import graphwright
from graphwright.cli.main import run as run_command
from graphwright.core.io.staging import only_writer
from graphwright.pages.shared import safety, visitors
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.tests.models import ops
from graphwright.tests.pages.driver import crash, serve
from graphwright.workspace.recipe import packed_recipe

KEEP = "Keep as a version"


def press(run, *labels):
    for label in labels:
        next(button for button in run.app.button if button.label == label).click()
        run.settle()
    return run


def send(run, key, name, content):
    (zone,) = [zone for zone in run.app.file_uploader if zone.key.startswith(key)]
    zone.set_value([(name, content, "application/octet-stream")])
    return run.settle()


def texts(elements):
    return " ".join(e.value for e in elements).replace("\\", "").replace("\u2060", "")


def names(run):
    return [version.name for version in run.space.versions]


def shown_commands(run):
    return [code.value for code in run.app.code if code.value.startswith("graphwright ")]


@pytest.mark.parametrize(
    ("page", "sample", "settings", "asking", "keeping"),
    [
        ("optimize", "redundant", {"target": "nnapi"}, [], KEEP),
        ("precision", "sensitive_layer", {"precision.search": "depth"}, [], KEEP),
        ("recompute", "checkpoints", {"recompute.view": "Save"}, [], KEEP),
        ("recompute", "conv_batch_norm", {"recompute.loss": "mean-square"}, [], "Make the step"),
        ("partition", "crossing", {"partition.view": "Export"}, ["Wrap and verify"], KEEP),
        ("explore", "redundant", {}, ["Cut out"], KEEP),
    ],
)
def test_the_command_and_the_recipe_on_screen_give_the_pages_model(
    run_page, tmp_path, monkeypatch, page, sample, settings, asking, keeping
):
    monkeypatch.chdir(tmp_path)
    run = run_page("open", f"sample:{sample}")
    run.space.settings.update(settings)
    run.space.select([1, 2])
    run = press(run_page(page, token=run.token), *asking)
    before = shown_commands(run)
    version = press(run, keeping).space.versions[1]
    # A training step has its command only once it is a version.
    boxes = shown_commands(run) if keeping == "Make the step" else before
    lines = [shlex.split(box.splitlines()[0]) for box in boxes]
    (words,) = [words for words in lines if words[1] == version.step.command_name()]
    assert run_command(words[1:]) == 0
    graphwright.save(version.model, "page.onnx")
    expected = (tmp_path / "page.onnx").read_bytes()
    assert (tmp_path / words[words.index("-o") + 1]).read_bytes() == expected

    run.space.choose(version)
    export = run_page("export", token=run.token)
    (recipe,) = [code.value for code in export.app.code if code.language == "toml"]
    (tmp_path / "recipe.toml").write_text(recipe)
    graphwright.run("recipe.toml", f"sample:{sample}", output="recipe.onnx")
    assert (tmp_path / "recipe.onnx").read_bytes() == expected
    export.app.button_group(f"export-view-{version.id}").set_value(version.id)
    shown = texts(export.settle().app.markdown)
    assert any(step.why in shown for step in version.history.steps)


def test_each_tab_has_its_own_workspace_and_opening_another_deletes_nothing(run_page):
    first = press(run_page("optimize", "sample:redundant"), KEEP)
    second = run_page("open", token=first.token)
    assert second.space is first.space
    press(second, "Open another").app.button("sample-branchy").click()
    assert second.settle().space.model.name == "branchy"
    assert names(first.settle()) == ["original", "optimized"]

    earlier = first.space.folder
    visitors.close_all()
    press(second.settle(), "Open another").app.button(f"reopen-{earlier.id}").click()
    assert second.settle().space.version.name == "optimized"
    press(second, "Open another").app.button(f"delete-{earlier.id}").click()
    assert not second.settle().space.versions
    assert "No model is open" in texts(first.settle().app.markdown)
    assert len(second.space.store.recent()) == 1


def test_a_new_export_is_named_and_the_recipe_is_replayed_on_it(run_page, tmp_path):
    path = tmp_path / "net.onnx"
    graphwright.save(graphwright.load("sample:redundant"), path)
    run = press(run_page("optimize", path), KEEP)
    path.unlink()
    assert "net.onnx has gone" in texts(run.settle().app.warning)
    graphwright.save(graphwright.load("sample:conv_batch_norm"), path)
    assert "net.onnx has changed" in texts(run_page("depth", token=run.token).app.warning)
    press(run.settle(), "Replay the recipe on the new file")
    assert (names(run), ops(run.space.model)) == (["original", "optimized"], ["Conv", "Relu"])
    assert len(run.space.store.recent()) == 2


def test_the_servers_model_reopens_its_last_workspace(run_page, monkeypatch):
    run = press(run_page("optimize", "sample:redundant"), KEEP)
    run_page("open", "sample:branchy", run.token)
    visitors.close_all()
    monkeypatch.setattr(safety.options, "model", "sample:redundant")
    assert names(run_page("depth", token=run.token)) == ["original", "optimized"]
    monkeypatch.setattr(safety.options, "model", "sample:hard_swish")
    assert run_page("depth").space.model.name == "hard_swish"


def test_a_visitors_recipe_keeps_each_stage_and_reads_only_what_came_with_it(run_page, tmp_path):
    run = run_page("open", "sample:redundant", token="a visitor")
    np.savez(tmp_path / "real.npz", x=np.ones((2, 8), np.float32))
    steps = [Optimize(stop_after=1, inputs=tmp_path / "real.npz"), Optimize()]
    outside = f'format = 1\n[[step]]\npass = "optimize"\ninputs = "{tmp_path / "real.npz"}"'
    assert "not sent with" in texts(send(run, "recipe-files", "r.toml", outside.encode()).app.error)

    send(run, "recipe-files", "r.zip", packed_recipe(steps))
    assert names(run) == ["original", "after optimize", "after optimize 2"]
    assert "--inputs real.npz" in shown_commands(run)[0]
    assert (
        "real.npz"
        in zipfile.ZipFile(io.BytesIO(packed_recipe(run.space.version.recipe))).namelist()
    )

    misspelt = b'format = 1\n[[step]]\npass = "extract"\nends = "nothing"'
    assert "nothing" in texts(send(run, "recipe-files", "r.toml", misspelt).app.error)
    assert not press(run, "Stop the recipe").app.error


def test_stored_options_bring_no_powers_without_the_key(run_page, tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit")
    run = run_page("open", "sample:redundant", token="no key")
    run.space.settings["optimize.choices.original"] = Optimize(rules=tmp_path / "mine.py")
    assert "cannot load Python" in texts(run_page("optimize", token=run.token).app.error)


def test_a_classroom_shows_its_quota_and_counts_uploads(run_page, monkeypatch):
    monkeypatch.setattr(safety.options, "classroom", True)
    monkeypatch.setattr("graphwright.workspace.store.CLASSROOM_QUOTA", 4096)
    run = run_page("open")
    assert "of your 4.0 KiB" in texts(run.app.caption)
    assert "30 days" in texts(run.app.caption)
    assert "of your space" in texts(send(run, "model-files", "m.onnx", bytes(5000)).app.error)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m.onnx", bytes(50_000))
    assert "of your space" in texts(send(run, "model-files", "m.zip", packed.getvalue()).app.error)


def test_a_server_killed_in_the_middle_of_a_save_loses_only_that_save(visit, data_folder):
    with serve(data=data_folder) as address:
        visitor = visit(address).open("sample:conv_batch_norm", then="optimize")
        visitor.click("Keep this step").go("learn").click("Playground")
        visitor.keyed("learn-graph").locator("textarea").fill("my work -> yours")
        visitor.click("Run").go("optimize")
        (versions,) = data_folder.glob("owner/workspaces/*/versions")
        with only_writer(versions):  # The save cannot end while we hold this.
            visitor.page.get_by_role("button", name=KEEP).click()
            for _ in range(600):
                if list(versions.glob(".graphwright-*/new/*.json")):
                    break
                visitor.page.wait_for_timeout(100)
            crash(address)
        assert list(versions.glob(".graphwright-*/new/*.json"))

    with serve(data=data_folder) as visitor.address:  # The browser has not seen its new key.
        visitor.page.goto(f"{visitor.address}/export")
        assert ops(graphwright.load(visitor.settle().download("Download the model")))
        assert "step 1 against original" in visitor.text
        visitor.go("optimize").click(KEEP).go("open").click("Open another")
        assert "2 kept versions" in visitor.text
        assert "A path on this machine" not in visitor.text
        editor = visitor.go("learn").keyed("learn-graph").locator("textarea")
        expect(editor).to_have_value("my work -> yours")
        (cookie,) = [c for c in visitor.context.cookies() if c["name"] == visitors.COOKIE]
        assert cookie["expires"] > 0
