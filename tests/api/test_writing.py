import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import graphwright
from graphwright.core.editor import Editor
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.load import load
from graphwright.core.io.save import save
from graphwright.core.io.staging import only_writer, write_file
from graphwright.core.tensor import Tensor
from graphwright.passes.contract import Pass, Result
from graphwright.passes.options import option
from graphwright.tests.models import model_from
from graphwright.workspace.running import run_step


def scaled(model, factor):
    weights = Tensor.of(np.full(4096, factor, np.float32))
    return model.with_graph(model.graph.with_nodes(model.graph.nodes, initializers={"w": weights}))


@dataclass(frozen=True, kw_only=True)
class Scale(Pass):
    factor: float = option(1.5, "The new weight.")

    def run(self, model):
        editor = Editor(model)
        editor.become(scaled(model, self.factor), "scale", "The weight changes.")
        return Result(model=editor.model(), history=editor.history())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def path(tmp_path):
    model = model_from("g (float[4096] x) => (float[4096] y) <float w = {1}> { y = Mul(x, w) }")
    save(scaled(model, 1.5), tmp_path / "m.onnx", external_data="always")
    return tmp_path / "m.onnx"


def test_a_model_can_replace_its_own_files(path):
    assert run_step(Scale(factor=1.5000001), path, path).verified
    assert load(path).constants["w"].numpy()[0] == np.float32(1.5000001)
    assert sorted(contents(path.parent)) == ["m.onnx", "m.onnx.data"]


@pytest.mark.parametrize("form", ["never", "always"])
@pytest.mark.parametrize(
    "write",
    [
        lambda path, **how: graphwright.optimize(path, path, **how),
        lambda path, **how: graphwright.extract(path, path, **how),
        lambda path, **how: graphwright.recompute(path, path, **how),
        lambda path, **how: graphwright.training_step(path, path, **how),
    ],
)
def test_a_result_stays_readable_when_it_replaces_its_input(path, form, write):
    save(load(path), path, external_data=form)
    result = write(path, verify=False, external_data="always")
    save(result.model, path.with_name("again.onnx"))
    assert (load(path.with_name("again.onnx")).graph.initializers["w"].numpy() == 1.5).all()


def test_a_model_that_is_saved_over_its_own_file_can_still_run(path):
    model = load(path)
    save(model, path)
    assert graphwright.verify(model, path).equal


def test_a_second_writer_waits_until_the_first_has_renamed_both_files(path, monkeypatch):
    model, replace, second = load(path), Path.replace, []

    def pause_after_the_data(source, destination):
        replace(source, destination)
        if destination == path.with_name("m.onnx.data") and not second:
            second.append(None)
            other = scaled(model, 3).changed(ir_version=9)
            second[0] = pool.submit(save, other, path)
            wait(second, timeout=0.3)

    monkeypatch.setattr(Path, "replace", pause_after_the_data)
    with ThreadPoolExecutor() as pool:
        save(scaled(model, 2).changed(ir_version=8), path)
    second[0].result()
    assert (load(path).ir_version, load(path).constants["w"].numpy()[0]) == (9, 3)
    assert sorted(contents(path.parent)) == ["m.onnx", "m.onnx.data"]


def test_a_folder_stays_locked_across_several_writes(path):
    with ThreadPoolExecutor() as pool, only_writer(path.parent):
        write_file(path, "first")
        second = pool.submit(write_file, path, "second")
        wait([second], timeout=0.3)
        write_file(path, "first again")
    assert path.read_text() == "second"
    assert sorted(contents(path.parent)) == ["m.onnx", "m.onnx.data"]


@pytest.mark.parametrize("name", ["out.ort", "out.ORT", "out.pbtxt", "out.onnxjson", "out.dot"])
def test_a_name_that_promises_another_format_is_refused(path, name):
    with pytest.raises(InputError, match=r"name it \.onnx"):
        save(load(path), path.with_name(name))


def test_a_mismatch_is_explained_and_harms_nothing(path):
    before = contents(path.parent)
    with pytest.raises(
        CheckError, match=r"differs from the original: .*'y'.*; nothing was written"
    ):
        run_step(Scale(factor=2, report=path.with_name("r.html")), path, path)
    assert contents(path.parent) == before


def test_not_verified_is_written_unless_verification_is_required(tmp_path):
    model = model_from("g (float[2] x) => (float[2] y) { y = NoSuchOperator(x) }")
    with pytest.raises(CheckError, match="not verified"):
        run_step(Scale(require_verified=True), model, tmp_path / "m.onnx")
    assert not contents(tmp_path)
    assert run_step(Scale(), model, tmp_path / "m.onnx").verdict.status == "not verified"
    assert list(contents(tmp_path)) == ["m.onnx"]
    with pytest.raises(InputError, match="contradict"):
        run_step(Scale(verify=False, require_verified=True), model, None)


def test_onnx_runtime_stays_out_of_the_calling_process(path):
    script = (
        "import sys, graphwright\n"
        "assert graphwright.extract(sys.argv[1], sys.argv[1] + '.a').verified\n"
        "assert not graphwright.extract(sys.argv[1], sys.argv[1] + '.b', verify=False).verified\n"
        "assert 'onnxruntime' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
