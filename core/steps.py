"""What an algorithm looked at, what it decided and why: the stuff that the stepper plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.core.model import NodeId


@dataclass(frozen=True, slots=True)
class Step:
    """One decision, as plain data."""

    action: str
    """The kind of decision, such as a rule's name or "join". The stepper filters by it."""
    sentence: str
    """What was decided and why, as plain text."""
    nodes: tuple[NodeId, ...] = ()
    tensors: tuple[str, ...] = ()
    state: Mapping[str, object] = field(default_factory=dict)
    """The part of the algorithm's state that this step looked at or changed."""


Recorder = list[Step] | None
"""An algorithm appends its steps to the list. Given None, it builds none."""
