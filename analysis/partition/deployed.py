"""Which nodes a device takes once ONNX Runtime has folded and fused: predicted, or measured.

The runtime partitions its own graph, and the answer is carried back to the model's nodes.
"""

from collections.abc import Mapping
from dataclasses import replace

from graphwright.analysis.partition.scope import computing_dag
from graphwright.analysis.partition.support import Support, find_support, support_of
from graphwright.core.model import Model, NodeId
from graphwright.core.targets import Rejection, Target
from graphwright.runtime.lineage import id_in
from graphwright.runtime.placement import Placement, offered_graph
from graphwright.runtime.session import RunError

MOST_FOLDED_NODES = 20_000
MOST_FOLDED_BYTES = 2 << 30
"""The runtime reads every weight, and writes it out again."""

_REMOVED = Rejection("removed", "the runtime removes it, and it lies among the CPU's nodes")


def predict_support(model: Model, target: Target) -> tuple[Support, str]:
    """With a note, where the model had to be read as written although the runtime folds it."""
    if model.is_plain or not target.runtime_folds:
        return find_support(model, target), ""
    obstacle = "it is very large"
    if len(model.nodes) <= MOST_FOLDED_NODES and model.stored_bytes <= MOST_FOLDED_BYTES:
        try:
            return _after_folding(model, target), ""
        except RunError as error:
            obstacle = f"ONNX Runtime does not load it ({error})"
    return find_support(model, target), f"the model is read without folding, since {obstacle}"


def _after_folding(model: Model, target: Target) -> Support:
    with offered_graph(model) as offered:
        theirs = find_support(offered.model, target)
    # The nodes of a function are there once for each call, and one refusal counts for all.
    refused = {
        id_in(node.name): node for node in map(offered.model.nodes.__getitem__, theirs.rejections)
    }
    rejections, blamed = {}, {}
    for node in model.nodes.values():
        kernel = offered.kernel_of.get(node.id) or refused.get(node.id)
        if kernel and kernel.id in theirs.rejections:
            rejections[node.id] = theirs.rejections[kernel.id]
            blamed[node.id] = theirs.blamed[kernel.id]
    return _with_removed(model, support_of(model, rejections, blamed), offered.removed)


def measured_support(
    model: Model, placement: Placement, reasons: Mapping[NodeId, Rejection]
) -> Support:
    """The provider gives no reasons, so a node gets the predicted one where there is one."""
    unexplained = Rejection("measured", f"{placement.provider} leaves it to the CPU")
    own = {node: reasons.get(node, unexplained) for node in placement.left_to_cpu}
    return _with_removed(model, support_of(model, own), placement.removed)


def _with_removed(model: Model, support: Support, removed: frozenset[NodeId]) -> Support:
    """Each removed node goes to the side on which it adds neither a region nor a gap."""
    dag, rejections, blamed = computing_dag(model), dict(support.rejections), dict(support.blamed)
    removed = removed.difference(rejections)
    stage: dict[NodeId, int] = {}  # Even on the CPU and odd on the device, as in `find_regions`.
    for node in dag.order:
        stage[node] = max((stage[source] for source in dag.predecessors[node]), default=0)
        if node not in removed and (stage[node] % 2 == 0) != (node in rejections):
            stage[node] += 1
    for node in reversed(dag.order):
        readers = [reader for reader in dag.successors[node] if reader in rejections]
        if node in removed and stage[node] % 2 == 0 and (readers or not dag.successors[node]):
            rejections[node] = _REMOVED
            blamed[node] = frozenset().union(*(blamed[reader] for reader in readers))
    return replace(support, rejections=rejections, blamed=blamed, removed=removed)
