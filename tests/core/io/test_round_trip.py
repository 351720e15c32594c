"""Nothing is lost between loading and saving, and weights stay on disk."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphwright import InputError, load, optimize, save
from graphwright.core.dag import Dag
from graphwright.core.io import save as saving
from graphwright.core.io.encode import encode
from graphwright.tests.models import model_from, run

TRAPS = sorted((Path(__file__).parents[2] / "passes" / "traps").glob("*.onnxtxt"))
WEIGHT = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)


def value(name, shape=(64, 64), dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def rich_model():
    """Large weights in every place that can hold one, and every field that we only carry."""

    def weight(name, scale):
        return numpy_helper.from_array(WEIGHT * scale, name)

    def branch(name, scale):
        node = helper.make_node("Add", ["sum", f"{name}_w"], [f"{name}_out"])
        return helper.make_graph(
            [node], name, [], [value(f"{name}_out")], [weight(f"{name}_w", scale)]
        )

    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([5]), "sparse"),
        numpy_helper.from_array(np.int64([3])),
        [64, 64],
    )
    inner = [
        helper.make_node("Constant", [], ["k"], value=weight("", 5)),
        helper.make_node("Mul", ["v", "k"], ["out"]),
    ]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    nodes = [
        helper.make_node("Sum", ["x", "w", "sparse"], ["sum"], name="first", doc_string="a note"),
        helper.make_node(
            "If", ["c"], ["picked"], then_branch=branch("a", 2), else_branch=branch("b", 3)
        ),
        helper.make_node("Scale", ["picked"], ["y"], domain="local"),
    ]
    helper.set_metadata_props(nodes[0], {"namespace": "block/0"})
    inputs = [value("x"), value("c", (), TensorProto.BOOL)]
    graph = helper.make_graph(
        nodes,
        "rich",
        inputs,
        [value("y")],
        [weight("w", 1)],
        "about the graph",
        [value("sum")],
        [sparse],
    )
    function = helper.make_function("local", "Scale", ["v"], ["out"], inner, opsets[:1])
    proto = helper.make_model(
        graph,
        ir_version=10,
        opset_imports=opsets,
        functions=[function],
        producer_name="test",
        model_version=7,
    )
    helper.set_model_props(proto, {"licence": "none"})
    return proto


def same(first, second):
    return onnx.printer.to_text(first) == onnx.printer.to_text(second)


@pytest.fixture
def rich_file(tmp_path):
    onnx.save(rich_model(), tmp_path / "rich.onnx")
    return tmp_path / "rich.onnx"


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_odd_models_come_back_as_they_were(path, tmp_path):
    save(load(path), tmp_path / "out.onnx")
    assert same(
        onnx.load(tmp_path / "out.onnx"), onnx.parser.parse_model(path.read_text(encoding="utf-8"))
    )


@pytest.mark.parametrize("external_data", ["auto", "never", "always"])
def test_every_field_and_weight_survives(rich_file, tmp_path, external_data):
    save(load(rich_file), tmp_path / "out.onnx", external_data=external_data)
    assert (tmp_path / "out.onnx.data").exists() == (external_data == "always")
    onnx.checker.check_model(tmp_path / "out.onnx")
    again = encode(load(tmp_path / "out.onnx"))
    assert again == encode(load(rich_model()))
    assert same(again, rich_model())
    assert again.graph.sparse_initializer == rich_model().graph.sparse_initializer
    assert again.graph.node[0] == rich_model().graph.node[0]


def test_optimizing_keeps_what_it_does_not_rewrite(rich_file):
    result = encode(optimize(rich_file).model)
    assert (result.producer_name, result.model_version, result.ir_version) == ("test", 7, 10)
    assert result.metadata_props[0].value == "none"
    assert (len(result.functions), len(result.graph.sparse_initializer)) == (1, 1)


def test_weights_stay_on_disk_wherever_they_sit(rich_file):
    model = load(rich_file)
    assert [tensor.is_in_memory for tensor in model.tensors()] == [False] * 4
    assert len(pickle.dumps(model)) < WEIGHT.nbytes
    weight = model.graph.initializers["w"]
    assert np.array_equal(weight.numpy(), WEIGHT)
    assert np.array_equal(weight.rows(3, 9), WEIGHT[3:9])
    assert np.array_equal(weight.columns(60, 70), WEIGHT[:, 60:])


def test_auto_keeps_external_data_and_never_brings_it_in(rich_file, tmp_path):
    save(load(rich_file), tmp_path / "a.onnx", external_data="always")
    save(load(tmp_path / "a.onnx"), tmp_path / "b.onnx")
    save(load(tmp_path / "a.onnx"), tmp_path / "c.onnx", external_data="never")
    assert sorted(path.name for path in tmp_path.glob("*.data")) == ["a.onnx.data", "b.onnx.data"]


def test_a_model_too_large_for_one_file_gets_external_data(rich_file, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_PROTOBUF_BYTES", WEIGHT.nbytes)
    save(load(rich_file), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").exists()
    with pytest.raises(InputError, match="too large for one file"):
        save(load(rich_file), tmp_path / "never.onnx", external_data="never")


def test_a_source_that_changed_is_an_error(rich_file, tmp_path):
    model = load(rich_file)
    rich_file.write_bytes(rich_file.read_bytes() + b"\x00")
    with pytest.raises(InputError, match="changed since it was opened"):
        save(model, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_unnamed_repeated_and_unsorted_nodes_are_ordinary():
    proto = encode(
        model_from("g (float[2] x) => (float[2] y) { a = Neg(x)  b = Exp(a)  y = Abs(b) }")
    )
    proto.graph.node[0].name = proto.graph.node[1].name = "twin"
    proto.graph.node.reverse()
    model = load(proto)
    assert [model.address(node.id) for node in model.graph.nodes] == [2, 1, 0]
    assert np.allclose(run(model, {"x": np.float32([0, 1])})[0], [1, np.exp(-1)])


def test_a_tensor_that_a_body_captures_is_an_edge():
    model = load(rich_model())
    first, branching, _ = model.graph.nodes
    assert first.id in Dag.of(model).predecessors[branching.id]


def test_the_ir_version_rises_only_when_the_result_needs_it():
    text = "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { n = Neg(w)  y = Add(x, n) }"
    result = encode(optimize(model_from(text, opset=8, ir_version=3)).model)
    assert result.ir_version == 3
    assert [port.name for port in result.graph.input] == ["x", result.graph.initializer[0].name]


def test_replacing_a_link_leaves_the_weights_of_the_file_that_it_names(tmp_path):
    source, link = tmp_path / "source.onnx", tmp_path / "link.onnx"
    onnx.save(rich_model(), source, save_as_external_data=True, location="link.onnx.data")
    link.hardlink_to(source)
    model = load(source)
    save(model, link)
    model.require_unchanged_files()


@pytest.mark.parametrize(("name", "words"), [("out.json", "name it .onnx"), ("new/", "a folder")])
def test_a_name_that_no_model_could_be_read_from_is_refused(tmp_path, name, words):
    with pytest.raises(InputError, match=words):
        save(load(rich_model()), f"{tmp_path}/{name}")
