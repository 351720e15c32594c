import numpy as np
import onnx
import pytest

from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.samples import sample_descriptions, sample_path
from graphwright.runtime.inputs.sizes import choose_sizes
from graphwright.sample_models.build import BUILDERS
from graphwright.tests.models import run


@pytest.mark.parametrize("name", sample_descriptions())
def test_a_sample_is_valid_and_runs(name):
    model = load(f"sample:{name}")
    onnx.checker.check_model(encode(model), full_check=True)
    sizes = choose_sizes(model)
    feed = {
        port.name: np.ones(
            sizes.shapes[port.name],
            onnx.helper.tensor_dtype_to_np_dtype(port.dtype),
        )
        for port in model.required_inputs
    }
    assert all(np.isfinite(output).all() for output in run(model, feed))
    assert sample_descriptions()[name]


@pytest.mark.parametrize("builder", BUILDERS)
def test_a_built_sample_is_what_its_builder_writes(builder):
    assert sample_path(builder.__name__).read_text(encoding="utf-8") == builder()


def test_padding_does_not_change_what_the_transformer_makes_of_a_text():
    model = load("sample:transformer")
    ids, mask = np.array([[5, 9, 2, 0, 0]]), np.array([[1, 1, 1, 0, 0]])
    (padded,) = run(model, {"input_ids": ids, "attention_mask": mask})
    (bare,) = run(model, {"input_ids": ids[:, :3], "attention_mask": mask[:, :3]})
    np.testing.assert_allclose(padded[:, :3], bare, atol=1e-5)
