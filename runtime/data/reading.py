"""Finds out which kind of data a file or a folder holds, and reads samples from it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model
from graphwright.core.units import counted
from graphwright.runtime.data.arrays import Arrays, Location, array_files, from_files, from_memory
from graphwright.runtime.data.dataset import Dataset
from graphwright.runtime.data.files import DataFile, files_at, is_collection
from graphwright.runtime.data.medium import some_of
from graphwright.runtime.data.preprocessing import CONFIG_NAME, PRESETS, Preprocessing, read_config
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.inputs.sizes import Sizes

Data = Location | Array | Arrays | Sequence[Arrays | Location]
"""A file, a folder, a zip, stacked arrays, or else a mapping or a file for each sample."""

TOKENIZER_NAME = "tokenizer.json"
_SUFFIXES = {
    "pictures": (
        ".jpg",
        ".jpeg",
        ".jfif",
        ".png",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".ppm",
        ".pgm",
    ),
    "sound": (".wav", ".flac"),
    "text": (".txt",),
}
_NOT_SAMPLES = ("readme", "license", "vocab", "merges")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


@dataclass(frozen=True)
class Preparation:
    """What a user has said of how pictures, text or sound become a model's inputs."""

    given: Sizes = field(default_factory=lambda: Sizes({}, {}))
    preprocess: Location | None = None
    """A preset's name, or a config."""
    tokenizer: Location | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Preprocessing` that were given one by one."""

    def preprocessing(self, found: DataFile | None) -> Preprocessing:
        """`found` is a config that lies among the samples."""
        if isinstance(self.preprocess, str) and self.preprocess.casefold() in PRESETS:
            steps = PRESETS[self.preprocess.casefold()]
        elif config := DataFile.at(self.preprocess) if self.preprocess else found:
            steps = read_config(config)
        else:
            steps = PRESETS["0-1"] if self.changes.keys() & {"mean", "std"} else Preprocessing()
        return replace(steps, **self.changes)


def read_data(model: Model, data: Data, limit: int, how: Preparation | None = None) -> Dataset:
    """At most `limit` samples, spread evenly over the data."""
    how = how or Preparation()
    if not isinstance(data, str | os.PathLike):
        with _explaining(model, "the data"):
            return _as_they_are(from_memory(model, data, limit), how)
    path = Path(data).expanduser()
    with files_at(path) as files, _explaining(model, path.name):
        kind, chosen = _samples_in(files, how) if is_collection(path) else _lone(files[0], how)
        if kind == "arrays":
            dataset = _as_they_are(from_files(model, chosen, limit), how)
        else:
            dataset = _decoded(model, kind, chosen, {str(f): f for f in files}, limit, how)
    used = {*map(str, chosen), CONFIG_NAME, TOKENIZER_NAME}
    # ONNX's test data has the expected outputs beside the inputs.
    stray = [f for f in files if str(f) not in used and not f.name.match("output_*.pb")]
    if not stray:
        return dataset
    note = f"left out {counted(len(stray), 'stray file')} among the {kind}: {some_of(stray)}"
    return replace(dataset, notes=(*dataset.notes, note))


def kind_to_prepare(data: Location) -> str | None:
    """Whether there are "pictures", "sound" or "text", of which a user has more to tell."""
    with suppress(InputError), files_at(Path(data)) as files:
        return next((kind for kind, found in _by_kind(files).items() if found), None)
    return None  # Reading the data reports what is wrong with it.


def _by_kind(files: Sequence[DataFile]) -> dict[str, list[DataFile]]:
    """The likeliest kind first. Text often lies beside pictures, as their labels."""
    candidates = [file for file in files if file.name.stem.casefold() not in _NOT_SAMPLES]
    found = {kind: [f for f in candidates if f.suffix in ends] for kind, ends in _SUFFIXES.items()}
    media = sorted(["pictures", "sound"], key=lambda kind: -len(found[kind]))
    return {kind: found[kind] for kind in (*media, "text")}


def _samples_in(files: Sequence[DataFile], how: Preparation) -> tuple[str, list[DataFile]]:
    """The kind of data, and its files. Arrays come first, unless an option asks for others."""
    found = _by_kind(files)
    likely = [*found, "arrays"] if how.preprocess or how.changes else ["arrays", *found]
    if how.tokenizer:
        likely.insert(0, "text")
    found["arrays"] = array_files(files)
    for kind in likely:
        if found[kind]:
            return kind, found[kind]
    raise InputError(
        "it holds no .npz or .npy file, no test_data_set_N folder, and no picture, .txt, .wav or "
        ".flac file" + (f"; it has {some_of(files)}" if files else "")
    )


def _lone(file: DataFile, how: Preparation) -> tuple[str, list[DataFile]]:
    if file.suffix in _TABLES:
        raise InputError("a table is not read; save text as a .txt file with a sample on each line")
    is_text = how.tokenizer and file.suffix not in (".npz", ".npy")
    kinds = (kind for kind, ends in _SUFFIXES.items() if file.suffix in ends)
    return next(kinds, "text" if is_text else "arrays"), [file]


def _decoded(
    model: Model,
    kind: str,
    chosen: Sequence[DataFile],
    files: Mapping[str, DataFile],
    limit: int,
    how: Preparation,
) -> Dataset:
    """Each kind's library is imported only when it is needed."""
    if kind == "text":
        from graphwright.runtime.data.running_text import read_running_text
        from graphwright.runtime.data.text import Texts, lines_of

        tokenizer = DataFile.at(how.tokenizer) if how.tokenizer else files.get(TOKENIZER_NAME)
        if tokenizer is None:
            raise InputError(f"text needs the model's {TOKENIZER_NAME}; give it with --tokenizer")
        lines = lines_of(chosen)
        if decoder := Decoder.of(model):
            return read_running_text(model, decoder, lines, tokenizer, how.given, limit)
        return Texts(model, how.given, tokenizer).read(lines, limit)
    steps = how.preprocessing(files.get(CONFIG_NAME))
    if kind == "pictures":
        from graphwright.runtime.data.pictures import Pictures

        return Pictures(model, how.given, steps).read(chosen, limit)
    from graphwright.runtime.data.sound import Recordings

    return Recordings(model, how.given, steps).read(chosen, limit)


def _as_they_are(dataset: Dataset, how: Preparation) -> Dataset:
    if not (how.preprocess or how.tokenizer or how.changes or how.given.symbols):
        return dataset
    return replace(dataset, notes=("arrays are fed as they are, with their own sizes and values",))


@contextmanager
def _explaining(model: Model, source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        ports = model.required_inputs
        wanted = ", ".join(f"{p.name!r} as {dtypes.describe_type(p.dtype, p.shape)}" for p in ports)
        raise InputError(
            f"cannot use {source}: {error}. The model wants {one_line(wanted, 400)}"
        ) from error
