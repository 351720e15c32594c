import json
import pickle

import numpy as np
import onnx
import onnx.inliner
import pytest

import graphwright
from graphwright.core.dtypes import FLOAT
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.encode import encode
from graphwright.core.io.load import parse_text
from graphwright.passes.partition import split_files as split_module
from graphwright.passes.partition.partition import Partition
from graphwright.passes.partition.split import split_model
from graphwright.tests.models import model_from, run

DETOUR = """g (float[N,4] x) => (float[N,4] y) {
    a = Relu(x)  b = Tanh(a)  c = Softmax(b)  d = Add(b, c)  y = Neg(d)
}"""
AWKWARD = """g (float[N,4] x, float[1] unread, float[4] bias)
    => (float[N,4] y, float[N,4] x, float[1] k, float[N,4] y, float[N,4] r)
    <float[4] bias = {1, 2, 3, 4}, int64 zero = {0}> {
    k = Constant<value = float[1] {2}>()
    a = Add(x, bias)
    dead = Neg(a)  deader = Abs(dead)
    list = SequenceConstruct(a, a)
    b = Softmax(a)
    c = SequenceAt(list, zero)
    d = Clip(b)
    e = Mul(d, k)
    y = Add(e, c)
    r = RandomNormalLike(y)
}"""
STALE_OUTPUT = """g (float[N,4] x) => (float[1,4] a, float[N,4] y) {
    a = Relu(x)  b = Softmax(a)  y = Add(a, b)
}"""
RANK_FROM_DATA = """g (float[N,4] x) => (float[N,4] y) {
    sizes = Shape(x)  longer = Greater(sizes, sizes)  every = Not(longer)
    shape = Compress(sizes, every)
    a = Reshape(x, shape)  b = Softmax(a)  y = Add(b, x)
}"""
NARROW_TYPES = """g (float[N,4] x) => (float[4,N] y) {
    a = Cast<to = 16>(x)  b = Transpose(a)  y = Cast<to = 1>(b)
}"""
MAPPED = """g (float[N,4] x) => (float[?,4] y) {
    a = Relu(x)  b = Neg(a)  rows = SplitToSequence(b)
    mapped = SequenceMap(rows) <body = each (float[1,4] r) => (float[1,4] t) {
        s = Exp(r)  t = Neg(s)
    }>
    y = ConcatFromSequence<axis = 0>(mapped)
}"""
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def test_fusion_figures():
    found = graphwright.partition(model_from(DETOUR), dims={"N": 2})
    assert found.groups == ((0, 1), (3, 4))
    assert (found.fusion.kernels_before, found.fusion.kernels_after) == (5, 3)
    # Neither a nor d is written and read again, at 32 bytes each.
    assert (found.fusion.traffic_bytes, found.fusion.saved_bytes) == (11 * 32, 4 * 32)
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()


def test_weights_join_no_group_and_connect_none():
    graph = """g (float[4] x) => (float[4] a, float[4] b) {
        k = Constant<value_float = 2.0>()  a = Mul(x, k)  b = Add(x, k)
    }"""
    assert graphwright.partition(model_from(graph)).groups == ()
    assert graphwright.partition(model_from(graph), supported="Mul,Add").groups == ((1, 2),)


@pytest.mark.parametrize(("step", "groups"), [(1, ((1, 2),)), (2, ())])
def test_only_a_slice_of_unit_step_starts_a_group(step, groups):
    graph = f"""g (float[4] x) => (float[?] y)
        <int64[1] zero = {{0}}, int64[1] end = {{4}}, int64[1] step = {{{step}}}> {{
        a = Relu(x)  b = Slice(a, zero, end, zero, step)  y = Neg(b)
    }}"""
    assert graphwright.partition(model_from(graph)).groups == groups


def test_a_training_step_is_cut_at_its_loss():
    graph = """g (float[4] w) => (float[4] loss, float[4] "w.grad") {
        a = Relu(w)  loss = Neg(a)  b = Sign(a)  "w.grad" = Neg(b)
    }"""
    found = graphwright.partition(model_from(graph))
    assert found.groups == ((0, 1), (2, 3))
    assert found.explain("a", "b").reason == "phase"
    assert graphwright.partition(model_from(graph), forward_outputs=["a"]).groups == ((2, 3),)


def test_bodies_are_partitioned_on_their_own():
    found = json.loads(json.dumps(graphwright.partition("sample:control_flow").to_json()))
    assert found["groups"] == []
    assert [[1, "body", 2], [1, "body", 3]] in found["body_groups"]
    assert [[1, "body", 4, "then_branch", i] for i in (0, 1)] in found["body_groups"]


def test_regions_with_their_proof_and_culprits():
    found = graphwright.partition(model_from(DETOUR), unsupported=["Softmax", "Neg"], dims={"N": 2})
    assert found.groups == ((0, 1), (3,))
    assert found.device.proof == (1, 2, 3)
    assert [(c.op, c.regions_saved) for c in found.device.culprits] == [("Softmax", 1), ("Neg", 0)]
    assert found.device.crossing == dict.fromkeys("xbcd", 32)
    assert found.explain(1, 3).path == ((1, 2), (2, 3))
    assert "has no Softmax" in found.explain("b", "c").sentence
    with pytest.raises(InputError, match="not neighbours"):
        found.explain(0, 4)


def test_operators_that_are_to_blame_only_together():
    device = graphwright.partition(model_from(DETOUR), unsupported="Tanh,Softmax").device
    assert [culprit.regions_saved for culprit in device.culprits] == [0, 0]
    assert (device.combination.ops, device.combination.regions_saved) == (("Softmax", "Tanh"), 1)


def test_a_node_is_rejected_for_what_is_inside_it():
    device = graphwright.partition("sample:control_flow", unsupported="Relu").device
    assert device.rejections[1].sentence == "for a node inside it, the device has no Relu"
    assert [(c.op, c.regions_saved) for c in device.culprits] == [("Relu", 1)]


def test_a_function_is_as_good_as_its_nodes():
    model = model_from(DETOUR)
    wrapped = Partition().run(model).model
    assert graphwright.partition(wrapped, supported="Relu,Tanh,Softmax").groups[0][1:] == (2,)
    assert len(graphwright.partition(wrapped, unsupported="Tanh,Neg").groups[0]) == 1
    twice = Partition(unsupported="Softmax").run(wrapped).model
    np.testing.assert_array_equal(run(twice, {"x": X}), run(model, {"x": X}))


def test_the_offered_sizes_admit_the_nodes():
    graph = "g (float[N,M] x) => (float[N,M] y) { a = Relu(x)  b = Erf(a)  y = Neg(b) }"
    found = graphwright.partition(model_from(graph), target="nnapi", dims={"N": 3})
    offer = found.device.offer
    assert found.groups == ()
    assert "float[3,M]" in found.device.rejections[0].sentence
    assert (list(offer.dims), offer.admitted, offer.regions) == (["M"], {0, 2}, 2)
    fixed = graphwright.partition(model_from(graph), target="nnapi", dims={"N": 3, **offer.dims})
    assert (fixed.groups, fixed.device.offer) == (((0,), (2,)), None)


def test_what_is_computed_from_weights_counts_as_constant():
    graph = """g (float[1,1,2,2] x) => (float[1,1,2,2] y) <float[1,1,1,1] w = {2}> {
        v = Neg(w)  y = Conv(x, v)
    }"""
    assert graphwright.partition(model_from(graph), target="nnapi").groups == ((0, 1),)


def test_inlining_the_functions_gives_back_the_nodes():
    model = graphwright.load("sample:transformer")
    wrapped = encode(Partition().run(model).model)
    assert wrapped.functions
    inlined = onnx.inliner.inline_local_functions(wrapped)

    def wiring(proto):
        made_by = {}
        for node in proto.graph.node:
            operands = tuple(made_by.get(name, name) for name in node.input)
            made_by |= dict.fromkeys(node.output, hash((node.op_type, operands)))
        return sorted(made_by.values())

    assert wiring(inlined) == wiring(encode(model))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("sample:late_cycle", {}),
        ("sample:control_flow", {"unsupported": "Relu"}),
        ("sample:control_flow", {"unsupported": "Softmax"}),
        (AWKWARD, {"unsupported": "Softmax"}),
        (STALE_OUTPUT, {"unsupported": "Softmax"}),
        (RANK_FROM_DATA, {"unsupported": "Softmax"}),
        (NARROW_TYPES, {"unsupported": "Transpose"}),
        (MAPPED, {}),
    ],
    ids=["fusion", "in bodies", "with bodies", "awkward", "stale", "rank", "bfloat16", "map"],
)
def test_both_exports_are_valid_and_verified(tmp_path, source, options):
    model = source if source.startswith("sample:") else model_from(source)
    found = graphwright.partition(model, tmp_path / "out.onnx", split=tmp_path / "dir", **options)
    assert found.verification.equal
    assert found.split_verification.equal
    assert onnx.load(tmp_path / "out.onnx").functions
    for path in tmp_path.rglob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)


def test_a_tensor_whose_rank_varies_is_passed_flat(tmp_path):
    graph = "g (float[N,4] x) => (float[N,4] y) { a = Squeeze(x)  b = Softmax(a)  y = Add(b, x) }"
    options = {"unsupported": "Softmax", "inputs": [{"x": X}]}
    assert graphwright.partition(model_from(graph), split=tmp_path, **options).split_verification
    assert graphwright.run_split(tmp_path, {"x": X[:1]})["y"].shape == (1, 4)
    assert graphwright.run_split(tmp_path, {"x": X[:0]})["y"].shape == (0, 4)
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)


FROM_SHAPES_AND_WEIGHTS = """g (float[N,1,2,2] x) => (float[N,4] y) <float[1,1,1,1] w = {2}> {
    v = Erf(w)  a = Conv(x, v)  rows = Shape<end = 1>(x)  rest = Constant<value_ints = [-1]>()
    shape = Concat<axis = 0>(rows, rest)  b = Erf(a)  c = Reshape(b, shape)  y = Relu(c)
}"""
AFTER_A_VENDORS = """<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
g (float[N,4] x) => (float[N,4] y) <float[1,4] a> { a = com.microsoft.Gelu(x)  y = Relu(a) }"""


@pytest.mark.parametrize("target", ["nnapi", "coreml", "webgpu"])
@pytest.mark.parametrize(
    "source", [FROM_SHAPES_AND_WEIGHTS, AFTER_A_VENDORS], ids=["folded", "run"]
)
def test_a_device_takes_each_of_its_pieces_whole(tmp_path, source, target):
    model = parse_text(source) if source.startswith("<") else model_from(source)
    found = graphwright.partition(model, target=target, dims={"N": 3}, split=tmp_path)
    assert found.split_verification.equal
    regions = list(tmp_path.glob("*region*.onnx"))
    assert len(regions) == len(found.groups) > 0
    for path in regions:
        onnx.checker.check_model(path, full_check=True)
        assert not graphwright.partition(path, target=target).device.rejections
        assert all(port.shape[0] == 3 for port in graphwright.load(path).graph.inputs)


def test_a_stale_declaration_admits_no_node():
    model = parse_text(AFTER_A_VENDORS.replace("com.microsoft", "acme"))
    assert graphwright.partition(model, target="nnapi", dims={"N": 3}).groups == ()


def test_a_run_tells_what_a_vendors_operator_returns(tmp_path):
    model = parse_text("""<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
    g (float[N,4] x) => (float[N,4] y) {
        a = com.microsoft.Gelu(x)  b = Softmax(a)  y = com.microsoft.Gelu(b)
    }""")
    found = graphwright.partition(model, tmp_path / "o.onnx", unsupported="Softmax", split=tmp_path)
    assert found.split_verification.equal
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)


def test_a_model_with_a_custom_operator_is_split_but_not_verified(tmp_path):
    model = parse_text("""<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
    g (float[4] x) => (float[4] y) { a = Relu(x)  b = acme.Warp(a)  c = Neg(b)  y = Abs(c) }""")
    found = graphwright.partition(model, unsupported="Warp", split=tmp_path)
    assert found.split_verification.status == "not verified"
    (cut,) = graphwright.load(tmp_path / "02_region1.onnx").graph.inputs
    assert (cut.dtype, cut.shape) == (FLOAT, (None,))
    with pytest.raises(CheckError, match="not verified"):
        graphwright.partition(model, split=tmp_path, require_verified=True)


def test_the_chain_runs_and_checks_its_inputs(tmp_path):
    model = model_from(DETOUR)
    graphwright.partition(model, unsupported="Softmax", split=tmp_path, verify=False)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    files = [piece["file"] for piece in manifest["pieces"]]
    assert files == ["00_region0.onnx", "01_cpu.onnx", "02_region1.onnx"]
    outputs = graphwright.run_split(tmp_path, {"x": X.astype(float)})
    np.testing.assert_array_equal(outputs["y"], run(model, {"x": X})[0])
    with pytest.raises(InputError, match="no value for the input 'x'"):
        graphwright.run_split(tmp_path, {})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 2', "its format is 2"),
        ("01_cpu.onnx", "../01_cpu.onnx", "beside the manifest"),
        ("01_cpu.onnx", "02_region1.onnx", "other inputs or outputs"),
        ('"pieces"', '"parts"', "not the manifest"),
    ],
)
def test_a_damaged_manifest(tmp_path, old, new, words):
    graphwright.partition(model_from(DETOUR), unsupported="Softmax", split=tmp_path, verify=False)
    path = tmp_path / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        graphwright.run_split(tmp_path, {"x": X})


def test_a_new_split_replaces_the_old_one_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for lacking in ("Softmax", "Erf"):
        graphwright.partition(model_from(DETOUR), unsupported=lacking, split=tmp_path, verify=False)
    assert {p.name for p in tmp_path.iterdir()} == {"00_region0.onnx", "manifest.json", "notes.txt"}
    with pytest.raises(InputError, match="its own source"):
        graphwright.partition(tmp_path / "00_region0.onnx", split=tmp_path)
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(InputError, match="not ours to replace"):
        graphwright.partition(model_from(DETOUR), split=tmp_path)


def test_a_wrong_chain_writes_nothing(tmp_path, monkeypatch):
    wrong = model_from(DETOUR.replace("Tanh", "Sigmoid"))
    monkeypatch.setattr(split_module, "split_model", lambda _, *rest: split_model(wrong, *rest))
    with pytest.raises(CheckError, match="differs from the original"):
        graphwright.partition(model_from(DETOUR), tmp_path / "out.onnx", split=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_wrapped_model_cannot_take_the_name_of_a_piece(tmp_path):
    with pytest.raises(InputError, match="a file of the split"):
        graphwright.partition(model_from(DETOUR), tmp_path / "01_cpu.onnx", split=tmp_path)
