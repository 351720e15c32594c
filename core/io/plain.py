"""Reads a plain graph (DOT, networkx's node-link JSON, a CSV edge list) as an ordinary Model.

Each node writes one tensor, named after the node, of `bytes` bytes. Nodes with no predecessor
read one empty graph input, so that nothing takes them for constants, and those with no successor
are the outputs. A node without an `op` goes by its `label`.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx import TensorProto

from graphwright.core.errors import InputError, one_line
from graphwright.core.io.dot import parse_dot
from graphwright.core.io.edge_list import read_edge_list
from graphwright.core.limits import MAX_NODES
from graphwright.core.model import MAIN, Graph, Model, Node, Port
from graphwright.core.names import Namer
from graphwright.core.order import running_order

DEFAULT_OP = "Node"
_MAX_AMOUNT = 1 << 53
_UNDIRECTED = "the graph is undirected, and a dataflow graph needs arrows"
_PROPERTIES = ("op", "label", "cost", "bytes")


@dataclass
class _Sketch:
    """What a file says, in the order in which it says it."""

    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    predecessors: dict[str, dict[str, None]] = field(default_factory=dict)

    def node(self, name: str, properties: Mapping[str, Any] | None = None) -> None:
        if not name:
            raise InputError("a node has an empty name")
        known = self.properties.setdefault(name, {})
        self.predecessors.setdefault(name, {})
        for spelling, value in (properties or {}).items():
            key = spelling.casefold()
            is_given = key in _PROPERTIES and value not in ("", None)
            if is_given and key in known and known[key] != value:
                raise InputError(f"the node {name!r} has both {key} {known[key]} and {value}")
            if is_given:
                known[key] = value

    def edge(self, source: str, target: str) -> None:
        self.node(source)
        self.node(target)
        self.predecessors[target][source] = None


def _read_dot(text: str) -> _Sketch:
    graph = parse_dot(text)
    if not graph.is_directed:
        raise InputError(f"{_UNDIRECTED}; write `digraph` and `->`")
    sketch = _Sketch()
    for name, properties in graph.nodes.items():
        # In a label, \N stands for the node's name, and \n, \l and \r each end a line.
        label = re.sub(r"\\[Nnlr]", " ", properties.get("label", "")).strip()
        sketch.node(name, {**properties, "label": label})
    for source, target in graph.edges:
        sketch.edge(source, target)
    return sketch


def _read_json(text: str) -> _Sketch:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {one_line(error)}") from error
    sketch = _Sketch()
    try:
        if document.get("directed") is False:
            raise InputError(f"{_UNDIRECTED}; save a DiGraph")
        for node in document["nodes"]:
            sketch.node(_as_text(node["id"]), node)
        # networkx called them links until version 3.6.
        for edge in document["edges"] if "edges" in document else document["links"]:
            ends = _as_text(edge["source"]), _as_text(edge["target"])
            if missing := [name for name in ends if name not in sketch.properties]:
                raise InputError(f"an edge names {missing[0]!r}, which is not among the nodes")
            sketch.edge(*ends)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            'it is not a node-link graph, which has "nodes", each with an "id", '
            'and "edges", each with a "source" and a "target"'
        ) from error
    return sketch


def _as_text(value: object) -> str:
    """JSON can spell half of a surrogate pair, which no file or terminal can hold."""
    return str(value).encode(errors="backslashreplace").decode()


def _read_csv(text: str) -> _Sketch:
    """A row is an edge. Its op, cost and bytes describe the source, whose target may be empty."""
    sketch = _Sketch()
    for row in read_edge_list(text):
        numbers = {key: row.number(key) for key in ("cost", "bytes") if row.cells.get(key)}
        try:
            sketch.node(row["source"], {"op": row.cells.get("op"), **numbers})
        except InputError as error:
            raise row.error(str(error)) from error
        if row["target"]:
            sketch.edge(row["source"], row["target"])
    return sketch


_READERS: dict[str, Callable[[str], _Sketch]] = {
    ".dot": _read_dot,
    ".gv": _read_dot,
    ".json": _read_json,
    ".csv": _read_csv,
    ".tsv": _read_csv,
}
PLAIN_SUFFIXES = tuple(_READERS)


def parse_plain(text: str, suffix: str, name: str = "graph") -> Model:
    """`suffix`, one of PLAIN_SUFFIXES, names the format."""
    sketch = _READERS[suffix](text)
    if not sketch.properties:
        raise InputError("the graph has no nodes")
    if len(sketch.properties) > MAX_NODES:
        raise InputError(f"it has more than {MAX_NODES:,} nodes")
    start = Namer(sketch.properties).fresh("start")
    nodes = [
        Node(
            id=index,
            op=_as_text(properties.get("op", properties.get("label", DEFAULT_OP))),
            inputs=tuple(sketch.predecessors[node]) or (start,),
            outputs=(node,),
            attributes={
                "cost": _amount(node, "cost", properties),
                "bytes": math.ceil(_amount(node, "bytes", properties)),
            },
            name=node,
        )
        for index, (node, properties) in enumerate(sketch.properties.items())
    ]
    ports = {n.name: Port.of(n.name, TensorProto.UINT8, (n.attributes["bytes"],)) for n in nodes}
    read = {source for node in nodes for source in node.inputs}
    graph = Graph(
        id=MAIN,
        name=name,
        inputs=(Port.of(start, TensorProto.UINT8, (0,)),),
        outputs=tuple(port for port in ports.values() if port.name not in read),
        nodes=running_order(nodes, {}),
        value_info={port.name: port for port in ports.values() if port.name in read},
    )
    return Model({MAIN: graph}, {}, ir_version=0, next_id=len(nodes), name=name, is_plain=True)


def _amount(node: str, key: str, properties: Mapping[str, Any]) -> float:
    value = properties.get(key, 1)
    try:
        if 0 <= (amount := float(value)) <= _MAX_AMOUNT:
            return amount
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the {key} of {node!r} is {str(value)!r}; write a number from 0 to 2^53")
