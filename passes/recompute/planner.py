"""Graphwright's planner: reorder, evict to fit, prune, and search over how to do so.

It first maps the whole frontier, in a way that does not depend on the budget, so any peak that it
reports can be asked for. Effort is counted in work, never in seconds: the same question gets the
same plan on every machine.
"""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from random import Random

from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.evict import Evictor, Policy
from graphwright.passes.recompute.megengine import SearchOptions, plan_like_megengine
from graphwright.passes.recompute.narration import plan_step
from graphwright.passes.recompute.problem import (
    Plan,
    Planned,
    Problem,
    Schedule,
    cheapest_within,
    frontier_of,
    lowest_within,
    plan_of,
)
from graphwright.passes.recompute.prune import prune
from graphwright.passes.recompute.reorder import find_orders

DEFAULT_EXTRA_COMPUTE = 0.3
SAME_PEAK = 0.005
"""Peaks this close count as equal, so that no compute is spent on a few bytes."""

_POLICIES = (
    Policy(),
    Policy(patience=0.5, owed_share=0.1),
    Policy(patience=0.2, owed_share=0.3, traffic=0.02, revival=0.5),
    Policy(patience=1.0, owed_share=0.02, traffic=0.5, revival=0.01),
    Policy(patience=2.0, traffic=1.0, revival=0.5),
)
_ORDERS = 6
_RUNGS = 12
_BISECTIONS = 6
_HOPELESS = 1.3
_FEW_RERUNS = 10
"""Pruning seldom rescues a plan this many times dearer than the best, with this many more runs."""


@dataclass(frozen=True)
class _Effort:
    """How long to go on with one budget: until either is used up."""

    work: int
    tries: int


_SURVEY = _Effort(work=40_000, tries=24)
_POLISH = _Effort(work=400_000, tries=200)


@dataclass(frozen=True)
class _Recipe:
    order: Schedule
    policy: Policy
    margin: int = 0
    """How far below the budget to aim, because revived buffers overshot it."""


class Planner:
    """Making one maps the frontier, which is most of the work. Each `plan` after that is quick."""

    def __init__(self, problem: Problem, options: SearchOptions | None = None) -> None:
        self._problem, self._options = problem, options or SearchOptions()
        self._search = search = _FrontierSearch(problem, Random(self._options.seed))
        # With the baseline's plans among our candidates, we never do worse than it does.
        self.baseline = plan_like_megengine(problem, None, self._options).frontier
        search.survey()
        search.adopt(self.baseline)
        search.lower_peak(math.inf)
        search.lower_peak(DEFAULT_EXTRA_COMPUTE * problem.flops)
        self.frontier = frontier_of(search.plans)

    def plan(
        self,
        budget: int | None = None,
        extra_compute: float = DEFAULT_EXTRA_COMPUTE,
        steps: Recorder = None,
    ) -> Planned:
        """The fewest added FLOPs within the budget, or else the lowest peak within the FLOPs."""
        search = self._search.forked()
        if budget is None:
            allowance = extra_compute * self._problem.flops
            if extra_compute != DEFAULT_EXTRA_COMPUTE:
                search.lower_peak(allowance)
            search.polish(lowest_within(search.plans, allowance, SAME_PEAK).peak)
            plan: Plan | None = lowest_within(search.plans, allowance, SAME_PEAK)
        else:
            search.polish(budget)
            if (best := cheapest_within(search.plans, budget)) and best.copies:
                rival = plan_like_megengine(self._problem, budget, self._options).plan
                search.adopt([rival, best], budget)
            plan = cheapest_within(search.plans, budget)
        if plan is None:
            return Planned(self.frontier[0], self.frontier)
        if steps is not None:
            steps.extend(search.story_of(plan))
        return Planned(plan, frontier_of([plan, *self.frontier]))

    def story_of(self, plan: Plan) -> list[Step]:
        return self._search.story_of(plan)


class _FrontierSearch:
    def __init__(self, problem: Problem, random: Random) -> None:
        self._problem, self._random = problem, random
        report_progress("Reordering")
        self._orders = find_orders(problem, random)[:_ORDERS]
        self._reordered = plan_of(problem, self._orders[0])
        self.plans = [self._reordered]
        self._origins: dict[Schedule, tuple[_Recipe, int]] = {}
        self._favourite = _Recipe(self._orders[0], _POLICIES[0])
        self._work = 0
        self._attempts: list[tuple[int, Plan | None]] = []

    def forked(self) -> "_FrontierSearch":
        """A search that goes on from here, and leaves this one as it is."""
        fork = copy(self)
        fork._random, fork.plans = copy(self._random), list(self.plans)
        fork._origins, fork._attempts = dict(self._origins), list(self._attempts)
        return fork

    def adopt(self, plans: Iterable[Plan], budget: int = 0) -> None:
        """Take in plans from elsewhere, unless one of ours is already cheaper and as low."""
        for plan in plans:
            best = cheapest_within(self.plans, max(budget, plan.peak))
            if best is None or plan.cost <= best.cost:
                self.plans.append(prune(self._problem, plan.schedule, budget))

    def survey(self) -> None:
        """Go down a ladder of budgets, each a fixed share of the one above, while it pays."""
        top, bottom = self._reordered.peak, max(self._problem.lower_bound, 1)
        budgets = [round(top * (bottom / max(top, 1)) ** (r / _RUNGS)) for r in range(_RUNGS + 1)]
        # Equal steps as well, or a wide range would leave the cheap end bare.
        budgets += [top - (top - bottom) * step // 8 for step in (1, 3)]
        for budget in sorted(
            {self._on_grid(b) for b in budgets if bottom <= b < top}, reverse=True
        ):
            plan = self._fit(budget, _SURVEY)
            if plan is None or plan.added_flops > 2 * self._problem.flops:
                break

    def lower_peak(self, allowance: float) -> None:
        """Bisect between the lowest peak that the allowance buys so far and the next below it."""
        high = lowest_within(self.plans, allowance).peak
        below = [plan.peak for plan in frontier_of(self.plans) if plan.peak < high]
        low = max([self._problem.lower_bound, int(high * 0.7), *below[-1:]]) - 1
        for _ in range(_BISECTIONS):
            middle = self._on_grid((low + high + 1) // 2)
            if middle <= low:
                middle += self._problem.grain
            if middle >= high or high - low <= SAME_PEAK * high:
                return
            self._fit(middle, _SURVEY)
            high = lowest_within(self.plans, allowance).peak
            if high > middle:
                low = middle

    def polish(self, budget: int) -> None:
        if self._problem.lower_bound <= budget < self._reordered.peak:
            self._fit(budget, _POLISH)

    def _on_grid(self, budget: int) -> int:
        return budget - budget % self._problem.grain

    def _fit(self, budget: int, effort: _Effort) -> Plan | None:
        """Try the stock recipes, then random changes to whichever has done best."""
        report_progress(f"Fitting into {format_bytes(budget)}")
        best: Plan | None = None
        stock, spent = self._stock_recipes(), self._work
        for _ in range(effort.tries):
            recipe = next(stock, None) or self._varied(self._favourite, best)
            plan = self._follow(recipe, budget, best)
            if plan and plan.peak > budget:
                plan = self._follow(replace(recipe, margin=plan.peak - budget), budget, best)
            if plan and plan.peak <= budget and (best is None or plan.cost <= best.cost):
                best, self._favourite = plan, recipe
            if self._work - spent >= effort.work or (best and not best.copies):
                break
        self._attempts.append((budget, best))
        return best

    def _follow(self, recipe: _Recipe, budget: int, rival: Plan | None) -> Plan | None:
        """None if the budget is too small, or the plan so far behind that pruning is wasted."""
        problem = self._problem
        evictor = Evictor(problem, recipe.order, budget - recipe.margin, recipe.policy)
        schedule = evictor.schedule()
        self._work += evictor.work
        if schedule is None:
            return None
        reruns = len(schedule) - len(recipe.order)
        if rival and reruns > _FEW_RERUNS + _HOPELESS * len(rival.copies):
            added = sum(problem.tasks[index].flops for index in schedule) - problem.flops
            if added > _HOPELESS * rival.added_flops:
                return None
        # Pruning, in the evictor's units of work.
        self._work += 2 * len(schedule) + 40 * reruns
        plan = prune(problem, schedule, budget)
        self._origins.setdefault(plan.schedule, (recipe, budget))
        self.plans = list(frontier_of([*self.plans, plan]))
        return plan

    def _stock_recipes(self) -> Iterator[_Recipe]:
        """The last winner first. The rest take turns, as a large graph affords only a few."""
        yield self._favourite
        turn = len(self._attempts) % len(_POLICIES)
        for policy in _POLICIES[turn:] + _POLICIES[:turn]:
            if policy != self._favourite.policy:
                yield _Recipe(self._favourite.order, policy)
        for order in self._orders:
            if order != self._favourite.order:
                yield _Recipe(order, self._favourite.policy)

    def _varied(self, recipe: _Recipe, best: Plan | None) -> _Recipe:
        """Make one copied buffer less appealing to drop, and shake a few others."""
        random, problem = self._random, self._problem
        bias = dict(recipe.policy.bias)
        for buffer in random.choices(range(len(problem.sizes)), k=3 + len(problem.sizes) // 30):
            bias[buffer] = random.lognormvariate(0, 2)
        if best and best.copies:
            weights = [problem.tasks[index].flops + 1 for index in best.copies]
            for buffer in problem.tasks[random.choices(best.copies, weights)[0]].writes:
                bias[buffer] = bias.get(buffer, 1) / 30
        order = random.choice(self._orders) if random.random() < 0.3 else recipe.order
        policy = random.choice(_POLICIES) if random.random() < 0.2 else recipe.policy
        return _Recipe(order, replace(policy, bias=bias))

    def story_of(self, plan: Plan) -> list[Step]:
        """The winning recipe runs again with the recorder on, which no other run needs."""
        problem = self._problem
        is_own = self._orders[0] == tuple(range(len(problem.tasks)))
        verdict = "No order tried beats the model's own:" if is_own else "Reordering alone gives"
        steps = [plan_step(problem, "reorder", verdict, self._reordered)]
        for budget, found in self._attempts:
            aim = f"Aiming at {format_bytes(budget)}"
            failure = Step("try", f"{aim} finds nothing that fits.")
            steps.append(plan_step(problem, "try", f"{aim} gives", found) if found else failure)
        if plan.schedule in self._origins:
            recipe, budget = self._origins[plan.schedule]
            evictor = Evictor(problem, recipe.order, budget - recipe.margin, recipe.policy, steps)
            prune(problem, evictor.schedule() or (), budget, steps)
        return [*steps, plan_step(problem, "choose", "The best plan found has", plan)]
