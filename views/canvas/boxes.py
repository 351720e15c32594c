"""What the canvas draws, before any of it has a place: boxes, and the wires between them."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from graphwright.core.model import GraphId, NodeId

Kind = Literal["node", "input", "output", "weight", "scope", "group", "part", "beyond"]
"""A scope, a group or a part of the architecture stands for the nodes folded into it; "beyond" for
nodes that are not drawn."""

HEADER_HEIGHT = 24
LINE_HEIGHT = 15
LABEL_HEIGHT = 17
PADDING = 9
TITLE_SIZE = 12
SMALL_SIZE = 10
STRIP_HEIGHT = 26
_MIN_WIDTH = 56
_CELL_WIDTH = 18
_WIDEST_STRIP = 384


class BoxLine(NamedTuple):
    """A row inside a box: a weight, a graph that can be entered, or a remark."""

    label: str
    value: str
    tensor: str = ""
    graph: GraphId | None = None


class Cell(NamedTuple):
    """One copy in the strip of a stack."""

    title: str
    size: int
    """How many of the box's nodes are its own. They come cell by cell."""
    path: tuple[int, ...]
    """What opens it."""


@dataclass(slots=True)
class Box:
    kind: Kind
    title: str
    name: str
    """In full, of the node, the tensor, the scope or the group."""
    nodes: tuple[NodeId, ...] = ()
    op: str = ""
    """Decides the colour. A folded box takes that of its most telling node."""
    aside: str = ""
    """Fainter text after the title, such as a small constant."""
    lines: tuple[BoxLine, ...] = ()
    details: str = ""
    """What hovering adds, such as attributes."""
    scopes: tuple[str, ...] = ()
    """Those that it could be folded into, outermost first."""
    path: tuple[int, ...] = ()
    """What opens a part of the architecture."""
    cells: tuple[Cell, ...] = ()
    tensors: tuple[str, ...] = ()
    """The inputs or outputs that it stands for, if there are several."""

    @property
    def is_folded(self) -> bool:
        return self.kind in ("scope", "group", "part")

    def nodes_by_cell(self) -> list[tuple[NodeId, ...]]:
        bounds = accumulate((cell.size for cell in self.cells), initial=0)
        return [self.nodes[start:stop] for start, stop in pairwise(bounds)]

    @property
    def size(self) -> tuple[int, int]:
        width = text_width(self.title, TITLE_SIZE)
        if self.aside:
            width += text_width(self.aside, SMALL_SIZE) + PADDING
        for line in self.lines:
            text = text_width(line.label, SMALL_SIZE) + text_width(line.value, SMALL_SIZE)
            width = max(width, text + PADDING)
        body = len(self.lines) * LINE_HEIGHT + 4 if self.lines else 0
        if self.cells:
            width = max(width, min(_WIDEST_STRIP, _CELL_WIDTH * len(self.cells)))
            body += STRIP_HEIGHT
        return max(width + 2 * PADDING, _MIN_WIDTH), HEADER_HEIGHT + body


@dataclass(slots=True)
class Wire:
    """One tensor, from the box that makes it to all that read it. Boxes are known by index."""

    tensor: str
    source: int
    targets: list[int]
    label: str = ""
    details: str = ""
    """What hovering shows, if it is more than the label."""
    is_light: bool = False
    """It only carries a shape, so it is drawn faint and keeps out of the data's way."""
    others: tuple[str, ...] = ()
    """More tensors that take the same way out of a folded box."""


@lru_cache(maxsize=4096)
def text_width(text: str, size: int) -> int:
    """An estimate in pixels: the reader's font is unknown, and long text is squeezed to fit."""
    return round(size * sum(map(_letter_width, text))) + 1


def _letter_width(letter: str) -> float:
    if letter in "fijlrtI.,:;'|![]() ":
        return 0.36
    if letter in "mwMW…" or letter >= "\u2e80":  # From there on lie the East Asian scripts.
        return 1.0
    return 0.72 if letter.isupper() else 0.6
