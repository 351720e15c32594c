"""Notices rules that undo each other.

A node that a rule made remembers the rewrite that made it, and that one the rewrite before.
When a rule meets the same small pattern twice along one such line, it is going round.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from graphwright.core.history import Edit
from graphwright.core.model import Node, NodeId
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline

_SUSPICIOUS_LENGTH = 2
"""Shorter lines are not looked at, so that ordinary rewriting pays nothing."""
MAX_LINE = 100
"""Rules that never repeat themselves but never end either are stopped here."""
_PATTERN_DEPTH = 3


@dataclass(frozen=True, slots=True)
class Derivation:
    rule: str
    pattern: Hashable
    step_index: int
    length: int
    earlier: "Derivation | None"


@dataclass(frozen=True)
class Loop:
    rules: tuple[str, ...]
    tensor: str

    def describe(self) -> str:
        if len(self.rules) == 1:
            return f"the rule {self.rules[0]} rewrites its own result without end at {self.tensor}"
        return f"the rules {' and '.join(self.rules)} undo each other at {self.tensor}"


class LoopWatch:
    def __init__(self) -> None:
        self._links: dict[NodeId, Derivation] = {}
        self.found: dict[frozenset[str], Loop] = {}

    def link(
        self, rule: str, root: Node, editor: IndexedEditor, steps: Sequence[Edit]
    ) -> Derivation:
        """The next link of the root's line. It declines one that would close a loop."""
        last = self._links.get(root.id)
        length = last.length + 1 if last else 1
        pattern = self._pattern(root, editor) if length > _SUSPICIOUS_LENGTH else None
        earlier = last
        while earlier and pattern is not None:
            too_long = length > MAX_LINE and earlier.length <= MAX_LINE // 2
            if too_long or (earlier.rule == rule and earlier.pattern == pattern):
                loop = Loop(_rules_at_work(steps[earlier.step_index :]), root.label)
                self.found.setdefault(frozenset(loop.rules), loop)
                raise Decline(loop.describe())
            earlier = earlier.earlier
        return Derivation(rule, pattern, len(steps), length, last)

    def remember(self, link: Derivation, step: Edit) -> None:
        self._links.update((node.id, link) for node in step.added)

    def _pattern(self, node: Node, editor: IndexedEditor, depth: int = _PATTERN_DEPTH) -> Hashable:
        """The node with the made nodes above it, free of the names that rules invent."""
        inputs: list[Hashable] = []
        for name in node.inputs:
            above, constant = editor.producers.get(name), editor.fact(name).constant
            if above and depth and above.id in self._links:
                inputs.append(self._pattern(above, editor, depth - 1))
            else:
                inputs.append(constant.digest if constant else name)
        settings = (
            (k, v.digest if isinstance(v, Tensor) else v) for k, v in node.attributes.items()
        )
        return node.op, frozenset(settings), tuple(inputs)


def _rules_at_work(steps: Sequence[Edit]) -> tuple[str, ...]:
    """The first step's rule, and those that went on to change what it made."""
    rules = {steps[0].rule: None}
    made = {node.id for node in steps[0].added}
    for step in steps[1:]:
        if any(node.id in made for node in step.removed):
            rules[step.rule] = None
            made.update(node.id for node in step.added)
    return tuple(rules)
