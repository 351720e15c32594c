"""Graphwright: a glass-box optimizer for ONNX models.

What is named here is the whole public interface. Each name is imported on first use, so that
a command or a child process pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "CheckError": "core.errors",
    "GraphwrightError": "core.errors",
    "InputError": "core.errors",
    "Model": "core.model",
    "load": "core.io.load",
    "save": "core.io.save",
    "launch": "api.launch",
    "info": "api.info",
    "optimize": "api.optimize",
    "rules": "api.rules",
    "verify": "api.verify",
    "diff": "api.diff",
    "profile": "api.profile",
    "extract": "api.extract",
    "draw": "api.draw",
    "depth": "api.depth",
    "streams": "api.streams",
    "memory": "api.memory",
    "allocate": "api.allocate",
    "partition": "api.partition",
    "run_split": "api.split",
    "training_step": "api.training_step",
    "recompute": "api.recompute",
    "open_session": "api.recompute",
    "quantize": "api.quantize",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
