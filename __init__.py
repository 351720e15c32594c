"""Graphwright: a glass-box optimizer for ONNX models.

What is named here is the whole public interface. Each name is imported on first use, so that
a command or a child process pays only for what it needs.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries report to their makers unless told not to before they are imported.
# Every process of ours imports this file first, and those that it starts inherit the settings.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

_HOMES = {
    "CheckError": "core.errors",
    "GraphwrightError": "core.errors",
    "InputError": "core.errors",
    "Model": "core.model",
    "load": "core.io.load",
    "save": "core.io.save",
    "launch": "api.launch",
    "info": "api.info",
    "optimize": "passes.rewrite.optimize",
    "rules": "api.rules",
    "check_rule": "api.check_rule",
    "verify": "api.verify",
    "diff": "api.diff",
    "profile": "api.profile",
    "extract": "passes.extract.extract",
    "draw": "api.draw",
    "depth": "api.depth",
    "streams": "api.streams",
    "memory": "api.memory",
    "allocate": "api.allocate",
    "partition": "passes.partition.partition",
    "run_split": "passes.partition.split_files",
    "training_step": "passes.training.training_step",
    "recompute": "passes.recompute.recompute",
    "open_session": "passes.recompute.recompute",
    "quantize": "passes.precision.quantize",
    "rule": "passes.rewrite.rule",
    "Example": "passes.rewrite.rule",
    "Priority": "passes.rewrite.rule",
    "Replace": "passes.rewrite.proposal",
    "Decline": "passes.rewrite.proposal",
    "op": "passes.rewrite.proposal",
}

if TYPE_CHECKING:
    from graphwright.api.allocate import allocate as allocate
    from graphwright.api.check_rule import check_rule as check_rule
    from graphwright.api.depth import depth as depth
    from graphwright.api.diff import diff as diff
    from graphwright.api.draw import draw as draw
    from graphwright.api.info import info as info
    from graphwright.api.launch import launch as launch
    from graphwright.api.memory import memory as memory
    from graphwright.api.profile import profile as profile
    from graphwright.api.rules import rules as rules
    from graphwright.api.streams import streams as streams
    from graphwright.api.verify import verify as verify
    from graphwright.core.errors import CheckError as CheckError
    from graphwright.core.errors import GraphwrightError as GraphwrightError
    from graphwright.core.errors import InputError as InputError
    from graphwright.core.io.load import load as load
    from graphwright.core.io.save import save as save
    from graphwright.core.model import Model as Model
    from graphwright.passes.extract.extract import extract as extract
    from graphwright.passes.partition.partition import partition as partition
    from graphwright.passes.partition.split_files import run_split as run_split
    from graphwright.passes.precision.quantize import quantize as quantize
    from graphwright.passes.recompute.recompute import open_session as open_session
    from graphwright.passes.recompute.recompute import recompute as recompute
    from graphwright.passes.rewrite.optimize import optimize as optimize
    from graphwright.passes.rewrite.proposal import Decline as Decline
    from graphwright.passes.rewrite.proposal import Replace as Replace
    from graphwright.passes.rewrite.proposal import op as op
    from graphwright.passes.rewrite.rule import Example as Example
    from graphwright.passes.rewrite.rule import Priority as Priority
    from graphwright.passes.rewrite.rule import rule as rule
    from graphwright.passes.training.training_step import training_step as training_step
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
