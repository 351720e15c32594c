"""`verify` as a step of a recipe."""

from dataclasses import dataclass, replace

from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.model import Model
from graphwright.passes.contract import Check, Result
from graphwright.passes.options import option
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.session import TIME_LIMIT

_MOST_SECONDS = 86_400


@dataclass(frozen=True, kw_only=True)
class Verify(Check):
    """Runs the model so far against the one that the recipe started from."""

    exact: bool = option(False, "Allow no difference at all, not even rounding.")
    time_limit: float = option(TIME_LIMIT, "For one run of a model.", metavar="SECONDS")

    def validate(self) -> None:
        if not 0 < self.time_limit <= _MOST_SECONDS:
            raise InputError(
                f"the time limit must be above 0 and at most {_MOST_SECONDS:,} seconds"
            )

    def compare(self, a: Model, b: Model) -> Verification:
        return compare_models(a, b, exact=self.exact, time_limit=self.time_limit, **self.sizes)

    def judge(self, original: Model, model: Model) -> Result:
        """An axis that an earlier step has fixed is held at that size."""
        held = replace(self, dims={**fixed_dims(original, model), **(self.dims or {})})
        found = held.compare(original, model)
        return Result(model=model, history=History(model, ()), verification=found)
