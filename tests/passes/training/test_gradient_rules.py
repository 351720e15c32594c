import numpy as np
import pytest

import graphwright
from graphwright.tests.models import model_from


def weight(name, *shape):
    values = np.random.default_rng(len(name)).standard_normal(shape).ravel().round(2)
    return f"float[{','.join(map(str, shape))}] {name} = {{{', '.join(map(str, values))}}}"


def assert_right(model, shape):
    step = graphwright.training_step(model, inputs=[{"x": _random(shape)}])
    assert step.check.status == "passed", step.check.summary
    assert not any(probe.is_flat for probe in step.check.probes)
    return step


def _random(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("op", "shape", "attributes"),
    [
        ("Conv", (6, 2, 3, 2), "group = 2, strides = [2, 3], pads = [1, 0, 2, 1]"),
        ("Conv", (4, 1, 3, 3), "group = 4, dilations = [2, 1], pads = [2, 1, 2, 1]"),
        ("Conv", (3, 4, 1, 2), "strides = [3, 2], dilations = [1, 2]"),
        ("ConvTranspose", (4, 3, 3, 2), "group = 2, strides = [2, 3], pads = [1, 0, 0, 1]"),
        ("ConvTranspose", (4, 2, 2, 2), "strides = [2, 2], output_padding = [1, 0]"),
    ],
)
def test_convolutions_in_groups_and_of_any_size_have_gradients(op, shape, attributes):
    channels = shape[0] if op == "Conv" else shape[1] * (2 if "group" in attributes else 1)
    model = model_from(
        f"""g (float[N,4,H,W] x) => (float[?,?,?,?] y)
        <{weight("before", 4, 1, 1)}, {weight("w", *shape)}, {weight("bias", channels)}>
        {{ m = Mul(x, before) y = {op}<{attributes}>(m, w, bias) }}"""
    )
    assert assert_right(model, (2, 4, 9, 8)).fixed.picked == ()


def test_a_slice_whose_bounds_the_data_decides_has_a_gradient():
    model = model_from(
        f"""g (float[N,5] x) => (float[?,?] y)
        <{weight("w", 5)}, int64[1] start = {{-1}}, int64[1] axis = {{0}}, int64[1] step = {{-2}}>
        {{ m = Mul(x, w) top = ArgMax<axis = 0, keepdims = 0>(x) end = ReduceMin(top)
           y = Slice(m, start, end, axis, step) }}"""
    )
    assert_right(model, (9, 5))
