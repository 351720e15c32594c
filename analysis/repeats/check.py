"""Checks repeated blocks against their definition."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from graphwright.analysis.repeats.blocks import Block, Copy, Repeats
from graphwright.analysis.violations import Violation, node_on_cycle
from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId


def check_repeats(model: Model, repeats: Repeats) -> Iterator[Violation]:
    """Copies are alike, lie within their outer block, share no node, and fold without a cycle."""
    levels = defaultdict[int, list[Block]](list)
    depths: list[int] = []
    for block in repeats.blocks:
        yield from _check_alike(model, block)
        if block.within is not None:
            yield from _check_within(block, repeats.blocks[block.within])
        depths.append(0 if block.within is None else depths[block.within] + 1)
        levels[depths[-1]].append(block)
    edges = [edge for graph in model.graphs for edge in Dag.of(model, graph).edges()]
    for blocks in levels.values():
        yield from _check_folding([copy for block in blocks for copy in block.copies], edges)
        if any(any(block.extras) for block in blocks):
            yield from _check_folding([copy for block in blocks for copy in block.wholes], edges)


def _check_alike(model: Model, block: Block) -> Iterator[Violation]:
    if len(block.copies) < 2:
        yield Violation(block.label, "has fewer than two copies")
        return
    first = _written_out(model, block.copies[0])
    for copy in block.copies[1:]:
        if _written_out(model, copy) != first:
            yield Violation(copy[0], "starts a copy that differs from the first")


def _written_out(model: Model, copy: Copy) -> list[Hashable]:
    """Each node's operator and inputs, with a tensor named by its place in the copy."""
    nodes = [model.nodes[node] for node in copy]
    local = {
        name: (position, output)
        for position, node in enumerate(nodes)
        for output, name in enumerate(node.outputs)
        if name
    }
    return [
        (node.op, *((slot, local[name]) for slot, name in enumerate(node.inputs) if name in local))
        for node in nodes
    ]


def _check_within(block: Block, outer: Block) -> Iterator[Violation]:
    host = {node: number for number, copy in enumerate(outer.copies) for node in copy}
    for copy in block.wholes:
        if copy[0] not in host or len(set(map(host.get, copy))) > 1:
            yield Violation(copy[0], f"starts a copy that is not within one of {outer.label!r}")


def _check_folding(
    copies: Sequence[Copy], edges: Sequence[tuple[NodeId, NodeId]]
) -> Iterator[Violation]:
    for node, count in Counter(node for copy in copies for node in copy).items():
        if count > 1:
            yield Violation(node, "is in two copies")
    box = {node: copy[0] for copy in copies for node in copy}
    folded = ((box.get(source, source), box.get(target, target)) for source, target in edges)
    if (stuck := node_on_cycle(folded)) is not None:
        yield Violation(stuck, "lies on a cycle once the copies are folded")
