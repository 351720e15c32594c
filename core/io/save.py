"""Writes a model, streaming its weights from wherever they lie."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import onnx
from onnx import TensorProto

from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io import wire
from graphwright.core.io.encode import encode
from graphwright.core.io.load import TEXT_SUFFIXES
from graphwright.core.io.plain import PLAIN_SUFFIXES
from graphwright.core.io.staging import staged
from graphwright.core.limits import MAX_PROTOBUF_BYTES, MAX_TEXT_BYTES
from graphwright.core.model import Model
from graphwright.core.names import Namer
from graphwright.core.progress import report_progress
from graphwright.core.storage import SourceFile, Span
from graphwright.core.tensor import Tensor

ExternalData = Literal["auto", "never", "always"]
Places = dict[Tensor, Span]
"""Where each large weight lies in a draft."""

DATA_SUFFIXES = (".data", "_data")
_PAGE_BYTES = 4096
_ALIGNED_FROM_BYTES = 1 << 20


def save(
    model: Model, path: str | os.PathLike[str], *, external_data: ExternalData = "auto"
) -> None:
    """Write a model as it is, without running it. A name ending in `.onnxtxt` gives ONNX text.

    With `external_data="auto"` the weights keep the form that they came in, unless they
    no longer fit in one file.
    """
    with drafted(model, path, external_data):
        pass


@contextmanager
def drafted(
    model: Model, destination: str | os.PathLike[str], external_data: ExternalData = "auto"
) -> Iterator[Path]:
    """Write the model under a temporary name, and move it into place if the block succeeds.

    The model stays readable, even if the files that it came from are replaced.
    """
    model.require_onnx("run or write")
    if external_data not in get_args(ExternalData):
        raise unknown_name("external data mode", external_data, get_args(ExternalData))
    target = Path(destination).expanduser()
    require_model_name(target)
    if any(_is_same_file(target, file.path) for file in model.files[1:]):
        raise InputError(f"cannot write {target.name}: it holds the model's external data")
    data_name = _data_file_name(model, target)

    def stand_in(other_name: str) -> bytes:
        return _with_external_data(model, other_name)[0].SerializeToString()

    places: Places = {}
    with staged(destination, stand_in) as draft, collection_paused():
        report_progress("Writing the model")
        if draft.suffix.lower() in TEXT_SUFFIXES:
            _write_text(model, draft)
        else:
            places = _write_binary(model, draft, external_data, data_name)
        yield draft
    _follow_weights(model, places, target.absolute().parent)


def require_model_name(destination: str | os.PathLike[str]) -> None:
    target = Path(destination).expanduser()
    if target.is_dir():
        raise InputError(f"cannot write {destination}: it is a folder")
    if _names_another_format(target.suffix.lower()):
        raise InputError(f"cannot write a model as {target.name}: name it .onnx or .onnxtxt")


def _names_another_format(suffix: str) -> bool:
    """Programs choose their parser by the name: ONNX Runtime for .ort, onnx for .pbtxt and more."""
    parser = onnx.serialization.registry.get_format_from_file_extension(suffix)
    is_for_other_parser = parser not in (None, "protobuf") and suffix not in TEXT_SUFFIXES
    return is_for_other_parser or suffix in (".ort", *PLAIN_SUFFIXES)


def _follow_weights(model: Model, places: Places, folder: Path) -> None:
    """Point weights whose file has been replaced at the same bytes in the new one.

    This changes frozen objects, so that everybody who holds them gains, but none of their values.
    """
    is_unchanged = cache(SourceFile.is_unchanged)
    for tensor, span in places.items():
        if isinstance(tensor.data, Span) and not is_unchanged(tensor.data.file):
            renamed = replace(span.file, path=folder / span.file.path.name)
            object.__setattr__(tensor, "data", replace(span, file=renamed))
    if not all(map(is_unchanged, model.files)):
        object.__setattr__(model, "is_as_loaded", False)


def file_bytes(model: Model) -> int:
    """The size of the model with its weights."""
    if model.is_as_loaded or model.is_plain:
        return sum(file.size for file in model.files)
    return wire.total_bytes(_single_file(model))


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _data_file_name(model: Model, target: Path) -> str:
    """`OUT.data`, or `OUT_data` if the input's is named so, as transformers.js expects.

    It is numbered if the input model keeps its weights there and is not being replaced.
    """
    names = [file.path.name for file in model.files]
    suffix = next((s for s in DATA_SUFFIXES if names and names[0] + s in names), DATA_SUFFIXES[0])
    # Replacing a link to the input leaves the input, so the names count and not the files.
    replaces_input = bool(model.files) and _place(target) == _place(model.files[0].path)
    beside = (
        f.path.name for f in model.files if _is_same_file(target.parent / f.path.name, f.path)
    )
    return Namer(() if replaces_input else beside).fresh(target.name + suffix)


def _is_large(tensor: Tensor) -> bool:
    return tensor.raw and tensor.nbytes > wire.LARGE_BYTES


def _write_text(model: Model, path: Path) -> None:
    if 4 * model.stored_bytes > MAX_TEXT_BYTES:
        raise InputError("the weights are too large for ONNX text; write an .onnx file")
    proto = encode(model)
    text = onnx.printer.to_text(proto)
    # The printer drops what its syntax cannot say, and that must not pass in silence.
    try:
        reread = onnx.parser.parse_model(text)
        complete = len(reread.graph.sparse_initializer) == len(proto.graph.sparse_initializer)
    except onnx.parser.ParseError:
        complete = False
    if not complete or proto.training_info:
        raise InputError("ONNX text cannot express this model; write an .onnx file")
    path.write_text(text, encoding="utf-8")


def _write_binary(model: Model, path: Path, external_data: ExternalData, data_name: str) -> Places:
    if external_data == "never" or (external_data == "auto" and not model.has_external_data):
        pieces = _single_file(model)
        if wire.total_bytes(pieces) <= MAX_PROTOBUF_BYTES:
            return _write_pieces(path, pieces)
        if external_data == "never":
            raise InputError("the model is over 2 GB, too large for one file; allow external data")
    proto, data = _with_external_data(model, data_name)
    path.write_bytes(proto.SerializeToString())
    return _write_pieces(path.with_name(data_name), data) if data else {}


def _single_file(model: Model) -> list[bytes | Tensor]:
    weights: list[Tensor] = []

    def store(tensor: Tensor) -> TensorProto:
        if not _is_large(tensor):
            return tensor.to_proto()
        proto = tensor.header()
        proto.MergeFromString(wire.note(str(len(weights))))
        weights.append(tensor)
        return proto

    skeleton = encode(model, store).SerializeToString()
    return wire.with_weights(skeleton, weights) if weights else [skeleton]


def _with_external_data(model: Model, name: str) -> tuple[onnx.ModelProto, list[bytes | Tensor]]:
    """Small tensors stay in the model, because runtimes read shapes and axes from there."""
    data: list[bytes | Tensor] = []
    end = 0

    def store(tensor: Tensor) -> TensorProto:
        nonlocal end
        if not _is_large(tensor):
            return tensor.to_proto()
        # A runtime can map a weight instead of copying it if it starts on a page.
        padding = -end % (_PAGE_BYTES if tensor.nbytes >= _ALIGNED_FROM_BYTES else 64)
        data.extend([bytes(padding), tensor])
        proto = tensor.header()
        proto.data_location = TensorProto.EXTERNAL
        proto.external_data.add(key="location", value=name)
        proto.external_data.add(key="offset", value=str(end + padding))
        proto.external_data.add(key="length", value=str(tensor.nbytes))
        end += padding + tensor.nbytes
        return proto

    return encode(model, store), data


def _write_pieces(path: Path, pieces: Iterable[bytes | Tensor]) -> Places:
    offsets: dict[Tensor, int] = {}
    with path.open("wb") as stream:
        for piece in pieces:
            if isinstance(piece, bytes):
                stream.write(piece)
            else:
                offsets[piece] = stream.tell()
                stream.writelines(piece.chunks())
    file = SourceFile.at(path)
    return {tensor: Span(file, offset, tensor.nbytes) for tensor, offset in offsets.items()}
