"""Rewrites a model with only those steps that can be checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from graphwright.core.errors import CheckError
from graphwright.core.model import Model
from graphwright.passes.rewrite.engine import EVERYWHERE, Place, place_of
from graphwright.passes.rewrite.rule import Rule
from graphwright.passes.rewrite.run import RewriteSettings, Rewritten, rewrite
from graphwright.passes.rules.disagreements import RESPELLING
from graphwright.passes.validation.check import StepCheck, StepChecker

_RUNS_BY_PLACE = 3
"""A rule whose steps still cannot be checked after so many runs is withheld everywhere."""


@dataclass(frozen=True)
class Validated:
    done: Rewritten
    checks: Sequence[StepCheck]

    @property
    def first_wrong(self) -> int | None:
        """The step's number, from 1."""
        numbered = enumerate(self.checks, 1)
        return next((number for number, check in numbered if check.status == "wrong"), None)


class Validator:
    """Later steps build on earlier ones, so withholding a step means rewriting again."""

    def __init__(self, model: Model, rules: Sequence[Rule], settings: RewriteSettings) -> None:
        self._model = model
        self._rules = rules
        self._settings = settings
        approximate = {rule.name for rule in rules if rule.accuracy == "approximate"}
        self._checker = StepChecker(approximate=approximate)
        self._withheld: dict[Place, str] = dict(settings.withheld)

    def rewrite(self, *, whole_model_runs: bool) -> Validated:
        """If `whole_model_runs`, a step that any such run executes may be left to that."""
        for runs in count(1):
            settings = replace(self._settings, withheld=self._withheld)
            done = rewrite(self._model, self._rules, settings)
            result = Validated(done, self._checker.check(done.history, done.facts))
            if result.first_wrong or not self._withhold(result, whole_model_runs, runs):
                break
        return result

    def _withhold(self, result: Validated, whole_model_runs: bool, runs: int) -> bool:
        """Whether any step had to go."""
        optional = {rule.name for rule in (*RESPELLING, *self._rules)}
        withheld = {}
        for step, check in zip(result.done.history.steps, result.checks, strict=True):
            if check.status == "doubtful":
                reason = f"checked alone, it gave other results: {check.detail}"
            elif check.status == "unchecked" and not (whole_model_runs and check.always_runs):
                reason = f"it can be checked neither alone nor by a whole run: {check.detail}"
            else:
                continue
            if step.rule not in optional:
                raise CheckError(
                    f"the step {step.rule} was not made, because {reason}; "
                    "--no-verify makes it unchecked"
                )
            place = place_of(step) if runs <= _RUNS_BY_PLACE else (step.rule, EVERYWHERE)
            withheld[place] = reason
        self._withheld.update(withheld)
        return bool(withheld)
