"""What `graphwright.quantize` returns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from graphwright.core.editor import Editor
from graphwright.core.history import History
from graphwright.core.model import Address, NodeId
from graphwright.core.units import counted
from graphwright.passes.contract import NOT_COMPARED, Result, Verdict
from graphwright.passes.precision.bisection import Nodes, reversals
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.data import Split
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.lowerings import Scheme
from graphwright.passes.precision.scope import Scope
from graphwright.passes.precision.search import SearchResult
from graphwright.passes.precision.stitch import record_stitching
from graphwright.runtime.compare.metrics import format_error, metric_key, metric_name
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.providers import CPU
from graphwright.runtime.timing import BUSY

Value = TypeVar("Value")

_FEW_SAMPLES = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantizeResult(Result):
    """Errors are against the model that was given. Latencies are for this machine."""

    chosen: Candidate
    goal: Goal
    samples: Split
    outcome: SearchResult
    original_latency: float
    original_size: int
    threads: int
    provider: str
    was_busy: bool
    """Whether other work on the machine disturbed the latencies."""
    reduce_range: bool | None
    """Whether weights have 7 bits; None with float16."""
    device: str | None
    ruled_out: Mapping[Scheme, str]
    scope: Scope
    preparation: History
    """The steps up to the model that was searched."""
    pinned_low: Nodes
    verification: Verification = NOT_COMPARED

    def with_candidate(self, candidate: Candidate) -> Self:
        """The same search, with that candidate as its model."""
        editor = Editor(self.original)
        editor.extend(self.preparation)
        record_stitching(editor, candidate.pieces, candidate.model)
        made = replace(self, chosen=candidate, model=editor.model(), history=editor.history())
        notes = (*made._data_notes(), *made._search_notes(), *made._model_notes())
        return replace(made, notes=notes)

    @property
    def verdict(self) -> Verdict:
        return Verdict("checked" if self.met else "missed", self.verdict_on(self.chosen))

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
        return candidate.held_out_error is not None and candidate.worst_error <= self.target

    def verdict_on(self, candidate: Candidate) -> str:
        """Whether a candidate meets the target, and on what evidence, as a clause."""
        target, name = f"the target of {self.target:.3g}", metric_name(self.goal.metric)
        kind = "generated sample" if self.samples.is_generated else "sample"
        if candidate.error > self.target:
            error = format_error(candidate.error)
            return f"{target} is missed: the {name} is {error} on the searched {kind}s"
        if candidate.held_out_error is None:
            return f"{target} is not confirmed: it takes a second, different {kind} to hold out"
        return (
            f"{target} is {'met' if self.meets(candidate) else 'missed'}: the {name} is "
            f"{format_error(candidate.held_out_error)} on "
            f"{counted(len(self.samples.held_out), f'held-out {kind}')}, on {self._place}"
        )

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.outcome.candidates

    @property
    def latency_label(self) -> str:
        threads = "one thread" if self.threads == 1 else f"{self.threads} threads"
        return f"measured on {self._place}, with {threads}"

    @property
    def _place(self) -> str:
        return "this machine's " + ("CPU" if self.provider == CPU else f"{self.provider} provider")

    def precisions(self, low: Nodes | None = None) -> dict[NodeId, str]:
        """The precision of each node of the given model that was open to choice.

        It is that of the chosen candidate, or else of the one with these `low` nodes.
        """
        low = self.chosen.low if low is None else low | self.pinned_low
        high = {n: self.goal.high for n, unit in self.scope.unit_of.items() if unit not in low}
        lowered = {n: self.goal.low for n, unit in self.scope.unit_of.items() if unit in low}
        return {**self._of_originals(high), **self._of_originals(lowered)}

    def originals(self, units: Iterable[NodeId]) -> list[NodeId]:
        """The nodes of the given model that some of the search's stand for, in the file's order."""
        members = (node.id for unit in units for node in self.scope.units[unit])
        return sorted(self._of_originals(dict.fromkeys(members)), key=self._path)

    def _path(self, node: NodeId) -> list[tuple[bool, int | str]]:
        """Its address in a form that sorts, whether it lies in a body, a function or neither."""
        address = self.original.address(node)
        steps = address if isinstance(address, tuple) else (address,)
        return [(isinstance(step, str), step) for step in steps]

    def _addresses(self, units: Nodes) -> list[Address]:
        return list(map(self.original.address, self.originals(units)))

    @property
    def left_alone(self) -> dict[NodeId, str]:
        """Why nodes of the given model that might have been lowered were not open to choice."""
        return self._of_originals(self.scope.reasons)

    def _of_originals(self, values: Mapping[NodeId, Value]) -> dict[NodeId, Value]:
        """Values for nodes of the searched model, as values for those that they stand for."""
        sources = self.preparation.sources
        return {source: value for node, value in values.items() for source in sources[node]}

    def _data_notes(self) -> list[str]:
        notes = [f"{note[0].upper()}{note[1:]}." for note in self.samples.notes]
        if self.samples.is_generated:
            notes.append("The inputs were generated, so these errors say little about real data.")
        elif len(self.samples.searched) < _FEW_SAMPLES:
            notes.append("So few samples give only a rough error; 16 or more are better.")
        if self.error <= self.target < self.chosen.worst_error:
            notes.append(
                "The held-out samples did worse than the margin allows for. More samples, and "
                "more varied ones, give ranges that suit new data."
            )
        return notes

    def _search_notes(self) -> list[str]:
        notes = [f"The {name} scheme is ruled out: {why}." for name, why in self.ruled_out.items()]
        if self.was_busy:
            notes.append(f"{BUSY.capitalize()}. The errors are not affected.")
        if self.outcome.was_capped:
            notes.append(
                f"The search stopped at its cap of {self.goal.max_evaluations} evaluations."
            )
        if self.goal.scan and (count := len(reversals(self.outcome.cuts))):
            notes.append(f"At {count} of the cuts, keeping more precise made the error rise.")
        return notes

    def _model_notes(self) -> list[str]:
        notes, goal, original = [], self.goal, self.original
        if not self.chosen.low:
            notes.append(f"No node is {goal.low} in this model.")
        elif goal.low == "float16":
            notes.append(
                "A CPU computes much of float16 in float32, so a GPU may show a larger error, "
                "and the latency here says nothing of a GPU's."
            )
        elif goal.minimizes == "latency" and self.chosen.latency > self.original_latency:
            notes.append(
                "On this CPU the result is slower than the original, as small models often are."
            )
        if self.chosen.low and self.chosen.size > self.original_size:
            notes.append("The result is larger than the original: its weights are too few to pay.")
        if unreached := [
            n for n in self.scope.unreached if self.scope.unit_of.get(n) in self.chosen.low
        ]:
            notes.append(
                f"No sample takes the branch of {counted(len(unreached), 'node')} whose shared "
                "weights were lowered, so the error there is not measured. Add samples that do."
            )
        if self.model.opset != original.opset:
            notes.append(f"The opset was raised from {original.opset} to {self.model.opset}.")
        if self.chosen.low and self.reduce_range is False:
            notes.append("With full-range weights, sums saturate on an x86 CPU without VNNI.")
        return notes

    def to_json(self) -> dict[str, Any]:
        outcome = self.outcome
        return super().to_json() | {
            **self._candidate_json(self.chosen),
            "target": self.target,
            "search_limit": outcome.limit,
            "metric": metric_key(self.goal.metric),
            "high": self.goal.high,
            "low": self.goal.low,
            "objective": self.goal.minimizes,
            "device": self.device,
            "original_latency_seconds": self.original_latency,
            "original_bytes": self.original_size,
            "latency_label": self.latency_label,
            "provider": self.provider,
            "busy": self.was_busy,
            "reduce_range": self.reduce_range,
            "opset": self.model.opset,
            "samples": {
                "searched": self.samples.searched,
                "held_out": self.samples.held_out,
                "available": self.samples.available,
                "generated": self.samples.is_generated,
            },
            "evaluations": outcome.evaluations,
            "bisection": {
                "evaluations": outcome.bisection_evaluations,
                "candidate": outcome.bisected.number if outcome.bisected else None,
                "side": outcome.cut.side if outcome.cut else None,
                "depth": outcome.cut.depth if outcome.cut else None,
                "cuts": [
                    {"side": cut.side, "depth": cut.depth, "error": _finite(cut.error)}
                    for cut in outcome.cuts
                ],
            },
            "sensitivity": [
                {"nodes": self._addresses(layer.nodes), "error": _finite(layer.error)}
                for layer in outcome.sensitivities
            ],
            "left_alone": [
                {"node": self.original.address(node), "reason": reason}
                for node, reason in self.left_alone.items()
            ],
            "candidates": [self._candidate_json(candidate) for candidate in self.candidates],
        }

    def _candidate_json(self, candidate: Candidate) -> dict[str, object]:
        return {
            "candidate": candidate.number,
            "origin": candidate.origin,
            "scheme": candidate.scheme,
            "error": _finite(candidate.error),
            "held_out_error": _finite(candidate.held_out_error),
            "met": self.meets(candidate),
            "latency_seconds": _finite(candidate.latency),
            "bytes": candidate.size,
            "low_nodes": self._addresses(candidate.low),
            "failure": candidate.failure or None,
        }


def _finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None
