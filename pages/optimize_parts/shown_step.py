"""The step that is on screen, which every panel looks at."""

from dataclasses import dataclass

from graphwright.pages.shared.history import ShownEdit
from graphwright.passes.rewrite.optimize import Optimized

STEPPER = "optimize"


@dataclass(frozen=True)
class ShownStep(ShownEdit):
    result: Optimized
