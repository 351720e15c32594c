"""The ONNX Runtime settings under which a plan holds, and how a model carries them.

By default the runtime merges each copy with its original, picks an order of its own, and parks
freed memory for a later tensor of the same shape. Each of these undoes the plan.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.operators import RECOMPUTE_MARK
from graphwright.core.remarks import metadata_of, set_metadata
from graphwright.passes.recompute.arena import ALIGNMENT, LARGEST_SETTING, ArenaShape
from graphwright.runtime.host import as_run_error

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

FORMAT = 1

Options = Mapping[str, str | bool]
"""Attributes of `onnxruntime.SessionOptions`. A string names a member of the attribute's enum."""

PLANNED: Options = {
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


@dataclass(frozen=True)
class RuntimeSettings:
    options: Options
    arena: ArenaShape | None = None


def attach_settings(editor: Editor, settings: RuntimeSettings) -> None:
    extras = ModelProto.FromString(editor.contents.header.extras)
    set_metadata(extras, RECOMPUTE_MARK, json.dumps({"format": FORMAT, **asdict(settings)}))
    editor.set_header(extras=extras.SerializeToString())
    editor.commit("attach-settings", "The model carries the runtime settings that its plan needs.")


def carried_settings(model: Model) -> RuntimeSettings:
    """Empty for a model that has no plan. A file may set only what a plan needs."""
    entries = metadata_of(ModelProto.FromString(model.extras))
    if RECOMPUTE_MARK not in entries:
        return RuntimeSettings({})
    try:
        carried = json.loads(entries[RECOMPUTE_MARK])
        arena = carried["arena"] and ArenaShape(**carried["arena"])
        settings = RuntimeSettings(carried["options"], arena)
        is_known = carried["format"] == FORMAT and settings.options.items() <= PLANNED.items()
        sizes = astuple(arena or ArenaShape())
        is_known &= all(
            type(size) is int and ALIGNMENT <= size <= LARGEST_SETTING for size in sizes
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        is_known = False
    if not is_known:
        raise InputError(
            f"the runtime settings in {model.name} are damaged, or come from a later Graphwright"
        )
    return settings


def new_session(
    source: Path | bytes,
    settings: RuntimeSettings,
    options: "SessionOptions",
    providers: Sequence[Any] = ("CPUExecutionProvider",),
) -> "InferenceSession":
    import onnxruntime

    for name, value in settings.options.items():
        enum = getattr(onnxruntime, _ENUMS[name]) if name in _ENUMS else None
        setattr(options, name, getattr(enum, str(value)) if enum else value)
    with as_run_error():
        if not (settings.arena and options.enable_cpu_mem_arena):
            return onnxruntime.InferenceSession(source, options, providers)
        # Only the process's shared arena can be configured. A session holds on to the one that it
        # was made with, so sharing a new one afterwards lets ours be freed with the session.
        _share_arena(_arena_config(settings.arena))
        options.add_session_config_entry("session.use_env_allocators", "1")
        try:
            return onnxruntime.InferenceSession(source, options, providers)
        finally:
            _share_arena({})


def _arena_config(shape: ArenaShape) -> dict[str, int]:
    return {
        "initial_chunk_size_bytes": shape.first_region,
        "max_dead_bytes_per_chunk": shape.most_waste,
    }


def _share_arena(config: dict[str, int]) -> None:
    import onnxruntime as ort

    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg(config))


def loading_snippet(path: str, settings: RuntimeSettings) -> str:
    """Python that loads the model as planned, for those without Graphwright."""
    lines = ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
    for name, value in settings.options.items():
        prefix = f"ort.{_ENUMS[name]}." if name in _ENUMS else ""
        lines.append(f"options.{name} = {prefix}{value}")
    if settings.arena:
        lines += [
            "# The plan's peak counts on an arena of this size.",
            "kind = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR",
            'cpu = ort.OrtMemoryInfo("Cpu", kind, 0, ort.OrtMemType.DEFAULT)',
            f"arena = {json.dumps(_arena_config(settings.arena))}",
            "ort.create_and_register_allocator(cpu, ort.OrtArenaCfg(arena))",
            'options.add_session_config_entry("session.use_env_allocators", "1")',
        ]
    return "\n".join([*lines, "", f"session = ort.InferenceSession({path!r}, options)"])
