"""Says why a count of nodes differs from another that a reader may know."""

from collections.abc import Collection

from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.units import counted


def count_computing(model: Model, nodes: Collection[NodeId]) -> int:
    """As `Model.node_count` does for the whole."""
    return len([node for node in nodes if model.computes(model.nodes[node])])


def describe_uncounted(model: Model, nodes: Collection[NodeId]) -> str:
    """How that count differs from the length of the graph's list of nodes, if it does."""
    sentences = []
    if constants := len(nodes) - count_computing(model, nodes):
        sentences.append(
            f"The count leaves out {counted(constants, 'Constant node')}, of {len(nodes):,} in all."
        )
    inner = [node for node in nodes if model.nodes[node].graph != MAIN]
    if nested := count_computing(model, inner):
        sentences.append(f"It includes {nested:,} in bodies and functions.")
    return " ".join(sentences)


def describe_cut(model: Model, chosen: Collection[NodeId], part: Model) -> str:
    """Why a part has other nodes than were selected, if it has."""
    own = count_computing(model, [node for node in chosen if node in part.nodes])
    sentences = []
    if brought := part.node_count - own:
        what = "they compute its constants, or lie in its bodies and functions"
        sentences.append(f"{counted(brought, 'node')} came along: {what}.")
    if idle := count_computing(model, chosen) - own:
        sentences.append(f"It does without {idle:,} of the selected, which no output needs.")
    return " ".join(sentences)
