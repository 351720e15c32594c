"""The modules that a model was exported from, as far as its nodes remember them."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from graphwright.core.model import Node, NodeId

_TORCH_KEY = "pkg.torch.onnx.name_scopes"
_DEEPEST = 12
_NEARLY_ALL = 0.97


def find_scopes(nodes: Iterable[Node]) -> dict[NodeId, tuple[str, ...]]:
    """For each node, the scopes that are worth folding, as ("encoder", "encoder/layer.0").

    A scope is not worth it if it holds one node, or nearly all, or nothing but one inner scope.
    """
    paths = {node.id: _path(node) for node in nodes}
    sizes = Counter[str]()
    nesting = {}
    for path, count in Counter(paths.values()).items():
        parts = list(filter(None, path.split("/")))[:_DEEPEST]
        nesting[path] = list(accumulate(parts, "{}/{}".format))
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


def _path(node: Node) -> str:
    """The last part of a name is the node's own."""
    if node.extras and (listed := node.metadata.get(_TORCH_KEY)):
        # Such as ['', 'encoder', 'encoder.layer.0', 'add']: each module repeats its parent's name.
        modules = re.findall(r"'([^']*)'", listed)[:-1]
        pairs = zip(["", *modules], modules, strict=False)
        return "/".join(module.removeprefix(f"{parent}.") for parent, module in pairs)
    return node.label.rpartition("/")[0]
