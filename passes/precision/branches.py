"""Probes for tensors that lie inside an If, such as the layers of a merged decoder.

    for found in probe_branches(model, {"inner": whole_value}, feeds, "Measuring"):
        found.get("inner")  # Absent if this sample takes the other branch.

A graph cannot return a tensor of its bodies. But for one sample an If is just the branch that the
sample takes, so that branch is put in its place. Nodes keep their ids, and tensors their names.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphwright.core.model import MAIN, Model, Node, NodeId
from graphwright.core.order import graphs_used_by, nested_graphs, reads
from graphwright.passes.precision.stitch import pruned
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.probe import Probe, whole_value, with_probes


def probe_branches(
    model: Model, probes: Mapping[str, Probe], feeds: Sequence[Feed], stage: str
) -> Iterator[dict[str, Any]]:
    """What the probes find on each sample, those that take the same branches one after another.

    A tensor in the body of a Loop or Scan is never found.
    """
    for flat, taking in taken_branches(model, feeds, probes):
        defined = set(flat.graph.defined_names())
        if reached := {name: probe for name, probe in probes.items() if name in defined}:
            yield from with_probes(flat, reached).run(taking, stage)


def reached_nodes(model: Model, feeds: Sequence[Feed]) -> set[NodeId]:
    """All but those that only a branch needs which no sample is known to take.

    Which branch an If takes inside a Loop or Scan is never known.
    """
    forks = [node for node in model.nodes.values() if node.op == "If"]
    if not forks:
        return set(model.nodes)
    branches = [body for fork in forks for body in nested_graphs(fork, model.graphs)]
    inner = {name for body in branches for name in body.defined_names()}
    reached: set[NodeId] = set()
    for flat, _ in taken_branches(model, feeds, inner):
        needed = {*(port.name for port in flat.graph.outputs), *(f.inputs[0] for f in forks)}
        pending = list(flat.graph.nodes)
        while pending:  # From the last node to the first, with a body right after its owner.
            node = pending.pop()
            if not needed.isdisjoint(node.outputs):
                reached.add(node.id)
                needed.update(filter(None, reads(node, flat.graphs)))
                for body in () if node.op == "If" else node.bodies.values():
                    needed.update(port.name for port in flat.graphs[body].outputs)
                    pending += flat.graphs[body].nodes
    return reached


def taken_branches(
    model: Model, feeds: Sequence[Feed], wanted: Collection[str]
) -> Iterator[tuple[Model, Sequence[Feed]]]:
    """The samples in groups, each with a model that has their branch in the place of each If.

    Only an If that holds one of the `wanted` tensors is replaced.
    """
    pending = [(model, feeds)]
    while pending:
        model, feeds = pending.pop()
        forks = [n for n in model.graph.nodes if n.op == "If" and _holds(model, n, wanted)]
        if not forks:
            yield model, feeds
            continue
        groups: defaultdict[tuple[bool, ...], list[Feed]] = defaultdict(list)
        for feed, values in zip(feeds, _conditions(model, forks, feeds), strict=True):
            groups[tuple(bool(values[fork.inputs[0]].item()) for fork in forks)].append(feed)
        for choices, taking in groups.items():
            chosen = {fork.id: choice for fork, choice in zip(forks, choices, strict=True)}
            pending.append((_with_branches(model, chosen), taking))


def _holds(model: Model, fork: Node, wanted: Collection[str]) -> bool:
    bodies = nested_graphs(fork, model.graphs)
    return any(name in wanted for body in bodies for name in body.defined_names())


def _conditions(model: Model, forks: list[Node], feeds: Sequence[Feed]) -> list[Mapping[str, Any]]:
    names = [fork.inputs[0] for fork in forks]
    if all(name in feed for name in names for feed in feeds):
        return list(feeds)
    probed = with_probes(model, dict.fromkeys(names, whole_value))
    probed = replace(probed, model=pruned(probed.model))
    return list(probed.run(feeds, "Finding the branch that each sample takes"))


def _with_branches(model: Model, choices: Mapping[NodeId, bool]) -> Model:
    nodes: list[Node] = []
    weights, next_id = dict(model.graph.initializers), model.next_id
    for node in model.graph.nodes:
        if node.id not in choices:
            nodes.append(node)
            continue
        body = model.graphs[node.bodies["then_branch" if choices[node.id] else "else_branch"]]
        nodes += (replace(inner, graph=MAIN) for inner in body.nodes)
        weights.update(body.initializers)
        for port, result in zip(body.outputs, node.outputs, strict=False):
            if result:
                nodes.append(Node(next_id, "Identity", (port.name,), (result,)))
                next_id += 1
    main = model.graph.with_nodes(tuple(nodes), initializers=weights)
    return model.changed(graphs=graphs_used_by(main, model), next_id=next_id)
