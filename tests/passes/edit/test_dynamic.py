"""A fixed axis becomes dynamic. Each result is also judged here, apart from the pass's check."""

import numpy as np
import onnx
import pytest

import graphwright
from graphwright.core.errors import CheckError, InputError
from graphwright.passes.edit import batching, dynamic
from graphwright.tests.models import model_from, ops, run

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(*values):
    return f"Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def constant(array):
    kind = {"f": "float", "i": "int64", "b": "bool"}[array.dtype.kind]
    values = ", ".join(map(str, array.astype(int if kind == "bool" else array.dtype).flat))
    return f"Constant<value = {kind}[{','.join(map(str, array.shape))}] {{{values}}}>()"


def model_of(shape, lines, result, opset=18):
    sizes = ",".join(map(str, shape))
    return model_from(f"g (float[{sizes}] x) => (float[{result}] y) {{ {lines} }}", opset)


BATCHES = {
    "merged into heads": (
        (1, 3, 4),
        f"""s = {ints(3, 2, 2)} back = {ints(1, 3, 4)} bias = {constant(floats(2, 3, 3))}
        t = Transpose<perm=[1,0,2]>(x) h = Reshape(t, s) q = Transpose<perm=[1,0,2]>(h)
        k = Transpose<perm=[1,2,0]>(h) a = MatMul(q, k) b = Add(a, bias) p = Softmax(b)
        o = MatMul(p, q) u = Transpose<perm=[1,0,2]>(o) y = Reshape(u, back)""",
        "1,3,4",
    ),
    "merged into rows": (
        (1, 3, 4),
        f"""s = {ints(-1, 4)} w = {constant(floats(4, 2))} c = {constant(floats(3, 2))}
        r = Reshape(x, s) y = Gemm(r, w, c)""",
        "3,2",
    ),
    "a -1 that is not the batch": ((1, 2, 3), f"s = {ints(1, -1)} y = Reshape(x, s)", "1,6"),
    "squeezed away and put back": (
        (1, 3, 1),
        f"a = {ints(0)} s = Squeeze(x) p = Softmax<axis=0>(s) c = CumSum(p, a) y = Unsqueeze(c, a)",
        "1,3",
    ),
    "reduced over all axes": ((1, 3), "m = ReduceMean<keepdims=0>(x) y = Sub(x, m)", "1,3"),
    "picked as row 0": (
        (1, 3, 2),
        "i = Constant<value=int64 {0}>() r = Gather(x, i) t = Transpose(r) y = MatMul(t, r)",
        "2,2",
    ),
    "broadcast over a leading axis": (
        (1, 3),
        f"w = {constant(floats(4, 3))} p = Mul(x, w) y = Softmax<axis=0>(p)",
        "4,3",
    ),
    "a class token": (
        (1, 3, 2),
        f"c = {constant(floats(1, 1, 2))} y = Concat<axis=1>(c, x)",
        "1,4,2",
    ),
    "stacked on the batch axis": (
        (1, 3),
        "n = Neg(x) s = Concat<axis=0>(x, n) y = Softmax<axis=0>(s)",
        "2,3",
    ),
    "its size used as a number": (
        (1, 3),
        "n = Size(x) f = Cast<to=1>(n) y = Div(x, f)",
        "1,3",
    ),
    "the initial state of an RNN": (
        (1, 3, 2),
        f"""w = {constant(floats(1, 6, 2))} r = {constant(floats(1, 6, 2))} a = {ints(0)}
        h = {constant(floats(1, 1, 2))} t = Transpose<perm=[1,0,2]>(x)
        all, last = GRU<hidden_size=2>(t, w, r, "", "", h) y = Squeeze(last, a)""",
        "1,2",
    ),
    "its own indices": (
        (1, 3, 2),
        f"""a = {ints(2)} s = ReduceSum<keepdims=0>(x, a) i = ArgMax<axis=1, keepdims=0>(s)
        y = Gather<axis=1>(x, i)""",
        "1,1,2",
    ),
    "scattered": (
        (1, 3),
        f"""i = {constant(np.array([[0, 1]]))} a = {ints(1)} u = ReduceMax<keepdims=0>(x, a)
        y = ScatterND(x, i, u)""",
        "1,3",
    ),
    "resized, padded, tiled and sliced": (
        (1, 1, 2, 2),
        f"""s = {ints(1, 1, 4, 4)} r = Resize(x, "", "", s) p = {ints(1, 0, 0, 0, 0, 0, 1, 0)}
        q = Pad(r, p) n = {ints(2, 1, 1, 1)} t = Tile(q, n) a = {ints(3)} b = {ints(4)}
        y = Slice(t, a, b)""",
        "1,1,5,4",
    ),
    "summed by Einsum": ((1, 3), 'y = Einsum<equation="bi,bj->ij">(x, x)', "3,3"),
}


@pytest.mark.parametrize("case", BATCHES)
def test_a_batch_of_five_equals_five_runs(case):
    shape, lines, result = BATCHES[case]
    model = model_of(shape, lines, result)
    edited = graphwright.edit(model, edits="dynamic x:0=batch", verify=False).model
    onnx.checker.check_model(edited.to_proto(), full_check=True)
    batch = floats(5, *shape[1:])
    (got,) = run(edited, {"x": batch})
    rows = [run(model, {"x": row[None]})[0] for row in batch]
    wanted = np.stack(rows) if got.ndim > rows[0].ndim else np.concatenate(rows)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6)


def attention(batch, length, rows=8):
    """As an exporter bakes it. There are as many heads as the first model has rows and tokens."""
    random = np.random.default_rng(1)
    table = random.normal(size=(rows, 6)).astype(np.float32)
    causal = np.where(np.tri(length), 0, -1e4).astype(np.float32)
    return model_of(
        (batch, length, 6),
        f"""table = {constant(table)} places = {constant(np.tile(np.arange(length), (batch, 1)))}
        e = Gather(table, places) h = Add(x, e) heads = {ints(batch, length, -1, 2)}
        r = Reshape(h, heads) t = Transpose<perm=[0,2,1,3]>(r) flat = {ints(batch * 3, length, 2)}
        q = Reshape(t, flat) k = Transpose<perm=[0,2,1]>(q) a = MatMul(q, k)
        mask = {constant(causal)} b = Add(a, mask) p = Softmax(b) o = MatMul(p, q)
        apart = {ints(batch, 3, length, 2)} u = Reshape(o, apart) v = Transpose<perm=[0,2,1,3]>(u)
        whole = {ints(batch, length, 6)} y = Reshape(v, whole)""",
        f"{batch},{length},6",
    )


@pytest.mark.parametrize("old_batch", [1, 3])
@pytest.mark.parametrize("order", [1, -1])
def test_batch_and_length_give_what_an_export_at_those_sizes_does(old_batch, order):
    edits = ["dynamic x:0=batch", "dynamic x:1=length"][::order]
    result = graphwright.edit(attention(old_batch, 3), edits=edits)
    assert result.verdict.status == "verified"
    assert "length=6 it was only run" in result.verdict.summary
    assert result.model.graph.outputs[0].shape == ("batch", "length", 6)
    feed = {"x": floats(2, 7, 6)}
    np.testing.assert_allclose(run(result.model, feed), run(attention(2, 7), feed), atol=1e-5)


def test_a_fixed_batch_becomes_another():
    result = graphwright.edit(attention(3, 3), edits="resize x:0=4")
    assert result.verified
    assert [p.shape for p in (*result.model.graph.inputs, *result.model.graph.outputs)] == [
        (4, 3, 6)
    ] * 2
    feed = {"x": floats(4, 3, 6)}
    np.testing.assert_allclose(run(result.model, feed), run(attention(4, 3), feed), atol=1e-5)


def test_a_table_that_was_cut_limits_the_length():
    model = model_of((1, 4, 2), f"t = {constant(floats(1, 4, 2))} y = Add(x, t)", "1,4,2")
    result = graphwright.edit(model, edits="dynamic x:1=length")
    assert "length can be at most 4" in result.notes[0]
    feed = floats(1, 4, 2)
    assert np.array_equal(
        run(result.model, {"x": feed[:, :2]})[0], run(model, {"x": feed})[0][:, :2]
    )


def test_inputs_get_one_batch_together_or_one_after_the_other():
    model = model_from(
        "g (float[1,2] a, float[1,2] b) => (float[1,4] y) {y = Concat<axis=1>(a, b)}"
    )
    for between in ([], ["rename y=z"]):
        result = graphwright.edit(model, edits=["dynamic a:0=n", *between, "dynamic b:0=n"])
        a, b = floats(4, 2), floats(4, 2)
        assert result.verified
        assert np.array_equal(run(result.model, {"a": a, "b": b})[0], np.hstack([a, b]))


def test_an_ordinary_model_gets_no_further_node():
    model = model_of((1, 2, 3), f"r = Relu(x) s = {ints(1, 6)} y = Reshape(r, s)", "1,6")
    assert ops(graphwright.edit(model, edits="dynamic x:0=n").model) == ["Relu", "Reshape"]


@pytest.mark.parametrize(
    ("shape", "lines", "edit", "message"),
    [
        ((1, 3), "i = NonZero(x) y = Cast<to=1>(i)", "x:0=batch", "the NonZero at i"),
        ((1, 3), f"w = {constant(floats(3, 3))} y = MatMul(x, w)", "x:1=length", "MatMul at y"),
        ((2, 3), f"w = {constant(floats(2, 3))} y = Add(x, w)", "x:0=batch", "Add at y: 'w' holds"),
        ((1, 3), "y = Relu(x)", "x:2=batch", "has 2 axes"),
        ((1, 3), "y = Relu(x)", "x=batch", "should read like --dynamic INPUT:AXIS=NAME"),
    ],
)
def test_what_cannot_be_done_is_refused_at_its_node(shape, lines, edit, message):
    with pytest.raises(InputError, match=message):
        graphwright.edit(model_of(shape, lines, "?,?"), edits=f"dynamic {edit}")


def test_the_check_finds_rows_that_are_mixed(monkeypatch):
    """Declaring alone gives a model that runs, and is wrong."""
    model = model_of((1, 3), "m = ReduceMean(x) y = Sub(x, m)", "1,3")

    class OnlyDeclaring(batching.Batcher):
        def run(self):
            self.outputs["y"] = batching.Batched((1, 3), 0)

    monkeypatch.setattr(dynamic, "Batcher", OnlyDeclaring)
    with pytest.raises(CheckError, match="it is not so that a batch of N equals N runs"):
        graphwright.edit(model, edits="dynamic x:0=batch")
