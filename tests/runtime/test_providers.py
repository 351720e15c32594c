import numpy as np
import pytest

from graphwright import InputError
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
