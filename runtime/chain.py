"""Runs the pieces of a split model one after another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from graphwright.core import dtypes
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.io.manifest import Entry, Manifest
from graphwright.core.model import MAIN, Graph, Model
from graphwright.runtime import host
from graphwright.runtime.inputs.seeds import random_nodes
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.child import Child, ChildError
from graphwright.runtime.relay import Stage, run_stages
from graphwright.runtime.session import TIME_LIMIT, RunError

_CONVERTED_TYPES = dtypes.NATIVE | {dtypes.STRING, dtypes.UNKNOWN}


class Chain:
    """A runner of the files that a manifest lists. One piece is in memory at a time."""

    def __init__(self, manifest_path: Path) -> None:
        self._manifest = Manifest.read(manifest_path)
        folder, entries = manifest_path.absolute().parent, self._manifest.pieces
        # Opening a piece also makes sure that its weights lie in its own folder.
        self._pieces = [_open_piece(folder, entry) for entry in entries]
        self._stages = [
            _stage(folder / entry.file, piece, returned=self._manifest.outputs)
            for entry, piece in zip(entries, self._pieces, strict=True)
        ]
        self._child = Child(time_limit=TIME_LIMIT + len(self._pieces))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()

    def interface(self) -> Model:
        """A model with no nodes that takes what the chain takes, to check inputs against."""
        graphs = [piece.graph for piece in self._pieces]
        ports = {port.name: port for graph in graphs for port in graph.inputs}
        inputs = tuple(ports[name] for name in self._manifest.inputs if name in ports)
        graph = Graph(
            MAIN,
            "chain",
            inputs,
            outputs=(),
            nodes=(),
            initializers={n: t for each in graphs for n, t in each.initializers.items()},
            sparse_initializers={n: t for g in graphs for n, t in g.sparse_initializers.items()},
        )
        return self._pieces[0].changed(graphs={MAIN: graph})

    def run(self, feed: Feed) -> dict[str, Any]:
        try:
            return self._child.call(run_stages, self._stages, feed, self._manifest.outputs)
        except ChildError as error:
            raise RunError(str(error)) from error


def _open_piece(folder: Path, entry: Entry) -> Model:
    piece = load(folder / entry.file)
    ports = piece.graph.inputs, piece.graph.outputs
    if [{port.name for port in side} for side in ports] != [set(entry.inputs), set(entry.outputs)]:
        raise InputError(f"{entry.file} has other inputs or outputs than the manifest says")
    return piece


def _stage(path: Path, piece: Model, returned: Sequence[str]) -> Stage:
    foreign = {port.name for port in piece.graph.outputs if port.dtype not in _CONVERTED_TYPES}
    return Stage(
        host.SessionSpec(path.name, str(path), optimized=False, threads=0),
        tuple(port.name for port in piece.graph.inputs),
        stays_loaded=bool(random_nodes(piece)),
        unconverted=frozenset(foreign.difference(returned)),
    )
