"""How pictures and sound become numbers: from a preset, or from a `preprocessor_config.json`."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphwright.core.errors import InputError, one_line
from graphwright.core.io.load import decode_text
from graphwright.core.limits import MAX_TEXT_BYTES
from graphwright.runtime.data.files import DataFile

CONFIG_NAME = "preprocessor_config.json"
NEAREST, BILINEAR, BICUBIC, HAMMING = 0, 2, 3, 5
"""Pillow's numbers for its filters, which a config uses too."""
_LARGEST_CROPPED = 383
"""ConvNeXt's processor, which ResNet shares, stretches a larger picture and does not crop it."""


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """A pixel from 0 to 255 becomes `(pixel * scale - mean) / std`."""

    scale: float | None = None
    """None where nobody has said how the model wants its pixels."""
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    is_bgr: bool = False
    size: tuple[int, int] | None = None
    """The height and width, for a model that leaves them open."""
    edges: tuple[int, int] | None = None
    """Or the length of the shorter edge, and the most that the longer may have."""
    crop: float | None = None
    """The share of the picture's centre that is kept. With None, all of it is stretched to fit."""
    keeps_aspect: bool = True
    """Whether the crop is a share of the shorter edge, and not of each edge."""
    resample: int = BILINEAR
    sample_rate: int | None = None
    standardizes: bool = False
    """Whether each waveform gets a mean of 0 and a variance of 1."""


PRESETS = {
    "imagenet": Preprocessing(
        scale=1 / 255,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        size=(224, 224),
        crop=224 / 256,
    ),
    "0-1": Preprocessing(scale=1 / 255),
    "0-255": Preprocessing(scale=1.0),
}


def read_config(file: DataFile) -> Preprocessing:
    """A processor's settings as Hugging Face's `transformers` saves them."""
    try:
        config = json.loads(decode_text(file.read(MAX_TEXT_BYTES)))
        _require_plain_values(config)
        if "sampling_rate" in config:
            return _for_sound(config)
        if not config.keys() & {"size", "crop_size", "image_mean", "do_rescale"}:
            raise InputError(f"it has none of the settings of a {CONFIG_NAME}")
        return _with_geometry(_for_pixels(config), config)
    except InputError as error:
        raise InputError(f"cannot use {file}: {error}") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InputError(f"{file} is not a valid {CONFIG_NAME}: {one_line(error)}") from error


def _require_plain_values(config: Mapping[str, Any]) -> None:
    """Python would take "false" for true, and "32" for a height of 3 and a width of 2."""
    for key, value in config.items():
        is_text = isinstance(value, str) and key.startswith(("do_", "size", "crop_size"))
        if is_text or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"its `{key}` cannot be {one_line(json.dumps(value), 40)}")


def _setting(config: Mapping[str, Any], key: str, default: Any = None) -> Any:
    """A value that a step needs. For null, processors fail, skip the step or use their own."""
    if (value := config.get(key, default)) is None:
        found = "cannot be null" if key in config else "is missing"
        raise InputError(f"its `{key}` {found}; write the value that the model was trained with")
    return value


def _is_on(config: Mapping[str, Any], step: str, setting: str) -> bool:
    """For a step that only some processors have. The others save it and its setting as null."""
    is_unused = step in config and config[step] is None and config.get(setting) is None
    return not is_unused and bool(_setting(config, step, setting in config))


def _for_sound(config: Mapping[str, Any]) -> Preprocessing:
    if _setting(config, "feature_size", 1) != 1:
        raise InputError("it makes spectrograms, and not a waveform; save those as arrays")
    return Preprocessing(
        sample_rate=_positive(_setting(config, "sampling_rate")),
        standardizes=bool(_setting(config, "do_normalize", True)),
    )


def _for_pixels(config: Mapping[str, Any]) -> Preprocessing:
    for key in ("do_pad", "rescale_offset", "keep_aspect_ratio", "do_thumbnail"):
        # A processor that makes a mask pads only to fill a batch.
        if config.get(key) and not (key == "do_pad" and "format" in config):
            raise InputError(f"its step `{key}` is not supported; save the samples as arrays")
    rescales = _setting(config, "do_rescale", True)
    found = Preprocessing(
        scale=float(_setting(config, "rescale_factor", 1 / 255)) if rescales else 1,
        is_bgr=bool(_setting(config, "do_flip_channel_order", False)),
        resample=int(_setting(config, "resample", BILINEAR)),
    )
    if not NEAREST <= found.resample <= HAMMING:
        raise InputError(f"there is no filter {found.resample} for `resample`")
    if not _is_on(config, "do_normalize", "image_mean"):
        return found
    mean, std = (numbers(_setting(config, key)) for key in ("image_mean", "image_std"))
    return replace(found, mean=mean, std=std)


def _with_geometry(found: Preprocessing, config: Mapping[str, Any]) -> Preprocessing:
    is_cropped = _is_on(config, "do_center_crop", "crop_size")
    cropped = _height_and_width(_setting(config, "crop_size")) if is_cropped else None
    if not (_setting(config, "do_resize", True) and "size" in config):
        if cropped:
            raise InputError("a crop without resizing is not supported; save the samples as arrays")
        return found
    size = _setting(config, "size")
    if isinstance(size, Mapping) and size.get("shortest_edge") is not None:
        shortest, longest = _positive(size["shortest_edge"]), size.get("longest_edge")
    elif isinstance(size, int | float) and (cropped or config.keys() & {"crop_pct", "max_size"}):
        shortest, longest = _positive(size), config.get("max_size")
    else:
        stretched = _height_and_width(size)
        crop = min(cropped[0] / stretched[0], 1) if cropped else None
        return replace(found, size=cropped or stretched, crop=crop, keeps_aspect=False)
    if cropped:
        return replace(found, size=cropped, crop=min(min(cropped) / shortest, 1))
    if "crop_pct" in config:
        crop = None
        if shortest <= _LARGEST_CROPPED:
            crop = min(shortest / _positive(shortest / _setting(config, "crop_pct")), 1)
        return replace(found, size=(shortest, shortest), crop=crop)
    return replace(found, edges=(shortest, _positive(longest or sys.maxsize)))


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, Mapping):
        size = _setting(size, "height"), _setting(size, "width")
    height, width = (size, size) if isinstance(size, int | float) else size
    return _positive(height), _positive(width)


def _positive(value: Any) -> int:
    if int(value) < 1:
        raise ValueError(f"{value} is no size")
    return int(value)


def numbers(written: Any) -> tuple[float, ...]:
    """One number for all channels, or one for each, as a list or as "0.5,0.5,0.5"."""
    listed = (
        written.strip("[]() ").replace(",", " ").split() if isinstance(written, str) else written
    )
    try:
        found = tuple(map(float, [listed] if isinstance(listed, int | float) else listed))
    except (ValueError, TypeError):
        found = ()
    if len(found) not in (1, 3) or not all(map(math.isfinite, found)):
        shown = one_line(repr(written), 60)
        raise InputError(f"{shown} should be one number or three, as in 0.485,0.456,0.406")
    return found
