"""ONNX Runtime's session options as plain data, and sessions made with them in this process."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.runtime.errors import as_run_error

if TYPE_CHECKING:
    from onnxruntime import InferenceSession as InferenceSession
    from onnxruntime import SessionOptions as SessionOptions

_ERRORS_ONLY = 3

Options = Mapping[str, str | bool]
"""Attributes of `onnxruntime.SessionOptions`. A string names a member of the attribute's enum."""

_ENUMS = {
    "execution_order": "ExecutionOrder",
    "execution_mode": "ExecutionMode",
    "graph_optimization_level": "GraphOptimizationLevel",
}


@dataclass(frozen=True)
class ArenaShape:
    """How the CPU's memory arena grows. The defaults are the runtime's."""

    first_region: int = 1 << 20
    most_waste: int = 128 << 20
    """A chunk is handed out whole unless half of it, or this much, would be wasted."""


@dataclass(frozen=True)
class RuntimeSettings:
    options: Options
    arena: ArenaShape | None = None


NO_SETTINGS = RuntimeSettings({})


def new_session(
    source: Path | str | bytes,
    settings: RuntimeSettings,
    options: "SessionOptions | None",
    providers: Sequence[Any] | None,
    **keywords: Any,
) -> "InferenceSession":
    """`settings` are written into `options`. `keywords` are those of `InferenceSession`."""
    import onnxruntime

    if options is None:
        options = onnxruntime.SessionOptions()
        # Otherwise the runtime warns about each trained weight, for being an input too.
        options.log_severity_level = _ERRORS_ONLY
    for name, value in settings.options.items():
        enum = getattr(onnxruntime, _ENUMS[name]) if name in _ENUMS else None
        setattr(options, name, getattr(enum, str(value)) if enum else value)
    with as_run_error():
        if not (settings.arena and options.enable_cpu_mem_arena):
            return onnxruntime.InferenceSession(source, options, providers, **keywords)
        # Only the process's shared arena can be configured. A session holds on to the one that it
        # was made with, so sharing a new one afterwards lets ours be freed with the session.
        _share_arena(_arena_config(settings.arena))
        options.add_session_config_entry("session.use_env_allocators", "1")
        try:
            return onnxruntime.InferenceSession(source, options, providers, **keywords)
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
