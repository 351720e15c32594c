from dataclasses import replace

import onnx
import pytest

from graphwright import profile
from graphwright.core.io.load import parse_text
from graphwright.runtime.profiling import node_seconds, profile_kernels
from graphwright.runtime.timing import Spread, time_models
from graphwright.tests.models import model_from


def test_models_are_timed_equally_often_at_the_sizes_of_the_analyses():
    models = [
        model_from(f"g (float[n,m] x) => (float[n,m] y) {{ y = {op}(x) }}") for op in ("Neg", "Abs")
    ]
    first, second = time_models(models, dims={"n": 3}, seconds=0)
    assert first.label.startswith("n=3, m=16")
    assert first.latency.count == second.latency.count >= 5
    assert first.load.low <= first.load.median <= first.load.high


def test_the_profile_finds_nodes_whatever_their_names_and_places():
    model = parse_text("""<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
        g (float[8] x) => (float[8] y) <bool yes = {1}> {
            a = Neg(x)  b = f.Twice(a)  c = f.Twice(b)
            y = If(yes) <then_branch = t () => (float[8] p) { p = Exp(c) },
                         else_branch = e () => (float[8] q) { q = Log(c) }> }
        <domain: "f", opset_import: ["" : 18]> Twice (v) => (r) { r = Add(v, v) }""")
    same = tuple(replace(node, name="same") for node in model.graph.nodes)
    model = model.with_graph(model.graph.with_nodes(same))
    seconds = node_seconds(model, profile_kernels(model, optimized=False), {})
    timed = sorted(model.nodes[node].op_type for node in seconds)
    assert timed == ["Add", "Exp", "If", "Neg", "Twice", "Twice"]
    found = profile(model)
    assert sum(each.seconds or 0 for each in found.by_operator().values()) == pytest.approx(
        found.times.total - found.times.added_seconds
    )


@pytest.mark.parametrize("name", ["residual_cnn", "transformer"])
def test_fused_kernels_are_traced_to_their_nodes_and_add_up_to_the_latency(name):
    found = profile(f"sample:{name}", threads=1)
    op_of = {node: op for op, nodes in found.operators.items() for node in nodes}
    kernels = [(k.op, [op_of[node] for node in k.nodes]) for k in found.times.kernels]
    convolutions = [ops for op, ops in kernels if "Conv" in op]
    assert all(ops[:2] == ["Conv", "BatchNormalization"] for ops in convolutions)
    assert len(convolutions) == len(found.operators.get("Conv", ()))
    assert any(len(ops) > 2 for _, ops in kernels)
    shown = found.to_json()
    in_nodes = sum(node["seconds"] or 0 for node in shown["nodes"])
    assert in_nodes + shown["added_seconds"] == pytest.approx(shown["latency_seconds"]["median"])


@pytest.mark.parametrize(
    ("seconds", "waiting", "is_disturbed"),
    [([0.10, 0.11] * 5, 0.01, False), ([0.1, 0.3] * 5, 0.0, True), ([0.2] * 10, 0.5, True)],
)
def test_a_busy_machine_shows_in_the_spread_or_in_the_wait(seconds, waiting, is_disturbed):
    assert Spread.of(seconds, waiting).is_disturbed == is_disturbed


@pytest.mark.parametrize("kind", ["bfloat16", "float8e4m3fn"])
def test_a_model_is_timed_whose_output_numpy_cannot_hold(kind):
    to = onnx.TensorProto.DataType.Value(kind.upper())
    header = '<ir_version: 9, opset_import: ["": 19]>'
    model = parse_text(f"{header} g (float[2] x) => ({kind}[2] y) {{ y = Cast<to={to}>(x) }}")
    assert time_models([model], seconds=0)[0].latency.count >= 5
