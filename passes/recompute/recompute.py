"""The `recompute` pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.units import parse_bytes, parse_share
from graphwright.passes.contract import Pass
from graphwright.passes.options import option
from graphwright.passes.recompute.budget import fit_budget
from graphwright.passes.recompute.megengine import SEED, SearchOptions
from graphwright.passes.recompute.planner import DEFAULT_EXTRA_COMPUTE
from graphwright.passes.recompute.result import RecomputeResult, Strategy
from graphwright.passes.recompute.study import Study, measure_both, plan_for_tensors, study_model
from graphwright.runtime.compare.models import compare_models

MAX_SEARCH_SETTING = 1000
"""For generations, the pool and threshold tries."""


@dataclass(frozen=True, kw_only=True)
class Recompute(Pass[RecomputeResult]):
    """Trade compute for memory: free tensors early, and make them again when they are needed.

    With a budget it takes the cheapest plan whose measured peak fits, and fails if none does. The
    saving depends on the runtime's settings: load the result with `graphwright.open_session`.
    """

    budget: int | str | None = option(
        None, "The real peak to fit, such as 300MiB. It is measured.", metavar="SIZE"
    )
    tensor_budget: int | str | None = option(
        None, "A limit on the predicted tensors alone.", metavar="SIZE"
    )
    extra_compute: float | None = option(
        None,
        "With no budget, how many more FLOPs to spend on a lower peak (30%).",
        metavar="SHARE",
        parse=parse_share,
    )
    strategy: Strategy = option("graphwright", "Our planner, or MegEngine's search.")
    keep: Sequence[str] = option((), "Never make this tensor twice.", metavar="TENSOR")
    anchors: bool = option(False, "Keep part of the saving under default runtime settings too.")
    measure: bool = option(False, "Also measure both models' real peak and time.")
    threshold_tries: int = option(10, "MegEngine: thresholds to try.", metavar="K")
    generations: int = option(0, "MegEngine: genetic rounds; none by default.", metavar="N")
    pool_size: int = option(20, "MegEngine: plans in each round.", metavar="N")
    endpoints: Sequence[str] = option(
        (),
        "MegEngine: thresholds cut only after these tensors.",
        flag="--endpoint",
        metavar="TENSOR",
    )
    seed: int = option(SEED, "Of both searches.", metavar="N")

    def validate(self) -> None:
        super().validate()
        if self.budget is not None and self.tensor_budget is not None:
            raise InputError("give either a budget or a tensor budget")
        if self._limit is not None and self._limit < 0:
            raise InputError(f"a budget cannot be negative, as {self._limit} is")
        for name, value, least in (
            ("threshold tries", self.threshold_tries, 0),
            ("generations", self.generations, 0),
            ("the pool size", self.pool_size, 1),
        ):
            if not least <= value <= MAX_SEARCH_SETTING:
                raise InputError(
                    f"{name} must be from {least} to {MAX_SEARCH_SETTING}, not {value}"
                )
        if self.extra_compute is None:
            return
        if self._limit is not None:
            raise InputError("give either a budget or the extra compute; each decides the other")
        if self.strategy == "megengine":
            raise InputError(
                "MegEngine's search takes no limit on compute; give it a budget instead"
            )
        if not 0 <= self.extra_compute < math.inf:
            raise InputError(f"the extra compute must be a share from 0, not {self.extra_compute}")

    def run(self, model: Model) -> RecomputeResult:
        return self.plan(self.study(model))

    def check(self, result: RecomputeResult, written: Model) -> RecomputeResult:
        found = compare_models(result.original, written, exact=True, **self.sizes)
        return replace(result, verification=found)

    def study(self, model: Model) -> Study:
        """The first half of `run`, which does not depend on the budget."""
        search = SearchOptions(self.threshold_tries, self.generations, self.pool_size, self.seed)
        return study_model(self.sized(model), search, self.keep, self.endpoints)

    def plan(self, study: Study, *, record: bool = False) -> RecomputeResult:
        """The second half. With `record`, the result has the steps of the search."""
        limit, how = self._limit, {"anchors": self.anchors, "record": record}
        if self.budget is not None and limit is not None:
            result = fit_budget(study, self.strategy, limit, inputs=self.inputs, **how)
        else:
            allowed = DEFAULT_EXTRA_COMPUTE if self.extra_compute is None else self.extra_compute
            result = plan_for_tensors(study, self.strategy, limit, extra_compute=allowed, **how)
        measured = measure_both(result, inputs=self.inputs) if self.measure else None
        return replace(result, measured=measured)

    @property
    def _limit(self) -> int | None:
        asked = self.tensor_budget if self.budget is None else self.budget
        return parse_bytes(asked) if isinstance(asked, str) else asked


def study_with_frontiers(step: Recompute, model: Model) -> Study:
    """A study whose slow part is done, for a child process to hand back."""
    study = step.study(model)
    _ = study.planner
    return study
