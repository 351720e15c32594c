"""How much the rules together may grow the file."""

from dataclasses import dataclass

from graphwright.core import dtypes
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model, Node
from graphwright.core.shapes.fact import MAX_VALUES
from graphwright.core.units import format_bytes
from graphwright.passes.rewrite.proposal import Decline, Unlock

GROWTH_SHARE = 0.10
GROWTH_BYTES = 1 << 20
SMALL_GROWTH = 16 << 10
"""A rewrite that adds no more than this is worth it in any model."""
LEAST_WEIGHT = 17
"""A constant of fewer elements is a setting, such as a list of sizes."""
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
    keeps_weights_small: bool = False
    """Whether no rewrite may add to the weights, whatever room is left."""

    @classmethod
    def default_for(cls, model: Model) -> "Budget":
        allowed = (file_bytes(model) * GROWTH_SHARE + GROWTH_BYTES) * _MARGIN
        return cls(allowed, keeps_weights_small=is_quantized(model))

    def require_room_for_weights(self, growth: int) -> None:
        if self.keeps_weights_small and growth > 0:
            reason = f"it would add {format_bytes(growth)} to the weights of a quantized model"
            raise Decline(reason, Unlock("growth"))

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


def is_quantized(model: Model) -> bool:
    """Whether it stores a weight in 8 bits or fewer, or in float16 to cast it up when it runs."""
    cast_up = {
        node.input(0)
        for node in model.nodes.values()
        if node.op == "Cast" and node.attributes.get("to") in (dtypes.FLOAT, dtypes.DOUBLE)
    }
    return any(
        dtypes.bit_width(tensor.dtype) <= (16 if name in cast_up else 8)
        for name, tensor in model.constants.items()
        if tensor.size > MAX_VALUES and tensor.dtype in dtypes.KNOWN - {dtypes.BOOL}
    )


def node_bytes(node: Node) -> int:
    """Roughly what a node takes in a file, apart from the tensors in its attributes."""
    names = node.name, *node.inputs, *node.outputs
    return 16 + sum(map(len, names)) + len(node.extras) + 24 * len(node.attributes)
