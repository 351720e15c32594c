"""A kill, a full disk or a closed pipe harms no existing file and shows no traceback."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir
from itertools import count
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper

from graphwright.cli.main import run
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.io.manifest import MANIFEST_NAME
from graphwright.core.io.save import save
from graphwright.core.io.staging import write_file
from graphwright.core.storage import spill
from graphwright.runtime.process.child import Child
from graphwright.tests.bad_input.mutants import BUFFERS

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

IN_PLACE = "optimize split.onnx -o split.onnx --no-verify"
SPLIT = "partition split.onnx --unsupported Relu --split pieces --no-verify"
WRITERS = [
    "optimize whole.onnx -o whole.onnx",
    IN_PLACE,
    SPLIT,
    "optimize whole.onnx -o old.onnxtxt --no-verify",
    "recompute whole.onnx -o split.onnx",
    "draw whole.onnx -o old.html",
    "memory whole.onnx -o old.csv",
    "memory whole.onnx -o old.json",
    "allocate buffers.csv -o buffers.csv",
]
STOPPED_IN_MID_WRITE = """
import os, signal, sys
from graphwright.cli.main import main
from graphwright.core.tensor import Tensor

def first_bytes(tensor):
    yield bytes(10_000)
    os.kill(os.getpid(), number)
    while True:
        pass

number, Tensor.chunks = int(sys.argv.pop(1)), first_bytes
# A test run in the background, or under nohup, passes these on as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
main()
"""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("originals"), load("sample:sensitive_layer")
    # Weights read from ONNX text are typed fields, and only raw ones are stored externally.
    proto = model.to_proto()
    for tensor in proto.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    save(load(proto), folder / "whole.onnx")
    save(load(proto), folder / "split.onnx", external_data="always")
    assert (folder / "split.onnx.data").exists()
    for suffix in ("onnxtxt", "html", "csv", "json"):
        (folder / f"old.{suffix}").write_text("precious")
    (folder / "buffers.csv").write_text(BUFFERS)
    with chdir(folder):
        assert run(SPLIT.split()) == 0
    return folder


@pytest.fixture
def before(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "work"))
    return files()


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_harms_nothing(before, capsys, line):
    # No file can grow past the limit, which to a writer is a full disk.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        status = run(line.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2
    (complaint,) = capsys.readouterr().err.splitlines()
    assert "File too large" in complaint
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        "optimize whole.onnx -o whole.onnx",
        "verify whole.onnx split.onnx",
        "profile whole.onnx",
        "quantize whole.onnx -o whole.onnx --generated-data",
    ],
)
def test_a_full_temporary_folder_is_named(before, capsys, monkeypatch, line):
    make_folder = tempfile.mkdtemp

    def only_beside_the_output(suffix=None, prefix=None, dir=None):
        if dir is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return make_folder(suffix, prefix, dir)

    monkeypatch.setattr(tempfile, "mkdtemp", only_beside_the_output)
    assert run(line.split()) == 2
    (complaint,) = capsys.readouterr().err.splitlines()
    assert "No space left on device (temporary files go in" in complaint
    assert files() == before


def test_a_child_that_runs_out_of_disk_or_memory_says_so():
    with Child() as child:
        child.call(resource.setrlimit, resource.RLIMIT_FSIZE, (50, 50))
        with pytest.raises(InputError, match="temporary files go in"):
            child.call(spill, [bytes(100)])
        with pytest.raises(InputError, match="not enough memory"):
            child.call(bytearray, 1 << 60)


@pytest.mark.parametrize(
    ("name", "line"),
    [("SIGKILL", IN_PLACE), ("SIGTERM", SPLIT), ("SIGINT", IN_PLACE), ("SIGHUP", IN_PLACE)],
)
def test_a_signal_in_mid_write_harms_nothing(before, name, line):
    number = getattr(signal, name)
    program = [sys.executable, "-c", STOPPED_IN_MID_WRITE, str(int(number)), *line.split()]
    ended = subprocess.run(program, capture_output=True, text=True, timeout=120)
    if name == "SIGKILL":
        assert ended.returncode == -number
        assert files().items() > before.items()  # Nobody was left to remove the draft.
    else:
        assert (ended.returncode, ended.stderr.strip()) == (130, "error: interrupted")
        assert files() == before


@pytest.mark.parametrize(
    ("line", "leader"),
    [
        (IN_PLACE, "split.onnx"),
        (SPLIT.replace("Relu", "Gemm,MatMul"), f"pieces/{MANIFEST_NAME}"),
    ],
)
def test_old_and_new_files_are_never_mixed_between_two_renames(before, monkeypatch, line, leader):
    """Ctrl+C comes after each rename in turn. What a kill would leave is what is there then."""
    replace, leader, old_folder = Path.replace, Path(leader), Path(leader).parent.absolute()

    def interrupted(source, destination):
        replace(source, destination)
        if old_folder in (source.parent, destination.parent):
            now = files()
            if now.get(leader) == before[leader]:
                assert now.items() >= before.items()
            if line == IN_PLACE:
                assert weights_of(leader) == weights
            is_done = source.parent.name == "new" and destination == leader.absolute()
            if next(renames) == last and not is_done:
                raise KeyboardInterrupt

    weights = weights_of("split.onnx")
    monkeypatch.setattr(Path, "replace", interrupted)
    last, renames = 0, count()
    while run(line.split()) == 130:
        assert files() == before
        last, renames = last + 1, count()
    assert last >= 3
    assert not list(Path().glob("*graphwright*"))


def weights_of(path):
    return {tensor.raw_data for tensor in onnx.load(path).graph.initializer}


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a device or a pipe"):
        write_file(tmp_path / "pipe", "text")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("line", ["rules", "info sample:redundant --json"])
def test_a_closed_pipe_is_silent(line):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        program = [sys.executable, "-m", "graphwright", *line.split()]
        ended = subprocess.run(program, stdout=closed, stderr=subprocess.PIPE, timeout=120)
    assert ended.stderr == b""
