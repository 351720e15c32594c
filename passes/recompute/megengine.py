"""MegEngine's search for split points: preset thresholds, a genetic search, then refinement.

It differs from upstream in two ways. Refinement takes its bound as a budget, never as a floor.
And thresholds are halved down to the smallest buffer, so small graphs get the whole search.
"""

import math
from dataclasses import dataclass
from random import Random

from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.blocks import Splits, plan_for_splits, split_at_threshold
from graphwright.passes.recompute.narration import plan_step
from graphwright.passes.recompute.problem import Plan, Planned, Problem, frontier_of, unchanged

SEED = 2333
_FRONTIER_SAMPLES = 16
_REFINEMENT_WORK = 1_500_000
"""Tasks walked while refining. Past this, several copies are tried at a time."""


@dataclass(frozen=True)
class SearchOptions:
    """The defaults are upstream's."""

    threshold_tries: int = 10
    generations: int = 0
    pool_size: int = 20
    seed: int = SEED
    endpoints: frozenset[int] = frozenset()
    """If there are any, a threshold cuts only after these tasks."""


def plan_like_megengine(
    problem: Problem,
    budget: int | None = None,
    options: SearchOptions | None = None,
    steps: Recorder = None,
) -> Planned:
    """The lowest peak that the search finds; given a budget, refined until that is spent."""
    if not problem.tasks:
        return Planned(unchanged(problem), (unchanged(problem),))
    search = SplitSearch(problem, options or SearchOptions(), steps)
    search.try_presets()
    search.evolve()
    search.sample_refinements()
    splits = search.best
    if budget is not None and search.plan(splits).peak <= budget:
        refined = search.refine(splits, budget)
        fitting = (tried for tried, plan in search.tried.items() if plan.peak <= budget)
        splits = min(refined, *fitting, key=lambda s: (search.plan(s).cost, search.plan(s).peak))
    search.record("choose", "The chosen split points give", splits)
    return Planned(search.plan(splits), frontier_of(search.tried.values()))


class SplitSearch:
    def __init__(self, problem: Problem, options: SearchOptions, steps: Recorder = None) -> None:
        self._problem, self._options, self._steps = problem, options, steps
        self._random = Random(options.seed)
        self.tried: dict[Splits, Plan] = {}
        self.best: Splits = (len(problem.tasks) - 1,)
        self.best_threshold = self._baseline = self.plan(self.best).peak
        self.record("baseline", "One block frees nothing early, and gives", self.best)

    def plan(self, splits: Splits) -> Plan:
        if splits not in self.tried:
            report_progress("Trying split points", len(self.tried))
            self.tried[splits] = plan_for_splits(self._problem, splits)
        return self.tried[splits]

    def record(self, action: str, opening: str, splits: Splits) -> None:
        if self._steps is not None:
            step = plan_step(self._problem, action, opening, self.plan(splits), splits=splits)
            self._steps.append(step)

    def try_presets(self) -> None:
        tries = self._options.threshold_tries
        smallest = min(filter(None, self._problem.sizes), default=1)
        threshold = self._baseline // 2
        while threshold >= smallest:
            self._try_threshold(threshold)
            threshold //= 2
        for index in range(1, tries + 1):
            self._try_threshold(index * self._baseline // (tries + 1))
        low, high = self.best_threshold // 2, self.best_threshold * 2
        for index in range(tries):
            self._try_threshold(low + index * (high - low) // max(tries - 1, 1))

    def _try_threshold(self, threshold: int) -> None:
        splits = split_at_threshold(self._problem, threshold, self._options.endpoints)
        if splits not in self.tried:
            opening = f"Cutting wherever a block holds {format_bytes(threshold)}"
            self.record("threshold", f"{opening} makes {len(splits)} blocks, and", splits)
        if (self.plan(splits).peak, -threshold) < (self.plan(self.best).peak, -self.best_threshold):
            self.best, self.best_threshold = splits, threshold

    def evolve(self) -> None:
        population = list(self.tried)
        for generation in range(1, self._options.generations + 1):
            parents = self._select(population)
            partners = self._random.sample(parents, len(parents))
            population = [
                *parents,
                *(self._mutate(self._mutate(parent)) for parent in parents),
                *map(self._cross, parents, partners),
            ]
            fittest = min(population, key=self._rank)
            improved = self.plan(fittest).peak < self.plan(self.best).peak
            if improved:
                self.best = fittest
            verdict = "finds a better plan:" if improved else "does not beat"
            self.record("genetic", f"Generation {generation} {verdict}", self.best)

    def _rank(self, splits: Splits) -> tuple[int, int, Splits]:
        return self.plan(splits).peak, len(splits), splits

    def _select(self, population: list[Splits]) -> list[Splits]:
        """The plans nearest the best are the likeliest to be passed over, which keeps variety."""
        ranked = sorted(set(population), key=self._rank)
        lowest = max(self.plan(ranked[0]).peak, 1)
        kept = [s for s in ranked if self._random.random() < 7 * self.plan(s).peak / (8 * lowest)]
        return kept[: self._options.pool_size] or ranked[:1]

    def _mutate(self, splits: Splits) -> Splits:
        at = self._random.randrange(len(splits))
        before = splits[at - 1] if at else -1
        is_last = at == len(splits) - 1
        match self._random.choice(("insert", "remove", "move", "nothing")):
            case "insert" if splits[at] - before > 1:
                return (*splits[:at], self._random.randrange(before + 1, splits[at]), *splits[at:])
            case "remove" if not is_last:
                return splits[:at] + splits[at + 1 :]
            case "move" if not is_last:
                moved = self._random.randrange(before + 1, splits[at + 1])
                return (*splits[:at], moved, *splits[at + 1 :])
        return splits

    def _cross(self, first: Splits, second: Splits) -> Splits:
        point = self._random.randrange(max(len(self._problem.tasks) // 2, 1))
        return (*(s for s in first if s < point), *(s for s in second if s >= point))

    def refine(self, splits: Splits, budget: int) -> Splits:
        """Spend spare memory: a copied task that becomes a split point is kept, not copied."""
        dearest = self._dearest_copies(splits)
        at_a_time = 1 + len(dearest) * len(self._problem.tasks) // _REFINEMENT_WORK
        for start in range(0, len(dearest), at_a_time):
            kept = dearest[start : start + at_a_time]
            trial = tuple(sorted({*splits, *kept}))
            labels = ", ".join(self._problem.tasks[index].label for index in kept)
            if self.plan(trial).peak > budget:
                self.record("refuse", f"Keeping {labels} would break the budget, with", trial)
            elif self.plan(trial).cost < self.plan(splits).cost:
                splits = trial
                self.record("refine", f"Keeping {labels} fits the budget, with", trial)
        return splits

    def sample_refinements(self) -> None:
        """Fill in the frontier between the lowest peak and no copies at all."""
        dearest = self._dearest_copies(self.best)
        stride = max(math.ceil(len(dearest) / _FRONTIER_SAMPLES), 1)
        for count in range(stride, len(dearest), stride):
            self.plan(tuple(sorted({*self.best, *dearest[:count]})))
        lowest = min(self.tried, key=self._rank)
        if self.plan(lowest).peak < self.plan(self.best).peak:
            self.best = lowest

    def _dearest_copies(self, splits: Splits) -> list[int]:
        tasks = self._problem.tasks
        return sorted(self.plan(splits).copies, key=lambda index: (-tasks[index].flops, index))
