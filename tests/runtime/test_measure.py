from dataclasses import replace

from graphwright.core.io.load import parse_text
from graphwright.runtime.timing import profile_nodes, time_models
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
    times = profile_nodes(model, runs=2)
    timed = sorted(model.nodes[node].op_type for node in times.seconds)
    assert timed == ["Add", "Exp", "If", "Neg", "Twice", "Twice"]
