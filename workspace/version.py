"""A version: a model, with the pass that made it and the version that it was made from."""

from dataclasses import dataclass, field
from typing import Any

from graphwright.core.history import History, Origin
from graphwright.core.model import Model, NodeId
from graphwright.passes.contract import Pass, Verdict
from graphwright.runtime.compare.verification import Verification

ORIGINAL = "original"


@dataclass(frozen=True, eq=False)
class Version:
    id: str
    name: str
    model: Model
    file_name: str
    """What commands call it: the MODEL that was opened, or the output of `step`."""
    parent: "Version | None" = None
    step: Pass[Any] | None = None
    history: History | None = field(default=None, repr=False)
    """What `step` did to the parent's model."""
    verdict: Verdict | None = None
    notes: tuple[str, ...] = ()
    verification: Verification | None = field(default=None, repr=False)
    """The details of its run against the parent. They are not stored, and can be found again."""

    @property
    def lineage(self) -> tuple["Version", ...]:
        """From the original to this version."""
        return (*self.parent.lineage, self) if self.parent else (self,)

    @property
    def recipe(self) -> list[Pass[Any]]:
        """The passes that make it from the original."""
        return [version.step for version in self.lineage if version.step]

    @property
    def is_meant_to_differ(self) -> bool:
        """Whether it computes something else than its parent on purpose."""
        return self.step is not None and not self.step.keeps_results

    def origin(self, node: NodeId) -> list[tuple["Version", Origin]]:
        """The versions whose passes led to a node, the latest first, each with its part in it."""
        found = []
        nodes: tuple[NodeId, ...] = (node,)
        for version in reversed(self.lineage):
            if version.history and (origin := version.history.origin(*nodes)).steps:
                found.append((version, origin))
                nodes = origin.nodes
        return found
