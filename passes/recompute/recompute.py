"""`graphwright.recompute` and `graphwright.open_session`."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.encode import encode
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData
from graphwright.core.units import parse_bytes
from graphwright.passes.driver import write_verified
from graphwright.passes.recompute.budget import fit_budget
from graphwright.passes.recompute.megengine import SEED, SearchOptions
from graphwright.passes.recompute.planner import DEFAULT_EXTRA_COMPUTE
from graphwright.passes.recompute.result import RecomputeResult, Strategy
from graphwright.passes.recompute.settings import carried_settings, new_session
from graphwright.passes.recompute.study import carry_out, measure_both, study_model
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

MAX_SEARCH_SETTING = 1000
"""For generations, the pool and threshold tries."""
_ERRORS_ONLY = 3


def recompute(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    budget: int | str | None = None,
    tensor_budget: int | str | None = None,
    extra_compute: float | None = None,
    strategy: Strategy = "graphwright",
    keep: Sequence[str] = (),
    anchors: bool = False,
    measure: bool = False,
    threshold_tries: int = 10,
    generations: int = 0,
    pool_size: int = 20,
    endpoints: Sequence[str] = (),
    seed: int = SEED,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> RecomputeResult:
    """Lower a model's peak memory by reordering its nodes and running some of them twice.

    With a `budget`, in bytes or as "300MiB", take the cheapest plan whose measured peak in ONNX
    Runtime fits it; CheckError says if none does. A `tensor_budget` limits only the predicted
    tensors. With neither, find the lowest peak within `extra_compute` (0.3) more FLOPs.
    Tensors in `keep` are never made twice. `anchors` keep part of the saving under ONNX Runtime's
    default settings. `threshold_tries` to `endpoints` steer MegEngine's search.

    The saving depends on the runtime's settings: load the result with `open_session`.
    """
    if budget is not None and tensor_budget is not None:
        raise InputError("give either a budget or a tensor budget")
    asked = tensor_budget if budget is None else budget
    limit = parse_bytes(asked) if isinstance(asked, str) else asked
    _require_one_goal(strategy, limit, extra_compute)
    for name, value, least in (
        ("threshold tries", threshold_tries, 0),
        ("generations", generations, 0),
        ("the pool size", pool_size, 1),
    ):
        if not least <= value <= MAX_SEARCH_SETTING:
            raise InputError(f"{name} must be from {least} to {MAX_SEARCH_SETTING}, not {value}")
    opened = load(model)
    options = SearchOptions(threshold_tries, generations, pool_size, seed)
    sizes: dict[str, Any] = {"dims": dims, "shapes": shapes, "inputs": inputs}
    study = study_model(opened, options, keep=keep, endpoints=endpoints, **sizes)
    allowed = DEFAULT_EXTRA_COMPUTE if extra_compute is None else extra_compute
    if budget is not None and limit is not None:
        result = fit_budget(study, strategy, limit, anchors=anchors, inputs=inputs)
    else:
        result = carry_out(study, strategy, limit, extra_compute=allowed, anchors=anchors)
    # Before writing, which may replace the original's file.
    measured = measure_both(result, inputs=inputs) if measure else None
    verification = write_verified(
        opened,
        result.model,
        output,
        verify=verify,
        require_verified=require_verified,
        external_data=external_data,
        exact=True,
        **sizes,
    )
    return replace(result, verification=verification, measured=measured)


def _require_one_goal(strategy: str, budget: int | None, extra_compute: float | None) -> None:
    if strategy not in get_args(Strategy):
        raise unknown_name("strategy", strategy, get_args(Strategy))
    if budget is not None and budget < 0:
        raise InputError(f"a budget cannot be negative, as {budget} is")
    if extra_compute is None:
        return
    if budget is not None:
        raise InputError("give either a budget or the extra compute; each decides the other")
    if strategy == "megengine":
        raise InputError("MegEngine's search takes no limit on compute; give it a budget instead")
    if not (math.isfinite(extra_compute) and extra_compute >= 0):
        raise InputError(f"the extra compute must be a share from 0, not {extra_compute}")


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
