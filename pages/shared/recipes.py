"""Runs the steps of a recipe one after another, and keeps each stage as a version.

queue_recipe(space, [Optimize(), Quantize(low="float16")])

Whichever page is on screen then shows their progress.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from graphwright.core.errors import CheckError
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.passes import pass_job, require_allowed
from graphwright.passes.contract import Check, Pass, RecipeStep
from graphwright.passes.options import options_of
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_QUEUE = "recipes.queue"


@dataclass
class _QueuedRecipe:
    steps: list[RecipeStep]
    name: str
    start: Version
    reached: Version
    done: int = 0


def queue_recipe(
    space: Workspace, steps: Sequence[RecipeStep], *, name: str = "", start: Version | None = None
) -> None:
    """From `start`, or else the chosen version. `name` is for the last version that it makes.

    Recipes that begin with the same steps share those versions.
    """
    start = start or space.version
    queued = _QueuedRecipe(list(map(_without_outputs, steps)), name, start, start)
    space.transient.setdefault(_QUEUE, []).append(queued)


def _without_outputs(step: RecipeStep) -> RecipeStep:
    """Export makes the reports, and Partition the pieces."""
    options = options_of(type(step)).values()
    unset: Any = {option.name: None for option in options if option.writes}
    return replace(step, **unset)


def run_queued(space: Workspace) -> bool:
    """Whether a recipe is under way, or has failed and not been dismissed."""
    queue: list[_QueuedRecipe] = space.transient.get(_QUEUE, [])
    if not queue:
        return False
    recipe, has_advanced = queue[0], False
    with errors_shown():
        has_advanced = recipe.done == len(recipe.steps) or _advance(space, recipe, recipe.done)
    if not has_advanced:
        st.caption("The stages that have ended are kept as versions.")
    if has_advanced or st.button("Stop the recipe", key="recipe-stop"):
        if not has_advanced or recipe.done == len(recipe.steps):
            space.transient[_QUEUE] = [other for other in queue if other is not recipe]
        st.rerun()
    return True


def _advance(space: Workspace, recipe: _QueuedRecipe, index: int) -> bool:
    step, parent = recipe.steps[index], recipe.reached
    label = f"Step {index + 1} of {len(recipe.steps)}: {step.command_name()}"
    if isinstance(step, Check):
        require_allowed(step)
        models = recipe.start.model, parent.model
        result = run_job(label, type(step).judge, step, *models, heavy=is_large(parent.model))
    else:
        result = pass_job(label, step, parent.model)
    if result is None:
        return False
    verdict = result.verdict
    if verdict.status == "missed" or (isinstance(step, Check) and not verdict.has_passed):
        raise CheckError(f"{label}: {verdict.summary}")
    if isinstance(step, Pass):
        is_last = not any(isinstance(later, Pass) for later in recipe.steps[index + 1 :])
        name = recipe.name if recipe.name and is_last else f"after {step.command_name()}"
        recipe.reached = space.keep(name, step.repeating(result), result, parent=parent)
    recipe.done = index + 1
    return True
