"""Puts the decisions of a comparison into words, as steps."""

from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.runtime.compare.closeness import Gap
from graphwright.runtime.compare.verification import Status
from graphwright.runtime.inputs.supplied import Trial


def trial_step(trial: Trial, count: int, output: str, gap: Gap, status: Status) -> Step:
    """For `count` sets of inputs of one kind. The other arguments are of the worst among them."""
    if status == "different":
        action, found = "different", f"in the output {output!r}, {gap.detail}"
    elif status == "not verified":
        action, found = "unstable", "rounding alone moves the original too far to judge"
    elif gap.worst:
        action = "rounding"
        found = f"the largest relative error is {gap.worst:.1e}, which rounding explains"
    else:
        action, found = "identical", "the outputs are identical"
    sentence = f"Both models run on {counted(count, 'set')} of inputs ({trial.label}): {found}."
    return Step(action, sentence, state={"trial": trial, "count": count, "output": output})


def bisection_step(number: int, fails: bool) -> Step:
    found = "is already wrong" if fails else "is still right"
    where = "at this step or an earlier one" if fails else "in a later step"
    sentence = f"After step {number} the model {found} on that input, so the fault lies {where}."
    return Step("bisect", sentence, state={"number": number, "fails": fails})
