"""`graphwright.open_session`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphwright.core.io.encode import encode
from graphwright.core.io.load import Source, load
from graphwright.passes.recompute.settings import carried_settings, new_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

_ERRORS_ONLY = 3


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
    import onnxruntime

    opened = load(model)
    opened.require_onnx("run")
    settings = carried_settings(opened)
    if options is None:
        options = onnxruntime.SessionOptions()
        # Otherwise the runtime warns about each trained weight, for being an input too.
        options.log_severity_level = _ERRORS_ONLY
    return new_session(
        opened.files[0].path if opened.is_as_loaded else encode(opened).SerializeToString(),
        settings if sized_arena else replace(settings, arena=None),
        options,
        providers,
    )
