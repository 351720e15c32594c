"""Each edit, judged here apart from the pass's own check; and undoing any of them."""

import json
import random

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import graphwright
from graphwright.cli.edit import command
from graphwright.core import dtypes
from graphwright.core.errors import CheckError, InputError
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.edit import processing
from graphwright.passes.edit.catalogue import KINDS
from graphwright.passes.edit.edit import EditModel
from graphwright.passes.edit.facts import facts_of
from graphwright.passes.edit.undoing import UndoableEditor
from graphwright.tests.models import model_from, ops, run
from graphwright.workspace.recipe import read_recipe, recipe_text

MODEL = model_from(
    """g (float[1,3,2,2] x, float[1] gain) => (float[1,2] y, float[1,2,2,2] r)
    <float[2,3,1,1] w = {1, 2, 3, -1, 0, 2}, float[2] unused = {1, 2}, float[1,2,2,2] c> {
        c = Conv(x, w)  r = LeakyRelu<alpha=0.5>(c)  p = GlobalAveragePool(r)
        f = Flatten(p)  y = Mul(f, gain) }""",
    12,
)
X = np.random.default_rng(0).normal(size=(1, 3, 2, 2)).astype(np.float32)
GAIN = np.array([2], np.float32)
BYTES = np.arange(0, 240, 20, np.uint8).reshape(1, 2, 2, 3)


def answer(model, **feed):
    return dict(zip((p.name for p in model.graph.outputs), run(model, feed), strict=True))


def edited(*edits, model=MODEL, status="verified"):
    result = graphwright.edit(model, edits=edits)
    assert result.verdict.status == status, result.verdict.summary
    assert len(result.history) == len(edits)
    onnx.checker.check_model(result.model.to_proto(), full_check=True)
    return result


Y = answer(MODEL, x=X, gain=GAIN)["y"]


def test_ports_are_renamed_reordered_exposed_dropped_and_frozen():
    result = edited(
        "rename x=c",
        "rename y=out:0",
        "expose p",
        "reorder p",
        "drop-output r",
        "freeze gain=2",
        "metadata by=me=you",
    )
    got = answer(result.model, c=X)
    assert list(got) == ["p", "out:0"]
    assert np.array_equal(got["out:0"], Y)
    assert [(e.key, e.value) for e in result.model.to_proto().metadata_props] == [("by", "me=you")]
    assert "unused" in result.model.graph.initializers


def test_an_axis_is_renamed_and_a_captured_input_too():
    model = model_from(
        """g (float[n] x, bool b) => (float[n] y) { y = If(b) <
        then_branch = t () => (float[n] u) {u = Neg(x)},
        else_branch = e () => (float[n] v) {v = Abs(x)}> }"""
    )
    result = edited("rename n=count", "rename x=values", "scale values=3", model=model).model
    assert result.graph.outputs[0].shape == ("count",)
    assert answer(result, values=GAIN, b=np.array(True))["y"] == -6


def test_a_camera_frame_goes_in_and_a_class_comes_out():
    steps = "normalize x=imagenet", "scale x=1/255", "channels-last x", "input-type x=uint8"
    result = edited(*steps, "softmax y", "argmax r:1", "output-type r=int32")
    planes = (BYTES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    old = answer(MODEL, x=planes.transpose(0, 3, 1, 2).astype(np.float32), gain=GAIN)
    got = answer(result.model, x=BYTES, gain=GAIN)
    np.testing.assert_allclose(got["y"], np.exp(old["y"]) / np.exp(old["y"]).sum(), rtol=1e-4)
    assert got["r"].dtype == np.int32
    assert np.array_equal(got["r"], old["r"].argmax(1))


def test_a_softmax_of_an_old_opset_spans_only_its_axis():
    got = answer(edited("softmax r:1").model, x=X, gain=GAIN)["r"]
    np.testing.assert_allclose(got.sum(1), 1, rtol=1e-6)


def test_transposes_that_cancel_are_gone():
    model = model_from(
        """g (float[1,3,4,5] x) => (float[1,3,4,5] y) {
        t = Transpose<perm=[0,2,3,1]>(x)  s = Softmax(t)  y = Transpose<perm=[0,3,1,2]>(s) }"""
    )
    assert ops(edited("channels-last x", "channels-last y", model=model).model) == ["Softmax"]


def test_int64_goes_only_where_the_values_are_proved_to_fit():
    model = model_from(
        """g (int64[1,3] ids, bool[1,3] mask) => (float[1,3] y, float[1,3] z)
        <float[5] table = {1, 2, 3, 4, 5}, int64 one = {1}, int64 big = {2000000000}> {
        m = Cast<to=7>(mask)  places = CumSum(m, one)  a = Gather(table, places)
        b = Gather(table, ids)  y = Add(a, b)  huge = Mul(places, big)  z = Cast<to=1>(huge) }"""
    )
    result = edited("input-type ids=int32", "retype int64=int32", model=model)
    inferred = onnx.shape_inference.infer_shapes(result.model.to_proto()).graph.value_info
    assert {v.name for v in inferred if v.type.tensor_type.elem_type == dtypes.INT64} == {
        "places",
        "huge",
    }
    got = answer(result.model, ids=np.zeros((1, 3), np.int32), mask=np.ones((1, 3), bool))
    assert got["z"].tolist() == [[2e9, 4e9, 6e9]]


def test_float16_becomes_float_again():
    model = model_from(
        """g (float16[2] x, float[2] v) => (float16[2] y) <float16[2] w = {15360, 16384}> {
        h = Cast<to=10>(v)  m = Mul(x, w)  y = Add(m, h) }"""
    )
    result = edited("retype float16=float32", model=model).model
    assert ops(result) == ["Mul", "Add"]
    assert answer(result, x=np.float32([1, 1e5]), v=np.float32([0, 1]))["y"].tolist() == [1, 200001]


@pytest.mark.parametrize("opset", [11, 18])
def test_two_models_of_different_opsets_are_joined(tmp_path, opset):
    second = model_from(
        "g (float[n,2] x, float[1] gain) => (float[n,2] y) {s = Softmax(x) y = Add(s, gain)}", opset
    )
    graphwright.save(second, tmp_path / "head.onnx")
    result = edited(f"join y:x={tmp_path / 'head.onnx'}").model
    assert result.opset == max(opset, 12)
    got = answer(result, x=X, gain=GAIN, gain_2=GAIN + 1)
    np.testing.assert_allclose(got["y"], answer(second, x=Y, gain=GAIN + 1)["y"], rtol=1e-6)


@pytest.mark.parametrize(
    ("edit", "alpha"),
    [
        ("bypass r", 1),
        ("attribute r:alpha=0.25", 0.25),
        ("replace r=r = Relu(c)", 0),
        ("replace r=half = Constant<value=float {0.1}>()\nh = Mul(c, half)\nr = Max(c, h)", 0.1),
        ("rewire p:0=c", 1),
    ],
)
def test_a_change_of_meaning_is_marked_and_measured(edit, alpha):
    result = edited(edit, status="checked")
    c = np.einsum("oi,bihw->bohw", [[1, 2, 3], [-1, 0, 2]], X)
    wanted = np.maximum(c, alpha * c).mean((2, 3)) * 2
    np.testing.assert_allclose(answer(result.model, x=X, gain=GAIN)["y"], wanted, rtol=1e-5)
    assert not result.verified
    assert result.verdict.summary.startswith("changed on purpose")
    assert result.checks[0].moved["y"] > 0


def test_deleting_ends_the_model_before_the_node():
    result = edited("delete f", status="checked").model
    assert [port.name for port in result.graph.outputs] == ["r", "p"]


def test_a_weight_comes_from_a_file_beside_the_recipe(tmp_path):
    np.save(tmp_path / "w.npy", np.ones((5, 3, 1, 1)))
    step = EditModel(edits=["weight w=w.npy", 'metadata note="quoted" \\ text'])
    (tmp_path / "r.toml").write_text(recipe_text([step]))
    (read,) = read_recipe(tmp_path / "r.toml")
    assert read.paths() == [tmp_path / "w.npy"]
    assert read.edits[1] == step.edits[1]
    result = graphwright.run(tmp_path / "r.toml", MODEL).model
    assert result.graph.outputs[0].shape == (1, 5)
    (tmp_path / "r.toml").write_text(recipe_text([EditModel(edits="join ../other.onnx")]))
    with pytest.raises(InputError, match="was not sent with the recipe"):
        read_recipe(tmp_path / "r.toml", within=tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("weight w=[[[[1]],[[2]]]]", r"breaks the Conv at c: it cannot take float\[1,3,2,2\] and"),
        ("replace f=f = Cast<to=7>(p)", "breaks the Mul at y: it cannot take int64"),
        ("replace f=f = Flaten(p)", "no such operator"),
        ("replace f=other = Flatten(p)", "must define 'f'"),
        ("attribute f:axis=9", "breaks the Flatten at f"),
        ("attribute r:alfa=1", "did you mean 'alpha'"),
        ("rewire r:0=y", "cycle"),
        ("rename x=y", "named 'y' already"),
        ("rename X=z", "did you mean 'x'"),
        ("rename x", "should read like --rename OLD=NEW"),
        ("renam x=z", "did you mean 'rename'"),
        ("freeze gain=[1,2]", "gain"),
        ("normalize x=1,2,3,4,5:1", "no axis that could be its 5 channels"),
        ("join sample:transformer", "say which of the outputs"),
    ],
)
def test_a_bad_edit_is_refused_without_running_anything(edit, message):
    with pytest.raises(InputError, match=message):
        graphwright.edit(MODEL, edits=edit, verify=False)


def test_the_check_finds_an_edit_that_is_not_what_it_claims(monkeypatch, tmp_path):
    monkeypatch.setattr(processing, "_softmax", lambda _, values: values)
    with pytest.raises(CheckError, match="--softmax y: it is not so that"):
        graphwright.edit(MODEL, tmp_path / "out.onnx", edits=["rename x=a", "softmax y"])
    assert not list(tmp_path.iterdir())


def test_flags_apply_in_the_order_given(tmp_path):
    graphwright.save(MODEL, tmp_path / "m.onnx")
    flags = ["--rename", "x=a", "--input-type=a=float16", "--rename", "a=b", "--dynamic", "b:0=n"]
    words = [str(tmp_path / "m.onnx"), "-o", str(tmp_path / "o.onnx"), *flags, "--json"]
    report = json.loads(CliRunner().invoke(command, words).stdout)
    assert [step["rule"] for step in report["steps"]] == [
        "rename",
        "input-type",
        "rename",
        "dynamic",
    ]
    assert report["inputs"][0] == {"name": "b", "type": "float16[n,3,2,2]"}
    assert {step["check"]["status"] for step in report["steps"]} == {"verified"}


def some_edit(model, chance, head):
    """It may well be refused."""
    graph = model.graph
    i, o = (
        chance.choice(ports).name if ports else "none" for ports in (graph.inputs, graph.outputs)
    )
    node, tensor = chance.choice(graph.nodes), chance.choice(list(graph.defined_names()))
    texts = {
        **dict.fromkeys(["reorder", "channels-last"], chance.choice([i, o])),
        **dict.fromkeys(["drop-output", "softmax", "argmax"], o),
        **dict.fromkeys(["bypass", "delete"], node.output),
        **dict.fromkeys(["freeze", "scale", "metadata"], f"{i}=2"),
        "dynamic": f"{i}:0=batch",
        "resize": f"{i}:0=2",
        "rename": f"{tensor}={chance.choice('cfuvw')}",
        "expose": tensor,
        "input-type": f"{i}=float16",
        "output-type": f"{o}=double",
        "retype": chance.choice(["int64=int32", "float16=float"]),
        "normalize": f"{i}=1:2",
        "join": f"{o}:x={head}",
        "attribute": f"{node.output}:{chance.choice(['alpha', 'axis'])}=0",
        "weight": f"{chance.choice(['none', *graph.initializers])}=3",
        "rewire": f"{node.output}:0={tensor}",
        "replace": f'{node.output}="{node.output}" = Neg("{tensor}")',
    }
    kind = chance.choice(list(KINDS))
    return f"{kind} {texts[kind]}"


def test_any_sequence_of_edits_undone_gives_back_the_same_bytes(tmp_path):
    head = model_from(
        """g (float[n,2] x, bool b) => (float[n,2] y) { y = If(b) <
        then_branch = t () => (float[n,2] u) {u = Neg(x)},
        else_branch = e () => (float[n,2] v) {v = Abs(x)}> }"""
    )
    graphwright.save(head, tmp_path / "head.onnx")
    tried = set()
    for seed in range(40):
        chance, editor = random.Random(seed), UndoableEditor(MODEL)
        edits, saved = [], [MODEL.to_proto().SerializeToString()]
        for _ in range(16):
            if not editor.model().graph.nodes:
                break
            edit = some_edit(editor.model(), chance, tmp_path / "head.onnx")
            try:
                editor.follow([*edits, edit])
            except InputError:
                editor.follow(edits)
                assert editor.model().to_proto().SerializeToString() == saved[-1]
                continue
            edits.append(edit)
            saved.append(editor.model().to_proto().SerializeToString())
            onnx.checker.check_model(saved[-1], full_check=True)
            assert facts_of(editor.model()) == infer_shapes(editor.model()), (seed, edits)
        tried.update(edit.split()[0] for edit in edits)
        for count in [*reversed(range(len(edits))), len(edits)]:
            editor.follow(edits[:count])
            assert editor.model().to_proto().SerializeToString() == saved[count], (seed, edits)
        editor.follow([])
        assert editor.model() is not MODEL or not edits
    assert tried == set(KINDS)
