"""Importing the package turns telemetry off, before any test file can import ONNX Runtime."""

import os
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
