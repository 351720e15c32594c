"""Inputs that a user supplies: read without pickle, and checked against the model."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line, unknown_name
from graphwright.core.limits import MAX_INPUT_BYTES
from graphwright.core.model import Model, Port
from graphwright.core.units import format_bytes

Feed = Mapping[str, Any]
"""Values by name: arrays or, for sequences, maps and absent optionals, lists, dicts and None."""

Edge = Literal["values", "apart", "broadcast", "empty"]
"""Special values; axes of one name at two sizes; the same where one is 1; axes of size 0."""

_UNNAMED = "arr_0"
"""What `numpy.savez` calls an array that was given no name."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of inputs."""

    label: str
    feed: Feed
    edge: Edge | None = None
    """Which edge case it was generated for, if any."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs that are tensors."""
        return {n: value.shape for n, value in self.feed.items() if isinstance(value, np.ndarray)}


InputSet = str | os.PathLike[str] | Feed | Trial
Inputs = InputSet | Sequence[InputSet] | None
"""An `.npz` file or a mapping of arrays or a set that was read before, or several of these."""


def read_inputs(model: Model, inputs: Inputs) -> list[Trial]:
    """Each set, complete and in the model's own types."""
    sets = [inputs] if isinstance(inputs, str | os.PathLike | Mapping | Trial) else inputs
    trials = []
    for number, source in enumerate(() if sets is None else sets, 1):
        if isinstance(source, Trial):
            trials.append(source)
            continue
        if not isinstance(source, str | os.PathLike | Mapping):
            raise InputError("inputs must be .npz files, or mappings from names to arrays")
        label = f"input set {number}" if isinstance(source, Mapping) else Path(source).name
        try:
            arrays = source if isinstance(source, Mapping) else read_arrays(Path(source))
            trials.append(Trial(label, checked_feed(model, arrays)))
        except InputError as error:
            raise InputError(f"cannot use {label}: {error}") from error
    return trials


def read_arrays(source: Path | IO[bytes]) -> dict[str, Array]:
    """The arrays of an `.npz` file, or the one array of an `.npy` file."""
    try:
        with (
            source.expanduser().open("rb")
            if isinstance(source, Path)
            else nullcontext(source) as stream
        ):
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {_UNNAMED: loaded}
            if sum(entry.file_size for entry in loaded.zip.infolist()) > MAX_INPUT_BYTES:
                raise InputError(f"it holds more than {format_bytes(MAX_INPUT_BYTES)}")
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except OSError as error:
        raise InputError(error.strerror or one_line(error)) from error
    except (
        ValueError,
        SyntaxError,
        TokenError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if "Object arrays" in str(error):
            raise InputError("it holds Python objects, which are never loaded") from error
        raise InputError("it is not a complete .npz file, as numpy.savez writes") from error


def npz_bytes(values: Feed) -> bytes:
    """An `.npz` file that needs no pickle. Unlike `numpy.savez`, this takes any name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in values.items():
            if not isinstance(value, np.ndarray):
                raise InputError(f"an .npz file holds only tensors, and {name!r} is not one")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, value.astype(str) if value.dtype == object else value)
    return buffer.getvalue()


def require_shape_fits(port: Port, shape: Sequence[int]) -> None:
    if port.shape is None:
        return
    declared, given = dtypes.describe_shape(port.shape), dtypes.describe_shape(shape)
    if len(shape) != len(port.shape):
        raise InputError(
            f"the input {port.name!r} is {declared}, of rank {len(port.shape)}, "
            f"but {given} has rank {len(shape)}"
        )
    for axis, (dim, size) in enumerate(zip(port.shape, shape, strict=True)):
        if isinstance(dim, int) and dim != size:
            raise InputError(
                f"the input {port.name!r} is {declared}, so axis {axis} of {given} must be {dim}"
            )


def unknown_input(model: Model, name: str) -> InputError:
    names = ", ".join(repr(port.name) for port in model.required_inputs) or "none"
    known = (port.name for port in model.graph.inputs)
    return unknown_name("input", name, known, f"the model takes {one_line(names, 150)}")


def checked_feed(model: Model, arrays: Feed) -> Feed:
    """One set of inputs, complete and in the model's own types."""
    ports = {port.name: port for port in model.graph.inputs}
    required = model.required_inputs
    if list(arrays) == [_UNNAMED] and len(required) == 1:
        arrays = {required[0].name: arrays[_UNNAMED]}
    for name in arrays:
        if name not in ports:
            raise unknown_input(model, name)
    for port in required:
        if port.name not in arrays and not port.to_proto().type.HasField("optional_type"):
            raise InputError(f"it has no value for the input {port.name!r}")
    return {name: checked_value(ports[name], value) for name, value in arrays.items()}


def checked_value(port: Port, value: Any) -> Any:
    """NumPy saves float64 and int64 by default, so any type that keeps the meaning will do."""
    if port.dtype not in dtypes.KNOWN:
        return value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the value of {port.name!r} is not an array") from error
    require_shape_fits(port, array.shape)
    wanted = dtypes.numpy_type(port.dtype)
    if port.dtype == dtypes.STRING:
        if array.dtype.kind in "OSU":
            return array.astype(str).astype(object)
    elif array.dtype == wanted:
        return array
    elif array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(wanted)
        if port.dtype in dtypes.FLOATS or np.array_equal(converted, array):
            return converted
    raise InputError(
        f"the input {port.name!r} is {dtypes.type_name(port.dtype)}, "
        f"which cannot hold these {array.dtype.name} values"
    )
