"""Chooses the streams of a model's main graph."""

from collections.abc import Mapping

from graphwright.analysis.streams.chains import assign_chains
from graphwright.analysis.streams.list_scheduling import assign_by_list
from graphwright.analysis.streams.schedule import Schedule, build_schedule, one_stream
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError
from graphwright.core.model import Model, NodeId
from graphwright.core.steps import Recorder

MAX_NODES = 100_000
"""Reachability takes a bit for each pair of nodes."""
MAX_STREAMS = 1024
"""That can be asked for by number."""


def require_within_limits(model: Model, count: int | None) -> None:
    if len(model.graph.nodes) > MAX_NODES:
        raise InputError(
            f"{model.name} has {len(model.graph.nodes):,} nodes; "
            f"streams and memory are planned for at most {MAX_NODES:,}"
        )
    if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_STREAMS):
        raise InputError(f"the number of streams must be from 1 to {MAX_STREAMS}, not {count!r}")


def constant_nodes(model: Model) -> frozenset[NodeId]:
    """Constant nodes, which do no work and so deserve no stream of their own."""
    if model.is_plain:
        return frozenset()
    return frozenset(node.id for node in model.nodes.values() if node.op == "Constant")


def intermediates(model: Model) -> dict[str, NodeId]:
    """The tensors that the main graph computes, and the node that makes each."""
    weights = constant_nodes(model)
    working = (node for node in model.graph.nodes if node.id not in weights)
    return {name: node.id for node in working for name in node.outputs if name}


def assign_streams(
    dag: Dag,
    time: Mapping[NodeId, float],
    count: int | None = None,
    *,
    weights: frozenset[NodeId] = frozenset(),
    steps: Recorder = None,
) -> Schedule:
    """At most `count` streams or, given None, as many as the graph can use.

    One stream keeps the graph's own order. On more, each of the `weights` goes to the head of
    its first reader's stream, where it delays nobody.
    """
    if count == 1:
        return one_stream(dag)
    stored = [node for node in dag.order if node in weights and not dag.predecessors[node]]
    left_out = set(stored)
    working = [node for node in dag.order if node not in left_out]
    index = {node: number for number, node in enumerate(working)}
    predecessors = [[index[p] for p in dag.predecessors[node] if p in index] for node in working]
    times = [time[node] for node in working]
    if count is None:
        order, streams = working, assign_chains(working, predecessors, times, steps)
    else:
        numbers, streams = assign_by_list(working, predecessors, times, count, steps)
        order = [working[number] for number in numbers]
    stream_of = dict(zip(working, streams, strict=True))
    for node in stored:
        stream_of[node] = next((stream_of[reader] for reader in dag.successors[node]), 0)
    return build_schedule(dag, stored + order, stream_of)
