"""`graphwright.open_session`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphwright.core.io.encode import encode
from graphwright.core.io.load import Source, load
from graphwright.passes.recompute.settings import carried_settings
from graphwright.runtime.settings import new_session

if TYPE_CHECKING:
    from graphwright.runtime.settings import InferenceSession, SessionOptions


def open_session(
    model: Source,
    *,
    options: "SessionOptions | None" = None,
    providers: Sequence[Any] = ("CPUExecutionProvider",),
    sized_arena: bool = True,
) -> "InferenceSession":
    """An ONNX Runtime session in this process, with the settings that the model's plan needs.

    The settings are written into `options`, if given; its other attributes stay as they are.
    Sizing the arena replaces the process's shared CPU allocator: pass `sized_arena=False` if you
    have registered one of your own. A budget was measured with the sized arena, not with yours.
    """
    opened = load(model)
    opened.require_onnx("run")
    settings = carried_settings(opened)
    return new_session(
        opened.files[0].path if opened.is_as_loaded else encode(opened).SerializeToString(),
        settings if sized_arena else replace(settings, arena=None),
        options,
        providers,
    )
