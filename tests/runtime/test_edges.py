"""Wrong rewrites that only an edge case shows. Each pair is an original and its wrong result."""

import numpy as np
import pytest

from graphwright.core.io.load import parse_text
from graphwright.runtime.compare.models import compare_models
from graphwright.tests.models import model_from


def pair(signature, constants, right, wrong, opset=18):
    return tuple(
        model_from(f"g {signature} <{constants}> {{ {nodes} }}", opset) for nodes in (right, wrong)
    )


def compare(a, b, **options):
    return compare_models(a, b, in_process=True, **options)


def listed(values):
    return f"{{{', '.join(map(repr, np.float32(values).tolist()))}}}"


MEANS = np.linspace(40, 90, 32)
TO_PIXELS = "t = Transpose<perm=[0,2,3,1]>(c)  y = Cast<to=2>(t)"
SCORES = "kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)"
WEIGHTED = "w = Softmax(m)  y = MatMul(w, v)"
QKV = "float[B,2,S,4] q, float[B,2,T,4] k, float[B,2,T,4] v"
LOW = "float zero = {0}, float low = {-3.4028234e38}"

WRONG_VALUES = {
    "large mean, small spread": pair(
        "(float[N,2] x) => (float[N,2] y)",
        """float[2] m = {47.6, -122.3}, float[2] sd = {0.0001, 0.0001}, float[2] o = {1, 2},
        float[2] k = {10000, 10000}, float[2] c = {-475999, 1223002}""",
        "a = Sub(x, m)  b = Div(a, sd)  y = Add(b, o)",
        "a = Mul(x, k)  y = Add(a, c)",
    ),
    "many means, moved to another axis": pair(
        "(float[N,32,3] x) => (float[N,3,32] y)",
        f"""float[32] m = {listed(-MEANS)}, float k = {{4096.5}},
        float[32] c = {listed(-MEANS * 4096.5)}""",
        "t = Transpose<perm=[0,2,1]>(x)  a = Add(m, t)  y = Mul(k, a)",
        "t = Transpose<perm=[0,2,1]>(x)  a = Mul(t, k)  y = Add(a, c)",
    ),
    "a mean folded into a layer": pair(
        "(float[N,2] x) => (float[N,1] y)",
        "float[2] m = {47.6, 12.3}, float[2,1] w = {9000, 7000}, float[1] c = {-514500}",
        "a = Sub(x, m)  y = MatMul(a, w)",
        "y = Gemm(x, w, c)",
    ),
    "the mean of a sum of inputs": pair(
        "(float[N] x, float[N] z) => (float[N] y)",
        "float m = {47.6}, float k = {10000}, float c = {-476000}",
        "s = Add(x, z)  a = Sub(s, m)  y = Mul(a, k)",
        "s = Add(x, z)  a = Mul(s, k)  y = Add(a, c)",
    ),
    "pixels across an integer": pair(
        "(float[1,3,H,W] x) => (uint8[1,H,W,3] y)",
        "float half = {0.5}, float top = {255}, float k = {127.5}",
        f"a = Mul(x, half)  b = Add(a, half)  c = Mul(b, top)  {TO_PIXELS}",
        f"a = Mul(x, k)  c = Add(a, k)  {TO_PIXELS}",
    ),
    **{
        f"pixels across an integer, through {name}": pair(
            "(float[N,4] x) => (int32[M,4] y)",
            f"""float half = {{0.5}}, float top = {{255}}, float k = {{127.5}}, int64 at = {{0}},
            float[4,4] p = {listed(np.eye(4)[::-1].ravel())}""",
            f"a = Mul(x, half)  b = Add(a, half)  c = Mul(b, top)  {way}  y = Cast<to=6>(t)",
            f"a = Mul(x, k)  c = Add(a, k)  {way}  y = Cast<to=6>(t)",
        )
        for name, way in {
            "a sequence": "s = SequenceConstruct(c)  t = SequenceAt(s, at)",
            "a join with the input": "t = Concat<axis=0>(x, c)",
            "a Scan": "t = Scan<num_scan_inputs=1, body=b (e) => (o) {o = Neg(e)}>(c)",
            "a permutation matrix": "t = MatMul(c, p)",
            "an Einsum": 't = Einsum<equation="ij->ij">(c)',
        }.items()
    },
    "bytes inverted through float": pair(
        "(uint8[1,3,H,W] x) => (uint8[1,H,W,3] y)",
        "float one = {1}, float top = {255}, float minus = {-1}",
        f"f = Cast<to=1>(x)  a = Div(f, top)  s = Sub(one, a)  c = Mul(s, top)  {TO_PIXELS}",
        f"f = Cast<to=1>(x)  a = Mul(f, minus)  c = Add(a, top)  {TO_PIXELS}",
    ),
    "one byte of 256": pair(
        "(uint8[2] x) => (uint8[2] y)",
        "uint8 rare = {201}, uint8 other = {7}",
        "y = Identity(x)",
        "is = Equal(x, rare)  y = Where(is, other, x)",
    ),
    "a floor of few elements": pair(
        "(float[3] x) => (float[3] y)",
        "float d = {0.3}, float k = {3.3333333}",
        "a = Div(x, d)  y = Floor(a)",
        "a = Mul(x, k)  y = Floor(a)",
    ),
    "a threshold": pair(
        "(float[N] x) => (bool[N] y)",
        "float k = {3}, float c = {77.7}",
        "a = Mul(x, k)  y = Greater(a, c)",
        "a = Mul(x, k)  y = GreaterOrEqual(a, c)",
    ),
    "a far limit": pair(
        "(float[N] x) => (float[N] y)", "float c = {500}", "y = Min(x, c)", "y = Identity(x)"
    ),
    "the sign of zero": pair(
        "(float[N,2] x) => (float[2,N] y)",
        "float z = {0}",
        "a = Add(x, z)  t = Transpose(a)  y = Reciprocal(t)",
        "t = Transpose(x)  y = Reciprocal(t)",
    ),
    "a masked key holds NaN": pair(
        f"({QKV}, bool[B,1,S,T] mask) => (float[B,2,S,4] y)",
        LOW,
        f"{SCORES}  m = Where(mask, s, low)  {WEIGHTED}",
        "b = Where(mask, zero, low)  y = Attention<scale=1.0>(q, k, v, b)",
        opset=23,
    ),
    "a key of a padding token": pair(
        f"({QKV}, int64[T] ids) => (float[B,2,S,4] y)",
        f"{LOW}, int64 pad = {{50256}}",
        f"{SCORES}  is = Equal(ids, pad)  m = Where(is, low, s)  {WEIGHTED}",
        f"{SCORES}  is = Equal(ids, pad)  b = Where(is, low, zero)  m = Add(s, b)  {WEIGHTED}",
    ),
    "a key under a flag that hides": pair(
        f"({QKV}, bool[T] padding) => (float[B,2,S,4] y)",
        LOW,
        f"{SCORES}  m = Where(padding, low, s)  {WEIGHTED}",
        f"{SCORES}  b = Where(padding, low, zero)  m = Add(s, b)  {WEIGHTED}",
    ),
}

MEAN_OF = "s{0} = Shape<start=1>({1})  n{0} = Cast<to=1>(s{0})  t{0} = ReduceSum({1}, axis)"
BOTH_SUMS = f"{MEAN_OF.format(1, 'a')}  {MEAN_OF.format(2, 'b')}"
LOOKED_UP = "a = Gather(table, query)  b = Gather(table, doc)"
SHRUNK = "p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)  first = Shape<end=2>(p)"
RESIZED = 'y = Resize<mode="linear">(p, "", "", sizes)'

WRONG_SIZES = {
    "two sizes of 0": pair(
        "(float[A,4,B] x) => (int64[3] y)",
        "int64[3] o = {1, 0, 2}",
        "s = Shape(x)  t = Gather(s, o)  z = Reshape(x, t)  y = Shape(z)",
        "s = Shape(x)  y = Gather(s, o)",
    ),
    "one name, two lengths": pair(
        "(float[batch,seq] a, float[batch,seq] b) => (float[batch,1] y)",
        "int64[1] axis = {1}",
        f"{BOTH_SUMS}  m1 = Div(t1, n1)  m2 = Div(t2, n2)  y = Add(m1, m2)",
        f"{BOTH_SUMS}  m1 = Div(t1, n1)  m2 = Div(t2, n1)  y = Add(m1, m2)",
    ),
    "a query and a document, each with its mask": pair(
        """(int64[n,seq] query, float[n,seq] query_mask, int64[n,seq] doc, float[n,seq] doc_mask)
        => (float[n,1] y)""",
        "int64[1] axis = {1}, float[4] table = {1, 2, 3, 4}",
        *(
            f"""{LOOKED_UP}  c = Mul(a, query_mask)  d = Mul(b, doc_mask)  {MEAN_OF.format(1, "c")}
            {MEAN_OF.format(2, "d")}  m = Div(t2, {length})  y = Add(t1, m)"""
            for length in ("n2", "n1")
        ),
    ),
    "an image that need not be square": pair(
        "(float[batch,3,size,size] x) => (float[?,?,?,?] y)",
        "",
        f"{SHRUNK}  last = Shape<start=2>(x)  sizes = Concat<axis=0>(first, last)  {RESIZED}",
        f"{SHRUNK}  h = Shape<start=2, end=3>(x)  sizes = Concat<axis=0>(first, h, h)  {RESIZED}",
    ),
    "lengths that the exporter fixed": pair(
        "(float[batch,seq] a, float[batch,seq] b) => (float[?,?] y)",
        "int64[2] five = {0, 5}, int64[2] seven = {0, 7}",
        "c = Reshape(a, five)  d = Reshape(b, seven)  y = Concat<axis=1>(c, d)",
        "c = Reshape(a, five)  d = Reshape(b, five)  y = Concat<axis=1>(c, d)",
    ),
    "another answer where 1 meets a size": pair(
        "(float[n] a, float[n] b) => (int64[1] y)",
        "",
        "s = Add(a, b)  y = Shape(s)",
        "y = Shape(a)",
    ),
}
WRONG = WRONG_VALUES | WRONG_SIZES


@pytest.mark.parametrize("mistake", WRONG)
def test_it_is_found_and_no_nudge_excuses_it(mistake):
    right, wrong = WRONG[mistake]
    found = compare(right, wrong)
    assert found.status == "different"
    assert compare(right, wrong, inputs=found.counterexample.feed).status == "different"
    assert compare(right, right).summary.startswith("verified: identical")


def test_a_step_is_found_through_a_function():
    def calling(nodes):
        return parse_text(f"""<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
            g (float[N] x) => (int32[N] y) <float d = {{0.3}}> {{
                a = f.F(x, d)  y = Cast<to=6>(a) }}
            <domain: "f", opset_import: ["" : 18]> F (v, c) => (r) {{ {nodes} }}""")

    regrouped = calling("k = Reciprocal(c)  r = Mul(v, k)")
    assert compare(calling("r = Div(v, c)"), regrouped).status == "different"


@pytest.mark.parametrize(("mean", "spread"), [(0.485, 0.229), (127.5, 127.5), (123.675, 5.8)])
def test_an_ordinary_normalization_may_be_regrouped(mean, spread):
    constants = f"""float m = {{{mean}}}, float s = {{{spread}}},
        float k = {{{1 / spread}}}, float c = {{{-mean / spread}}}"""
    signature = "(float[N,3] x) => (float[N,3] y)"
    models = pair(
        signature, constants, "a = Sub(x, m) y = Div(a, s)", "a = Mul(x, k) y = Add(a, c)"
    )
    assert compare(*models).equal


def test_an_original_that_cancels_digits_itself_may_be_regrouped():
    models = pair(
        "(float[N,3] x) => (float[N,3] y)",
        """float k = {0.3}, float c = {-600.1}, float f = {3},
        float kf = {0.9}, float cf = {-1800.3}""",
        "a = Mul(x, k)  b = Add(a, c)  y = Mul(b, f)",
        "a = Mul(x, kf)  y = Add(a, cf)",
    )
    assert compare(*models).equal


def test_an_error_will_do_where_1_meets_another_size_but_not_on_real_inputs():
    right, strict = pair(
        "(float[n,1] a, float[n,1] b) => (float[?,1] y)",
        "int64[1] axis = {1}",
        "y = Add(a, b)",
        "both = Concat<axis=1>(a, b)  y = ReduceSum(both, axis)",
    )
    found = compare(right, strict)
    assert found.equal
    assert "where axes of one name differ" in found.notes[0]
    assert not any("but" in label for label in found.trials)
    assert not compare(right, strict, inputs={"a": [[1]], "b": [[1], [2]]})


@pytest.mark.parametrize(("name", "status"), [("total", "equal"), ("other", "different")])
def test_an_output_can_give_the_second_size_of_a_name(name, status):
    models = pair(
        f"(float[n,1] a, float[total,1] mask) => (float[{name},1] y)",
        "int64[1] axis = {1}",
        "y = Add(a, mask)",
        """s = Shape(a)  t = Shape(mask)  longer = Max(s, t)  b = Expand(a, longer)
        both = Concat<axis=1>(b, mask)  y = ReduceSum(both, axis)""",
    )
    assert compare(*models).status == status


def test_a_fault_at_the_runtimes_default_level_counts_only_if_the_original_is_free_of_it():
    # With optimizations on, the runtime takes a stale declaration for the tensor's shape.
    def declaring(stale):
        return model_from(f"""g (float[n] x) => (int64[1] y) <{stale}> {{
            t = NonZero(x)  y = Shape<start=1>(t) }}""")

    stale = declaring("int64[1,3] t")
    found = compare(declaring(""), stale)
    assert found.summary.startswith("different: at ONNX Runtime's default optimization level")
    assert compare(stale, stale).equal
