"""The search over weights alone: how far to go along the order of `allocation`.

Running a language model on all samples is slow, so few candidates are measured. The others have a
predicted error, which only decides what to measure next. Held-out samples choose nothing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphwright.core.errors import CheckError
from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.core.units import format_bytes
from graphwright.passes.precision.bisection import Nodes, verdict
from graphwright.passes.precision.candidates import Candidate, weights_candidate
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.expected import harm_power
from graphwright.passes.precision.goal import Goal, Scheme, usable_share
from graphwright.passes.precision.ranking import Sensitivity
from graphwright.passes.precision.search import SearchResult
from graphwright.passes.precision.weights.allocation import (
    Upgrade,
    curve_points,
    fitting,
    order_upgrades,
    predict,
    upgraded,
)
from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.passes.precision.weights.rounder import Allocation, WeightRounder
from graphwright.passes.precision.weights.rounding import Bits
from graphwright.passes.precision.weights.sensitivity import measure_weights
from graphwright.runtime.compare.metrics import format_error

_CLOSE_ENOUGH = 0.02
"""The search ends when it expects to save less than this share of the size."""
_GUIDED_TRIALS = 3
"""After so many, prediction gives way to halving, which is sure to end soon."""
_RESERVE = 4
"""Evaluations that choosing needs more than the prediction does."""
_UNBOUNDED_HARM = 1e30


class WeightSearch:
    """Without an evaluator nothing is run, which only a scheme that was asked for can do with."""

    def __init__(
        self,
        rounder: WeightRounder,
        start: Allocation,
        pinned_low: Nodes,
        evaluator: Evaluator | None,
        goal: Goal,
        max_bytes: float,
    ) -> None:
        self._rounder, self._start, self._evaluator = rounder, start, evaluator
        self._goal, self._max_bytes = goal, max_bytes
        self._free = [matrix for matrix in start if matrix.nodes.isdisjoint(pinned_low)]
        self._lowest: Bits = 4 if goal.low == "int4" else 8
        self._candidates: dict[frozenset[tuple[WeightMatrix, Bits]], Candidate] = {}
        self._upgrades: list[Upgrade] = []
        self._sensitivities: list[Sensitivity] = []
        self._steps: list[Step] = []
        self._evaluations = 0
        self._was_capped = False

    def run(self) -> SearchResult:
        goal = self._goal
        pinned = {matrix: bits for matrix, bits in self._start.items() if matrix not in self._free}
        high, low = self._get(pinned, "extreme"), self._get(self._start, "extreme")
        target, limit = self._target(high, low)
        if goal.scheme is not None:
            best = self._measure(low) if self._evaluator else low
        elif not self._free or self._needs_no_ranking(low, limit):
            best = self._measure(low)
        else:
            self._rank(low)
            best = self._choose(low, limit)
        candidates = tuple(map(self._with_prediction, self._candidates.values()))
        best = candidates[best.number]
        self._record("result", f"Candidate {best.number} has {format_bytes(best.size)}.", best)
        return SearchResult(
            target=target,
            limit=limit,
            candidates=candidates,
            best=best,
            sensitivities=tuple(self._sensitivities),
            steps=tuple(self._steps),
            evaluations=self._evaluations,
            was_capped=self._was_capped,
        )

    def _target(self, high: Candidate, low: Candidate) -> tuple[float, float]:
        """The target, and the search's own limit."""
        goal, evaluator = self._goal, self._evaluator
        if evaluator is None:
            return math.inf, math.inf
        share = usable_share(evaluator.searched_count)
        if (target := goal.fixed_target(evaluator.scale, weights_alone=True)) is not None:
            return target, target * share
        ratio = goal.wanted_ratio
        extreme = self._measure(low if ratio else high)
        if math.isinf(extreme.worst_error):
            cause = extreme.failure or "its outputs change shape, or are not finite"
            raise CheckError(f"the model with rounded weights has no error to go by ({cause})")
        if ratio in (0, 1):
            return extreme.worst_error, extreme.error
        floor = self._measure(high).error if high.weights else 0.0
        target = floor + ratio * (extreme.error - floor)
        return target, floor + (target - floor) * share

    def _needs_no_ranking(self, low: Candidate, limit: float) -> bool:
        """Where 8 bits are the fewest and they will do, nothing is left to choose."""
        return self._lowest == 8 and limit < math.inf and self._measure(low).error <= limit

    def _rank(self, low: Candidate) -> None:
        """Measure each weight's sensitivity, order the upgrades, and list points of their curve."""
        assert self._evaluator is not None
        rounder, free = self._rounder, self._free
        weights = rounder.packed({matrix: self._start[matrix] for matrix in free})
        errors, power = measure_weights(rounder, weights, self._evaluator)
        harms = {}
        for weight, error in zip(weights, errors, strict=True):
            matrix = weight.matrix
            harms[matrix] = min(error**power, _UNBOUNDED_HARM)
            saving = matrix.stored.tensor.nbytes - weight.nbytes
            self._sensitivities.append(Sensitivity(matrix.nodes, error, saving))
            sentence = (
                f"With only {matrix.name} in {weight.bits} bits, the error is "
                f"{format_error(error)}."
            )
            state = {"low": matrix.nodes, "error": error}
            self._steps.append(Step("sensitivity", sentence, _sorted(matrix.nodes), (), state))
        self._sensitivities.sort(key=lambda layer: layer.harm_per_saving)
        both = (*weights, *rounder.packed(dict.fromkeys(free, 8)))
        sizes = {(weight.matrix, weight.bits): weight.nbytes for weight in both}
        self._upgrades = order_upgrades(harms, self._lowest, sizes)
        for count in curve_points(self._upgrades, low.size):
            self._after(count, "curve")
        # The runtime rounds activations too. That shows in no probe, and most at this end.
        if self._lowest == 4 and self._evaluations + _RESERVE < self._goal.max_evaluations:
            self._measure(self._get({**self._start, **dict.fromkeys(free, 8)}, "scheme"))

    def _choose(self, low: Candidate, limit: float) -> Candidate:
        """The smallest within the limit on error, unless that is too large."""
        if limit < math.inf:
            count = self._fewest_upgrades(limit)
            if (best := self._after(count)).size <= self._max_bytes:
                self._record_upgrades(self._upgrades[:count], low)
                return best
        taken = fitting(self._upgrades, int(self._max_bytes - low.size))
        best = self._get(upgraded(self._start, taken), "allocation")
        while taken and best.size > self._max_bytes:  # A form's nodes take a few bytes too.
            taken.pop()
            best = self._get(upgraded(self._start, taken), "allocation")
        self._record_upgrades(taken, low)
        return self._measure(best)

    def _fewest_upgrades(self, limit: float) -> int:
        """The error falls only roughly with their number, so the answer is a measured one."""
        whole = len(self._upgrades)
        smallest = self._after(0)
        if smallest.is_measured and smallest.error <= limit:
            return 0
        failing, passing, trials = 0 if smallest.is_measured else -1, whole, 0
        while passing - failing > 1:
            between = range(failing + 1, passing)
            hopeful = (n for n in between if self._predicted(self._upgrades[:n]) <= limit)
            count = (
                next(hopeful, passing) if trials < _GUIDED_TRIALS else between[len(between) // 2]
            )
            at_best = count if trials < _GUIDED_TRIALS else between[0]
            saving = sum(upgrade.cost for upgrade in self._upgrades[at_best:passing])
            if trials and saving < _CLOSE_ENOUGH * self._after(passing).size:
                break
            reserved = 1 if passing == whole else 0  # The fallback has not been measured yet.
            if self._evaluations + reserved >= self._goal.max_evaluations:
                self._was_capped = True
                break
            count = min(count, between[-1])
            error = self._measure(self._after(count), limit).error
            failing, passing = (failing, count) if error <= limit else (count, passing)
            trials += 1
        self._measure(self._after(passing), limit)
        return passing

    def _after(self, count: int, origin: str = "allocation") -> Candidate:
        return self._get(upgraded(self._start, self._upgrades[:count]), origin)

    def _get(self, allocation: Allocation, origin: str) -> Candidate:
        key = frozenset(allocation.items())
        if key not in self._candidates:
            weights = self._rounder.packed(allocation)
            model = self._rounder.model_with(weights)
            scheme: Scheme = "weights4" if 4 in allocation.values() else "weights8"
            self._candidates[key] = weights_candidate(
                len(self._candidates), origin, scheme, weights, model
            )
        return self._candidates[key]

    def _measure(self, candidate: Candidate, limit: float | None = None) -> Candidate:
        assert self._evaluator is not None
        key = frozenset(_allocation(candidate).items())
        if not self._candidates[key].is_measured:
            report_progress("Measuring candidate", candidate.number)
            self._evaluations += 1
            found = self._candidates[key] = candidate.measured(self._evaluator)
            outcome = f"the error is {format_error(found.error)}"
            outcome = outcome if limit is None else verdict(found.error, limit)
            action = "measure" if found.origin in ("curve", "allocation") else found.origin
            self._record(action, f"At {format_bytes(found.size)}, {outcome}.", found)
        return self._candidates[key]

    def _harm(self, allocation: Allocation) -> float:
        """The gains of the upgrades that it lacks."""
        lacking = (
            upgrade
            for upgrade in self._upgrades
            if upgrade.matrix in allocation and allocation[upgrade.matrix] < (upgrade.bits or 32)
        )
        return sum(upgrade.gain for upgrade in lacking)

    def _predicted(self, upgrades: Sequence[Upgrade]) -> float:
        return self._predicted_for(upgraded(self._start, upgrades))

    def _predicted_for(self, allocation: Allocation) -> float:
        assert self._evaluator is not None
        power = harm_power(self._evaluator.metric)
        measured = {
            self._harm(_allocation(each)): each.error**power
            for each in self._candidates.values()
            if each.is_measured and math.isfinite(each.error)
        }
        return float(predict(self._harm(allocation), measured) ** (1 / power))

    def _with_prediction(self, candidate: Candidate) -> Candidate:
        if candidate.is_measured or not self._upgrades:
            return candidate
        return replace(candidate, predicted_error=self._predicted_for(_allocation(candidate)))

    def _record_upgrades(self, taken: Sequence[Upgrade], low: Candidate) -> None:
        size, allocation = low.size, self._start
        for upgrade in taken:
            matrix, size = upgrade.matrix, size + upgrade.cost
            allocation = upgraded(allocation, [upgrade])
            error = self._predicted_for(allocation)
            sentence = (
                f"A byte now buys most in {matrix.name}, which "
                f"{'gets 8 bits' if upgrade.bits else 'stays float'} for "
                f"{format_bytes(upgrade.cost)}. That makes {format_bytes(size)}, with a predicted "
                f"error of {format_error(error)}."
            )
            state = {**_state(allocation), "size": size, "predicted_error": error}
            self._steps.append(Step("upgrade", sentence, _sorted(matrix.nodes), (), state))

    def _record(self, action: str, sentence: str, candidate: Candidate) -> None:
        state = {**_state(_allocation(candidate)), "size": candidate.size, "error": candidate.error}
        self._steps.append(Step(action, sentence, state=state))


def _allocation(candidate: Candidate) -> Allocation:
    return {weight.matrix: weight.bits for weight in candidate.weights}


def _state(allocation: Allocation) -> dict[str, object]:
    bits = {node: bits for matrix, bits in allocation.items() for node in matrix.nodes}
    return {"low": frozenset(bits), "bits": bits}


def _sorted(nodes: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted(nodes))
