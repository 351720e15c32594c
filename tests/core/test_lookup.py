"""Finding the node that a user names."""

import pytest

from graphwright.core.errors import InputError
from graphwright.core.lookup import node_named
from graphwright.tests.models import model_from

MODEL = model_from("""g (float[2] x, bool c) => (float[2] y) {
    ["b"] "2" = Relu(x)  ["twin"] b = Neg("2")  ["twin"] d = Abs(b)
    ["choice"] y = If(c) <then_branch = t () => (float[2] inner) { inner = Tanh(d) },
                          else_branch = e () => (float[2] other) { other = Sin(d) }> }""")


@pytest.mark.parametrize(
    ("name", "by_index", "op"),
    [("choice", False, "If"), ("b", False, "Neg"), ("2", False, "Relu"), ("2", True, "Abs")],
)
def test_an_index_comes_first_then_a_tensor_then_a_name(name, by_index, op):
    assert node_named(MODEL, name, MODEL.graph.nodes, by_index=by_index).op == op


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("twin", "several nodes are named"),
        ("inner", "lies in a body"),
        ("9", "numbered from 0 to 3"),
        ("choise", "did you mean 'choice'"),
    ],
)
def test_a_refusal_says_why(name, message):
    with pytest.raises(InputError, match=message):
        node_named(MODEL, name, MODEL.graph.nodes, by_index=True)
