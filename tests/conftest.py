"""Importing the package turns telemetry off, before any test file can import ONNX Runtime."""

import os
import secrets
from pathlib import Path

import pytest

from graphwright import InputError
from graphwright.runtime.session import require_provider

SOFTWARE_ADAPTER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
"""Chromium's, on which WebGPU gives true placement and values without a GPU."""

if SOFTWARE_ADAPTER.exists():
    os.environ.update(
        ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER="1", VK_ICD_FILENAMES=str(SOFTWARE_ADAPTER)
    )


@pytest.fixture(scope="session")
def webgpu():
    try:
        require_provider("webgpu")
    except InputError as error:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(str(error))
    return "webgpu"


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes the workspaces of whoever runs it. The folder is made on demand."""
    folder = tmp_path_factory.getbasetemp() / f"data-{secrets.token_hex(4)}"
    monkeypatch.setenv("GRAPHWRIGHT_DATA", str(folder))
    return folder
