import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import graphwright
from graphwright.tests.pages.protocol import Tab


def test_a_bad_model_is_refused_before_the_server_starts():
    with pytest.raises(graphwright.InputError, match="did you mean 'branchy'"):
        graphwright.launch("sample:branchi")


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(graphwright.InputError, match=f"port {port}: "):
            graphwright.launch(port=port)


def test_streamlit_runs_the_app_from_a_checkout_and_a_deep_link_works():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--server.port={port}", "--server.headless=true"]
    command = [sys.executable, "-m", "streamlit", "run", "app.py", *options]
    checkout = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stdout if "http://" in line).split()[3]
            with Tab(f"http://127.0.0.1:{port}", link=link) as tab:
                assert tab.go("open").find("text_input", "model-address")
                assert tab.go("depth").find("button", "sample-branchy")
        finally:
            server.terminate()


def test_the_app_opens_its_model_and_leaves_nothing_when_its_launcher_is_killed(tmp_path):
    script = "import graphwright as gw; gw.launch(gw.load('sample:branchy'), port=0)"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as launcher:
        try:
            with Tab(launcher.stdout.readline().split()[3].partition("/?")[0]) as tab:
                assert tab.go("depth").find("selectbox", "version")[0].options == [
                    "branchy · original"
                ]
                assert list(tmp_path.glob("graphwright-workspace-*"))
        finally:
            launcher.kill()
        launcher.communicate(timeout=60)  # The output closes when the server has ended too.
    assert not list(tmp_path.glob("graphwright-workspace-*"))
