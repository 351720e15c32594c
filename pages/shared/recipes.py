"""Runs the steps of a recipe one after another, and keeps each stage as a version.

queue_recipe(space, [Optimize(), Quantize(low="float16")])

Whichever page is on screen then shows their progress.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import streamlit as st

from graphwright.core.errors import CheckError, GraphwrightError
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.jobs import abandon, is_large, run_job
from graphwright.pages.shared.passes import require_allowed
from graphwright.passes.contract import Check, Pass, RecipeStep
from graphwright.passes.driver import run_pass
from graphwright.passes.options import options_of
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_QUEUE = "recipes.queue"

OnEnd = Callable[[Sequence[Version], str], None]
"""Gets the start and each version that was made, and why the recipe stopped early, if it did."""


@dataclass
class _QueuedRecipe:
    steps: list[RecipeStep]
    names: Sequence[str]
    stages: list[Version]
    """The start, and the versions so far."""
    on_end: OnEnd | None
    done: int = 0


def queue_recipe(
    space: Workspace,
    steps: Sequence[RecipeStep],
    *,
    name: str = "",
    names: Sequence[str] = (),
    start: Version | None = None,
    on_end: OnEnd | None = None,
) -> None:
    """From `start`, or else the chosen version. `name` is for the last version that it makes, or
    `names` has one for each. With `on_end`, a step that fails or misses its target ends the recipe
    at once, and `on_end` has to say so.

    Recipes that begin with the same steps share those versions.
    """
    if not names:
        names = [f"after {step.command_name()}" for step in steps if isinstance(step, Pass)]
        names = [*names[:-1], name] if name else names
    stages = [start or space.version]
    queued = _QueuedRecipe(list(map(_without_outputs, steps)), names, stages, on_end)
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
    recipe = queue[0]
    if recipe.done == len(recipe.steps):
        _end(space, recipe, "")
    with errors_shown():
        if _advance(space, recipe, recipe.done):
            st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Stop the recipe", key="recipe-stop"):
            label = _label(recipe, recipe.done)
            abandon(label)
            _end(space, recipe, f"{label} was stopped")
        st.caption("The stages that have ended are kept as versions.")
    return True


def _end(space: Workspace, recipe: _QueuedRecipe, stop: str) -> NoReturn:
    space.transient[_QUEUE] = [other for other in space.transient[_QUEUE] if other is not recipe]
    if recipe.on_end:
        recipe.on_end(recipe.stages, stop)
    st.rerun()


def _label(recipe: _QueuedRecipe, index: int) -> str:
    return f"Stage {index + 1} of {len(recipe.steps)}: {recipe.steps[index].command_name()}"


def _advance(space: Workspace, recipe: _QueuedRecipe, index: int) -> bool:
    step, parent, label = recipe.steps[index], recipe.stages[-1], _label(recipe, index)

    def give_up(error: GraphwrightError) -> None:
        if recipe.on_end:
            space.jobs.drop_if(lambda job: job.error is error)
            _end(space, recipe, f"In {step.command_name()}, {error}")

    require_allowed(step)
    running: dict[str, Any] = {"heavy": is_large(parent.model), "on_error": give_up}
    if isinstance(step, Check):
        models = recipe.stages[0].model, parent.model
        result = run_job(label, type(step).judge, step, *models, **running)
    else:
        result = run_job(label, run_pass, step, parent.model, **running)
    if result is None:
        return False
    verdict = result.verdict
    if verdict.status == "missed" or (isinstance(step, Check) and not verdict.has_passed):
        give_up(CheckError(verdict.summary))
        raise CheckError(f"{label}: {verdict.summary}")
    if recipe.done != index:  # Another tab has kept this stage meanwhile.
        return True
    if isinstance(step, Pass):
        name = recipe.names[len(recipe.stages) - 1]
        recipe.stages.append(space.keep(name, step.repeating(result), result, parent=parent))
    recipe.done = index + 1
    return True
