"""`graphwright.run`."""

from collections.abc import Sequence

from graphwright.core.io.load import Source
from graphwright.passes.contract import FilePath
from graphwright.workspace.recipe import read_recipe
from graphwright.workspace.running import RecipeResult, run_recipe


def run(
    recipe: FilePath, models: Source | Sequence[Source], output: FilePath | None = None
) -> RecipeResult:
    """Run the passes and checks of a recipe on one model, or on each of several.

    With several, `output` is a folder. The whole recipe is validated before any work. A failed
    check raises CheckError, and then nothing is written for any model.
    """
    is_several = isinstance(models, Sequence) and not isinstance(models, str)
    return run_recipe(read_recipe(recipe), models if is_several else [models], output)  # type: ignore[arg-type, list-item]
