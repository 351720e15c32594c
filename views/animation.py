"""A run of an algorithm as frames: what to draw before its first step, and after each one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.steps import Step
from graphwright.views import html
from graphwright.views.canvas.labels import Facts
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.text import visible

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_SEEN_WHOLE = 20
"""A graph of so few nodes fits the window, and the view need not follow the algorithm."""
_NAME_LIMIT = 14
_MOST_KEPT = 256


@dataclass(frozen=True)
class Table:
    """An algorithm's state in words."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    is_log: bool = False
    """Whether the last row is what the step has just added."""

    @classmethod
    def log(
        cls, headers: Sequence[str], rows: Sequence[Sequence[object]], latest: int = 10
    ) -> "Table":
        return cls(headers, rows[-latest:], is_log=True)

    def to_html(self) -> str:
        return html.table(self.rows, self.headers, kind="state log" if self.is_log else "state")


@dataclass(frozen=True, eq=False)
class Frame:
    model: Model
    facts: Facts = field(default_factory=dict)
    """Without them edges have no labels, and more of the graph fits the window."""
    overlay: Overlay = field(default_factory=Overlay)
    table: Table | None = None
    nodes: Sequence[NodeId] = ()
    """Where the action is."""
    chart: "Callable[..., Figure] | None" = None
    diagram: Callable[..., str] | None = None
    """Gives DOT. Like `chart`, it takes `dark=`, and is called only if the frame is looked at."""

    @classmethod
    def with_types(cls, model: Model) -> "Frame":
        return cls(model, {n: Fact(f.dtype, f.shape) for n, f in infer_shapes(model).items()})

    @cached_property
    def named_overlay(self) -> Overlay:
        """A box shows its operator, but sentences call a node by name, so small graphs get both."""
        if self.model.is_plain or len(self.model.nodes) > _SEEN_WHOLE:
            return self.overlay
        notes = {node.id: visible(node.label, _NAME_LIMIT) for node in self.model.nodes.values()}
        for node, note in self.overlay.notes.items():
            notes[node] += f" · {note}"
        return replace(self.overlay, notes=notes)

    @property
    def focus(self) -> Sequence[NodeId]:
        return self.nodes if len(self.model.nodes) > _SEEN_WHOLE else ()


class Frames(Sequence[Frame]):
    """Frames that are made when they are looked at. All of a long run would not fit in memory."""

    def __init__(self, count: int, make: Callable[[int], Frame]) -> None:
        self._numbers = range(count)
        self._make = make
        self._kept: dict[int, Frame] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in self._numbers[index]]
        number = self._numbers[index]
        if len(self._kept) > _MOST_KEPT:
            self._kept = {}
        return self._kept.get(number) or self._kept.setdefault(number, self._make(number))


@dataclass(frozen=True, eq=False)
class Animation:
    steps: Sequence[Step]
    frames: Sequence[Frame]
    """`frames[n]` shows the state after `n` steps."""
    outcome: str
    """What the run came to, as plain text."""
    caveat: str = ""
    """Why the run has little to show, if the model does not suit the algorithm."""

    def sentence(self, done: int) -> str:
        return self.steps[done - 1].sentence if done else "Before the first step."
