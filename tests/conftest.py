"""Importing the package turns telemetry off, before any test file can import ONNX Runtime."""

import graphwright  # noqa: F401
