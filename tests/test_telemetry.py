"""The libraries that we use are told to report nothing, before they are imported."""

import os
import subprocess
import sys

import pytest

from graphwright.runtime.process.child import Child

SWITCHES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}
# The import is stopped, so nothing could be sent even if this test failed.
WATCH_IMPORT = """
import importlib, os, sys

def watch(event, arguments):
    if event == "import" and arguments[0] == sys.argv[2]:
        print(os.environ.get(sys.argv[3]), flush=True)
        os._exit(0)

sys.addaudithook(watch)
importlib.import_module(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("module", "library"),
    [("tests.models", "onnxruntime"), ("core.io.hub", "huggingface_hub")],
)
def test_the_switch_is_set_before_the_import(module, library):
    switch = SWITCHES[library]
    command = [sys.executable, "-P", "-c", WATCH_IMPORT, f"graphwright.{module}", library, switch]
    assert subprocess.check_output(command, env={**os.environ, switch: "0"}, text=True) == "1\n"


def test_a_child_sets_the_switches_even_if_its_parent_has_dropped_them(monkeypatch):
    for switch in SWITCHES.values():
        monkeypatch.delenv(switch)
    with Child() as child:
        assert [child.call(os.getenv, switch) for switch in SWITCHES.values()] == ["1", "1"]
