"""Workspaces on disk. A second `Workspace` on a folder stands for a restart, or another server."""

import json
import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright
from graphwright.core.errors import InputError
from graphwright.core.model import MAIN
from graphwright.passes.driver import run_pass
from graphwright.passes.extract.extract import Extract
from graphwright.passes.partition.partition import Partition
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.recompute.recompute import Recompute
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.passes.training.training_step import TrainingStep
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.grouped_history import single_steps
from graphwright.workspace.folder import Opened, bytes_in
from graphwright.workspace.store import CLASSROOM_DAYS, Store, delete_expired
from graphwright.workspace.unpacking import read_again, read_source
from graphwright.workspace.version import describe_origin
from graphwright.workspace.workspace import Workspace

STORED = Path(__file__).with_name("stored")
HALF = Quantize(low="float16", search="depth", candidate=1, max_samples=4)


@pytest.fixture
def load_workspace():
    """Gives a new workspace for a MODEL, or the stored one for a folder."""
    made = []

    def loaded(source, store=None):
        store = store or Store.of("token", is_classroom=False)
        is_new = isinstance(source, str | Path)
        made.append(space := Workspace(store, store.folder() if is_new else source))
        if is_new:
            model, files = read_source(source, space.folder, space.scratch)
            space.open(model, Opened(str(source), files))
        else:
            assert not source.source_problem()
            space.open(read_again(source.opened().files, space.scratch), source.opened())
        return space

    yield loaded
    for space in made:
        space.close()


@pytest.fixture
def source(tmp_path):
    """A model of 256 KiB, in a file of the user's own."""
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        g (float[N,256] x) => (float[N,256] y) {
            a = Identity(x)  b = MatMul(a, w)  y = Relu(b) }""")
    weight = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(proto, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def keep(space, step, name="made"):
    return space.keep(name, step, run_pass(replace(step, verify=False), space.model))


def names(space):
    return [version.name for version in space.versions]


@pytest.mark.parametrize(
    ("sample", "steps"),
    [
        ("control_flow", [Optimize(opset=21), Partition()]),
        ("transformer", [Optimize(opset=23, dims={"batch": 2})]),
        ("residual_cnn", [Quantize(generated_data=True, max_evaluations=2, candidate=1)]),
        ("conv_batch_norm", [Extract(ends="normal"), TrainingStep(), Recompute(anchors=True)]),
        ("checkpoints", [Recompute()]),
    ],
)
def test_what_any_pass_made_opens_as_the_same_bytes(load_workspace, sample, steps):
    space = load_workspace(f"sample:{sample}")
    for step in steps:
        keep(space, step)
    again = load_workspace(space.folder)
    assert (again.damaged, again.version.id) == ({}, space.version.id)
    for was, found in zip(space.versions[1:], again.versions[1:], strict=True):
        assert found.model.to_proto() == was.model.to_proto()
        assert (found.step, found.verdict, found.notes) == (was.step, was.verdict, was.notes)
        assert found.history.played == was.history.played


def test_only_new_weights_are_stored_once_and_they_go_with_their_last_version(
    load_workspace, source
):
    space = load_workspace(source)
    parent = keep(space, Optimize())
    assert bytes_in(space.folder.path) < 8 << 10
    first = keep(space, HALF)
    space.choose(parent)
    second = keep(space, HALF)
    assert 128 << 10 < bytes_in(space.folder.path) < 160 << 10
    space.remove_version(first)
    assert load_workspace(space.folder).model.to_proto() == second.model.to_proto()
    space.remove_version(second)
    assert bytes_in(space.folder.path) < 8 << 10


def test_two_servers_keep_each_others_versions_and_choices(load_workspace):
    one = load_workspace("sample:redundant")
    other = load_workspace(one.folder)
    one.settings["depth.view"], other.settings["memory.alias"] = "Cut", False
    one.dims["batch"], other.target_source = 4, "nnapi"
    first = keep(one, Optimize(stop_after=1))
    keep(other, Optimize(stop_after=2))
    one.refresh()
    assert names(one) == names(other) == ["original", "made", "made 2"]
    assert one.version is first
    again = load_workspace(one.folder)
    assert (again.settings["depth.view"], again.settings["memory.alias"]) == ("Cut", False)
    assert (again.dims, again.target_source) == ({"batch": 4}, "nnapi")

    other.remove_version(other.versions[1])
    with pytest.raises(InputError, match="no longer"):
        keep(one, Optimize())
    assert names(one) == ["original", "made 2"]


def test_a_result_is_not_kept_under_a_version_that_another_tab_has_chosen(load_workspace):
    space = load_workspace("sample:redundant")
    result = run_pass(Partition(verify=False), space.model)
    keep(space, Optimize())
    with pytest.raises(InputError, match="no longer the chosen one"):
        space.keep("partitioned", Partition(), result)


def test_a_source_that_is_touched_changed_or_gone(load_workspace, source):
    space = load_workspace(source)
    keep(space, Optimize())
    content = source.read_bytes()
    os.utime(source, (1, 1))
    assert names(load_workspace(space.folder)) == ["original", "made"]
    assert space.store.last_of(str(source)) == space.folder

    source.write_bytes(content[:-99] + bytes(4) + content[-95:])
    space.refresh()
    assert (space.versions, space.folder.source_problem()) == ([], "net.onnx has changed")
    assert space.store.last_of(str(source)) is None
    source.unlink()
    assert space.folder.source_problem() == "net.onnx has gone"
    source.write_bytes(content)
    assert names(load_workspace(space.folder)) == ["original", "made"]


@pytest.mark.parametrize("damage", ["{", '{"format": 2}', "steps"])
def test_a_damaged_version_costs_only_itself(load_workspace, damage):
    space = load_workspace("sample:redundant")
    keep(space, Optimize(stop_after=1), "sound")
    path = space.folder.path / "versions" / f"{keep(space, Optimize()).id}.json"
    shortened = json.loads(path.read_text()) | {"steps": []}
    path.write_text(json.dumps(shortened) if damage == "steps" else damage)
    (space.folder.path / "sizes.json").write_text("[")
    again = load_workspace(space.folder)
    assert (names(again), list(again.damaged)) == (["original", "sound"], [path.stem])
    again.dims["batch"] = 2
    assert load_workspace(space.folder).dims == {"batch": 2}


def test_an_upload_stays_while_a_version_needs_it_and_goes_along_with_the_recipe(load_workspace):
    space = load_workspace("sample:redundant")
    used, unused = (space.new_subfolder() / "real.npz" for _ in range(2))
    for path in (used, unused):
        np.savez(path, x=np.ones((2, 8), np.float32))
    keep(space, Optimize(inputs=used))
    space.discard(used)
    space.discard(unused)
    assert (used.exists(), unused.exists()) == (True, False)

    other = load_workspace("sample:redundant")
    ((_, (step,)),) = space.folder.copy_recipes(other.folder, other.store.require_room)
    space.folder.delete()
    assert run_pass(step, other.model).verified


def test_a_classroom_has_a_quota_and_an_expiry_and_nobody_else_has(load_workspace, source):
    student = replace(Store.of("token", is_classroom=True), quota=64 << 10)
    space, guests = load_workspace(source, student), load_workspace(source)
    keep(space, Optimize())
    with pytest.raises(InputError, match="of your space"):
        keep(space, HALF)
    assert student.used_bytes() < student.quota

    for days, is_left in ((CLASSROOM_DAYS - 1, True), (CLASSROOM_DAYS + 1, False)):
        then = time.time() - days * 86_400
        for path in (student.root, space.folder.path, guests.store.root, guests.folder.path):
            os.utime(path, (then, then))
        delete_expired()
        assert (space.folder.exists, guests.folder.exists) == (is_left, True)


def test_showing_the_key_brings_a_browsers_work_into_the_owners_store(load_workspace):
    space = load_workspace("sample:redundant")
    keep(space, Optimize())
    space.store.settings()["learn.solved.depth"] = True
    for token in ("another", "token"):
        Store.give_to_owner(token)
    owner = Store.of("another", is_classroom=False)
    assert Store.of("token", is_classroom=False) == owner != Store.of("token", is_classroom=True)
    assert names(load_workspace(owner.recent()[0], owner)) == ["original", "made"]
    assert owner.settings()["learn.solved.depth"]
    assert not Store.of("a third", is_classroom=False).recent()


def test_a_node_says_where_it_came_from_through_several_passes(load_workspace):
    space = load_workspace("sample:conv_batch_norm")
    optimized = keep(space, Optimize(), "optimized")
    assert describe_origin(optimized, space.model.graph.nodes[-1].id).endswith("the original.")
    version = keep(space, HALF, "half")
    story = describe_origin(version, next(n.id for n in space.model.graph.nodes if n.op == "Conv"))
    assert story.index("of “optimized”") < story.index("of “half”")
    assert "BatchNormalization normalize" in story
    passes = {step.action.partition(":")[0] for step in version.steps_since(space.versions[0])}
    assert passes == {"optimize", "quantize"}
    singles = [single for step in version.steps_since(optimized) for single in single_steps(step)]
    assert len(singles) == len(version.history)


def test_a_node_names_its_steps_as_the_stepper_numbers_them(load_workspace):
    version = keep(load_workspace("sample:transformer"), Optimize())
    groups = version.grouped_history.groups
    stories = " ".join(describe_origin(version, node) for node in version.model.nodes)
    named = set(re.findall(r"(\d+) \(([\w-]+)\)", stories))
    assert len(groups) < len(version.history)
    assert named
    assert named <= {(str(number), group.rule) for number, group in enumerate(groups, start=1)}


def test_layers_in_different_precisions_stay_one_stack(load_workspace):
    space = load_workspace("sample:transformer")
    mixed = replace(HALF, pin_high=["/layer.1/attention/key/MatMul"], optimize=False)
    before = architecture_of(space.model, MAIN)
    after = architecture_of(keep(space, mixed).model, MAIN)
    assert [(p.title, p.copies) for p in after.parts] == [(p.title, p.copies) for p in before.parts]


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_workspace_of_an_earlier_format_opens_whole(load_workspace, stored, tmp_path):
    """Never write these folders anew. A new format gets a folder beside them."""
    store = Store(shutil.copytree(stored, tmp_path / "store"))
    space = load_workspace(store.recent()[0], store)
    assert names(space) == ["original", "optimized", "quantized", "partitioned"]
    assert (space.version.name, space.dims, space.target_source) == ("quantized", {"N": 2}, "nnapi")
    assert space.settings["optimize.choices.original"] == Optimize(opset=19)
    for version in space.versions[1:]:
        assert version.model.to_proto() == graphwright.load(stored / version.file_name).to_proto()
        assert version.verdict.has_passed
        assert all(path.exists() for path in version.step.paths())
