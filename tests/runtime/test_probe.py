from functools import partial

import numpy as np
import pytest

from graphwright.runtime import probe
from graphwright.tests.models import model_from

X = np.array([[1, -5], [3, 2]], np.float32)


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        (probe.whole_value, [[-1, 5], [-3, -2]]),
        (probe.shape_only, [2, 2]),
        (probe.largest_magnitude, [[5]]),
        (partial(probe.column_bounds, width=2), [[-3, -2], [-1, 5]]),
    ],
)
def test_a_probe_reads_an_inner_tensor_whatever_is_declared_of_it(how, wanted, opset):
    text = "g (float[n,2] x) => (float[n,2] y) <float[7] t> { t = Neg(x)  y = Relu(t) }"
    probed = probe.with_probes(model_from(text, opset=opset), {"t": how})
    (found,) = probed.run([{"x": X}], "Probing")
    assert found["t"].tolist() == wanted
