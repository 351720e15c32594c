"""Chooses a recipe for a goal: a smaller model, a faster one, or one that fits a device."""

from dataclasses import replace
from typing import Any, Literal

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.targets import TargetSource
from graphwright.passes.contract import Pass
from graphwright.passes.data_options import DataOptions
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.scope import require_quantizable
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.runtime.decoding.decoder import Decoder

Aim = Literal["smaller", "faster", "device"]

_SLIGHT_GROWTH = "16KiB"
"""Room for the small constants that folding makes, but for no second copy of a weight."""


def recipe_for(
    model: Model,
    aim: Aim,
    *,
    max_error: float | None = None,
    target: TargetSource | None = None,
    is_decoder: bool = False,
    **samples: Any,
) -> list[Pass[Any]]:
    """The exact rewrites and then, given an error budget, a search for lower precision.

    `samples` are the keywords of `DataOptions`. For a device, the axes in `dims` become fixed.
    `is_decoder` is from `is_a_decoder`, which may have to run the model.
    """
    model.require_onnx("optimize")
    if aim == "device" and target is None:
        raise InputError("name the device with --target")
    given = DataOptions(**samples)
    exact = Optimize(
        target=target,
        dims=given.dims if aim == "device" else None,
        inputs=given.inputs,
        max_growth=_SLIGHT_GROWTH if aim == "smaller" else None,
    )
    if not max_error or why_exact_only(model, aim, is_decoder=is_decoder, **samples):
        return [exact]
    lossy = Quantize(
        **given.keywords(),
        **_lowering(aim, _has_samples(given), is_decoder),
        max_error=max_error,
        target=target,
    )
    is_fed_inputs = given.data is None and _has_samples(given)
    return [
        exact,
        replace(
            lossy,
            dims=None if exact.dims else given.dims,
            inputs=given.inputs if is_fed_inputs else (),
        ),
    ]


def is_a_decoder(model: Model) -> bool:
    return Decoder.of(model) is not None


def why_exact_only(model: Model, aim: Aim, *, is_decoder: bool = False, **samples: Any) -> str:
    """Why an error budget cannot be spent on this model, if it cannot."""
    try:
        require_quantizable(model)
    except InputError as error:
        return str(error)
    if aim == "faster" and not (is_decoder or _has_samples(DataOptions(**samples))):
        return "the faster 8-bit layers must be calibrated on real samples"
    return ""


def _has_samples(given: DataOptions) -> bool:
    """A lone set of inputs leaves none to hold out."""
    return given.data is not None or (isinstance(given.inputs, tuple) and len(given.inputs) > 1)


def _lowering(aim: Aim, has_samples: bool, is_decoder: bool) -> dict[str, Any]:
    """A decoder's size and speed both follow its weights, and it writes its own samples."""
    if is_decoder and aim != "device":
        return {"low": "int4"}
    if not (has_samples or is_decoder):
        # Ranges calibrated on made-up inputs would clip real ones, and float16 needs no ranges.
        return {"low": "float16"}
    return {} if aim == "faster" else {"objective": "size"}


def has_only_generated_inputs(step: Pass[Any] | None) -> bool:
    """Whether the step gives up accuracy, and its error says little about real data."""
    return isinstance(step, Quantize) and step.data is None and not step.inputs
