"""Which nodes a target turns down, and which operators are to blame for its regions."""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from graphwright.analysis.partition.assumed import folded_tensors
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.regions import count_regions, find_regions
from graphwright.core.dag import Dag
from graphwright.core.model import GraphId, Model, NodeId
from graphwright.core.shapes.call import Call
from graphwright.core.shapes.infer import Inference
from graphwright.core.targets import Rejection, Target
from graphwright.core.targets.target import RejectionKind

MAX_RANKED = 256
"""Only a plain graph has more operators than this. The commonest are ranked."""
_COMBINING_ROUNDS = 3
_INSIDE = "for a node inside it, "


@dataclass(frozen=True)
class Support:
    rejections: Mapping[NodeId, Rejection]
    """In bodies and functions too."""
    blamed: Mapping[NodeId, frozenset[str]]
    """The operators that keep a node off the device: its own, or those of nodes inside it."""
    removed: frozenset[NodeId] = frozenset()
    """Nodes that the runtime folds or drops. Those among the CPU's nodes count as rejected."""


@dataclass(frozen=True)
class Culprit:
    """An operator of which the target rejects some nodes."""

    op: str
    nodes: tuple[NodeId, ...]
    """Of the main graph."""
    why: Rejection
    """An example of the commonest kind."""
    regions_saved: int
    """If the device took them all. Below zero, they would make regions of their own."""


@dataclass(frozen=True)
class Combination:
    """Operators that save regions only together, as when each gap holds several of them."""

    ops: tuple[str, ...]
    regions_saved: int


def find_support(model: Model, target: Target) -> Support:
    """A node is rejected along with any node inside it. Declarations count: see `as_assumed`."""
    return support_of(model, _own_rejections(model, target), kernels=target.operators)


def support_of(
    model: Model,
    own: Mapping[NodeId, Rejection],
    to_blame: Mapping[NodeId, frozenset[str]] | None = None,
    kernels: Container[str] = (),
) -> Support:
    """Adds the nodes that hold rejected ones. By default a node's own operator is to blame."""
    rejections = dict(own)
    blamed = dict(to_blame or {node: frozenset([model.nodes[node].op]) for node in own})
    holders = _holders(model, kernels)
    pending = list(rejections)
    for inner in pending:  # The list grows as we go.
        for holder in holders.get(model.nodes[inner].graph, ()):
            if holder not in rejections:
                cause = rejections[inner]
                sentence = cause.sentence.removeprefix(_INSIDE)
                rejections[holder] = replace(cause, sentence=_INSIDE + sentence)
            if not blamed[inner] <= (so_far := blamed.get(holder, frozenset())):
                blamed[holder] = so_far | blamed[inner]
                pending.append(holder)
    return Support(rejections, blamed)


def _own_rejections(model: Model, target: Target) -> dict[NodeId, Rejection]:
    # A local function that the target does not mention is as good as the nodes in it.
    nodes = [
        node
        for node in model.nodes.values()
        if model.computes(node)
        and (node.op in target.operators or not model.function_called_by(node))
    ]
    if model.is_plain or not target.needs_shapes:
        found = {
            node.id: target.operator_rejection(
                node.op, model.opsets_of(node.graph).get(node.domain, 0)
            )
            for node in nodes
        }
    else:
        inference = Inference(model, believe_declared=True)
        folded = folded_tensors(model, inference.facts)
        found = {
            call.node.id: target.rejection(call, folded) or _unknown_rejection(target, call)
            for call in map(inference.call, nodes)
        }
    return {node: rejection for node, rejection in found.items() if rejection}


def _unknown_rejection(target: Target, call: Call) -> Rejection | None:
    """A limit on types or ranks is met only by those that are known."""
    node = call.node
    limits = target.limits_of(node.op)
    data = node.input(limits.data_input)
    for index, name in enumerate(node.inputs):
        fact = call.fact(index)
        lacks_type = name == data and limits.types is not None and not fact.dtype
        rank_matters = limits.max_rank is not None or (name == data and limits.ranks is not None)
        if name and (lacks_type or (rank_matters and fact.rank is None)):
            kind: RejectionKind = "type" if lacks_type else "rank"
            demand = f"only on some {kind}s, and that of {name!r} is not known"
            return Rejection(kind, f"{target.name} runs {node.op} {demand}")
    return None


def _holders(model: Model, kernels: Container[str]) -> dict[GraphId, list[NodeId]]:
    """The nodes that run each graph. A function among the `kernels` is not looked into."""
    holders = {body: [owner.id] for body, owner in model.owners.items()}
    for node in model.nodes.values() if model.functions else ():
        function = model.function_called_by(node)
        if function and node.op not in kernels:
            holders.setdefault(function.id, []).append(node.id)
    return holders


def rank_culprits(dag: Dag, support: Support, regions: int) -> tuple[Culprit, ...]:
    """The operators whose support would save the most regions come first."""
    nodes_of: dict[str, list[NodeId]] = {}
    for node in dag.order:
        for op in support.blamed.get(node, ()):
            nodes_of.setdefault(op, []).append(node)
    ops = sorted(nodes_of, key=lambda op: (-len(nodes_of[op]), op))[:MAX_RANKED]
    if not ops:
        return ()
    admissions = [[n for n in nodes_of[op] if len(support.blamed[n]) == 1] for op in ops]
    culprits = []
    for op, after in zip(ops, count_regions(dag, support.rejections, admissions), strict=True):
        nodes = tuple(node for node in nodes_of[op] if node not in support.removed)
        rejections = [support.rejections[node] for node in nodes]
        kinds = Counter(rejection.kind for rejection in rejections)
        why = max(rejections, key=lambda rejection: kinds[rejection.kind])
        culprits.append(Culprit(op, nodes, why, regions - after))
    return tuple(sorted(culprits, key=lambda culprit: -culprit.regions_saved))


def find_combination(layout: Partitioning, support: Support, to_beat: int) -> Combination | None:
    """Only closing a gap in the proving path can save a region.

    So it admits the operators of the commonest gap, and looks at the new proof, a few times over.
    """
    ops: frozenset[str] = frozenset()
    rejected, proof = set(support.blamed), layout.proof
    for _ in range(_COMBINING_ROUNDS):
        gaps = Counter(
            frozenset(op for node in run for op in support.blamed[node])
            for is_gap, run in groupby(proof, rejected.__contains__)
            if is_gap
        )
        if not gaps:
            break
        ops |= gaps.most_common(1)[0][0]
        rejected = {node for node in rejected if not support.blamed[node] <= ops}
        regions = find_regions(layout.dag, rejected)
        saved, proof = len(layout.groups) - len(regions.groups), regions.proof
        if len(ops) > 1 and saved > max(to_beat, 0):
            return Combination(tuple(sorted(ops)), saved)
    return None
