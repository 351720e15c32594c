import json

import numpy as np
import pytest

from graphwright.cli.main import run
from graphwright.tests.passes.precision.models import noise


@pytest.fixture
def quantize(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", noise(12, 24))

    def call(flags):
        status = run(["quantize", "sample:sensitive_layer", "-o", "out.onnx", *flags.split()])
        return status, *capsys.readouterr()

    return call


def test_json_has_the_error_the_target_and_whether_it_is_met(quantize, tmp_path):
    status, out, _ = quantize("--data rows.npy --max-error 0.05 --search depth --json")
    report = json.loads(out)
    assert (status, report["format"], report["target"], report["met"]) == (0, 1, 0.05, True)
    assert 0 < report["error"] <= 0.05
    assert (tmp_path / "out.onnx").stat().st_size == report["bytes"]


def test_a_miss_is_reported_in_full_and_exits_1(quantize, tmp_path):
    status, out, err = quantize("--data rows.npy --max-error 0 --high int16")
    assert status == 1
    assert "this machine's CPU" in out
    assert "is missed" in err
    assert not (tmp_path / "out.onnx").exists()


def test_a_miss_on_the_held_out_samples_alone_exits_1(quantize, tmp_path):
    rows = noise(12, 24)
    rows[3::4] *= 8
    np.save("rows.npy", rows)
    status, out, err = quantize("--data rows.npy --max-error 0.05 --search depth --json")
    assert (status, json.loads(out)["met"], json.loads(out)["output"]) == (1, False, None)
    assert "3 held-out samples" in err
    assert not (tmp_path / "out.onnx").exists()


def test_without_data_it_exits_2_in_one_line(quantize):
    status, out, err = quantize("--json")
    assert (status, err.count("\n")) == (2, 1)
    assert err == f"error: {json.loads(out)['error']}\n"
    assert "--data" in err
