"""The algebra of symbolic sizes agrees with plain integers."""

from hypothesis import given, settings
from hypothesis import strategies as st

from graphwright.core.shapes import dims
from graphwright.core.shapes.dims import at_least, broadcast, exact_quotient, symbol
from graphwright.tests.passes.fuzz.truth import evaluate

N, M = symbol("N"), symbol("M")


def _combined(parts):
    return st.one_of(
        st.builds(lambda a, b: a + b, parts, parts),
        st.builds(lambda a, b: a - b, parts, parts),
        st.builds(lambda a, b: a * b, parts, parts),
        st.builds(dims.floor_divide, parts, st.integers(1, 6)),
        st.builds(lambda a, b: dims.minimum(a, b) or a, parts, parts),
    )


expressions = st.recursive(st.sampled_from([N, M]) | st.integers(-3, 8), _combined, max_leaves=5)
sizes = st.fixed_dictionaries({N.atom: st.integers(0, 9), M.atom: st.integers(0, 9)})


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(expressions, expressions, st.integers(1, 8), sizes)
def test_every_answer_holds_for_real_sizes(a, b, divisor, sizes):
    x, y = evaluate(a, sizes), evaluate(b, sizes)
    nonzero = {atom for atom, size in sizes.items() if size}
    assert evaluate(a * b - a, sizes) == x * y - x
    assert evaluate(dims.floor_divide(a, divisor), sizes) == x // divisor
    assert evaluate(dims.ceil_divide(a, divisor), sizes) == -(-x // divisor)
    assert x >= y or not at_least(a, b, nonzero)
    for symbolic, plain in ((dims.minimum, min), (dims.maximum, max)):
        answer = symbolic(a, b, nonzero)
        assert answer is None or evaluate(answer, sizes) == plain(x, y)
    quotient = exact_quotient(a, b)
    assert quotient is None or evaluate(quotient, sizes) * y == x


def test_equal_expressions_compare_equal():
    assert (N + 1) * (N - 1) == N * N - 1
    assert exact_quotient((N + 1) * M * 4, N + 1) == 4 * M
    assert dims.floor_divide(4 * N + 3, 2) == 2 * N + 1


def test_two_symbols_that_broadcast_are_not_equal():
    both = broadcast(N, M)
    assert both not in (N, M)
    assert broadcast(both, N) == both == broadcast(M, N)
