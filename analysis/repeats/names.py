"""Labels for sets of nodes: the exporter's names where they exist, or else what the nodes do."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from graphwright.core.model import Model, Node, NodeId

_TORCH_KEY = "pkg.torch.onnx.name_scopes"
_DEEPEST = 12
_MOST = 0.9
_NUMBERING = re.compile(r"[._]?\d+$")
_ATTENTION = frozenset({"Attention", "GroupQueryAttention", "MultiHeadAttention"})


def scope_path(node: Node) -> str:
    """The modules that a node was exported from, as "/encoder/layer.0"."""
    if node.extras and (listed := node.metadata.get(_TORCH_KEY)):
        # Such as ['', 'encoder', 'encoder.layer.0', 'add']: each module repeats its parent's name.
        modules = re.findall(r"'([^']*)'", listed)[:-1]
        pairs = zip(["", *modules], modules, strict=False)
        return "/".join(module.removeprefix(f"{parent}.") for parent, module in pairs)
    return node.label.rpartition("/")[0]


def nested_scopes(path: str) -> list[str]:
    """As ["encoder", "encoder/layer.0"]."""
    return list(accumulate(list(filter(None, path.split("/")))[:_DEEPEST], "{}/{}".format))


def common_scope(nodes: Iterable[Node]) -> str:
    """The innermost scope that holds nearly all of the nodes that have one, or ""."""
    sizes = Counter[str]()
    paths = Counter(filter(None, map(scope_path, nodes)))
    for path, count in paths.items():
        for scope in nested_scopes(path):
            sizes[scope] += count
    common = (scope for scope, size in sizes.items() if size >= _MOST * paths.total())
    return max(common, key=len, default="")


def name_copies(model: Model, copies: Sequence[Sequence[NodeId]]) -> tuple[str, tuple[str, ...]]:
    """A label for a block, such as "layers", and a name for each copy, such as "model/layers.3"."""
    names = tuple(common_scope(map(model.nodes.__getitem__, copy)) for copy in copies)
    if len(set(names)) <= len(names) / 2:  # They name what is around the copies.
        names = ("",) * len(copies)
    ((label, count),) = Counter(map(_without_number, names)).most_common(1)
    if not label or count <= len(names) / 2:
        label = _by_operators(model.nodes[node] for node in copies[0])
    return label, names


def _without_number(scope: str) -> str:
    """The word "layers" of "model/layers.3", and also of "model/layers/3"."""
    words = (_NUMBERING.sub("", part) for part in reversed(scope.split("/")))
    return next(filter(None, words), "")


def _by_operators(nodes: Iterable[Node]) -> str:
    ops = {node.op_type for node in nodes}
    if ops & _ATTENTION or {"Softmax", "MatMul"} <= ops:
        return "attention block"
    return "convolution block" if "Conv" in ops else "block"
