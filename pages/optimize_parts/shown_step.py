"""The step that is on screen, which every panel looks at."""

from collections.abc import Mapping
from dataclasses import dataclass
from threading import Timer

from graphwright.core.history import Edit
from graphwright.core.model import Model
from graphwright.core.shapes.fact import Fact
from graphwright.pages.shared.stepper import Playhead
from graphwright.passes.rewrite.optimize import Optimized
from graphwright.workspace.memo import Memo
from graphwright.workspace.workspace import Workspace

STEPPER = "optimize"
_MODELS_REMEMBERED = 4
_WORTH_PREPARING = 1000
_AFTER_DRAWING_SECONDS = 0.2


@dataclass(frozen=True)
class ShownStep:
    space: Workspace
    result: Optimized
    head: Playhead
    facts: Mapping[str, Fact]

    @property
    def step(self) -> Edit | None:
        return self.result.history.steps[self.head.done - 1] if self.head.done else None

    @property
    def model(self) -> Model:
        """The model after the step."""
        return self.model_at(self.head.done)

    def prepare_next(self) -> None:
        """A large model takes a while to rebuild, and the visitor is still reading this step."""
        following = self.head.done + 1
        if following <= len(self.result.history) and len(self.model.nodes) > _WORTH_PREPARING:
            Timer(_AFTER_DRAWING_SECONDS, lambda: self.model_at(following).constants).start()

    def model_at(self, number: int) -> Model:
        """The last few are remembered: one step's after is the next one's before."""
        history = self.result.history
        recent: Memo[Model] = self.space.transient.setdefault(
            "optimize.models", Memo(_MODELS_REMEMBERED)
        )
        return recent.get((history, number), lambda: history.model_at(number))
