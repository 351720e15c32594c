"""The commands streams, memory and allocate."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from graphwright.analysis.streams import assign
from graphwright.cli.main import run
from graphwright.core.io.load import load
from graphwright.tests import models
from graphwright.tests.analysis.streams.graphs import WORKED_EXAMPLE

AWKWARD = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
g (float[N,4] x, float16[4] h) => (float[N,4] y, float16[4] z) {
    ["twice"] y = Sum(a, b, c, k)
    k = Constant<value_float = 1.0>()
    ["twice"] a = Mish(x)
    b = local.F(x)
    c = Tanh(x)
    z = Sigmoid(h) }
<domain: "local", opset_import: ["" : 18]> F (i) => (o) { t = Neg(i)  o = Abs(t) }"""
CUSTOM = """<ir_version: 10, opset_import: ["" : 18, "vendor" : 1]>
g (float[4] x) => (float[4] y, float[4] z) { a = vendor.Op(x)  y = Neg(a)  z = Abs(x) }"""
BUFFERS = "id,lower,upper,size\nb1,0,3,4\nb2,3,9,4\nb3,0,9,4\nb4,9,21,4\nb5,0,21,4\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.dot").write_text(WORKED_EXAMPLE)
    Path("awkward.onnxtxt").write_text(AWKWARD)
    Path("custom.onnxtxt").write_text(CUSTOM)


@pytest.fixture
def say(capsys):
    def printed(line, status=0):
        assert run(line.split()) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in line else out + err

    return printed


def test_streams_of_a_plain_graph(say):
    found = say("streams example.dot --sweep --json")
    assert found["streams"] == [["a", "b", "c", "f"], ["d", "e"]]
    assert (found["ancestors"], found["cycles"]) == ([[1], [0]], [[0, 1]])
    assert found["syncs"] == [["a", "d"], ["e", "f"]]
    assert [(p["predicted_time"], p["arena_bytes"]) for p in found["sweep"]] == [(6, 7), (4, 12)]
    assert "streams 0 and 1 feed each other" in say("streams example.dot --sweep")


def test_nodes_are_indices_in_the_file_and_both_commands_choose_the_same_streams(say):
    assert say("streams awkward.onnxtxt --streams 1 --json")["streams"] == [[2, 3, 4, 1, 0, 5]]
    both = [
        say(f"{command} sample:branchy --streams 3 --json") for command in ("streams", "memory")
    ]
    assert both[0]["streams"] == both[1]["streams"]


@pytest.mark.parametrize("source", ["sample:branchy", "awkward.onnxtxt"])
def test_memory_plans_for_streams_that_were_written_out(say, source):
    found = say(f"streams {source} --streams 3 --measured -o out.onnx --no-verify --json")
    Path("printed.json").write_text(json.dumps(found))
    for model, file in ((source, "out.streams.json"), (source, "printed.json")):
        plan = say(f"memory {model} --schedule {file} --json")
        assert plan["streams"] == found["streams"]
        assert sorted(plan["syncs"]) == sorted(found["syncs"])
    written = say("memory out.onnx --schedule out.streams.json --json")
    assert written["arena_bytes"] == plan["arena_bytes"]
    assert "another model" in say("memory example.dot --schedule out.streams.json", status=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"streams": [["a", "b"]]}', "is on no stream"),
        ('{"streams": [["b", "a", "c", "d", "e", "f"]]}', "can only run after it"),
        ("[]", "lists no streams"),
    ],
)
def test_streams_that_do_not_fit_are_refused(say, text, cause):
    Path("s.json").write_text(text)
    assert cause in say("memory example.dot --schedule s.json", status=2)


def test_measured_times(say):
    found = say("streams sample:two_streams --streams 2 --measured --json")
    assert found["node_times"] == "measured"
    assert 0 < found["predicted_time"] <= found["predicted_serial_time"]


@pytest.mark.parametrize("source", ["sample:branchy", "awkward.onnxtxt"])
def test_onnx_runtime_loads_the_partition_file_and_gives_the_same_outputs(say, source):
    assert say(f"streams {source} --streams 3 -o out.onnx --json")["verified"]
    written = Path("out.streams.json").read_text()
    assert len(json.loads(written)["streams"]) > 1
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    options.inter_op_num_threads = 4
    options.add_session_config_entry("session.node_partition_config_file", "out.streams.json")
    session = onnxruntime.InferenceSession("out.onnx", options)
    assert Path("out.streams.json").read_text() == written
    chance = np.random.default_rng(0)
    feed = {
        port.name: chance.random([d if isinstance(d, int) else 2 for d in port.shape]).astype(
            np.float16 if "16" in port.type else np.float32
        )
        for port in session.get_inputs()
    }
    for got, want in zip(session.run(None, feed), models.run(load(source), feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


def test_a_model_that_cannot_run_is_planned_in_part_and_written_unverified(say):
    assert "a" in say("memory custom.onnxtxt --json")["unplanned"]
    assert "Not in the arena" in say("memory custom.onnxtxt")
    say("streams custom.onnxtxt -o out.onnx --require-verified", status=1)
    assert not list(Path().glob("out.*"))
    assert "Not verified" in say("streams custom.onnxtxt -o out.onnx")
    assert len(json.loads(Path("out.streams.json").read_text())["streams"]) == 2


def test_memory_of_the_worked_example(say):
    one, two = (say(f"memory example.dot --streams {count} --json") for count in (1, "max"))
    assert (one["arena_bytes"], one["lower_bound_bytes"], one["optimal"]) == (7, 7, True)
    assert (two["arena_bytes"], two["lower_bound_bytes"], two["tensors"]["b"]["size"]) == (
        12,
        12,
        4,
    )
    assert "12 B, optimal" in say("memory example.dot --streams 2")


def test_sizes_follow_the_dims_and_one_that_the_data_decides_gets_its_most(say):
    text = "g (float[N] x) => (int64[1,?] n) { a = Relu(x)  n = NonZero(a) }"
    Path("m.onnxtxt").write_text(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    np.savez("some.npz", x=np.float32([1, 0, 2]))
    np.savez("none.npz", x=np.float32([0, 0, 0]))
    assert say("memory m.onnxtxt --dim N=100 --json")["tensors"]["a"]["size"] == 448
    for inputs in ("some.npz", "none.npz"):
        plan = say(f"memory m.onnxtxt --inputs {inputs} --json")
        found = [(t["bytes"], t["origin"]) for t in plan["tensors"].values()]
        assert (found, plan["optimal"]) == ([(12, "inferred"), (24, "bounded")], False)
    assert "those of one run" in say("info m.onnxtxt --inputs some.npz")


def test_exports_keep_any_name_as_text(say):
    names = ["=1+1", 'a"b\\*/??/\n', "a.b", "a_b", "né", "y"]
    nodes = [
        onnx.helper.make_node("Softmax", [a], [b])
        for a, b in zip(["x", *names], names, strict=False)
    ]
    ports = [[onnx.helper.make_tensor_value_info(name, 1, [4])] for name in "xy"]
    graph = onnx.helper.make_graph(nodes, "g", *ports)
    opsets = [onnx.helper.make_opsetid("", 18)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), "3d.onnx")
    for suffix in ("json", "csv", "h"):
        plan = say(f"memory 3d.onnx -o plan.{suffix} --json")
    assert json.loads(Path("plan.json").read_text()) == plan
    with Path("plan.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["tensor"] for row in rows] == ["'=1+1", *names[1:]]
    assert [int(row["offset"]) for row in rows] == [t["offset"] for t in plan["tensors"].values()]
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to read the header")
    Path("main.c").write_text("""#include <stdio.h>
        #include "plan.h"
        int main(void) {
            for (int i = 0; i < MODEL_3D_TENSOR_COUNT; i++) printf("%s|", model_3d_tensors[i].name);
            return printf("%llu %llu", MODEL_3D_ARENA_BYTES, MODEL_3D_OFFSET_A_B_3) < 0;
        }""")
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Werror", "main.c", "-o", "main"], check=True)
    printed = subprocess.run(["./main"], capture_output=True, check=True).stdout.decode()
    assert printed == "|".join([*names, f"128 {plan['tensors']['a_b']['offset']}"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("streams example.dot --streams 0", "from 1 to 1024"),
        ("memory example.dot --streams many", "a whole number, or max"),
        ("streams example.dot --measured", "plain graph"),
        ("streams example.dot -o out.onnx", "plain graph"),
        ("streams sample:branchy -o out.json", "NAME.onnx"),
        ("streams sample:branchy -o .", "it is a folder"),
        ("memory example.dot -o plan.txt", ".json, .csv or .h"),
        ("memory example.dot --alignment 0", "alignment"),
        ("memory example.dot --seconds nan", "0 seconds or more"),
        ("memory sample:branchy --lifelong Logits", "did you mean 'logits'"),
        ("memory sample:branchy --dim batch=100000000000000000", "2^60"),
        ("allocate missing.csv", "cannot open"),
    ],
)
def test_bad_options_get_one_line(say, line, cause):
    printed = say(line, status=2)
    assert cause in printed
    assert printed.count("\n") == 1


def test_a_plan_never_replaces_its_graph(say):
    Path("g.csv").write_text("source,target\na,b\n")
    assert "that is the model" in say("memory g.csv -o g.csv", status=2)


def test_a_graph_past_the_limit_is_refused(say, monkeypatch):
    monkeypatch.setattr(assign, "MAX_NODES", 5)
    assert "at most 5" in say("memory example.dot", status=2)


def test_a_model_without_nodes_needs_nothing(say):
    text = '<ir_version: 10, opset_import: ["" : 18]> g (float[4] x) => (float[4] x) { }'
    Path("m.onnxtxt").write_text(text)
    assert say("streams m.onnxtxt --json")["streams"] == []
    assert say("memory m.onnxtxt --streams 2 --json")["arena_bytes"] == 0


@pytest.mark.parametrize(
    "saved",
    [
        BUFFERS.encode(),
        ("Buffers;;;\r\n\r\n" + BUFFERS.replace(",", ";").replace("\n", "\r\n;;;\r\n")).encode(
            "utf-8-sig"
        ),
        BUFFERS.replace("id,lower", " ID ,Lower").replace(",", "\t").encode("utf-16"),
    ],
    ids=["clean", "spreadsheet", "unicode text"],
)
def test_allocate_reads_a_file_as_it_was_saved(say, saved):
    Path("in.csv").write_bytes(saved)
    assert say("allocate in.csv -o out.csv --seconds 5 --json")["arena_bytes"] == 12
    written = Path("out.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in written] == BUFFERS.splitlines()
    assert "optimal" in say("allocate out.csv")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b6,5,2,4", "must be above lower"),
        ("b6,5,5,4", "must be above lower"),
        ("b6,0,2,-4", "negative"),
        ("b6,0,2,4.5", "whole number"),
        ("b6,0,soon,4", "'soon'"),
        ("b6,0,2", "size is empty"),
        (",0,2,4", "id is empty"),
        ("b2,0,2,4", "already on line 3"),
    ],
)
def test_allocate_names_a_bad_row(say, row, cause):
    Path("in.csv").write_text(BUFFERS + row)
    printed = say("allocate in.csv -o out.csv", status=2)
    assert " 7: " in printed
    assert cause in printed
    assert not Path("out.csv").exists()


def test_allocate_with_nothing_to_place_or_constraints_that_it_lacks(say):
    Path("in.csv").write_text("id,lower,upper,size\nempty,0,1,0\n")
    assert say("allocate in.csv --json")["offsets"] == {"empty": 0}
    Path("in.csv").write_text("id,lower,upper,size,alignment\na,0,1,4,16\n")
    assert "not supported" in say("allocate in.csv", status=2)


def test_a_plan_says_how_large_an_unplanned_tensor_was(say):
    Path("open.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 18]> g (int64[1] n) => (float[?] y)'
        "{ t = ConstantOfShape(n)  y = Exp(t) }"
    )
    np.savez("n.npz", n=np.array([256]))
    assert "the largest of those took 1.0 KiB" in say("memory open.onnxtxt --inputs n.npz")


@pytest.mark.parametrize("command", ["memory", "streams", "streams --measured"])
def test_work_on_weights_alone_is_noted(say, command):
    Path("tied.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 18]>
    g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}> {
        t = Transpose(w)  y = MatMul(x, t) }""")
    (note,) = say(f"{command} tied.onnxtxt --json")["notes"]
    assert "computed from weights alone, by 1 node" in note
