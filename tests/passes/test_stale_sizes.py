"""A size that the file declares after an operator without inference is not fixed in a new model."""

import numpy as np

from graphwright import extract, training_step
from graphwright.tests.models import model_from

STALE = model_from("""g (float[N,2] x) => (float[1,2] y)
    <float[2,2] w = {0.5, 2, 3, 4}, float[1,2] a, float[1,2] b>
    { a = com.microsoft.QuickGelu(x)  b = Tanh(a)  y = MatMul(b, w) }""").changed(
    opsets={"": 18, "com.microsoft": 1}
)


def test_a_part_takes_every_batch():
    part = extract(STALE, starts=["b"], inputs=[{"x": np.ones((3, 2), np.float32)}])
    assert part.verified
    assert part.model.graph.inputs[0].shape[0] != 1


def test_a_training_step_takes_every_batch():
    step = training_step(STALE, inputs=[{"x": np.ones((3, 2), np.float32)}])
    target = next(port for port in step.model.graph.inputs if port.name == step.target)
    assert step.verdict.has_passed
    assert target.shape[0] != 1
