"""Opens a model in any of its forms: a file, ONNX text, a sample or a file on the hub."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import onnx
import webencodings
from google.protobuf.message import DecodeError

from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError, one_line
from graphwright.core.io import wire
from graphwright.core.io.decode import decode
from graphwright.core.io.plain import PLAIN_SUFFIXES, parse_plain
from graphwright.core.io.weights import LFS_POINTER
from graphwright.core.limits import MAX_NESTING, MAX_TEXT_BYTES
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.samples import sample_path
from graphwright.core.storage import SourceFile

Source = Model | onnx.ModelProto | str | os.PathLike[str]

SAMPLE_PREFIX = "sample:"
HUB_PREFIXES = ("hf://", "https://huggingface.co/", "https://hf.co/")
TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")


def load(source: Source) -> Model:
    """Open a model, leaving its weights on disk.

    `source` is the path of an `.onnx` or `.onnxtxt` file, `"sample:NAME"`,
    `"hf://OWNER/REPO/PATH"`, an `onnx.ModelProto`, or a model that is already open.
    A `.dot`, `.json` or `.csv` file gives a plain graph, which can be analysed but not run.
    """
    if isinstance(source, Model):
        return source
    with collection_paused():
        if isinstance(source, onnx.ModelProto):
            copy = onnx.ModelProto()
            copy.CopyFrom(source)
            return decode(copy)
        if isinstance(source, str) and source.startswith(SAMPLE_PREFIX):
            return _load_file(sample_path(source.removeprefix(SAMPLE_PREFIX)))
        if isinstance(source, str) and source.startswith(HUB_PREFIXES):
            from graphwright.core.io.hub import HubFile

            hub_file = HubFile.parse(source)
            return _load_file(hub_file.download(), hub_file.download_sibling)
        return _load_file(Path(source).expanduser().absolute())


def parse_text(text: str, name: str = "model") -> Model:
    """Read a model in ONNX's textual syntax."""
    # Other tools write comments after //, which ONNX's parser knows only after #.
    text = re.sub(r'("(?:[^"\\]|\\.)*"|#.*)|//.*', r"\1", text)
    _refuse_deep_nesting(text)
    try:
        proto = onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        detail = (
            error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        )
        raise InputError(f"it is not valid ONNX text: {one_line(detail)}") from error
    return decode(proto, name)


def _refuse_deep_nesting(text: str) -> None:
    """The parser recurses on braces, so it must not meet an endless run of them."""
    depth = 0
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|#.*|[{}]', text):
        depth += {"{": 1, "}": -1}.get(token, 0)
        if depth > MAX_NESTING + 2:
            raise InputError(f"its bodies are nested more than {MAX_NESTING} levels deep")


def _load_file(path: Path, fetch: Callable[[str], object] | None = None) -> Model:
    report_progress("Reading the model")
    try:
        if path.is_dir():
            raise InputError("it is a folder; name the model file in it")
        file = SourceFile.at(path)
        _refuse_placeholder(file)
        if path.suffix.lower() in TEXT_SUFFIXES:
            return parse_text(read_text(path), path.stem)
        if path.suffix.lower() in PLAIN_SUFFIXES:
            return parse_plain(read_text(path), path.suffix.lower(), path.stem)
        model = decode(_read_binary(file), path.stem, file, fetch)
        file.require_unchanged()  # Or the external data that we found may be its successor's.
        return model
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    except InputError as error:
        error.args = (f"cannot open {path.name}: {error}",)
        raise


def read_text(path: Path, errors: Literal["strict", "replace"] = "strict") -> str:
    """The caller adds the file's name to an error."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"a text file may have at most {MAX_TEXT_BYTES >> 20} MiB")
        return decode_text(path.read_bytes(), errors)
    except OSError as error:
        raise InputError(error.strerror) from error


def decode_text(content: bytes, errors: Literal["strict", "replace"] = "strict") -> str:
    """The bytes as UTF-8, or as the UTF-16 that their byte order mark declares.

    "replace" is for formats in which a byte that is not UTF-8 can spoil only a comment or a label.
    """
    advice = 'it is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)'
    try:
        text, _ = webencodings.decode(content, "utf-8", errors=errors)
    except UnicodeDecodeError as error:
        raise InputError(advice) from error
    if "\0" in text:
        raise InputError(advice)
    return re.sub(r"\r\n?", "\n", text)


def _refuse_placeholder(file: SourceFile) -> None:
    if not file.size:
        raise InputError("the file is empty")
    with file.open() as stream:
        if stream.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError("it is a Git LFS pointer, not the model; run `git lfs pull`")


def _read_binary(file: SourceFile) -> onnx.ModelProto:
    with file.open() as stream:
        starts_like_onnx = stream.read(1) == b"\x08"  # The tag of ir_version.
        stream.seek(0)
        try:
            return onnx.ModelProto.FromString(wire.without_weights(stream, file.size))
        except (EOFError, DecodeError) as error:
            if not starts_like_onnx:
                raise InputError("it is not an ONNX model") from error
            if isinstance(error, EOFError):
                raise InputError("the file is cut short; was its download complete?") from error
            raise InputError(
                f"it is damaged, or its bodies are nested more than {MAX_NESTING} levels deep"
            ) from error
