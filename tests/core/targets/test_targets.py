import pickle

import pytest

from graphwright.core.errors import InputError
from graphwright.core.shapes.infer import Inference
from graphwright.core.targets import load_target, parse_target, preset_paths
from graphwright.core.targets.load import listed_target
from graphwright.tests.models import model_from


def rejection(target, graph):
    model = model_from(graph)
    return load_target(target).rejection(Inference(model).call(model.graph.nodes[-1]))


@pytest.mark.parametrize("name", preset_paths())
def test_presets_name_their_source_and_pickle(name):
    target = load_target(name.upper())
    assert target.source
    assert target.version
    assert target.has_operator("Conv")
    assert pickle.loads(pickle.dumps(target)) == target


@pytest.mark.parametrize(
    ("inputs", "node", "kind", "words"),
    [
        ("float[2] x", "Erf(x)", "operator", "NNAPI has no Erf"),
        ("int64[2] x", "Add(x, x)", "type", "'x' is int64"),
        ("float[1,1,1,1,2] x", "Relu(x)", "rank", "up to rank 4"),
        ("float[1,2,3] x", "GlobalMaxPool(x)", "rank", "at rank 4"),
        ("float[N,2] x", "Relu(x)", "shape", "float[N,2]"),
        ("float[N,1,3,3] x, float[1,1,1,1] w", "Conv(x, w)", "constant", "'w' is not"),
        ("float[1,4,2,2] x", 'DepthToSpace<blocksize=2, mode="CRD">(x)', "attribute", "CRD"),
    ],
)
def test_each_reason_for_a_rejection(inputs, node, kind, words):
    found = rejection("nnapi", f"g ({inputs}) => (float y) {{ y = {node} }}")
    assert found.kind == kind
    assert words in found.sentence


def test_an_absent_attribute_has_its_default():
    graph = "g (float[1,4,2,2] x) => (float y) { y = DepthToSpace<blocksize=2>(x) }"
    assert rejection("nnapi", graph) is None
    only_crd = 'format = 1\nunsupported = []\nlimits.DepthToSpace.attributes.mode = ["CRD"]'
    assert "here it is DCR" in rejection(parse_target(only_crd), graph).sentence


def test_a_users_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "npu.toml"
    path.write_text('format = 1\r\nsupported = ["RELU"]\r\ntypes = ["float32"]', "utf-16")
    assert rejection(path, "g (float[2] x) => (float y) { y = Relu(x) }") is None
    assert "npu runs" in rejection(path, "g (double[2] x) => (double y) { y = Relu(x) }").sentence


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Add, Relu", "a target is a TOML file"),
        ("supported = []", "format = 1"),
        ("format = 4", "its format is 4"),
        ("format = 2\nsupported = []\nopsets = [21, 7]", "the first opset and the last"),
        ("format = 1", "one list of operators"),
        ("format = 1\nsuported = []", "did you mean 'supported'"),
        ('format = 1\nsupported = ["SOFMAX"]', "did you mean 'Softmax'"),
        ('format = 1\nsupported = "Add"', "`supported` should be a list"),
        ('format = 1\nsupported = []\ntypes = ["flaot"]', "did you mean 'float'"),
        ("format = 1\nsupported = []\nmax_rank = -1", "should be a whole number"),
        ("format = 1\nsupported = []\nlimits.Conv.ranks = [4]", "not supported at all"),
        ("format = 1\nunsupported = []\nlimits.Conv.rank = 4", "limits.Conv: .* 'ranks'"),
    ],
)
def test_a_faulty_file_names_its_fault(tmp_path, text, words):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InputError, match=f"t.toml: .*{words}"):
        load_target(tmp_path / "t.toml")


def test_a_misspelt_preset():
    with pytest.raises(InputError, match="did you mean 'nnapi'"):
        load_target("napi")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"npu\.toml: "):
        load_target(tmp_path / "npu.toml")
    for name in (str(tmp_path / "ops"), "no-such-ops.yaml"):
        with pytest.raises(InputError, match=r"ops(\.yaml)?: "):
            listed_target(name, (), supported=True)


@pytest.mark.parametrize(
    "text",
    [
        "Add\nRelu\n",
        "\ufeffadd\r\n\r\nRELU\r\n",
        "# Ours\nAdd, Relu  # both\n",
        '["Add", "Relu"]',
        "- Add\n- Relu",
        "Operators of our NPU\r\n1. `Add`\r\n2. `Relu`",
        "supported:\n  - Add\n  - Relu\n",
        "onnx::Add\nonnx::Relu",
        "Our NPU\n\nOperator;Note\nAdd;fast, too\nRelu;\n",
        "|Operator|Note|\n|---|---|\n|ai.onnx:Add||\n|ai.onnx:Relu|fine|\n",
        "op,supported\nAdd,Yes\nErf,no\nRelu,TRUE\n",
        "operator,status\nAdd,yes\nErf,Not supported\nRelu,supported\n",
        "operator,unsupported\nAdd,\nErf,x\nRelu,no\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "ops").write_text(text, encoding="utf-8")
    assert listed_target(str(tmp_path / "ops"), (), supported=True).operators == {"Add", "Relu"}


@pytest.mark.parametrize(
    "text",
    [
        "operator,npu\nAdd,yes\nRelu,no",
        "operator,npu\nAdd,x\nRelu,",
        "operator,notes\nAdd,fast\nRelu,not yet",
        "# Supported\nAdd\n# Unsupported\nRelu",
        "Unsupported operators:\nRelu",
        "Add ✓\nRelu ✗",
    ],
)
def test_a_list_that_may_deny_an_operator_is_refused(tmp_path, text):
    (tmp_path / "ops").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"line \d: .*supported"):
        listed_target(str(tmp_path / "ops"), (), supported=True)


@pytest.mark.parametrize("written", ["Sofmax", "SOFTMX", "softmax"])
def test_a_misspelt_operator_gets_a_suggestion(written):
    with pytest.raises(InputError, match="did you mean 'Softmax'"):
        listed_target(f"Add,{written}", (), supported=False)


def test_a_vendors_operators():
    ours = {"com.microsoft::FusedConv"}
    for written in ("FusedConv", "com.microsoft.FusedConv", "com.microsoft:FusedConv"):
        assert listed_target(written, ours, supported=True).operators == ours
    assert listed_target("com.microsoft::FusedGemm", ours, supported=True).operators != ours
    with pytest.raises(InputError, match="did you mean"):
        listed_target("com.microsoft::FusedCnv", ours, supported=True)


def test_only_a_target_that_names_a_vendors_operator_lists_it():
    op = "com.microsoft::MatMulNBits"
    assert load_target("onnxruntime").lists(op)
    assert load_target("webgpu").lists(op)
    assert not load_target("coreml").lists(op)
    assert not parse_target('format = 3\nunsupported = ["Conv"]').lists(op)
    assert not parse_target(f'format = 3\nunsupported = ["{op}"]').lists(op)


def test_standard_operators_add_to_the_supported_ones():
    target = parse_target('format = 3\nstandard_operators = true\nsupported = ["acme::Fused"]')
    assert all(map(target.has_operator, ["Conv", "Loop", "acme::Fused"]))
    assert not target.has_operator("acme::Other")
    with pytest.raises(InputError, match="adds to `supported`"):
        parse_target('format = 3\nstandard_operators = true\nunsupported = ["Conv"]')
