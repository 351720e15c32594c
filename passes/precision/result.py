"""What `graphwright.quantize` returns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from graphwright.core.dtypes import bit_width
from graphwright.core.editor import Editor
from graphwright.core.history import History
from graphwright.core.model import NodeId
from graphwright.passes.contract import NOT_COMPARED, Result, Verdict
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.data import Split
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.goal import WEIGHT_SCHEMES, Goal, Scheme
from graphwright.passes.precision.notes import notes_on
from graphwright.passes.precision.result_json import search_json
from graphwright.passes.precision.scope import Scope, shape_nodes
from graphwright.passes.precision.search import SearchResult
from graphwright.passes.precision.stitch import record_stitching
from graphwright.passes.precision.verdict import verdict_clause
from graphwright.passes.precision.weights.forms import store_packed
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.providers import CPU

Value = TypeVar("Value")


@dataclass(frozen=True)
class WeightPrecision:
    """What became of one stored weight, in one candidate of a search over weights alone."""

    name: str
    nodes: tuple[NodeId, ...]
    """The nodes of the given model that read it."""
    bits: int
    """4 or 8, or those of its float type."""
    size: int
    """In bytes, with its scales and zero points."""
    float_size: int
    sensitivity: float | None
    """The error on a few samples with only this weight at its fewest bits, if it was measured."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantizeResult(Result):
    """Errors are against the model that was given. Latencies are for this machine."""

    chosen: Candidate
    goal: Goal
    samples: Split
    outcome: SearchResult
    original_latency: float
    original_size: int
    room: float
    """The largest size of a candidate whose written files are within the goal's maximum."""
    threads: int
    provider: str
    was_busy: bool
    """Whether other work on the machine disturbed the latencies."""
    is_timed_by_token: bool
    """Whether a latency is that of one token of a decoder."""
    beside_logits: tuple[str, ...]
    """A decoder's outputs other than its logits and its cache."""
    reduce_range: bool | None
    """Whether weights have 7 bits; None with float16, and with weights alone."""
    device: str | None
    ruled_out: Mapping[Scheme, str]
    scope: Scope
    preparation: History
    """The steps up to the model that was searched."""
    pinned_low: Nodes
    verification: Verification = NOT_COMPARED
    loading: str = ""
    """What was checked of a model that had no samples to run on."""
    evaluator: Evaluator | None = None
    """Holds the original's outputs until the result is checked."""

    def with_candidate(self, candidate: Candidate) -> Self:
        """The same search, with that candidate as its model.

        If its error is only predicted, it is "not verified" until the pass's `check` measures it.
        """
        editor = Editor(self.original)
        editor.extend(self.preparation)
        if candidate.scheme in WEIGHT_SCHEMES:
            store_packed(editor, candidate.weights)
        else:
            record_stitching(editor, candidate.pieces, candidate.model)
        made = replace(self, chosen=candidate, model=editor.model(), history=editor.history())
        return replace(made, notes=notes_on(made), loading="")

    @property
    def verdict(self) -> Verdict:
        summary = self.verdict_on(self.chosen)
        if not self.chosen.is_measured and self.fits(self.chosen):
            return Verdict("not verified", f"not verified: {summary}")
        return Verdict("checked" if self.met else "missed", summary)

    @property
    def error(self) -> float:
        return self.chosen.error

    @property
    def held_out_error(self) -> float | None:
        return self.chosen.held_out_error

    @property
    def target(self) -> float:
        """The largest error that is allowed."""
        return self.outcome.target

    @property
    def met(self) -> bool:
        return self.meets(self.chosen)

    def meets(self, candidate: Candidate) -> bool:
        """The target must hold on the searched samples and on held-out ones, so there are some."""
        worst = candidate.worst_error
        is_within = candidate.held_out_error is not None and worst <= self.target
        return is_within and math.isfinite(worst) and self.fits(candidate)

    def fits(self, candidate: Candidate) -> bool:
        return candidate.size <= self.room

    def verdict_on(self, candidate: Candidate) -> str:
        """Whether a candidate meets the target, and on what evidence, as a clause."""
        return verdict_clause(self, candidate)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.outcome.candidates

    @property
    def latency_label(self) -> str:
        threads = "one thread" if self.threads == 1 else f"{self.threads} threads"
        what = ", for one token" if self.is_timed_by_token else ""
        return f"measured on {self.place}, with {threads}{what}"

    @property
    def place(self) -> str:
        """Where errors and latencies were measured."""
        return "this machine's " + ("CPU" if self.provider == CPU else f"{self.provider} provider")

    def precisions(self, low: Nodes | None = None) -> dict[NodeId, str]:
        """The precision of each node of the given model that was open to choice.

        It is that of the chosen candidate, or else of the one with these `low` nodes.
        """
        if low is None and self.chosen.scheme in WEIGHT_SCHEMES:
            bits = {n: f"int{w.bits}" for w in self.chosen.weights for n in w.matrix.nodes}
            unchanged = dict.fromkeys(self.scope.unit_of, "float")
            return self._of_originals(unchanged) | self._of_originals(bits)
        low = self.chosen.low if low is None else low | self.pinned_low
        high = {n: self.goal.high for n, unit in self.scope.unit_of.items() if unit not in low}
        lowered = {n: self.goal.low for n, unit in self.scope.unit_of.items() if unit in low}
        return {**self._of_originals(high), **self._of_originals(lowered)}

    def weights(self, candidate: Candidate | None = None) -> list[WeightPrecision]:
        """Each weight that was open to choice, in the chosen candidate or in another.

        Empty unless that has a scheme of weights alone.
        """
        candidate = candidate or self.chosen
        if candidate.scheme not in WEIGHT_SCHEMES:
            return []
        packed = {weight.matrix: weight for weight in candidate.weights}
        errors = {layer.nodes: layer.error for layer in self.outcome.sensitivities}
        found = []
        for matrix in dict.fromkeys(w.matrix for c in self.candidates for w in c.weights):
            tensor, weight = matrix.stored.tensor, packed.get(matrix)
            found.append(
                WeightPrecision(
                    matrix.name,
                    tuple(self.originals(matrix.nodes)),
                    weight.bits if weight else bit_width(tensor.dtype),
                    weight.nbytes if weight else tensor.nbytes,
                    tensor.nbytes,
                    errors.get(matrix.nodes),
                )
            )
        return sorted(found, key=lambda weight: list(map(self.place_of, weight.nodes)))

    def originals(self, units: Iterable[NodeId]) -> list[NodeId]:
        """The nodes of the given model that some of the search's stand for, in the file's order."""
        members = dict.fromkeys(units)
        members |= {node.id: None for unit in members for node in self.scope.units.get(unit, ())}
        return sorted(self._of_originals(members), key=self.place_of)

    def place_of(self, node: NodeId) -> list[tuple[bool, int | str]]:
        """Its address in a form that sorts, whether it lies in a body, a function or neither."""
        address = self.original.address(node)
        steps = address if isinstance(address, tuple) else (address,)
        return [(isinstance(step, str), step) for step in steps]

    @property
    def left_alone(self) -> dict[NodeId, str]:
        """Why nodes of the given model that might have been lowered were not open to choice."""
        return self._of_originals(self.scope.reasons)

    def _of_originals(self, values: Mapping[NodeId, Value]) -> dict[NodeId, Value]:
        """Values for nodes of the searched model, as values for those that they stand for."""
        sources = self.preparation.sources
        return {
            source: value
            for node, value in values.items()
            for source in sources[node] - self._folded_away or sources[node]
        }

    @cached_property
    def _folded_away(self) -> Nodes:
        """A rewritten node also stands for these, but they do not take on its precision."""
        return shape_nodes(self.original)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | search_json(self)
