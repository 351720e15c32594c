"""One copy of a block as a pattern, and how other copies are matched and completed."""

from collections.abc import Collection, Container, Iterator, Sequence

from graphwright.analysis.repeats.flow import Flow
from graphwright.core.model import NodeId

_Link = tuple[int, int, int]
"""One of a node's inputs, the position of the node that it reads, and that node's output."""


class Template:
    """Nodes that all lead to the last one. From there, the inputs' order decides every match."""

    def __init__(self, flow: Flow, nodes: Collection[NodeId], last: NodeId) -> None:
        self._flow = flow
        order, position = [last], {last: 0}
        self._links: list[list[_Link]] = []
        entries: dict[str, list[tuple[int, int]]] = {}
        for node in order:  # The list grows as we go.
            links = []
            for slot, (tensor, source, output) in enumerate(flow.sources[node]):
                if source is not None and source in nodes:
                    if source not in position:
                        position[source] = len(order)
                        order.append(source)
                    links.append((slot, position[source], output))
                elif tensor in flow.variable:
                    entries.setdefault(tensor, []).append((position[node], slot))
            self._links.append(links)
        self.ops = [flow.op[node] for node in order]
        self._forks = [readers for readers in entries.values() if len(readers) > 1]

    def match(self, last: NodeId, taken: Container[NodeId]) -> list[NodeId] | None:
        """The copy that ends in this node, in the template's order."""
        flow, copy = self._flow, [last]
        for position, links in enumerate(self._links):
            flow.work += 1
            node = copy[position]
            if node in taken or flow.op.get(node) != self.ops[position]:
                return None
            sources = flow.sources[node]
            for slot, wanted, output in links:
                source = sources[slot].node if slot < len(sources) else None
                if source is None or sources[slot].output != output:
                    return None
                if wanted == len(copy):
                    copy.append(source)
                elif copy[wanted] != source:
                    return None
        return copy if self._has_same_border(copy) else None

    def _has_same_border(self, copy: list[NodeId]) -> bool:
        """No further link lies inside it, and its skip connections start at the same place."""
        inside, sources = set(copy), self._flow.sources
        links = sum(source.node in inside for node in copy for source in sources[node])
        if len(inside) != len(copy) or links != sum(map(len, self._links)):
            return False
        return all(
            len({sources[copy[position]][slot : slot + 1] for position, slot in readers}) == 1
            for readers in self._forks
        )


def complete(flow: Flow, copies: Sequence[list[NodeId]], taken: set[NodeId]) -> None:
    """Add to all copies, in step, the nodes that each has to itself.

    Such a node is read only by its copy, or reads only from it, so no cycle can come of it. A mask
    that all layers read stays outside; the slice that each layer takes of it goes in.
    """
    positions = [{node: index for index, node in enumerate(copy)} for copy in copies]

    def wiring(node: NodeId, position: dict[NodeId, int]) -> object:
        """How a node is joined to a copy, if it is that copy's own."""
        if node in taken or node not in flow.op:
            return None
        above, below = flow.above[node], flow.below[node]
        feeds_copy = below and all(reader in position for reader in below)
        follows_copy = all(
            source.node in position or source.node not in flow.op for source in flow.sources[node]
        )
        if not feeds_copy and not (above and follows_copy):
            return None
        links = {
            (position.get(reader), slot, position.get(source.node), source.output)
            for reader in (node, *filter(position.__contains__, below))
            for slot, source in enumerate(flow.sources[reader])
            if source.node is not None
            and (source.node in position if reader == node else source.node == node)
        }
        return flow.op[node], links

    index = 0
    while index < len(copies[0]):  # The copies grow as we go.
        for nodes in _neighbours(flow, [copy[index] for copy in copies], taken):
            wanted = wiring(nodes[0], positions[0])
            if wanted is None or len(set(nodes)) < len(copies):
                continue
            if all(wiring(*pair) == wanted for pair in zip(nodes, positions, strict=True)):
                taken.update(nodes)
                for node, copy, position in zip(nodes, copies, positions, strict=True):
                    position[node] = len(copy)
                    copy.append(node)
        index += 1


def _neighbours(
    flow: Flow, peers: Sequence[NodeId], taken: Container[NodeId]
) -> Iterator[tuple[NodeId, ...]]:
    """Given a node of each copy, those next to them that may correspond too."""
    for sources in zip(*(flow.sources[node] for node in peers), strict=False):
        makers = tuple(source.node for source in sources if source.node is not None)
        if len(makers) == len(peers):
            yield makers
    readers = [
        {flow.op[reader]: reader for reader in flow.below[node] if reader not in taken}
        for node in peers
    ]
    for op in sorted(readers[0]):
        if all(op in by_op for by_op in readers):
            yield tuple(by_op[op] for by_op in readers)
