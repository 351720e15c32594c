"""Writes a model as a chain of pieces, with their manifest."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.summary import DeviceSummary
from graphwright.analysis.partition.support import find_support
from graphwright.core.errors import CheckError, InputError, naming_system_failures
from graphwright.core.io.manifest import MANIFEST_NAME, Entry, Manifest
from graphwright.core.io.save import DATA_SUFFIXES, ExternalData, save
from graphwright.core.io.staging import staged
from graphwright.core.model import MAIN, Model
from graphwright.core.progress import report_progress
from graphwright.core.targets import Target
from graphwright.passes.contract import NOT_RUN, FilePath, Pass, Verdict
from graphwright.passes.driver import require_accepted
from graphwright.passes.partition.result import PartitionResult
from graphwright.passes.partition.split import Piece, split_model
from graphwright.runtime.chain import Chain
from graphwright.runtime.compare.models import compare_run
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.seeds import random_nodes, seeded


@contextmanager
def drafted_split(
    step: Pass[Any], found: PartitionResult, folder: FilePath, output: FilePath | None
) -> Iterator[Verification]:
    """Draft and verify the pieces, and move them into `folder` if the block succeeds.

    Pieces of an earlier split in that folder are removed. `output` is a file that is written at
    the same time, which the split must not replace.
    """
    model, layout, device = found.original, found.layouts[MAIN], found.device
    manifest_path = Path(folder).expanduser() / MANIFEST_NAME
    earlier = _earlier_files(manifest_path)
    with staged(manifest_path) as draft:
        pieces = split_model(model, layout, step.inputs, device)
        if device:
            _require_taken_whole(pieces, device.target)
        _write_pieces(model, pieces, layout.noun, draft, step.external_data)
        written = {path.name for path in draft.parent.iterdir()}
        for name in written | earlier:
            _refuse_to_replace(manifest_path.with_name(name), model, output)
        with naming_system_failures():
            chain = _compare(model, layout, device, draft, step.sizes) if step.verify else NOT_RUN
        require_accepted(Verdict.of(chain), step.require_verified, is_writing=True)
        yield chain
    for name in earlier - written:
        with suppress(OSError):  # The manifest no longer lists it, so it is only clutter.
            manifest_path.with_name(name).unlink()


def _require_taken_whole(pieces: Sequence[Piece], target: Target) -> None:
    for piece in pieces:
        rejections = {} if piece.group is None else find_support(piece.model, target).rejections
        for node in piece.model.graph.nodes:
            if node.id in rejections:
                raise CheckError(
                    f"region {piece.group} would be refused as a model of its own: "
                    f"{rejections[node.id].sentence}; nothing was written"
                )


def _earlier_files(manifest_path: Path) -> set[str]:
    if manifest_path.parent.is_file():
        raise InputError(f"cannot split into {manifest_path.parent}: it is a file, not a folder")
    if not manifest_path.exists():
        return set()
    try:
        pieces = Manifest.read(manifest_path).pieces
    except InputError as error:
        raise InputError(
            f"{manifest_path} exists and is not ours to replace; split into another folder"
        ) from error
    return {piece.file + suffix for piece in pieces for suffix in ("", *DATA_SUFFIXES)}


def _refuse_to_replace(path: Path, model: Model, output: str | os.PathLike[str] | None) -> None:
    if output is not None and path.resolve() == Path(output).expanduser().resolve():
        raise InputError(f"{path.name} is a file of the split; give -o another name")
    if path.exists() and any(path.samefile(file.path) for file in model.files):
        raise InputError(f"the split would replace {path.name}, its own source; use another folder")


def _write_pieces(
    model: Model, pieces: Sequence[Piece], noun: str, manifest_path: Path, data: ExternalData
) -> None:
    digits = max(2, len(str(len(pieces) - 1)))
    entries = []
    for index, piece in enumerate(pieces):
        report_progress("Writing the pieces", index, len(pieces))
        role = "cpu" if piece.group is None else f"{noun}{piece.group}"
        file = f"{index:0{digits}}_{role}.onnx"
        save(piece.model, manifest_path.with_name(file), external_data=data)
        entries.append(Entry(file, piece.group, *_interface(piece.model)))
    manifest = Manifest(*_interface(model), tuple(entries))
    manifest_path.write_text(manifest.to_text(), encoding="utf-8")


def _interface(model: Model) -> tuple[tuple[str, ...], tuple[str, ...]]:
    graph = model.graph
    return tuple(port.name for port in graph.inputs), tuple(port.name for port in graph.outputs)


def _compare(
    model: Model,
    layout: Partitioning,
    device: DeviceSummary | None,
    draft: Path,
    sizes: dict[str, Any],
) -> Verification:
    if not random_nodes(model):
        return compare_run(model, lambda _: Chain(draft), **sizes)
    # Noise can be compared only under equal seeds, which the user's files must not be given.
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        twin, manifest_path = seeded(model), Path(folder, MANIFEST_NAME)
        pieces = split_model(twin, layout, sizes["inputs"], device)
        _write_pieces(twin, pieces, layout.noun, manifest_path, "auto")
        return compare_run(twin, lambda _: Chain(manifest_path), **sizes)
