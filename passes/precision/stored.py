"""The stored weights of a model's layers, each once, with everything that reads it.

A weight only becomes smaller if all of its readers let go of the float values. So the choice of a
precision belongs to the weight, not to the layer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Model, Node
from graphwright.core.order import nested_graphs
from graphwright.core.tensor import Tensor
from graphwright.passes.rules.tied_weights import is_transpose

Axes = tuple[int, ...]

SMALLEST_TABLE = 1024
"""A smaller table of a Gather holds settings rather than weights."""


@dataclass(frozen=True, eq=False)
class WeightReader:
    node: Node
    index: int
    """The input of the node that is the weight."""
    axes: Axes
    """That input is `stored.transpose(axes)`."""

    @property
    def is_transposed(self) -> bool:
        return self.axes != tuple(range(len(self.axes)))

    @property
    def is_lookup(self) -> bool:
        return self.node.op == "Gather" and self.index == 0

    @property
    def is_product(self) -> bool:
        return self.node.op in ("Gemm", "MatMul") and self.index < 2

    @property
    def is_convolution(self) -> bool:
        return self.node.op in ("Conv", "ConvTranspose") and self.index == 1

    @property
    def summed_axis(self) -> int | None:
        """The axis of its input that a product sums over. None for any other reader."""
        if not self.is_product:
            return None
        last = len(self.axes) - 1
        if self.index == 0:
            return 0 if self.node.attributes.get("transA") else last
        return last if self.node.attributes.get("transB") else last - 1

    @property
    def stored_summed_axis(self) -> int | None:
        """The same axis, counted in the stored tensor."""
        return None if self.summed_axis is None else self.axes[self.summed_axis]


@dataclass(frozen=True, eq=False)
class StoredWeight:
    name: str
    tensor: Tensor
    """Float or float16, of two axes or more. Of a table and its transpose, this is the table."""
    names: Mapping[str, Axes]
    """Every tensor that holds these values: copies, and what Transpose and Identity make."""
    readers: tuple[WeightReader, ...]
    """The products and lookups, in any graph. There is at least one."""
    other_readers: tuple[WeightReader, ...]
    """These must read the rounded values too, or the float ones would stay in the file."""
    is_output: bool
    """Whether a graph returns it, which keeps the float values in the file."""

    @property
    def all_readers(self) -> tuple[WeightReader, ...]:
        return self.readers + self.other_readers


def layer_nodes(model: Model) -> Iterator[Node]:
    """The nodes of the main graph and of its bodies, producers first. Functions are left out."""
    for node in model.graph.nodes:
        for body in nested_graphs(node, model.graphs):
            yield from body.nodes
        yield node


def stored_weights(model: Model, *, convolutions: bool = False) -> list[StoredWeight]:
    """In the order of their first readers, less those that a caller may override.

    `convolutions` counts those as layers too, beside products and lookups.
    """
    nodes = list(layer_nodes(model))
    views = _views(model, nodes)
    reading: defaultdict[str, list[WeightReader]] = defaultdict(list)
    for node in nodes:
        for index, name in enumerate(node.inputs):
            if name in views and node.output not in views:
                source, axes = views[name]
                reading[source].append(WeightReader(node, index, axes))
    holding: defaultdict[str, dict[str, Axes]] = defaultdict(dict)
    for name, (source, axes) in views.items():
        holding[source][name] = axes
    outputs = {port.name for graph in model.graphs.values() for port in graph.outputs}
    weights = []
    for source, readers in reading.items():
        tensor, names = model.constants[source], holding[source]
        layers = tuple(
            r for r in readers if r.is_product or r.is_lookup or (convolutions and r.is_convolution)
        )
        if any(not reader.is_lookup or tensor.size >= SMALLEST_TABLE for reader in layers):
            others = tuple(reader for reader in readers if reader not in layers)
            is_output = not outputs.isdisjoint(names)
            weights.append(StoredWeight(source, tensor, names, layers, others, is_output))
    return weights


def by_name(weights: Iterable[StoredWeight]) -> dict[str, StoredWeight]:
    """Each under every one of its names."""
    return {name: weight for weight in weights for name in weight.names}


def _views(model: Model, nodes: list[Node]) -> dict[str, tuple[str, Axes]]:
    """For each tensor that is a stored one with its axes in some order, that one and the order."""
    tables = {node.inputs[0] for node in nodes if node.op == "Gather"}
    read = dict.fromkeys(name for node in nodes for name in node.inputs if name in model.constants)
    views: dict[str, tuple[str, Axes]] = {}
    by_fingerprint: defaultdict[object, list[str]] = defaultdict(list)
    by_corner: defaultdict[object, list[str]] = defaultdict(list)
    for name in sorted(read, key=lambda name: name not in tables):
        tensor = model.constants[name]
        if tensor.dtype not in (dtypes.FLOAT, dtypes.FLOAT16) or tensor.rank < 2 or not tensor.size:
            continue
        alike, turned = by_fingerprint[tensor.fingerprint], by_corner[_corner(tensor)]
        equal = (other for other in alike if model.constants[other].digest == tensor.digest)
        transposed = (other for other in turned if _mirrors(model.constants[other], tensor))
        if source := next(equal, None):
            views[name] = views[source]
        elif source := next(transposed, None):
            views[name] = source, (1, 0)
        else:
            views[name] = name, tuple(range(tensor.rank))
            alike.append(name)
            turned.append(name)
    for node in nodes:
        if node.op in ("Identity", "Transpose") and node.inputs[0] in views:
            source, axes = views[node.inputs[0]]
            if node.op == "Transpose":
                order = node.attributes.get("perm") or reversed(range(len(axes)))
                axes = tuple(axes[axis] for axis in order)
            views[node.output] = source, axes
    return views


def _corner(tensor: Tensor) -> tuple[int, int, bytes]:
    """What a matrix and its transpose have in common."""
    return tensor.dtype, tensor.size, np.ravel(tensor.rows(0, 1))[:1].tobytes()


def _mirrors(first: Tensor, second: Tensor) -> bool:
    return first.rank == 2 and first.shape == second.shape[::-1] and is_transpose(first, second)
