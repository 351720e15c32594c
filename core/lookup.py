"""Finds the nodes that a user names."""

from collections.abc import Collection, Iterable

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Node


def names_of_nodes(nodes: Iterable[Node]) -> list[str]:
    """A node goes by its own name, and by that of any of its outputs."""
    return [name for node in nodes for name in (*node.outputs, node.name) if name]


def nodes_named(
    model: Model, name: str, among: Collection[Node], *, by_index: bool = False, by_op: bool = False
) -> list[Node]:
    """The nodes that go by a name: at least one.

    With `by_index` a number is an index first, as in JSON, though old exporters name tensors by
    numbers. With `by_op`, a name that no node has may be an operator, such as "Gemm".
    """
    if found := (
        [node for node in among if by_index and str(model.address(node.id)) == name]
        or [node for node in among if name and name in (node.name, *node.outputs)]
        or [node for node in among if by_op and node.op.casefold() == name.casefold()]
    ):
        return found
    if name in names_of_nodes(model.nodes.values()):
        raise InputError(f"{name!r} lies in a body or function, and not in the main graph")
    if by_index and not model.is_plain and name.lstrip("-").isdecimal():
        last = len(model.graph.nodes) - 1
        raise InputError(f"there is no node {name}: they are numbered from 0 to {last}")
    raise unknown_name("node", name, [*names_of_nodes(among), *(n.op for n in among if by_op)])


def node_named(model: Model, name: str, among: Collection[Node], *, by_index: bool = False) -> Node:
    """The one node that goes by a name. Nodes may share theirs, so a tensor's name comes first."""
    found = nodes_named(model, name, among, by_index=by_index)
    found = [node for node in found if name in node.outputs] or found
    if len(found) > 1:
        raise InputError(f"several nodes are named {name!r}; give a tensor that one of them writes")
    return found[0]
