"""The ONNX Runtime settings under which a plan holds, and how a model carries them.

By default the runtime merges each copy with its original, picks an order of its own, and parks
freed memory for a later tensor of the same shape. Each of these undoes the plan.
"""

import json
from collections.abc import Mapping
from typing import Any

from onnx import ModelProto, helper

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.operators import RECOMPUTE_MARK

FORMAT = 1

Settings = Mapping[str, str | bool]
"""Attributes of `onnxruntime.SessionOptions`. A string names a member of the attribute's enum."""

PLANNED: Settings = {
    "execution_order": "PRIORITY_BASED",
    "execution_mode": "ORT_SEQUENTIAL",
    "graph_optimization_level": "ORT_DISABLE_ALL",
    "enable_mem_pattern": False,
    "enable_mem_reuse": False,
}
_ENUMS = {
    "execution_order": "ExecutionOrder",
    "execution_mode": "ExecutionMode",
    "graph_optimization_level": "GraphOptimizationLevel",
}


def with_settings(model: Model) -> Model:
    extras = ModelProto.FromString(model.extras)
    entries = {entry.key: entry.value for entry in extras.metadata_props}
    entries[RECOMPUTE_MARK] = json.dumps({"format": FORMAT, "session_options": PLANNED})
    helper.set_model_props(extras, entries)
    return model.changed(extras=extras.SerializeToString())


def carried_settings(model: Model) -> Settings:
    """Empty for a model that has no plan. A file may set only what a plan needs."""
    entries = {e.key: e.value for e in ModelProto.FromString(model.extras).metadata_props}
    if RECOMPUTE_MARK not in entries:
        return {}
    try:
        carried = json.loads(entries[RECOMPUTE_MARK])
        settings: Settings = carried["session_options"]
        is_known = carried["format"] == FORMAT and settings.items() <= PLANNED.items()
    except (ValueError, LookupError, TypeError, AttributeError):
        is_known = False
    if not is_known:
        raise InputError(
            f"the runtime settings in {model.name} are damaged, or come from a later Graphwright"
        )
    return settings


def apply_settings(settings: Settings, options: Any) -> None:
    import onnxruntime

    for name, value in settings.items():
        member = (
            getattr(getattr(onnxruntime, _ENUMS[name]), str(value)) if name in _ENUMS else value
        )
        setattr(options, name, member)


def loading_snippet(path: str) -> str:
    """Python that loads the model as planned, for those without Graphwright."""
    lines = ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
    for name, value in PLANNED.items():
        prefix = f"ort.{_ENUMS[name]}." if name in _ENUMS else ""
        lines.append(f"options.{name} = {prefix}{value}")
    return "\n".join([*lines, f"session = ort.InferenceSession({path!r}, options)"])
