"""Small models on which a careless optimizer goes wrong. The first line of each says how."""

from collections import Counter
from pathlib import Path

import onnx
import pytest

from graphwright import load, optimize
from graphwright.core.io.save import file_bytes
from graphwright.core.operators import QUANTIZING, RANDOM
from graphwright.tests.passes.rewriting import assert_equivalent

TRAPS = sorted((Path(__file__).parent / "traps").glob("*.onnxtxt"))


def untouchable(model):
    return Counter(node.op for node in model.nodes.values() if node.op in RANDOM | QUANTIZING)


@pytest.mark.parametrize(
    "options", [{}, {"opset": 21, "inline_functions": True}], ids=["own", "raised"]
)
@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_the_result_stands_in_for_the_original(path, options, tmp_path):
    original, written = load(path), tmp_path / "out.onnx"
    optimize(original, written, verify=False, **options)
    result = load(written)
    onnx.checker.check_model(written, full_check=True)
    assert_equivalent(original, result)
    assert untouchable(result) == untouchable(original)
    assert written.stat().st_size <= 1.1 * file_bytes(original) + (1 << 20)
    assert not optimize(result, verify=False, **options).history.steps


def test_none_is_missing():
    assert len(TRAPS) == 38
