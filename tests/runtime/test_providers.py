from functools import partial

import numpy as np
import pytest

from graphwright import InputError, partition, profile, quantize, verify
from graphwright.runtime.session import Session
from graphwright.tests.models import model_from

RELU = model_from("g (float[2] x) => (float[2] y) { y = Relu(x) }")


@pytest.mark.parametrize("spelling", ["webgpu", "WebGpuExecutionProvider"])
def test_a_model_runs_on_a_plug_in(webgpu, spelling):
    with Session(RELU, provider=spelling) as session:
        assert session.run({"x": np.array([-1, 2], np.float32)})["y"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("nnapi", "not installed: .* Android"),
        ("webgp", "did you mean 'webgpu'"),
        ("", "no provider"),
    ],
)
def test_a_missing_provider_is_never_replaced_by_the_cpu(provider, message):
    with pytest.raises(InputError, match=message):
        Session(RELU, provider=provider)


CNN = """g (float[n,2,8,8] x) => (y) <float[2,2,1,1] w = {1,2,3,4}, float[2] s = {1,2}> {
    c = Conv(x, w)  b = BatchNormalization(c, s, s, s, s)  same = Identity(b)
    p = MaxPool<kernel_shape = [2,2]>(same)  y = Tanh(p) }"""


@pytest.mark.parametrize(("opset", "groups"), [(21, [[0, 1, 2, 3, 4]]), (22, [[0, 1, 2], [4]])])
def test_the_measured_placement_is_the_predicted_one(webgpu, opset, groups):
    found = partition(model_from(CNN, opset), provider=webgpu).to_json()
    assert (found["groups"], found["removed"]) == (groups, [2])
    assert found["prediction"]["mispredicted"] == []


def test_a_wrong_prediction_does_not_change_the_measurement(webgpu):
    found = partition(model_from(CNN), provider=webgpu, unsupported="Tanh").to_json()
    assert found["groups"] == [[0, 1, 2, 3, 4]]
    assert found["prediction"]["mispredicted"] == [4]


def test_a_result_says_what_the_provider_has_left_to_the_cpu(webgpu):
    model = model_from("g (double[2] x) => (double[2] y) { y = Sqrt(x) }")
    assert any("webgpu takes 0 of" in note for note in verify(model, provider=webgpu).notes)
    assert any("webgpu runs 0 of" in note for note in profile(model, provider=webgpu).notes)


@pytest.mark.parametrize("work", [profile, partition, partial(quantize, low="float16")])
def test_every_entry_point_refuses_a_missing_provider(work):
    with pytest.raises(InputError, match="not installed"):
        work(RELU, provider="nnapi")
