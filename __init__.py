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
    "rules": "api.rules",
    "check_rule": "passes.rewrite.examples",
    "verify": "api.verify",
    "diff": "api.diff",
    "profile": "api.profile",
    "draw": "api.draw",
    "depth": "api.depth",
    "streams": "api.streams",
    "memory": "api.memory",
    "allocate": "api.allocate",
    "run_split": "api.run_split",
    "open_session": "api.open_session",
    "run": "api.run",
    "rule": "passes.rewrite.rule",
    "Example": "passes.rewrite.rule",
    "Priority": "passes.rewrite.rule",
    "Replace": "passes.rewrite.proposal",
    "Decline": "passes.rewrite.proposal",
    "op": "passes.rewrite.proposal",
}

if TYPE_CHECKING:
    from graphwright.api.allocate import allocate as allocate
    from graphwright.api.depth import depth as depth
    from graphwright.api.diff import diff as diff
    from graphwright.api.draw import draw as draw
    from graphwright.api.info import info as info
    from graphwright.api.launch import launch as launch
    from graphwright.api.memory import memory as memory
    from graphwright.api.open_session import open_session as open_session
    from graphwright.api.passes import function_of
    from graphwright.api.profile import profile as profile
    from graphwright.api.rules import rules as rules
    from graphwright.api.run import run as run
    from graphwright.api.run_split import run_split as run_split
    from graphwright.api.streams import streams as streams
    from graphwright.api.verify import verify as verify
    from graphwright.core.errors import CheckError as CheckError
    from graphwright.core.errors import GraphwrightError as GraphwrightError
    from graphwright.core.errors import InputError as InputError
    from graphwright.core.io.load import load as load
    from graphwright.core.io.save import save as save
    from graphwright.core.model import Model as Model
    from graphwright.passes.edit.edit import EditModel
    from graphwright.passes.extract.extract import Extract
    from graphwright.passes.partition.partition import Partition
    from graphwright.passes.precision.quantize import Quantize
    from graphwright.passes.recompute.recompute import Recompute
    from graphwright.passes.rewrite.examples import check_rule as check_rule
    from graphwright.passes.rewrite.optimize import Optimize
    from graphwright.passes.rewrite.proposal import Decline as Decline
    from graphwright.passes.rewrite.proposal import Replace as Replace
    from graphwright.passes.rewrite.proposal import op as op
    from graphwright.passes.rewrite.rule import Example as Example
    from graphwright.passes.rewrite.rule import Priority as Priority
    from graphwright.passes.rewrite.rule import rule as rule
    from graphwright.passes.training.training_step import TrainingStep

    edit = function_of(EditModel)
    extract = function_of(Extract)
    optimize = function_of(Optimize)
    partition = function_of(Partition)
    quantize = function_of(Quantize)
    recompute = function_of(Recompute)
    training_step = function_of(TrainingStep)
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from graphwright.api.passes import function_of
        from graphwright.passes.registry import step_named

        return globals().setdefault(name, function_of(step_named(name)))

    def __dir__() -> list[str]:
        from graphwright.passes.registry import PASSES

        return sorted([*_HOMES, *(name.replace("-", "_") for name in PASSES)])
