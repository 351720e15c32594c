"""The modules that a model was exported from, as far as its nodes remember them."""

from collections import Counter
from collections.abc import Iterable

from graphwright.analysis.repeats.names import nested_scopes, scope_path
from graphwright.core.model import Node, NodeId

_NEARLY_ALL = 0.97


def find_scopes(nodes: Iterable[Node]) -> dict[NodeId, tuple[str, ...]]:
    """For each node, the scopes that are worth folding, as ("encoder", "encoder/layer.0").

    A scope is not worth it if it holds one node, or nearly all, or nothing but one inner scope.
    """
    paths = {node.id: scope_path(node) for node in nodes}
    sizes = Counter[str]()
    nesting = {}
    for path, count in Counter(paths.values()).items():
        nesting[path] = nested_scopes(path)
        for scope in nesting[path]:
            sizes[scope] += count
    useful = {
        path: tuple(
            scope
            for scope, inner in zip(scopes, [*scopes[1:], ""], strict=False)
            if max(1, sizes[inner]) < sizes[scope] < _NEARLY_ALL * len(paths)
        )
        for path, scopes in nesting.items()
    }
    return {node: useful[path] for node, path in paths.items()}
