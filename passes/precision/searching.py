"""Sets up either search on a prepared model, and holds its result against the checkers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from graphwright.analysis.violations import Violation
from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.targets import Target
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.check import (
    check_best_cut,
    check_mixed_model,
    check_rounded_model,
    check_split,
)
from graphwright.passes.precision.device import rejected_nodes
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import Goal, Scheme
from graphwright.passes.precision.lowerings import LoweringBuilder
from graphwright.passes.precision.pins import Pins, pinned_units
from graphwright.passes.precision.scope import Scope
from graphwright.passes.precision.search import PrecisionSearch, SearchResult
from graphwright.passes.precision.weights.scope import eight_bit_candidate, weight_scope
from graphwright.passes.precision.weights.search import WeightSearch


@dataclass(frozen=True, eq=False)
class Searched:
    """What a search found, and what it had to choose from."""

    outcome: SearchResult
    scope: Scope
    pinned_low: Nodes
    ruled_out: Mapping[Scheme, str] = field(default_factory=dict)
    reduce_range: bool | None = None


@dataclass(frozen=True, eq=False)
class Searching:
    model: Model
    goal: Goal
    device: Target | None
    pin_high: Pins
    pin_low: Pins
    evaluator: Evaluator | None

    def layers(self, reduce_range: bool | None) -> Searched:
        """Over the schemes that lower whole layers, with 8-bit weights alone as a rival."""
        model, goal, evaluator = self.model, self.goal, self.evaluator
        assert evaluator is not None
        wanted_low = frozenset().union(*self.pin_low.values())
        builder = LoweringBuilder(model, evaluator.samples, goal, wanted_low, self.device)
        lowerings = builder.make(reduce_range)
        if goal.scheme is not None and goal.scheme not in lowerings.low:
            why = lowerings.ruled_out.get(goal.scheme, "it has no product with stored weights")
            raise InputError(f"{model.name} cannot take the {goal.scheme} scheme: {why}")
        high, low = pinned_units(lowerings, self.pin_high, self.pin_low)
        rival = None
        if goal.low == "int8" and goal.high == "float":
            feeds, pins = evaluator.samples.searched, (self.pin_high, self.pin_low)
            rival = partial(eight_bit_candidate, model, feeds, self.device, *pins)
        outcome = PrecisionSearch(lowerings, evaluator, goal, high, low, rival).run()
        return Searched(outcome, lowerings.scope, low, lowerings.ruled_out, lowerings.reduce_range)

    def weights(self, room: float) -> Searched:
        """Over weights alone. `room` is the largest size that is allowed."""
        feeds = self.evaluator.samples.searched if self.evaluator else []
        scope = weight_scope(self.model, feeds, self.goal, self.device, self.pin_high, self.pin_low)
        narrowest = [matrix for matrix, bits in scope.start.items() if bits == 4]
        if self.evaluator and narrowest:
            scope.rounder.calibrate(narrowest, self.evaluator.samples.calibrating)
        search = WeightSearch(
            scope.rounder, scope.start, scope.pinned_low, self.evaluator, self.goal, room
        )
        return Searched(search.run(), scope.layers, scope.pinned_low)

    def violations(self, found: Searched, chosen: Candidate) -> Iterator[Violation]:
        outcome, before = found.outcome, self.model
        for each in outcome.cuts:
            yield from check_split(outcome.depths, each.side, each.depth, each.low)
        if cut := outcome.cut:
            errors = {each.depth: each.error for each in outcome.cuts if each.side == cut.side}
            yield from check_best_cut(errors, outcome.limit, cut.side, cut.depth)
        if chosen.failure:
            yield Violation(f"candidate {chosen.number}", f"does not run: {chosen.failure}")
        if chosen.weights:
            changed = chosen.low
            yield from check_rounded_model(before, chosen.model, changed)
        else:
            changed = frozenset(node for piece in chosen.pieces for node in piece.replaces)
            yield from check_mixed_model(before, chosen.model, changed)
        if self.device:
            for node, why in rejected_nodes(self.device, chosen.model).items():
                if node in changed or node not in before.nodes:
                    yield Violation(node, f"cannot run on the target: {why}")
