from types import SimpleNamespace

import pytest

from graphwright.passes.precision.candidates import smallest_as_fast


@pytest.mark.parametrize(("noise", "size"), [(0, 59), (0.06, 23), (5, 23)])
def test_of_equally_fast_candidates_the_smallest_is_taken(noise, size):
    fastest, *_ = timed = [
        SimpleNamespace(latency=latency, size=size, noise=noise)
        for latency, size in [(1.0, 70), (1.02, 59), (1.05, 23), (1.3, 10)]
    ]
    assert smallest_as_fast(fastest, timed).size == size
