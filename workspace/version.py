"""A version: a model, with the pass that made it and the version that it was made from."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from graphwright.core.history import History, Origin
from graphwright.core.model import Model, NodeId
from graphwright.core.steps import Step
from graphwright.passes.contract import Pass, Verdict
from graphwright.passes.precision.quantize import Quantize
from graphwright.runtime.compare.verification import Verification
from graphwright.views.grouped_history import GroupedHistory, inherit_blocks

ORIGINAL = "original"
_MOST_NAMED = 4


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

    def __post_init__(self) -> None:
        # Layers in different precisions are no longer wired alike, but they are the same layers.
        if self.parent and self.history and isinstance(self.step, Quantize):
            inherit_blocks(self.parent.model, self.history, self.model)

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

    @cached_property
    def grouped_history(self) -> GroupedHistory:
        """Only for a version that has a history."""
        assert self.history is not None
        return GroupedHistory(self.history, self.parent.model if self.parent else None)

    def steps_since(self, earlier: "Version") -> list[Step]:
        """The grouped steps of every pass after its last common ancestor with `earlier`."""
        return [
            replace(step, action=f"{version.step.command_name()}: {step.action}")
            for version in self.lineage
            if version.step and version.history and version not in earlier.lineage
            for step in version.grouped_history.played
        ]

    def origin(self, node: NodeId) -> list[tuple["Version", Origin]]:
        """The versions whose passes led to a node, the latest first, each with its part in it."""
        found = []
        nodes: tuple[NodeId, ...] = (node,)
        for version in reversed(self.lineage):
            if version.history and (origin := version.history.origin(*nodes)).steps:
                found.append((version, origin))
                nodes = origin.nodes
        return found


def safe_stem(name: str) -> str:
    """For the name of a file, which a command can then give without quotes."""
    return re.sub(r"[^\w.]+", "-", name).strip("-.") or "model"


def describe_origin(version: Version, node: NodeId) -> str:
    """Where a node came from, as a sentence or two. Steps are numbered as in the stepper."""
    found = version.origin(node)
    if not found:
        return "This node is from the original."
    clauses = []
    for made, origin in reversed(found):
        grouped = made.grouped_history
        numbers = sorted(set(map(grouped.group_of_recorded, origin.steps)))
        steps = [f"{number:,} ({grouped.groups[number - 1].rule})" for number in numbers]
        clauses.append(f"{'steps' if steps[1:] else 'step'} {_listed(steps)} of “{made.name}”")
    nodes = version.lineage[0].model.nodes
    sources = [f"{nodes[n].op} {nodes[n].label}" for n in found[-1][1].nodes if n in nodes]
    source = f"It stands for the original's {_listed(sources)}." if sources else "It is new."
    return f"Made by {', then '.join(clauses)}. {source}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
