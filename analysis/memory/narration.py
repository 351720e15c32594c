"""Puts the placer's decisions into words. A step's state names the buffers that it placed."""

from collections.abc import Sequence

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.greedy import GapChoice, Heuristic, place
from graphwright.analysis.memory.plan import Buffer
from graphwright.analysis.memory.problem import AllocationProblem
from graphwright.core.dag import Dag
from graphwright.core.steps import Step
from graphwright.core.units import format_bytes


def record_placement(
    steps: list[Step],
    dag: Dag,
    problem: AllocationProblem,
    recipe: Heuristic,
    buffers: Sequence[Buffer],
) -> None:
    """Run the winning recipe once more, and this time listen."""

    def listen(choice: GapChoice) -> None:
        action, why = _reason(choice, recipe)
        steps.append(_step(action, why, dag, buffers, problem.blocks[choice.block]))

    place(problem, recipe, Effort(0), listen)


def record_lifelong(steps: list[Step], dag: Dag, buffers: Sequence[Buffer]) -> None:
    why = "is lifelong, so it goes on top of everything"
    steps.append(_step("lifelong", why, dag, buffers, [len(buffers) - 1]))


def _reason(choice: GapChoice, recipe: Heuristic) -> tuple[str, str]:
    if choice.block in recipe.fixed:
        return "search", "goes where the search found room for it, building from the bottom up"
    if not choice.obstacles and not choice.offset:
        return "floor", "conflicts with nothing placed so far, so it goes to the bottom"
    conflicts = f"conflicts with {choice.obstacles:,} of the buffers placed so far"
    if not choice.gaps:
        return "top", f"{conflicts}. No gap between them is large enough, so it goes above them"
    if choice.gaps == 1:
        return "gap", f"{conflicts}, and takes the one gap among them that is large enough"
    rule = "tightest" if recipe.best_fit else "lowest"
    return "gap", f"{conflicts}, and takes the {rule} of {choice.gaps:,} gaps among them"


def _step(
    action: str, why: str, dag: Dag, buffers: Sequence[Buffer], placed: Sequence[int]
) -> Step:
    names = tuple(dict.fromkeys(name for index in placed for name in buffers[index].tensors))
    size, offset = sum(buffers[index].size for index in placed), buffers[placed[0]].offset
    aliases = f", with {len(names) - 1:,} more in the same bytes" if len(names) > 1 else ""
    return Step(
        action,
        f"{names[0]!r} ({format_bytes(size)}{aliases}) {why}: offset {offset:,}.",
        tuple(dict.fromkeys(dag.producer[name] for name in names)),
        names,
        {"buffers": tuple(placed), "offset": offset, "size": size},
    )
