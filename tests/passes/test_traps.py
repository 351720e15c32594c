"""Small models on which a careless optimizer goes wrong. The first line of each says how."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphwright import load, optimize
from graphwright.core.io.save import file_bytes
from graphwright.core.operators import QUANTIZING, RANDOM
from graphwright.tests.passes.rewriting import assert_equivalent

TRAPS = sorted((Path(__file__).parent / "traps").glob("*.onnxtxt"))

_PIXELS = np.resize(np.arange(256, dtype=np.uint8), (1, 3, 16, 16))
_CACHE = np.sin(np.arange(24, dtype=np.float32)).reshape(1, 2, 3, 4)
_FILLED = np.array([True, True, False])
TELLING_INPUTS = {
    "large_mean_small_spread": {"x": np.float32([[47.6001, -122.3001]])},
    "masked_key_holds_nan": {
        "q": _CACHE[:, :, :1],
        "k": np.where(_FILLED[:, None], _CACHE, np.float32(np.nan)),
        "v": _CACHE,
        "mask": _FILLED.reshape(1, 1, 1, 3),
    },
    "plus_zero_before_reciprocal": {"x": np.float32([[-0.0, 1]])},
    "rounding_reaches_cast_through_transpose": {"x": _PIXELS / np.float32(127.5) - 1},
    "uint8_inverted_through_float": {"x": _PIXELS},
}
"""For the traps that ordinary inputs do not spring."""


def untouchable(model):
    return Counter(node.op for node in model.nodes.values() if node.op in RANDOM | QUANTIZING)


@pytest.mark.parametrize("is_raised", [False, True], ids=["own", "raised"])
@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_the_result_stands_in_for_the_original(path, is_raised, tmp_path):
    original, written = load(path), tmp_path / "out.onnx"
    options = {"opset": max(21, original.opset), "inline_functions": True} if is_raised else {}
    optimize(original, written, verify=False, **options)
    result = load(written)
    onnx.checker.check_model(written, full_check=True)
    assert_equivalent(original, result)
    if path.stem in TELLING_INPUTS:
        assert_equivalent(original, result, inputs=TELLING_INPUTS[path.stem])
    assert untouchable(result) == untouchable(original)
    assert written.stat().st_size <= 1.1 * file_bytes(original) + (1 << 20)
    assert not optimize(result, verify=False, **options).history.steps


def test_none_is_missing():
    assert len(TRAPS) == 43
