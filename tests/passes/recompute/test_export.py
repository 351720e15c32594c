import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import graphwright
from graphwright.analysis.sized import SizedModel
from graphwright.core.editor import Editor
from graphwright.core.io.encode import encode
from graphwright.core.operators import RECOMPUTE_MARK
from graphwright.passes.recompute.check import check_recomputed
from graphwright.passes.recompute.megengine import SearchOptions
from graphwright.passes.recompute.settings import PLANNED, attach_settings
from graphwright.passes.recompute.study import plan_for_tensors, study_model
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.settings import ArenaShape, RuntimeSettings
from graphwright.tests.models import model_from

KIB = 1024


def waiting_model(make_a, read_a="late = Mul(a, d)", extra=""):
    """`a` is made first and read last, and the peak lies in between, where it only waits."""
    return model_from(
        f"""g (float[N,16] x, bool flag {extra}) => (float[N,16] late)
        <int64[2] across = {{16, -1}}, int64[2] down = {{-1, 16}}, bool yes = {{1}},
         float half = {{0.5}}> {{
            {make_a}
            b = Cos(a)
            wide = Concat<axis = 1>(b, b, b, b)
            c = ReduceMean<keepdims = 0>(wide)
            d = Sin(c)
            {read_a}
        }}"""
    )


def lowest(model, **options):
    study = study_model(SizedModel(model, {"N": 16}), SearchOptions(), **options)
    return plan_for_tensors(study, extra_compute=100)


def assert_sound(result):
    onnx.checker.check_model(encode(result.model), full_check=True)
    assert compare_models(result.original, result.model, exact=True, in_process=True).equal


def copied_ops(result):
    return [result.model.nodes[copy].op for copy in result.copies]


@cache
def example(anchors=False):
    study = study_model(SizedModel(graphwright.load("sample:checkpoints")), SearchOptions())
    return plan_for_tensors(study, anchors=anchors)


def nodes_run(session):
    session.run(None, {"x": np.ones((512, 512), np.float32)})
    events = json.loads(Path(session.end_profiling()).read_text())
    return [e["name"].removesuffix("_kernel_time") for e in events if e["cat"] == "Node"]


def profiling(folder):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "trace")
    return options


def test_a_waiting_tensor_is_made_again_and_holds_at_other_sizes():
    result = lowest(waiting_model("a = Sin(x)"))
    assert (result.peak_before_bytes, result.peak_after_bytes) == (6 * KIB, 5 * KIB)
    assert copied_ops(result) == ["Sin"]
    assert_sound(result)


def test_views_cost_nothing_and_are_made_again_with_their_buffer():
    result = lowest(waiting_model("s = Sin(x) t = Reshape(s, across) a = Reshape(t, down)"))
    assert (result.peak_before_bytes, result.peak_after_bytes) == (6 * KIB, 5 * KIB)
    assert copied_ops(result) == ["Sin", "Reshape", "Reshape"]
    assert_sound(result)


def test_a_view_with_a_computed_shape():
    result = lowest(waiting_model("s = Sin(x) shape = Shape(s) a = Reshape(s, shape)"))
    assert copied_ops(result) == ["Sin", "Reshape"]
    assert_sound(result)


def test_a_copy_renames_every_output_that_is_present():
    make = 'w = Constant<value_float = 2.0>() a, "", r = LayerNormalization(x, row)'
    result = lowest(waiting_model(make, extra=", float[16] row"))
    (copy,) = result.copies
    assert result.model.nodes[copy].outputs == ("a_again", "", "r_again")
    assert_sound(result)


def test_a_body_reads_the_copy_at_any_depth():
    read = """late = If(flag) <
        then_branch = t () => (float[N,16] u) {
            u = If(flag) <then_branch = tt () => (float[N,16] v) { v = Mul(a, d) },
                          else_branch = te () => (float[N,16] w) { w = Neg(a) }> },
        else_branch = e () => (float[N,16] z) { z = Add(a, d) }>"""
    result = lowest(waiting_model("a = Sin(x)", read))
    inner = [node for node in result.model.nodes.values() if node.graph and node.op != "If"]
    assert [node.inputs[0] for node in inner] == ["a_again"] * 3
    assert_sound(result)


@pytest.mark.parametrize(
    "make",
    [
        "a = RandomUniformLike(x)",
        "a = RandomNormalLike<seed = 1.0>(x)",
        "a = Dropout(x, half, yes)",
        "a = com.microsoft.Gelu(x)",
        """a = If(flag) <then_branch = t () => (float[N,16] u) { u = Sin(x) },
                         else_branch = e () => (float[N,16] z) { z = Cos(x) }>""",
    ],
)
def test_random_stateful_and_unknown_nodes_are_never_copied(make):
    model = waiting_model(make)
    result = lowest(model.changed(opsets={**model.opsets, "com.microsoft": 1}))
    assert not result.copies
    assert ("a", "pinned") in [(held.tensor, held.reason) for held in result.peak.held]


def test_noise_is_kept_so_that_what_follows_from_it_can_go():
    result = lowest(waiting_model("n = RandomUniform<shape = [1]>() a = Mul(x, n)"))
    assert copied_ops(result) == ["Mul"]
    assert result.checkpoints == ("n",)
    assert_sound(result)


def test_a_kept_tensor_is_not_made_twice_even_when_named_by_its_view():
    assert not lowest(waiting_model("s = Sin(x) a = Reshape(s, down)"), keep=["a"]).copies


def test_an_activation_works_in_place():
    model = model_from(
        "g (float[N,16] x) => (float y) { a = Sin(x) b = Relu(a) y = ReduceSum<keepdims=0>(b) }"
    )
    assert lowest(model).peak_before_bytes == KIB + 4


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[N] x) => (float[N] x) { }",
        "g (float[N] x) => (float y) { y = Constant<value_float = 1.0>() }",
        "g (float[N] x) => (float[N] y) { a = Sin(x) i = Identity(a) b = Cos(a) y = Identity(a) }",
        """g (float[N] x) => (float[N] a, float[N] y)
        { a = Sin(x) v = Identity(a) r = Relu(v) y = Relu(r) }""",
    ],
)
def test_odd_graphs_come_through(graph):
    assert_sound(lowest(model_from(graph)))


def test_an_unknown_size_is_never_counted_as_zero_in_silence():
    model = waiting_model("a = vendor.Mystery(x)")
    result = lowest(model.changed(opsets={**model.opsets, "vendor": 1}))
    assert "size is not known" in result.notes[0]


def test_the_checker_catches_a_wrong_copy_a_wrong_order_and_a_wrong_peak():
    result = example()
    sizes = {node.output: KIB * KIB for node in result.original.graph.nodes}
    nodes = result.model.graph.nodes

    def faults(nodes, peak=5 * KIB * KIB):
        model = result.model.with_graph(result.model.graph.with_nodes(tuple(nodes)))
        found = check_recomputed(result.original, model, result.copies, sizes, peak)
        return " ".join(fault.problem for fault in found)

    assert not faults(nodes)
    assert "not 1" in faults(nodes, peak=1)
    assert "before it exists" in faults(nodes[::-1])
    for change in ({"op": "Cos"}, {"inputs": ("a8",)}):
        wrong = [replace(n, **change) if n.id in result.copies else n for n in nodes]
        assert "does not compute what its original does" in faults(wrong)


def test_the_runtime_runs_the_copies_in_the_planned_order(tmp_path):
    model = example().model
    session = graphwright.open_session(model, options=profiling(tmp_path))
    assert nodes_run(session) == [node.name for node in model.graph.nodes]


def test_the_snippet_sets_what_the_library_call_does(tmp_path):
    path = tmp_path / "it's.onnx"
    editor = Editor(example().model)
    attach_settings(editor, RuntimeSettings(PLANNED, ArenaShape(8 << 20)))
    sized = editor.model()
    graphwright.save(sized, path)
    names = {}
    exec(replace(example(), model=sized).snippet(str(path)), names)
    ours = graphwright.open_session(path).get_session_options()
    for options in (ours, names["options"]):
        assert options.get_session_config_entry("session.use_env_allocators") == "1"
    for name in (
        "execution_order",
        "graph_optimization_level",
        "enable_mem_reuse",
        "enable_mem_pattern",
    ):
        assert getattr(names["options"], name) == getattr(ours, name)
        assert getattr(ours, name) != getattr(onnxruntime.SessionOptions(), name)


@pytest.mark.parametrize("anchors", [False, True])
def test_only_anchored_copies_survive_default_settings(tmp_path, anchors):
    result = example(anchors)
    session = onnxruntime.InferenceSession(
        encode(result.model).SerializeToString(), profiling(tmp_path)
    )
    planned = [node.name for node in result.model.graph.nodes if node.name]
    ran = [name for name in nodes_run(session) if name in planned]
    assert ran == planned if anchors else len(ran) == len(result.original.graph.nodes)
    assert_sound(result)


def test_optimize_leaves_the_copies_alone(tmp_path):
    graphwright.save(example().model, tmp_path / "planned.onnx")
    optimized = graphwright.optimize(tmp_path / "planned.onnx", verify=False).model
    assert [n.name for n in optimized.graph.nodes] == [n.name for n in example().model.graph.nodes]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"format": 2, "options": {}, "arena": null}',
        '{"format": 1, "options": {}, "arena": {"first_region": 1e30}}',
        '{"format": 1, "options": {"enable_profiling": true}, "arena": null}',
    ],
)
def test_a_file_cannot_set_other_options(text):
    proto = encode(example().model)
    onnx.helper.set_model_props(proto, {RECOMPUTE_MARK: text})
    with pytest.raises(graphwright.InputError, match="runtime settings"):
        graphwright.open_session(proto)


@pytest.mark.parametrize(
    "make",
    [
        "a = HardSwish(x)",
        "a = Mish(x)",
        "s = Sin(x) h = CastLike(half, s) a = Mul(s, h)",
        "a = GroupNormalization<num_groups = 4>(x, row, row)",
    ],
)
def test_operators_without_a_kernel_keep_their_turn(tmp_path, make):
    model = waiting_model(make, extra=", float[16] row")
    if "Group" in make:
        model = model.changed(opsets={"": 21})
    result = lowest(model)
    assert "written out" in result.notes[-1]
    assert set(result.to_json()["copies"]) <= set(range(len(model.graph.nodes)))
    session = graphwright.open_session(result.model, options=profiling(tmp_path))
    x = np.ones((16, 16), np.float32)
    session.run(None, {"x": x, "row": x[0], "flag": np.array(True)})
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = [event["args"]["op_name"] for event in events if event["cat"] == "Node"]
    planned = [node.op for node in result.model.graph.nodes if node.op != "Constant"]
    assert [op for op in ran if op != "Shape"] == [op for op in planned if op != "Shape"]
    assert_sound(result)
