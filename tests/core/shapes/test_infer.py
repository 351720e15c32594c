"""What is inferred for `y`, and that it is true when the model runs."""
# ruff: noqa: E501 (A case is one line.)

import pytest

from graphwright.core.shapes.infer import Inference
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz.trial import require_sound

_SWAPPED = "s = Shape(x)  t = Gather(s, order)  y = Reshape(x, t)"
_SHORTER = "n = Shape<end = 1>(z)  m = Sub(n, one)  t = Concat<axis = 0>(m, four)"

CASES = [
    ("[max(M,N),4]", "float[N,4] x, float[M,1] z", "", "y = Add(x, z)"),
    ("[N,2,2]", "float[N,4] x", "int64[3] t = {0, -1, 2}", "y = Reshape(x, t)"),
    ("[2*N,2]", "float[N,4] x", "int64[2] t = {-1, 2}", "y = Reshape(x, t)"),
    ("[M,N]", "float[N,M] x", "int64[2] order = {1, 0}", _SWAPPED),
    # A size of 0 copies an axis, and the third size can still empty the tensor.
    ("[?,?,N]", "float[N,M,N] x", "int64[3] order = {1, 0, 2}", _SWAPPED),
    # With N = 1 the first size is 0, and so copies an axis.
    ("[?,4]", "float[N,4] z, float[M,4] x", "int64[1] one = {1}, int64[1] four = {4}, int64[2] rest = {0, -1}", f"r = Reshape(z, rest)  {_SHORTER}  u = Reshape(x, t)  y = Slice(u, one, four)"),
    ("[max(M,N),3]", "float[M,3] x, float[N,3] z", "", 'y = Einsum<equation = "ab,ab->ab">(x, z)'),
    ("[?,3]", "float[1,3] x, float[N,3] z", "", 'y = Einsum<equation = "ab,ab->ab">(x, z)'),
    ("[N,2,5]", "float[N,2,3] x, float[3,5] z", "", 'y = Einsum<equation = "...b, bc">(x, z)'),
    ("[3]", "float[3,3] x", "", 'y = Einsum<equation = "ii->i">(x)'),
    ("[2,3]", "float[1,3] x, float[2,1] k", "", "y = PRelu(x, k)"),
    ("[2,?]", "float[N,3] x", "", "y = NonZero(x)"),
    ("[min(N,2)]", "float[N] x", "int64[1] a = {0}, int64[1] b = {2}", "y = Slice(x, a, b)"),
    ("[N,1,(S+1)//2]", "float[N,1,S] x, float[1,1,3] w", "", "y = Conv<pads = [1, 1], strides = [2]>(x, w)"),
    ("", "float[N,1] x", "", "t = Squeeze(x)  y = Neg(t)"),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[3])
def test_infers(case):
    shape, inputs, constants, nodes = case
    stored = f"<{constants}>" if constants else ""
    model = model_from(f"g ({inputs}) => (y) {stored} {{ {nodes} }}")
    assert Inference.settled(model).facts["y"].describe() in (f"float{shape}", f"int64{shape}")
    require_sound(model)


def test_a_default_need_not_have_the_size_that_its_symbol_has_elsewhere():
    model = model_from("g (float[N] x, float[N] k) => (y) <float[1] k = {2}> { y = Mul(x, k) }")
    facts = Inference(model).facts
    assert facts["x"].shape != facts["k"].shape
