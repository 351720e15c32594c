"""What a checker finds wrong with a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from graphwright.core.errors import CheckError
from graphwright.core.model import NodeId


@dataclass(frozen=True)
class Violation:
    subject: NodeId | str
    """A node, or a tensor or other thing by name."""
    problem: str


def require_none(violations: Iterable[Violation], result: str) -> None:
    """A result that fails its checker is our fault, and is never handed out."""
    for violation in violations:
        kind = "node " if isinstance(violation.subject, int) else ""
        raise CheckError(
            f"the check of {result} failed: {kind}{violation.subject!r} {violation.problem}"
        )


def node_on_cycle(edges: Iterable[tuple[NodeId, NodeId]]) -> NodeId | None:
    """Some node on a cycle of these edges, if they have one. An edge to itself is passed over."""
    sorter = TopologicalSorter[NodeId]()
    for source, target in edges:
        if source != target:
            sorter.add(target, source)
    try:
        sorter.prepare()
    except CycleError as error:
        node: NodeId = error.args[1][0]
        return node
    return None
