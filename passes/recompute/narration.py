"""The words and the state that both planners give to a step about a whole plan."""

from graphwright.core.steps import Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.problem import Plan, Problem


def describe_plan(problem: Problem, plan: Plan) -> str:
    peak, count = f"a peak of {format_bytes(plan.peak)}", len(plan.copies)
    if not count:
        return f"{peak} with no copy"
    share = plan.added_flops / max(problem.flops, 1)
    return f"{peak} with {count:,} {'copy' if count == 1 else 'copies'} ({share:.1%} more FLOPs)"


def plan_step(problem: Problem, action: str, opening: str, plan: Plan, **state: object) -> Step:
    """`opening` starts the sentence, and the plan's figures end it."""
    return Step(
        action,
        f"{opening} {describe_plan(problem, plan)}.",
        nodes=problem.nodes_of(plan.copies),
        state={"plan": plan, **state},
    )
