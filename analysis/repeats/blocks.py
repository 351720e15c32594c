"""What a repeated block is."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from graphwright.core.model import NodeId

Copy = tuple[NodeId, ...]
"""In running order, and without Constant nodes."""


@dataclass(frozen=True)
class Block:
    """One kind of block. The nth nodes of all its copies have the same operator, and are wired
    alike to the rest of their copy. Weights, attributes and sizes may differ.
    """

    label: str
    copies: tuple[Copy, ...]
    """Two or more, from the inputs towards the outputs."""
    names: tuple[str, ...]
    """The exporter's name for each copy, or "" where it has none."""
    extras: tuple[Copy, ...]
    """For each copy, nodes that belong with it but could not be part of it; usually none.

    A first layer may work out a mask for all layers, halfway through. To fold without a cycle, the
    copies then start after that point. What comes before it, and that work, are their extras.
    """
    within: int | None = None
    """The index of the block in whose copies these lie."""

    @cached_property
    def wholes(self) -> tuple[Copy, ...]:
        """Each copy, and then its extras. These too fold without a cycle."""
        return tuple(copy + extra for copy, extra in zip(self.copies, self.extras, strict=True))


class Place(NamedTuple):
    """Where a node lies: `repeats.blocks[block].wholes[copy][position]`."""

    block: int
    copy: int
    position: int


@dataclass(frozen=True)
class Repeats:
    """Blocks side by side share no node, and folding all their copies makes no cycle."""

    blocks: tuple[Block, ...] = ()
    """An outer block comes before those within it."""

    def places_of(self, node: NodeId) -> tuple[Place, ...]:
        """Outermost first. There are none for a node that is in no block."""
        return self._places.get(node, ())

    @cached_property
    def _places(self) -> Mapping[NodeId, tuple[Place, ...]]:
        places: dict[NodeId, tuple[Place, ...]] = {}
        for index, block in enumerate(self.blocks):
            for number, copy in enumerate(block.wholes):
                for position, node in enumerate(copy):
                    places[node] = (*places.get(node, ()), Place(index, number, position))
        return places
