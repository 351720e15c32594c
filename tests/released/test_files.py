"""What version 0.1 wrote still opens, and means the same. Never write `files` anew."""

import csv
import json
import shutil
from dataclasses import astuple
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import graphwright
from graphwright.lessons.links import Bookmark, Sketch, from_parameters
from graphwright.passes.recompute.settings import carried_settings
from graphwright.passes.rewrite.protection import has_recomputation
from graphwright.tests.released.write_files import keys_of, output_of

FILES = Path(__file__).with_name("files")
KEYS = json.loads((FILES / "json-keys.json").read_text(encoding="utf-8"))
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "files"))


def stored(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("file", "name"), [("target.toml", "Müller NPU"), ("target-1252.toml", "M\ufffdller NPU")]
)
def test_a_target_rejects_the_same_nodes(file, name):
    now, then = graphwright.partition("net.onnx", target=file).to_json(), stored("regions.json")
    assert now["groups"] == then["groups"]
    assert now["target"]["name"] == name
    assert [(each["node"], each["reason"]) for each in now["rejected"]] == [
        (each["node"], each["reason"]) for each in then["rejected"]
    ]


@pytest.mark.parametrize("file", ["rules.onnxtxt", "rules-1252.onnxtxt"])
def test_a_text_rule_fires_at_its_priority(file):
    result = graphwright.optimize("net.onnx", rules=[file])
    assert result.history.steps[0].rule == "cancel-negations"
    assert result.verified


def test_a_split_computes_what_its_model_does():
    (expected,) = ReferenceEvaluator("net.onnx").run(None, {"x": X})
    np.testing.assert_allclose(graphwright.run_split("split", {"x": X})["y"], expected, atol=1e-5)


def test_a_recomputed_model_keeps_its_copies_and_its_settings():
    model = graphwright.load("recomputed.onnx")
    assert has_recomputation(model)
    options = graphwright.open_session(model, sized_arena=False).get_session_options()
    assert options.execution_order.name == "PRIORITY_BASED"
    assert options.graph_optimization_level.name == "ORT_DISABLE_ALL"
    assert not options.enable_mem_reuse
    assert graphwright.verify("sample:checkpoints", model, exact=True).equal


def test_a_recomputed_model_keeps_its_arena():
    arena = carried_settings(graphwright.load("with-arena.onnx")).arena
    assert astuple(arena) == (2752512, 256)


@pytest.mark.parametrize("file", ["plan.json", "streams.json", "parallel.streams.json"])
def test_stored_streams_are_read_back(file):
    plan = graphwright.memory("parallel.onnx", schedule=file, dims={"N": 8})
    assert plan.streams == stored("plan.json")["streams"]
    assert plan.arena_bytes == stored("plan.json")["arena_bytes"]


def test_a_plan_is_exported_with_the_same_columns_and_macros():
    plan = graphwright.memory("net.onnx", schedule="plan.json", dims={"N": 8})

    def sizes(text):
        rows = csv.DictReader(text.splitlines())
        return rows.fieldnames, {row["tensor"]: row["size"] for row in rows}

    def macros(text):
        return {line.split()[1] for line in text.splitlines() if line.startswith("#define")}

    assert sizes(plan.export(".csv")) == sizes(Path("plan.csv").read_text(encoding="utf-8"))
    assert macros(plan.export(".h")) >= macros(Path("plan.h").read_text(encoding="utf-8"))


PLAYGROUND = (
    "v=1&lesson=playground&step=1&pass=rewriting&exercise=1&builtin=merge-transposes"
    "&priorities=r:low&rules=eNorUtBIy8lPLIk2iVWo0FSwtUPiV2oqJKWm5RelKlQrVCrYKvilpmsA1dQqJKaVpBahCQ"
    "IAP2gWTA&graph=eNpLV9BIy8lPLIk2iVWo0FSwtUPiV2oqVCuUKNgq-KWmawAlFSqh7BJNhVoFZYXDKwE9IhIq"
)
SKETCH = Sketch(
    "g (float[4] x) => (float[4] y) { t = Neg(x)  y = Neg(t) } # é",
    "rewriting",
    "r (float[4] x) => (float[4] y) before { y = Neg(x) } after { y = Neg(x) }",
    ("merge-transposes",),
    {"r": "low"},
    is_exercise=True,
)
LESSONS = "depth rewriting ancestry memory partitioning recomputation precision guide"
LINKS = {
    "v=1&lesson=memory&part=algorithm&step=3": Bookmark("memory", "algorithm", 3),
    "v=1&lesson=rules&rule=merge-transposes": Bookmark("rules", rule="merge-transposes"),
    PLAYGROUND: Bookmark("playground", "algorithm", 1, SKETCH),
    **{f"v=1&lesson={name}&part=exercise": Bookmark(name, "exercise") for name in LESSONS.split()},
}


@pytest.mark.parametrize("query", LINKS, ids=lambda query: query[:40])
def test_a_link_leads_to_the_same_place(query):
    assert from_parameters(dict(parse_qsl(query))) == LINKS[query]


@pytest.mark.parametrize("command", KEYS)
def test_json_keeps_every_key(command):
    shutil.rmtree("split")
    if command.startswith(("verify", "diff")):
        graphwright.optimize("net.onnx", "out.onnx", verify=False)
    if command.startswith("quantize"):
        # This fills `left_alone`, as the model's shared weight did in the release.
        model = onnx.load("net.onnx")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="f"), "own"))
        model.graph.input.append(onnx.helper.make_tensor_value_info("own", 1, [4, 4]))
        model.graph.node[6].input[1] = "own"
        onnx.save(model, "net.onnx")
    output = output_of(command)
    assert output["format"] == 1
    assert set(KEYS[command].split()) - keys_of(output) == set()
