"""The nodes that each priority level has yet to look at, earliest first."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

from graphwright.core.model import DOMAIN_MARK, Node, NodeId
from graphwright.passes.rewrite.batching import WIDE
from graphwright.passes.rewrite.rule import ANY_NODE, UNKNOWN_NODE, Priority, Rule


class Worklist:
    def __init__(self, rules: Sequence[Rule], rank: Mapping[NodeId, int]) -> None:
        self._rules = rules
        self._rank = rank
        self._heaps: list[list[tuple[int, NodeId]]] = [[] for _ in Priority]
        self._waiting: list[set[NodeId]] = [set() for _ in Priority]
        self._by_op: dict[str, dict[Priority, list[Rule]]] = {}
        self._wide: set[NodeId] = set()
        self._postponed: dict[NodeId, Node] = {}

    def rules_for(self, op: str) -> Mapping[Priority, Sequence[Rule]]:
        """Indexed by root operator, so that a node is offered only to rules that can want it."""
        if op not in self._by_op:
            levels: dict[Priority, list[Rule]] = {Priority.FRONT: []}
            kind = UNKNOWN_NODE if DOMAIN_MARK in op else ANY_NODE
            for rule in self._rules:
                if op in rule.roots or kind in rule.roots:
                    levels.setdefault(rule.priority, []).append(rule)
            self._by_op[op] = levels
        return self._by_op[op]

    def add(self, nodes: Iterable[Node]) -> None:
        """A wide node comes again only when all else is done, not after each change beside it."""
        for node in nodes:
            if node.id in self._wide:
                self._postponed[node.id] = node
                continue
            if max(len(node.inputs), len(node.outputs)) > WIDE:
                self._wide.add(node.id)
            self._enqueue(node)

    def _enqueue(self, node: Node) -> None:
        for level in self.rules_for(node.op):
            if node.id not in self._waiting[level]:
                self._waiting[level].add(node.id)
                heapq.heappush(self._heaps[level], (self._rank[node.id], node.id))

    def pop(self) -> tuple[Priority, NodeId] | None:
        """From the first level that has work, so a level runs only at its betters' fixed point."""
        if self._postponed and not any(self._heaps):
            for node in self._postponed.values():
                self._enqueue(node)
            self._postponed.clear()
        for level, heap in zip(_LEVELS, self._heaps, strict=True):
            if heap:
                _, node_id = heapq.heappop(heap)
                self._waiting[level].remove(node_id)
                return level, node_id
        return None


_LEVELS = tuple(Priority)
