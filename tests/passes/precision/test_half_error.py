import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from graphwright import quantize
from graphwright.core.io.encode import encode
from graphwright.tests.models import run
from graphwright.tests.passes.precision.models import noise, relative_error, weighted

CANCELLING = """g (float[N,8] x) => (float[N,8] y) <float offset = {500}>
    { a = Add(x, offset)  b = Sqrt(a)  c = Mul(b, b)  y = Sub(c, offset) }"""


@pytest.mark.parametrize("opset", [9, 18])
def test_the_error_of_float16_is_that_of_arithmetic_in_float16(opset, tmp_path):
    model, rows = weighted(CANCELLING, opset), noise(8, 8)
    options = {"low": "float16", "optimize": False, "max_evaluations": 2, "candidate": 1}
    result = quantize(model, tmp_path / "half.onnx", data=rows, **options)
    feed = {"x": rows[list(result.samples.searched)]}
    # Unlike ONNX Runtime on a CPU, the reference really computes in float16.
    (actual,) = ReferenceEvaluator(encode(result.model)).run(None, feed)
    error = relative_error(run(model, feed)[0], actual.astype(np.float32))
    assert error > 0.1
    assert result.error == pytest.approx(error, rel=0.2)
    assert not result.met
