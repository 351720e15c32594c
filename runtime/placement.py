"""Where ONNX Runtime puts each node, and the graph that it shows a provider. Nothing is run."""

import tempfile
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from graphwright.core.io.load import load
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.progress import report_progress
from graphwright.runtime.lineage import id_in, named_by_id, trace_nodes
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import RunError, Session


@dataclass(frozen=True)
class OfferedGraph:
    """A model after the runtime's basic optimizations, which come before it is partitioned."""

    model: Model
    kernel_of: Mapping[NodeId, Node]
    """For a node of the original's main graph, the node here that does its work."""
    removed: frozenset[NodeId]
    """The nodes of that graph that were folded into constants, or dropped as needless."""


@dataclass(frozen=True)
class Placement:
    """What a provider has really taken."""

    provider: str
    left_to_cpu: frozenset[NodeId]
    """In bodies and functions too. A fused node goes where its kernel goes."""
    removed: frozenset[NodeId]


@contextmanager
def offered_graph(model: Model) -> Iterator[OfferedGraph]:
    """Its weights last only as long as the context. Raises RunError if the model does not load."""
    report_progress("Folding the model as ONNX Runtime does")
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, "offered.onnx")
        with Session(named_by_id(model), optimized="basic", graph_file=path):
            offered = load(path)
        kernel_of = trace_nodes(model, offered)
        yield OfferedGraph(offered, kernel_of, _absent(model, kernel_of))


def measure_placement(model: Model, provider: str) -> Placement:
    """Loads the model on the provider, as users do, and asks which nodes it has taken."""
    provider = short_name(provider)
    report_progress(f"Loading the model on {provider}")
    with Session(named_by_id(model), optimized=True, provider=provider) as session:
        provider_of = session.assignment()
    by_id = {id_in(name): where for name, where in provider_of.items()}
    placed = {node: by_id[node] for node in model.nodes if node in by_id}
    # If only the provider has the model's operators, its nodes are known by their names alone.
    with suppress(RunError), offered_graph(model) as offered:
        for node, kernel in offered.kernel_of.items():
            source = id_in(kernel.name)
            if where := provider_of.get(kernel.name) if source is None else by_id.get(source):
                placed.setdefault(node, where)
    left = frozenset(node for node, where in placed.items() if where != provider)
    return Placement(provider, left, _absent(model, placed))


def _absent(model: Model, present: Container[NodeId]) -> frozenset[NodeId]:
    """A node that holds others is as present as they are, since the runtime may inline it."""
    return frozenset(
        node.id
        for node in model.graph.nodes
        if node.op != "Constant" and node.id not in present
        if not (node.bodies or model.function_called_by(node))
    )


def provider_notes(model: Model, provider: str) -> list[str]:
    """What must be said beside a result on a provider, unless it runs every node."""
    name = short_name(provider)
    if name == CPU:
        return []
    with Session(model, optimized=True, provider=name) as session:
        places = list(session.assignment().values())
    if places.count(name) == len(places):
        return []
    share = f"{places.count(name):,} of the {len(places):,} nodes that it is offered"
    return [f"{name} takes {share}, and the CPU runs the rest"]
