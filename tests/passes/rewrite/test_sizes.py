"""Wherever the original runs, the result gives its answer, whatever the axes are called."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest

from graphwright import optimize
from graphwright.core.io.encode import encode
from graphwright.core.shapes.infer import Inference, infer_shapes
from graphwright.passes.rewrite.run import rewrite
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.layout import transpose_to_reshape
from graphwright.passes.rules.no_ops import drop_empty_concat_inputs
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.fuzz.runs import difference

LEVELS = onnxruntime.GraphOptimizationLevel
LENGTHS = "m = Shape<end = 1>(a)  n = Shape<end = 1>(b)  lengths = Concat<axis = 0>(m, n)"
MEASURED = {
    "unrelated": "y = Neg(a)",
    "broadcast": "y = Add(a, b)",
    "concat": "y = Concat<axis = 0>(a, b)",
    "product": "y = MatMul(a, b)",
    "branch": """wide = Shape<start = 1>(b)  go = Equal(m, wide)
        y = If(go) <then_branch = t () => (float[?,?] p) { p = MatMul(a, b) },
                    else_branch = e () => (float[?,?] q) { q = Neg(a) }>""",
    "reshape": "sum = Add(a, b)  target = Shape(a)  y = Reshape(sum, target)",
    "expand": "target = Shape(b)  y = Expand(a, target)",
    "buffers": """c = Identity(a)  d = Exp(c)  e = Neg(d)  f = ReduceSum(e)
        g = Mul(b, f)  h = Neg(g)  y = Abs(h)""",
}


def answers(model, feeds, level=LEVELS.ORT_DISABLE_ALL):
    """None where the run fails."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(encode(model).SerializeToString(), options)
    for feed in feeds:
        try:
            yield session.run(None, feed)
        except Exception:  # The runtime's errors have no common base.
            yield None


def every_feed(model, sizes):
    generator = np.random.default_rng(0)
    choices = [
        list(product(*([dim] if isinstance(dim, int) else sizes for dim in port.shape)))
        for port in model.graph.inputs
    ]
    names = [port.name for port in model.graph.inputs]
    return [
        {name: generator.random(shape, np.float32) for name, shape in zip(names, row, strict=True)}
        for row in product(*choices)
    ]


def assert_stands_in(model, result, sizes=(0, 1, 2, 3), may_fail=lambda feed: False):
    feeds = every_feed(model, sizes)
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):
        runs = zip(feeds, answers(model, feeds, level), answers(result, feeds, level), strict=True)
        compared = 0
        for feed, want, got in runs:
            if want is not None and not (got is None and may_fail(feed)):
                shapes = [array.shape for array in feed.values()]
                assert got is not None, shapes
                assert not difference(want, got, least_precise="float32"), shapes
                compared += 1
        assert compared


def proved(graph, **options):
    return Inference.settled(model_from(graph, **options)).facts


@pytest.mark.parametrize("case", MEASURED)
def test_axes_of_one_name_may_differ(case):
    model = model_from(
        f"""g (float[N,N] a, float[N,N] b) => (int64[2] lengths, int64[2] shape, float[?,?] y)
        {{ {LENGTHS}  {MEASURED[case]}  shape = Shape(y) }}"""
    )
    result = optimize(model, verify=False).model
    assert [port.shape for port in result.graph.inputs] == [("N", "N")] * 2
    assert_stands_in(model, result, sizes=(1, 2, 3) if case == "concat" else (0, 1, 2, 3))
    assert not optimize(result, verify=False).history.steps


def test_an_empty_input_of_a_concat_may_disagree():
    model = model_from(
        """g (float[0,N] a, float[M,N] b) => (int64[2] shape, int64[2] first, float[?,?] y)
        { y = Concat<axis = 0>(a, b)  shape = Shape(y)  first = Shape(a) }"""
    )
    assert_stands_in(model, optimize(model, verify=False).model)


def test_the_runtime_does_not_share_buffers_by_name_in_the_result():
    """The original runs only because the runtime cannot see through its computed Reshape."""
    model = model_from(
        """g (float[N,4] a, float[N,4] b) => (float[?,4] y) <int64[2] order = {0, 1}> {
        d = Exp(a)  e = Neg(d)  f = ReduceSum(e)
        s = Shape(b)  t = Gather(s, order)  u = Abs(t)  c = Reshape(b, u)
        g = Mul(c, f)  h = Sin(g)  y = Abs(h) }"""
    )
    result = optimize(model, verify=False).model
    assert "Reshape" not in ops(result)
    assert_stands_in(model, result)
    undeclared = result.with_graph(result.graph.with_nodes(result.graph.nodes, value_info={}))
    assert None in answers(undeclared, every_feed(model, (2, 3)))


@pytest.mark.parametrize(
    ("nodes", "is_forced"),
    [
        ("t = Transpose(a)  y = MatMul(t, b)", True),
        ("y = Gemm<transA = 1>(a, b)", True),
        ("s = Shape(a)  y = Reshape<allowzero = 1>(b, s)", True),
        ("c = Reshape(a, rows)  d = Reshape(b, rows)  y = Concat<axis = 1>(c, d)", True),
        ("y = Concat<axis = 1>(a, b)", False),
        ("y = Add(a, b)", False),
        ("dead = Gemm<transA = 1>(a, b)  y = Neg(a)", False),
        ("t = Gemm<transA = 1>(a, b)  y = Shape(t)", False),
    ],
)
def test_only_a_needed_node_that_would_fail_proves_an_equality(nodes, is_forced):
    facts = proved(
        f"g (float[N,4] a, float[N,4] b) => (y) <int64[2] rows = {{0, -1}}> {{ {nodes} }}"
    )
    assert (facts["a"].shape == facts["b"].shape) == is_forced


def test_analyses_still_take_names_at_their_word():
    facts = infer_shapes(model_from("g (float[N] a, float[N] b) => (y) { y = Add(a, b) }"))
    assert facts["y"].describe() == "float[N]"


def test_fused_attention_gives_the_same_answer_or_fails_beside_a_size_of_one():
    model = model_from(
        """g (float[B,1,S,2] q, float[B,1,S,2] k, float[B,1,S,2] v, float[B,1,S,S] mask)
        => (float[?,1,?,2] y, int64[4] shape) {
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, kt)  scores = Add(raw, mask)
        weights = Softmax(scores)  y = MatMul(weights, v)  shape = Shape(y) }""",
        opset=23,
    )
    result = optimize(model, opset=23, verify=False).model
    assert "Attention" in ops(result)

    def one_meets_another(feed):
        batches = {array.shape[0] for array in feed.values()}
        lengths = {array.shape[2] for array in feed.values()} | {feed["mask"].shape[3]}
        return any(1 in sizes and len(sizes) > 1 for sizes in (batches, lengths))

    assert_stands_in(model, result, (1, 2), one_meets_another)


@pytest.mark.parametrize("order", ["1, 0, 2", "2, 1, 0", "2, 0, 1"])
def test_several_sizes_of_a_computed_reshape_may_be_zero(order):
    model = model_from(
        f"""g (float[A,4,B] x) => (int64[3] y) <int64[3] order = {{{order}}}>
        {{ s = Shape(x)  t = Gather(s, order)  z = Reshape(x, t)  y = Shape(z) }}"""
    )
    assert_stands_in(model, optimize(model, verify=False).model)


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Slice(x, zero, far, one)  y = Shape(t)",
        "s = Shape(x)  t = Cast<to = 6>(s)  y = Cast<to = 7>(t)",
        "s = Shape(x)  t = Mul(s, far)  u = Div(t, far)  y = Abs(u)",
    ],
)
def test_an_axis_may_be_enormous(nodes):
    model = model_from(
        f"""g (float[0,N] x) => (int64[2] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] far = {{4294967296}}>
        {{ {nodes} }}"""
    )
    assert_stands_in(model, optimize(model, verify=False).model, (3, 2**32 + 5))


def test_a_declared_type_proves_nothing():
    model = model_from(
        "g (float[2] x) => (float[2] y) <float[2] t> "
        "{ t = vendor.Count(x)  u = Cast<to = 1>(t)  y = Neg(u) }"
    )
    assert "Cast" in ops(optimize(model, verify=False).model)


def test_an_output_whose_false_declaration_comes_to_light_is_corrected():
    model = model_from(
        """g (float[3,2] x, float[3,2,1] z) => (float y) <bool flag = {1}> {
        y = If(flag) <then_branch = t () => (float[3,2] p) { p = Relu(x) },
                      else_branch = e () => (float[3,2,1] q) { q = Tanh(z) }> }"""
    )
    result = optimize(model, verify=False).model
    onnx.checker.check_model(encode(result), full_check=True)
    assert result.graph.outputs[0].shape == (3, 2)


def test_no_type_is_declared_that_the_file_is_too_old_for():
    model = model_from(
        "g (float[N] a, float[N] b) => (float[?] y, float[?] z) "
        "{ t = Cast<to = 16>(a)  u = Cast<to = 1>(t)  y = Identity(u)  z = Neg(b) }",
        ir_version=3,
    )
    onnx.checker.check_model(encode(optimize(model, verify=False).model))


def test_a_wide_node_is_not_read_again_after_each_change_beside_it(monkeypatch):
    count, reads = 140, []
    steps = " ".join(
        f"s{i} = Sin(t{i})  t{i + 1} = Transpose<perm = [1, 0]>(s{i})" for i in range(count)
    )
    joined = ", ".join(f"t{i}" for i in range(2, count + 1, 2))
    model = model_from(f"g (float[1,2] t0) => (y) {{ {steps}  y = Concat<axis = 0>({joined}) }}")
    shape = GraphView.shape
    monkeypatch.setattr(GraphView, "shape", lambda *args: reads.append(1) or shape(*args))
    assert len(rewrite(model, [drop_empty_concat_inputs, transpose_to_reshape]).history) == count
    assert len(reads) < 10 * count
