"""ONNX Runtime's stream partition file, read back so that memory can be planned for its streams."""

import json
import os
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from graphwright.analysis.streams.assign import constant_nodes
from graphwright.analysis.streams.check import Streams, check_streams, stream_edges
from graphwright.analysis.streams.schedule import Schedule, build_schedule
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, NodeId
from graphwright.core.names import Namer
from graphwright.runtime.compare.verification import Verification

ScheduleSource = Schedule | str | os.PathLike[str]
SUFFIX = ".streams.json"
OUR_KEY = "graphwright"
"""Under it lie the streams of the model's own nodes. ONNX Runtime passes over it."""
FORMAT = 1


@dataclass(frozen=True)
class StreamFile:
    """A partition file, with the model that it is for."""

    model: Model
    """The same model, in which every node of the main graph has a name of its own."""
    text: str
    verification: Verification
    """Of that model, run on those streams."""
    path: Path | None = None

    def to_json(self) -> dict[str, object]:
        return {
            "partition_file": str(self.path),
            "verified": self.verification.equal,
            "verification": self.verification.to_json(),
        }


def node_names(model: Model) -> dict[NodeId, str]:
    """A name of its own for each node of the main graph. The first node of each name keeps it."""
    namer, seen, names = Namer(node.name for node in model.nodes.values()), {""}, {}
    for index, node in enumerate(model.graph.nodes):
        names[node.id] = namer.fresh(f"{node.op_type}_{index}") if node.name in seen else node.name
        seen.add(node.name)
    return names


def read_schedule(model: Model, dag: Dag, source: ScheduleSource) -> Schedule:
    """The streams of a partition file, or of the JSON of `streams` or `memory`, if they fit."""
    if isinstance(source, Schedule):
        _require_fit(model, dag, source.streams)
        return source
    streams = _streams_in(model, Path(source).expanduser())
    # ONNX Runtime's own lists leave out Constant nodes.
    stream_of = {node: index for index, stream in enumerate(streams) for node in stream}
    for node in sorted(constant_nodes(model) & (set(dag.order) - stream_of.keys())):
        stream_of[node] = next((stream_of.get(reader, 0) for reader in dag.successors[node]), 0)
        streams[stream_of[node]].insert(0, node)
    _require_fit(model, dag, streams)
    sorter: TopologicalSorter[NodeId] = TopologicalSorter(dag.predecessors)
    for earlier, later in stream_edges(streams):
        sorter.add(later, earlier)
    return build_schedule(dag, list(sorter.static_order()), stream_of)


def _streams_in(model: Model, path: Path) -> list[list[NodeId]]:
    nodes: dict[Any, NodeId] = {model.address(node.id): node.id for node in model.graph.nodes}
    if not model.is_plain:
        nodes |= {name: node for node, name in node_names(model).items()}
    try:
        document = json.loads(path.read_bytes())
        document = document.get(OUR_KEY, document)
        if document.get("format", FORMAT) != FORMAT:
            raise InputError(f"cannot open {path}: it comes from a later Graphwright")
        listed = document["streams"]
        if strangers := [name for stream in listed for name in stream if name not in nodes]:
            raise InputError(f"{path} is for another model: this one has no node {strangers[0]!r}")
        return [[nodes[name] for name in stream] for stream in listed] or [[]]
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot open {path}: it lists no streams ({one_line(error)})") from error


def _require_fit(model: Model, dag: Dag, streams: Streams) -> None:
    for violation in check_streams(dag, streams):
        node = model.nodes.get(violation.subject) if isinstance(violation.subject, int) else None
        name = repr(node.label) if node else violation.subject
        raise InputError(
            f"the streams do not fit {model.name}: the node {name} {violation.problem}"
        )
