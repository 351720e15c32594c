import os
import socket
import subprocess
import sys
import threading
from functools import cached_property
from pathlib import Path

import pytest

from graphwright.core.errors import InputError
from graphwright.core.progress import Progress, listening
from graphwright.runtime.process import channel
from graphwright.runtime.process.child import (
    CancelledError,
    Child,
    ChildError,
    MemoryLimitError,
    TimeLimitError,
)
from graphwright.tests.runtime import jobs


@pytest.fixture
def child():
    with Child() as child:
        yield child


def test_results_and_progress_come_back_despite_stray_output(child):
    heard = []
    with listening(heard.append):
        assert child.call(jobs.chatter, b"x" * 300_000, times=2) == (b"x" * 300_000, "")
    assert heard == [Progress("Counting", 0, 2), Progress("Counting", 1, 2)]


def test_errors_come_back_and_leave_the_child_warm(child):
    process = child.call(os.getpid)
    with pytest.raises(InputError, match="not like that") as caught:
        child.call(jobs.refuse)
    assert caught.value.detail == 7
    with pytest.raises(ChildError, match="ValueError: invalid literal"):
        child.call(int, "seven")
    with pytest.raises(ChildError, match="cannot pickle"):
        child.call(threading.Lock)
    assert child.call(os.getpid) == process != os.getpid()


def test_a_crash_is_one_line_and_the_next_call_works(child):
    with pytest.raises(ChildError, match=r"^the child process crashed \(exit status 3; last words"):
        child.call(jobs.crash)
    assert child.call(abs, -1) == 1


def test_the_time_limit_stops_it():
    with Child(time_limit=0.2) as child, pytest.raises(TimeLimitError, match=r"0\.2 seconds"):
        child.call(jobs.hang)


@pytest.mark.parametrize("in_a_grandchild", [False, True])
def test_the_memory_limit_stops_it_and_the_next_call_works(child, in_a_grandchild):
    child.memory_limit, child.time_limit = 200 << 20, 60
    with pytest.raises(MemoryLimitError, match=r"over 200(\.0)? MiB"):
        child.call(jobs.hold_memory, 300 << 20, in_a_grandchild)
    assert child.call(abs, -1) == 1


def test_cancelling_from_another_thread_leaves_no_files(child):
    folders = []

    def cancel(progress):
        folders.append(Path(progress.stage))
        assert folders[0].is_dir()
        threading.Thread(target=child.cancel).start()

    with listening(cancel), pytest.raises(CancelledError):
        child.call(jobs.hang)
    assert not folders[0].exists()
    with pytest.raises(CancelledError):
        child.call(abs, -1)


def test_children_and_grandchildren_end_with_a_killed_parent():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        script = (
            "from graphwright.runtime.process.child import Child\n"
            "from graphwright.tests.runtime import jobs\n"
            f"Child().call(jobs.hold_it_in_a_grandchild, {server.getsockname()[1]})"
        )
        parent = subprocess.Popen([sys.executable, "-c", script])
        try:
            connection, _ = server.accept()
        finally:
            parent.kill()
            parent.wait()
        with connection:
            connection.settimeout(120)
            assert connection.recv(1) == b""


def test_spilled_weights_outlive_the_child(tmp_path):
    with Child(scratch=tmp_path) as child:
        span = child.call(jobs.spilled)
    assert span.read() == b"weights"


def test_the_child_imports_nothing_heavy_and_nothing_from_the_folder(child, tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    assert not child.call(jobs.imported) & {"numpy", "onnx", "onnxruntime", "click"}


class Cached:
    def __init__(self):
        self.first, self.second = FillsCache(self), 2

    @cached_property
    def later(self):
        return 3


class FillsCache:
    """Does, while it is pickled, what another thread could do at that moment."""

    def __init__(self, owner):
        self.owner = owner

    def __reduce__(self):
        return int, (self.owner.later,)


def test_a_cached_property_may_be_filled_while_its_owner_is_packed():
    assert vars(channel.unpack(channel.pack(Cached()))) == {"first": 3, "second": 2}


def test_a_child_that_runs_models_does_not_pay_for_importing_onnx():
    script = "import sys, graphwright.runtime.host; assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
