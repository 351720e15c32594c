"""Samples that are arrays already: stacked, or one in each file, or ONNX's test data."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, blaming, one_line
from graphwright.core.model import Model, Port
from graphwright.runtime.data.dataset import Dataset, spread
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.inputs.supplied import Feed, Trial, checked_feed, read_arrays

Arrays = Mapping[str, Array]
Location = str | os.PathLike[str]
Item = TypeVar("Item")

_UNNAMED = "arr_0"
_TEST_SET = re.compile(r"test_data_set_\d+", re.IGNORECASE)
_TEST_INPUT = re.compile(r"input_\d+\.pb", re.IGNORECASE)


def from_memory(
    model: Model, data: Array | Arrays | Sequence[Arrays | Location], limit: int
) -> Dataset:
    if isinstance(data, np.ndarray | Mapping):
        return _from_stack(model, _read(data), limit)
    return _one_each(model, {f"sample {n}": item for n, item in enumerate(data)}, _read, limit)


def array_files(files: Sequence[DataFile]) -> list[DataFile]:
    """Those of a folder that hold samples: ONNX's test inputs, or else the arrays at its top."""
    tensors = [file for file in files if _TEST_INPUT.fullmatch(file.name.name)]
    in_sets = [file for file in tensors if _TEST_SET.fullmatch(str(file.name.parent))]
    at_top = [file for file in files if len(file.name.parts) == 1]
    arrays = [file for file in at_top if file.suffix in (".npz", ".npy")]
    return in_sets or [file for file in tensors if len(file.name.parts) == 1] or arrays


def from_files(model: Model, files: Sequence[DataFile], limit: int) -> Dataset:
    if _TEST_INPUT.fullmatch(files[0].name.name):
        sets = defaultdict(list)
        for file in files:
            sets[file.name.parent.name or "the test data"].append(file)
        return _one_each(model, sets, lambda each: _read_test_set(model, each), limit)
    if len(files) == 1:
        return _from_stack(model, _read(files[0]), limit)
    if {file.name.stem for file in files} == {port.name for port in model.required_inputs}:
        stacks = {file.name.stem: array for file in files for array in _read(file).values()}
        return _from_stack(model, stacks, limit)
    return _one_each(model, {str(file): file for file in files}, _read, limit)


def _read(sample: Array | Arrays | Location | DataFile) -> Arrays:
    if isinstance(sample, DataFile):
        if isinstance(sample.location, Path):
            return read_arrays(sample.location)
        with sample.open() as stream:
            return read_arrays(stream)
    if isinstance(sample, str | os.PathLike):
        return read_arrays(Path(sample))
    return {_UNNAMED: sample} if isinstance(sample, np.ndarray) else sample


def _read_test_set(model: Model, files: Sequence[DataFile]) -> Arrays:
    if len(files) != len(model.required_inputs):
        raise InputError(f"it has {len(files)} input_N.pb files")
    arrays = {}
    for file, port in zip(files, model.required_inputs, strict=True):
        try:
            tensor = TensorProto.FromString(file.read())
            if tensor.data_location == TensorProto.EXTERNAL:
                raise InputError(f"{file.name.name} keeps its values in another file")
            is_named = any(tensor.name == other.name for other in model.required_inputs)
            arrays[tensor.name if is_named else port.name] = numpy_helper.to_array(tensor)
        except (OSError, DecodeError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{file.name.name} is not a readable ONNX tensor") from error
    return arrays


def _one_each(
    model: Model, sources: Mapping[str, Item], read: Callable[[Item], Arrays], limit: int
) -> Dataset:
    labels = list(sources)
    trials = {}
    for place in spread(len(labels), limit):
        with blaming(labels[place]):
            arrays = _by_port(model, read(sources[labels[place]]))
            feed = _checked(model, {p.name: _batched(p, a) for p, a in arrays.items()})
        trials[place] = Trial(labels[place], feed)
    return Dataset(trials, len(labels))


def _from_stack(model: Model, arrays: Arrays, limit: int) -> Dataset:
    """An input that has one sample where others have more is the same for all of them."""
    stacks = {port.name: _stacked(port, a) for port, a in _by_port(model, arrays).items()}
    counts = {len(stack) for stack in stacks.values()}
    if len(counts - {1}) > 1:
        listed = ", ".join(f"{name!r} {len(stack):,}" for name, stack in stacks.items())
        raise InputError(f"its arrays hold different numbers of samples ({listed})")
    available = max(counts) if min(counts) else 0
    feeds = {
        place: _checked(model, {n: np.array(s[place % len(s)]) for n, s in stacks.items()})
        for place in spread(available, limit)
    }
    return Dataset({n: Trial(f"sample {n}", feed) for n, feed in feeds.items()}, available)


def _by_port(model: Model, arrays: Arrays) -> dict[Port, Array]:
    """Other arrays, such as labels, may lie beside the inputs."""
    required = model.required_inputs
    if list(arrays) == [_UNNAMED]:
        if len(required) > 1:
            raise InputError("it holds one array without a name; save an .npz with one for each")
        arrays = {required[0].name: arrays[_UNNAMED]}
    for port in required:
        if port.name not in arrays:
            held = one_line(", ".join(map(repr, arrays)) or "nothing", 150)
            raise InputError(f"it has no array named {port.name!r}, only {held}")
    return {p: np.asarray(arrays[p.name]) for p in model.graph.inputs if p.name in arrays}


def _stacked(port: Port, array: Array) -> Array:
    """With one more axis than the input has, which counts the samples."""
    if port.shape is not None and array.ndim == len(port.shape) + 1:
        return array
    if not array.ndim or (port.shape and array.ndim != len(port.shape)):
        return _batched(port, array)[np.newaxis]
    batch = port.shape[0] if port.shape and isinstance(port.shape[0], int) else 1
    if not batch or len(array) < batch:
        return array[np.newaxis]
    count = len(array) // batch
    return array[: count * batch].reshape(count, batch, *array.shape[1:])


def _batched(port: Port, array: Array) -> Array:
    """One sample is often saved without its batch axis."""
    lacks_batch = port.shape is not None and array.ndim == len(port.shape) - 1
    return array[np.newaxis] if lacks_batch else array


def _checked(model: Model, arrays: Arrays) -> Feed:
    """Stricter than elsewhere: raw pixels in place of floats would spoil every range."""
    feed = checked_feed(model, arrays)
    for name, array in arrays.items():
        wanted = np.asarray(feed[name]).dtype
        if (array.dtype.kind == "f") != (wanted.kind == "f"):
            kind = dtypes.type_name(dtypes.onnx_type(wanted))
            raise InputError(f"the values of {name!r} are {array.dtype.name}, not {kind}")
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(f"the values of {name!r} include NaN")
    return feed
