"""The ONNX Runtime settings under which a plan holds, and how a model carries them.

By default the runtime merges each copy with its original, picks an order of its own, and parks
freed memory for a later tensor of the same shape. Each of these undoes the plan.
"""

import json
from dataclasses import asdict, astuple

from onnx import ModelProto

from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.operators import RECOMPUTE_MARK
from graphwright.core.remarks import metadata_of, set_metadata
from graphwright.passes.recompute.arena import ALIGNMENT, LARGEST_SETTING
from graphwright.runtime.settings import ArenaShape, Options, RuntimeSettings

FORMAT = 1

PLANNED: Options = {
    "execution_order": "PRIORITY_BASED",
    "execution_mode": "ORT_SEQUENTIAL",
    "graph_optimization_level": "ORT_DISABLE_ALL",
    "enable_mem_pattern": False,
    "enable_mem_reuse": False,
}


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
        is_known = is_known and all(
            type(size) is int and ALIGNMENT <= size <= LARGEST_SETTING for size in sizes
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        is_known = False
    if not is_known:
        raise InputError(
            f"the runtime settings in {model.name} are damaged, or come from a later Graphwright"
        )
    return settings
