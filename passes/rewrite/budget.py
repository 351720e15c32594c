"""How much the rules together may grow the file."""

from dataclasses import dataclass

from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.core.units import format_bytes
from graphwright.passes.rewrite.proposal import Decline, Unlock

GROWTH_SHARE = 0.10
GROWTH_BYTES = 1 << 20
SMALL_GROWTH = 16 << 10
"""A rewrite that adds no more than this is worth it in any model."""
_MARGIN = 0.95
"""The sizes of nodes and names are estimates."""


class OverdrawnError(Exception):
    """Rewrites that would each fit the budget do not fit it together."""


@dataclass
class Budget:
    """The large growths are made all or none.

    Making only those that fit would let a second run, with a new budget, make some more.
    """

    allowed: float
    spent: int = 0
    small_only: bool = False

    @classmethod
    def default_for(cls, file_bytes: int) -> "Budget":
        return cls((file_bytes * GROWTH_SHARE + GROWTH_BYTES) * _MARGIN)

    def require_room(self, growth: int) -> None:
        large = growth > SMALL_GROWTH
        if growth <= 0 or (self.spent + growth <= self.allowed and not (large and self.small_only)):
            return
        if large and growth <= self.allowed and not self.small_only:
            raise OverdrawnError
        others = " with the others of its kind" if growth <= self.allowed else ""
        raise Decline(
            f"it would add {format_bytes(growth)} to the file, which{others} is more than the "
            f"{format_bytes(self.allowed)} allowed",
            Unlock("growth"),
        )


def node_bytes(node: Node) -> int:
    """Roughly what a node takes in a file."""
    size = 16 + len(node.name) + len(node.extras)
    size += sum(map(len, node.inputs)) + sum(map(len, node.outputs))
    for value in node.attributes.values():
        size += 24 + (value.nbytes if isinstance(value, Tensor) else 0)
    return size
