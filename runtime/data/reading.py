"""Finds the samples in a file or a folder, and makes each an input set of a model."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from graphwright.analysis.describe import describe_type
from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, Port
from graphwright.runtime.inputs.supplied import Feed, Trial, checked_feed, read_arrays

Arrays = Mapping[str, Array]
Location = str | os.PathLike[str]
Data = Location | Array | Arrays | Sequence[Arrays | Location]
"""A file, a folder, stacked arrays, or else a mapping or a file for each sample."""
Item = TypeVar("Item")

_UNNAMED = "arr_0"
_TEST_SET = re.compile(r"test_data_set_\d+", re.IGNORECASE)
_TEST_INPUT = re.compile(r"input_\d+\.pb", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples of a user's data, as a model is fed them."""

    trials: Mapping[int, Trial]
    """By their place in the data. A label says where its sample came from."""
    available: int
    """How many the data holds, which may be more than were read."""
    notes: tuple[str, ...] = ()
    """What was passed over or assumed."""

    @property
    def feeds(self) -> dict[int, Feed]:
        return {place: trial.feed for place, trial in self.trials.items()}


@dataclass(frozen=True)
class StampedPath:
    """A path to data, which equals another only while the files there are unchanged."""

    path: Path
    stamp: int

    @classmethod
    def of(cls, path: Path) -> "StampedPath":
        states = []
        # Reading the data reports what is wrong with it.
        with suppress(OSError, InputError):
            for entry in _contents(path) if path.is_dir() else [path]:
                is_set = _TEST_SET.fullmatch(entry.name) and entry.is_dir()
                for file in filter(Path.exists, _listing(entry) if is_set else [entry]):
                    status = file.stat()
                    states.append((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return cls(path, hash(tuple(states)))

    def __fspath__(self) -> str:
        return str(self.path)


def read_data(model: Model, data: Data, limit: int) -> Dataset:
    """At most `limit` samples, spread evenly over the data."""
    if isinstance(data, np.ndarray):
        data = {_UNNAMED: data}
    if isinstance(data, Mapping):
        with _explaining(model, "the data"):
            return _from_stack(model, data, limit)
    if not isinstance(data, str | os.PathLike):
        return _one_each(model, {f"sample {n}": item for n, item in enumerate(data)}, _read, limit)
    path = Path(data).expanduser()
    if path.is_dir():
        return _from_folder(model, path, limit)
    if not path.exists():
        raise InputError(f"cannot open the data {path}: there is no such file or folder")
    with _explaining(model, path.name):
        return _from_stack(model, read_arrays(path), limit)


def _read(sample: Arrays | Location) -> Arrays:
    if isinstance(sample, str | os.PathLike):
        return read_arrays(Path(sample))
    return {_UNNAMED: sample} if isinstance(sample, np.ndarray) else sample


@contextmanager
def _explaining(model: Model, source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        ports = model.required_inputs
        wanted = ", ".join(f"{p.name!r} as {describe_type(p.dtype, p.shape)}" for p in ports)
        raise InputError(
            f"cannot use {source}: {error}. The model wants {one_line(wanted, 400)}"
        ) from error


def _spread(available: int, limit: int) -> list[int]:
    if not available:
        raise InputError("the data holds no samples")
    count = min(available, limit)
    return [index * available // count for index in range(count)]


def _contents(folder: Path) -> list[Path]:
    """Looks into a lone subfolder too, which is how an uploaded or unpacked folder arrives."""
    entries = _listing(folder)
    while len(entries) == 1 and entries[0].is_dir():
        entries = _listing(entries[0])
    return entries


def _from_folder(model: Model, folder: Path, limit: int) -> Dataset:
    entries = _contents(folder)
    sets = [entry for entry in entries if _TEST_SET.fullmatch(entry.name) and entry.is_dir()]
    sets = sets or [entry.parent for entry in entries if _TEST_INPUT.fullmatch(entry.name)][:1]
    if sets:
        by_name = {entry.name: entry for entry in sets}
        return _one_each(model, by_name, lambda entry: _read_test_set(model, entry), limit)
    files = [entry for entry in entries if entry.suffix.lower() in (".npz", ".npy")]
    if not files:
        raise InputError(f"{folder.name} holds no .npz or .npy file and no test_data_set_N folder")
    if len(files) == 1:
        return read_data(model, files[0], limit)
    if {file.stem for file in files} == {port.name for port in model.required_inputs}:
        with _explaining(model, folder.name):
            stacks = {file.stem: a for file in files for a in read_arrays(file).values()}
            return _from_stack(model, stacks, limit)
    return _one_each(model, {file.name: file for file in files}, read_arrays, limit)


def _listing(folder: Path) -> list[Path]:
    """Without hidden files, and in natural order: 2 comes before 10."""

    def natural(path: Path) -> list[str]:
        return [part.zfill(20) for part in re.split(r"(\d+)", path.name.casefold())]

    try:
        shown = (p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
        return sorted(shown, key=natural)
    except OSError as error:
        raise InputError(f"cannot open {folder}: {error.strerror}") from error


def _read_test_set(model: Model, folder: Path) -> Arrays:
    files = [file for file in _listing(folder) if _TEST_INPUT.fullmatch(file.name)]
    if len(files) != len(model.required_inputs):
        raise InputError(f"it has {len(files)} input_N.pb files")
    arrays = {}
    for file, port in zip(files, model.required_inputs, strict=True):
        try:
            tensor = TensorProto.FromString(file.read_bytes())
            if tensor.data_location == TensorProto.EXTERNAL:
                raise InputError(f"{file.name} keeps its values in another file")
            is_named = any(tensor.name == other.name for other in model.required_inputs)
            arrays[tensor.name if is_named else port.name] = numpy_helper.to_array(tensor)
        except (OSError, DecodeError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{file.name} is not a readable ONNX tensor") from error
    return arrays


def _one_each(
    model: Model, sources: Mapping[str, Item], read: Callable[[Item], Arrays], limit: int
) -> Dataset:
    labels = list(sources)
    trials = {}
    for place in _spread(len(labels), limit):
        with _explaining(model, labels[place]):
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
        for place in _spread(available, limit)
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
