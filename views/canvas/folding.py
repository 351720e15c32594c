"""What the reader has folded into single boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from graphwright.core.model import NodeId
from graphwright.views.canvas.architecture import PartPath


@dataclass(frozen=True)
class Folding:
    """Which parts, scopes, and groups of an overlay the reader has folded."""

    level: int = 0
    """Folds every scope of this depth, of which the outermost is 1, and those inside it."""
    opened: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    groups: tuple[tuple[str, frozenset[NodeId]], ...] = ()
    """Each one's label and nodes. They come before scopes."""
    path: PartPath | None = None
    """If given, the graph is drawn as its architecture, with the parts along this path open."""

    def folded_scope(self, scopes: Sequence[str]) -> str | None:
        """The outermost folded one among a node's scopes."""
        for depth, scope in enumerate(scopes, start=1):
            if scope in self.closed or (0 < self.level <= depth and scope not in self.opened):
                return scope
        return None

    def opening(self, *scopes: str) -> Self:
        return replace(self, opened=self.opened.union(scopes), closed=self.closed - {*scopes})

    def closing(self, scope: str) -> Self:
        return replace(self, opened=self.opened - {scope}, closed=self.closed | {scope})


ARCHITECTURE = Folding(path=())
