"""Reads back streams that were written out, so that a memory plan can be made for just those."""

import json
import os
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from graphwright.analysis.streams.assign import stored_weights
from graphwright.analysis.streams.check import Streams, check_streams, stream_edges
from graphwright.analysis.streams.schedule import Schedule, build_schedule
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, NodeId
from graphwright.passes.stream_file import FORMAT, OUR_KEY, with_node_names

ScheduleSource = Schedule | str | os.PathLike[str]


def read_schedule(model: Model, dag: Dag, source: ScheduleSource) -> Schedule:
    """A file is a partition file, or the JSON of `streams` or `memory`."""
    if isinstance(source, Schedule):
        _require_fit(model, dag, source.streams)
        return source
    streams = _streams_in(model, Path(source).expanduser())
    # ONNX Runtime's own lists leave out Constant nodes.
    stream_of = {node: index for index, stream in enumerate(streams) for node in stream}
    for node in sorted(stored_weights(model) & (set(dag.order) - stream_of.keys())):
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
        nodes |= {node.name: node.id for node in with_node_names(model).model.graph.nodes}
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
