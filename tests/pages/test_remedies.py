"""Sizes that follow the version, messages in a page's words, and errors that can be cleared."""

import re
import shutil

import numpy as np
import pytest
from google.protobuf.text_format import MessageToString

import graphwright
from graphwright.pages.shared.navigation import PAGES
from graphwright.pages.shared.text import field_label
from graphwright.pages.shared.wording import worded
from graphwright.passes.data_options import DataOptions
from graphwright.passes.driver import run_pass
from graphwright.passes.edit.edit import EditModel
from graphwright.passes.extract.extract import Extract
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.tests.models import model_from
from graphwright.workspace.store import Store
from graphwright.workspace.workspace import Workspace

NOT_PROSE = ("code", "html", "bidi_component")
MODEL = model_from("g (float[batch,4] x) => (float[batch,4] y) { a = Relu(x)  y = Neg(a) }")
PAIRS = model_from(
    "g (float[n] x) => (float[?,2] y) <int64[2] to = {-1, 2}> { y = Reshape(x, to) }"
)


def plain(markdown):
    return markdown.replace("\\", "").replace("\u2060", "")


def keep(space, name, step):
    return space.keep(name, step, run_pass(step, space.model))


def add_inputs(space, **arrays):
    path = space.new_subfolder() / "real.npz"
    np.savez(path, **arrays)
    space.input_files = [path]
    return path


def sizes_label(run):
    return plain(run.settle().app.get("popover")[0].proto.popover.label)


def press(run, label):
    next(button for button in run.app.button if plain(button.label) == label).click()
    return run.settle()


def test_inputs_that_do_not_fit_a_version_are_set_aside_for_it_alone(run_page):
    run = run_page("explore", MODEL)
    path = add_inputs(run.space, x=np.ones((5, 4), np.float32))
    keep(run.space, "part", Extract(starts=["a"], verify=False))
    assert sizes_label(run) == "Sizes · 1 file unused"
    assert not run.app.error
    assert "does not use real.npz: there is no input named 'x'" in plain(run.app.warning[0].value)
    run.space.choose(run.space.versions[0])
    assert (sizes_label(run), run.space.inputs) == ("real.npz", (path,))


@pytest.mark.parametrize("edits", [["x=image", "batch=N"], ["x=t", "batch=N", "t=image"]])
def test_sizes_and_inputs_follow_a_rename(run_page, edits):
    space = run_page("depth", MODEL).space
    add_inputs(space, x=np.ones((5, 4), np.float32))
    space.set_dim("batch", 5)
    keep(space, "renamed", EditModel(edits=[f"rename {edit}" for edit in edits], verify=False))
    assert space.sizes["dims"] == {"N": 5}
    assert graphwright.info(space.model, inputs=space.inputs).sizes.shapes == {"image": (5, 4)}
    space.set_dim("N", 7)
    assert space.sizes_for(MODEL) == {"dims": {"batch": 7}, "inputs": ()}


@pytest.mark.parametrize("form", ["stack.npz", "samples", "samples.zip", "stacks"])
def test_data_follows_a_rename_and_is_left_as_it_is(run_page, tmp_path, form):
    model = model_from("g (float[N,4] x, float[N,4] b) => (float[N,4] y) { y = Sub(x, b) }")
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.savez(tmp_path / "stack.npz", x=x, b=-x, labels=[0, 1, 2])
    for folder in ("samples", "stacks"):
        (tmp_path / folder).mkdir()
    for index, row in enumerate(x):
        np.savez(tmp_path / "samples" / f"{index}.npz", x=row, b=-row)
    shutil.make_archive(tmp_path / "samples", "zip", tmp_path / "samples")
    np.save(tmp_path / "stacks" / "x.npy", x)
    np.save(tmp_path / "stacks" / "b.npy", -x)
    before = sorted(tmp_path.rglob("*"))
    run = run_page("compare", model)
    space = run.space
    space.use_file("data.path", tmp_path / form)
    keep(space, "renamed", EditModel(edits=["rename x=image"], verify=False))

    copy = space.renamed(tmp_path / form, space.model)
    feeds = DataOptions(data=copy).dataset(space.model).feeds.values()
    assert [feed["image"][0].tolist() for feed in feeds] == x.tolist()
    assert space.renamed(tmp_path / form, model) == tmp_path / form
    assert any("image: float[1,4]" in code.value for code in run.settle().app.code)
    space.use_file("data.path", None)
    assert not copy.exists()
    assert space.renamed(tmp_path / form, space.model).exists()
    assert sorted(tmp_path.rglob("*")) == before


def test_the_label_of_a_size_is_read_out_without_backslashes(run_page):
    model = model_from("g (float[batch_size,?] x) => (float[batch_size,?] y) { y = Relu(x) }")
    labels = [each.label for each in run_page("depth", model).app.number_input]
    assert labels == ["batch_size", "` x[1] `"]
    for harmless in ("batch_size=2 (fixed), …ence_length=16… · 1 file unused", "my-data.v2.npz"):
        assert field_label(harmless) == harmless
    for markup in ("_a_", "www.example.com", "1) a", "1. a", "a@b.cd", ":smile:", "a -> b"):
        assert field_label(markup) == f"` {markup} `"
    assert field_label("`` ![](//x)\n`") == "``` `` ![](//x) ` ```"


def test_sizes_shows_the_size_at_which_a_version_is_fixed(run_page):
    run = run_page("explore", MODEL)
    keep(run.space, "fixed", Optimize(dims={"batch": 64}, verify=False))
    run.space.set_dim("batch", 1024)
    assert sizes_label(run) == "batch=64 (fixed)"


def test_each_tab_keeps_its_version_and_a_new_one_starts_on_the_last_choice(run_page):
    made = run_page("depth", "sample:redundant").space
    keep(made, "optimized", Optimize(verify=False))
    tab = "first"
    space = Workspace(Store(made.store.root), made.folder, lambda: tab)
    space.open(made.versions[0].model, made.folder.opened())
    assert space.version.name == "optimized"
    tab = "second"
    space.choose(space.versions[0])
    tab = "first"
    assert space.version.name == "optimized"
    tab = "third"
    assert space.version.name == "original"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("n=1 (picked; set with --dim)", "n=1 (picked; set under “Sizes”)"),
        ("give it, as in --dim 'h=224' --dim 'w=224'", "give it, as in 'h=224' 'w=224'"),
        ("the model's size; try --inline-functions", "the model's size; try “Inline functions”"),
        ("there is no input '--dim', nor a--dim", "there is no input '--dim', nor a--dim"),
    ],
)
def test_flags_become_controls_and_names_stay(message, shown):
    assert plain(worded(message)) == shown


def test_no_page_speaks_in_flags(run_page):
    first = run_page("open", "sample:transformer")
    first.space.settings.update({"target": "nnapi", "precision.max_evaluations": 2})
    for name in PAGES:
        shown = run_page(name, token=first.token).app.main
        prose = [each.proto for each in shown if each.type not in NOT_PROSE and each.proto]
        text = plain(" ".join(MessageToString(proto, as_utf8=True) for proto in prose))
        assert not re.findall(r".{0,40}[ (]--[a-z]+.{0,20}", text), name


def test_sizes_that_fail_can_be_cleared_from_the_error(run_page):
    run = run_page("export", PAIRS)
    run.space.set_dim("n", 3)
    assert run.settle().app.error
    assert "Set sizes" in [button.label for button in run.app.button]
    assert not press(run, "Clear the sizes").app.error


def test_a_wrong_file_can_be_dropped_from_its_error(run_page, tmp_path):
    (tmp_path / "photo.onnx").write_bytes(b"\xff\xd8 not a model")
    run = run_page("compare", MODEL)
    run.space.settings["compare.file"] = tmp_path / "photo.onnx"
    assert run.settle().app.error
    assert not press(run, "Stop using photo.onnx").app.error


def test_data_for_another_model_can_be_dropped_from_its_error(run_page, tmp_path):
    np.savez(tmp_path / "other.npz", z=np.ones(3))
    run = run_page("compare", MODEL)
    keep(run.space, "optimized", Optimize(verify=False))
    run.space.settings["data.path"] = tmp_path / "other.npz"
    assert run.settle().app.error
    assert "Go back to “original”" in [plain(button.label) for button in run.app.button]
    assert not press(run, "Stop using other.npz").app.error
