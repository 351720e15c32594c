import numpy as np

from graphwright.core.tensor import Tensor
from graphwright.passes.precision.branches import probe_branches
from graphwright.passes.precision.stored import stored_weights
from graphwright.runtime.probe import whole_value
from graphwright.tests.passes.precision.models import MERGED, TIED, noise, weighted


def readers_of(weight):
    return [(r.node.op, r.index, r.axes, r.stored_summed_axis) for r in weight.readers]


def test_a_tied_table_is_one_weight_with_two_readers():
    table, other = stored_weights(weighted(TIED))
    assert readers_of(table) == [("Gather", 0, (0, 1), None), ("MatMul", 1, (1, 0), 1)]
    assert readers_of(other) == [("MatMul", 1, (0, 1), 0)]
    assert not table.other_readers


def test_equal_and_transposed_copies_are_one_weight():
    model = weighted("""g (float[N,8] x) => (float[N,8] y)
        <float[8,4] w = ?, float[4,8] turned = ?, float[8,4] again = ?, float[4,8] own = ?> {
        a = MatMul(x, w)  b = MatMul(a, turned)  c = MatMul(b, again)  y = MatMul(c, own) }""")
    values = model.constants["w"].numpy()
    copies = {"turned": Tensor.of(values.T), "again": Tensor.of(values)}
    graph = model.graph
    model = model.with_graph(
        graph.with_nodes(graph.nodes, initializers=graph.initializers | copies)
    )
    shared, own = stored_weights(model)
    assert shared.names == {"w": (0, 1), "turned": (1, 0), "again": (0, 1)}
    assert [reader.stored_summed_axis for reader in shared.readers] == [0, 1, 0]
    assert own.name == "own"


def test_batched_weights_and_what_else_reads_them():
    (weight,) = stored_weights(
        weighted("""g (float[2,4,4] x) => (float[2,4,4] y) <float[2,4,4] w = ?> {
        a = MatMul(x, w)  b = MatMul(w, a)  y = Mul(b, w) }""")
    )
    assert [reader.summed_axis for reader in weight.readers] == [1, 2]
    assert [(reader.node.op, reader.index) for reader in weight.other_readers] == [("Mul", 1)]


def test_both_branches_read_the_outer_weights():
    weights = stored_weights(weighted(MERGED))
    assert [(weight.name, len(weight.readers)) for weight in weights] == [("w1", 2), ("w2", 2)]


def test_probes_find_the_tensors_of_the_branch_that_each_sample_takes():
    model, x = weighted(MERGED), noise(3, 64)
    feeds = [{"x": x, "cached": np.array([choice])} for choice in (True, False)]
    probes = dict.fromkeys(["b", "d"], whole_value)
    found = {n: v for each in probe_branches(model, probes, feeds, "") for n, v in each.items()}
    product = x @ model.constants["w1"].numpy()
    np.testing.assert_allclose(found["b"], np.maximum(product, 0), atol=1e-5)
    np.testing.assert_allclose(found["d"], np.tanh(product), atol=1e-5)
    assert [list(each) for each in probe_branches(model, probes, feeds[:1], "")] == [["b"]]


def test_probes_follow_computed_conditions_into_nested_branches():
    model = weighted("""g (float[1] x) => (float[1] y) <float zero = {0}, float two = {2}> {
        positive = Greater(x, zero)
        y = If(positive) <else_branch = e () => (float[1] q) { q = Neg(x) },
          then_branch = t () => (float[1] p) {
            large = Greater(x, two)
            p = If(large) <then_branch = a () => (float[1] r) { r = Mul(x, x) },
                           else_branch = b () => (float[1] s) { s = Add(x, x) }> }> }""")
    feeds = [{"x": np.array([value], np.float32)} for value in (-1, 1, 3)]
    found = probe_branches(model, dict.fromkeys("qrs", whole_value), feeds, "")
    assert {n: v.item() for each in found for n, v in each.items()} == {"q": 1, "s": 2, "r": 9}
