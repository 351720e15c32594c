"""What an overlay says of each copy in a stack, as a strip of cells."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from graphwright.core.model import NodeId
from graphwright.views.palette import Color

_LEAST_SHARE = 0.3
"""However few nodes have a colour, it gets about this much of the cell."""
_MOST_KINDS = 8
"""Of more, the rarest are shown: they are what the strip is there to reveal."""


@dataclass
class CellPaint:
    bars: list[tuple[Color, float]] = field(default_factory=list)
    """From the bottom up, each with its share of the cell's height."""
    marks: list[Color] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What hovering tells."""
    is_dimmed: bool = False

    def show_kinds(
        self, nodes: Sequence[NodeId], kind_of: Mapping[NodeId, str], colors: Mapping[str, Color]
    ) -> Counter[str]:
        """A bar for each kind among the nodes, which it counts."""
        counts = Counter(kind_of[node] for node in nodes if node in kind_of)
        shown = sorted(counts.most_common()[-_MOST_KINDS:])
        shares = [(colors[kind], max(_LEAST_SHARE, n / len(nodes))) for kind, n in shown]
        total = max(1, sum(share for _, share in shares))
        self.bars = [(color, round(share / total, 3)) for color, share in shares]
        return counts


def bar_heights(amounts: Sequence[float | None]) -> Iterator[float]:
    """In proportion to the largest of the strip, with a sliver for the smallest."""
    largest = max((abs(amount) for amount in amounts if amount), default=1)
    return (round(max(0.12, abs(amount or 0) / largest), 3) for amount in amounts)
