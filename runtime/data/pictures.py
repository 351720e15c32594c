"""Pictures as a model's input: turned upright, resized and scaled."""

import warnings
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from onnx import TensorProto
from PIL import Image, ImageOps, UnidentifiedImageError

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, Port
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.data.medium import BrokenFileError, Decoded, Medium, Shape, require_small
from graphwright.runtime.data.preprocessing import Preprocessing
from graphwright.runtime.inputs.sizes import Sizes

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_CHANNELS = (1, 3)
_Box = tuple[float, float, float, float]


def _layout_of(shape: Shape) -> str | None:
    """A letter for each axis: N counts pictures, C channels, H rows and W columns."""

    def is_channels(dim: int | str) -> bool:
        return dim in _CHANNELS or "chan" in str(dim).casefold()

    if len(shape) not in (3, 4):
        return None
    batch = "N" if len(shape) == 4 else ""
    if shape[-1] == 3 and shape[-3] != 3:
        return f"{batch}HWC"
    if is_channels(shape[-3]):
        return f"{batch}CHW"
    if is_channels(shape[-1]):
        return f"{batch}HWC"
    if not batch:
        return "NHW"
    # With every axis open, it is the layout of ONNX's own operators.
    return "NCHW" if all(isinstance(dim, str) for dim in shape[1::2]) else None


class Pictures(Medium[DataFile]):
    noun = "picture"

    def __init__(self, model: Model, given: Sizes, steps: Preprocessing) -> None:
        super().__init__(model, given)
        self._steps, self._layout = steps, _layout_of(self.shape) or ""
        self._axes = dict(zip(self._layout, self.shape, strict=True))
        self._is_grey = self._axes.get("C", 1) == 1
        self._is_scaled = self.port.dtype in dtypes.FLOATS
        if self._is_scaled:
            self._require_scaling()

    def fits(self, port: Port, shape: Shape) -> bool:
        return port.dtype in {*dtypes.FLOATS, TensorProto.UINT8} and _layout_of(shape) is not None

    @property
    def is_batched(self) -> bool:
        return "N" in self._layout

    def decode(self, item: DataFile) -> Decoded:
        picture = _upright(item).convert("L" if self._is_grey else "RGB")
        height, width = self._size_for(picture)
        require_small((3, height, width))
        box = self._kept_part(picture, height, width)
        pixels = np.asarray(picture.resize((width, height), self._steps.resample, box))
        values, steps = np.atleast_3d(pixels), self._steps
        if steps.is_bgr:
            values = values[..., ::-1]
        if self._is_scaled:
            values = (values * (steps.scale or 1) - np.array(steps.mean)) / np.array(steps.std)
        if "C" not in self._layout:
            return Decoded(values[..., 0], pixels)
        return Decoded(values.transpose(2, 0, 1) if "CHW" in self._layout else values, pixels)

    def mask(self, values: Array, batch: Sequence[Decoded]) -> Array:
        sizes = dict(zip(self._layout[::-1], values.shape[::-1], strict=False))
        return np.ones((len(batch), sizes["H"], sizes["W"]), np.int64)

    def notes(self) -> Iterator[str]:
        steps = self._steps
        fitting = "resized" if steps.crop is None else f"cropped to their central {steps.crop:.1%}"
        colours = "grey" if self._is_grey else "BGR" if steps.is_bgr else "RGB"
        scaling = "from 0 to 255"
        if self._is_scaled:
            scaling = f"from 0 to {255 * (steps.scale or 1):.4g}"
            if any(steps.mean) or set(steps.std) != {1}:
                mean, std = (",".join(f"{n:.4g}" for n in ns) for ns in (steps.mean, steps.std))
                scaling += f", less {mean} and over {std}"
        yield f"the pictures are {fitting}, and fed as {colours} in {self._layout}, {scaling}"

    def _require_scaling(self) -> None:
        steps = self._steps
        if steps.scale is None:
            raise InputError(
                "a model does not say how its pixels are scaled; give --preprocess (imagenet, "
                "0-1, 0-255 or a preprocessor_config.json), or --mean and --std"
            )
        if 0 in steps.std:
            raise InputError("a standard deviation cannot be 0")
        if self._is_grey and max(len(steps.mean), len(steps.std)) > 1:
            raise InputError("the pictures are fed in grey, so give one --mean and one --std")
        if max(steps.mean) > 255 * steps.scale:
            raise InputError(
                f"a mean of {max(steps.mean):g} is above every pixel; add --preprocess 0-255"
            )

    def _size_for(self, picture: Image.Image) -> tuple[int, int]:
        """The model's own height and width come first."""
        height, width = self._axes["H"], self._axes["W"]
        if isinstance(height, int) and isinstance(width, int):
            return height, width
        own = picture.height, picture.width
        if isinstance(height, int):  # As for a line of text, whose width follows.
            return height, max(1, round(own[1] * height / own[0]))
        if isinstance(width, int):
            return max(1, round(own[0] * width / own[1])), width
        if self._steps.size:
            return self._steps.size
        if self._steps.edges:
            shortest, longest = self._steps.edges
            factor = min(Fraction(shortest, min(own)), Fraction(longest, max(own)))
            return max(1, int(own[0] * factor)), max(1, int(own[1] * factor))
        raise InputError(
            f"the model leaves the size open; give it, as in --dim '{height}=224' "
            f"--dim '{width}=224'"
        )

    def _kept_part(self, picture: Image.Image, height: int, width: int) -> _Box | None:
        """Resizing this box gives what resizing all of it and then cropping the centre would."""
        if self._steps.crop is None:
            return None
        tall, wide = round(height / self._steps.crop), round(width / self._steps.crop)
        if self._steps.keeps_aspect:
            tall, wide = (
                max(tall, wide * picture.height // picture.width),
                max(wide, tall * picture.width // picture.height),
            )
        top, left = (tall - height) // 2, (wide - width) // 2
        return (
            left * picture.width / wide,
            top * picture.height / tall,
            (left + width) * picture.width / wide,
            (top + height) * picture.height / tall,
        )


def _upright(file: DataFile) -> Image.Image:
    """As a viewer shows it: turned by its EXIF tag, in 8 bits, and on white where it is clear."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # Of odd tags, which many cameras write.
            file.open() as stream,
            Image.open(stream, formats=_FORMATS) as stored,
        ):
            picture = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError as error:
        raise BrokenFileError("it is not a picture") from error
    except (InputError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BrokenFileError(one_line(error, 80)) from error
    if picture.mode in ("I", "F"):
        raise BrokenFileError("its pixels have 32 bits, and no known range")
    if picture.mode.startswith("I;16"):
        return Image.fromarray(np.round(np.asarray(picture) / 257).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA"))
