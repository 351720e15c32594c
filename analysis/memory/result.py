"""A checked memory plan, with what a user is told of it and the files that it exports to."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from graphwright.analysis.memory.check import check_plan
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.files import FORMAT, PlanEntry, plan_csv, plan_header
from graphwright.analysis.memory.plan import MemoryPlan, Slot, describe_gap
from graphwright.analysis.memory.planner import plan_memory
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.assign import intermediates
from graphwright.analysis.streams.schedule import Schedule
from graphwright.analysis.violations import require_none
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Address, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import format_bytes
from graphwright.runtime.inputs.sizes import Sizes

DEFAULT_ALIGNMENT = 64
"""A cache line. A plain graph's sizes are left as they are."""
EXPORT_SUFFIXES = (".json", ".csv", ".h")


@dataclass(frozen=True)
class MemoryResult:
    """A memory plan that holds for these sizes, under every interleaving of its streams."""

    name: str
    plan: MemoryPlan
    tensors: Mapping[str, PlanEntry] = field(repr=False)
    """Of the main graph."""
    body_tensors: Mapping[str, PlanEntry] = field(repr=False)
    """Each lies within the workspace of the node that holds its body."""
    sizes: Sizes
    caveats: tuple[str, ...]
    """Where the plan lacks a tensor, or has only a bound on its size, in sentences."""
    steps: Sequence[Step] = field(repr=False)
    addresses: Mapping[NodeId, Address] = field(repr=False)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, sized: SizedModel, plan: MemoryPlan, steps: Sequence[Step]) -> Self:
        model, scratch = sized.model, set(plan.workspaces.values())
        main = _entries(
            sized, plan, (item for item in plan.slots.items() if item[0] not in scratch)
        )
        inner = _entries(sized, plan, plan.body_slots())
        caveats = _caveats(sized, plan, main | inner)
        addresses = {node: model.address(node) for node in plan.schedule.order}
        return cls(
            model.name,
            plan,
            main,
            inner,
            sized.sizes,
            caveats,
            tuple(steps),
            addresses,
            sized.weight_work_notes,
        )

    @property
    def arena_bytes(self) -> int:
        return self.plan.arena

    @property
    def lower_bound_bytes(self) -> int:
        return self.plan.lower_bound

    @property
    def baseline_bytes(self) -> int:
        """The best of SOMAS's heuristics."""
        return min(self.plan.baseline.values())

    @property
    def is_optimal(self) -> bool:
        """Whether it holds every tensor, and these streams and aliases allow no smaller arena."""
        return not self.caveats and self.arena_bytes == self.lower_bound_bytes

    @property
    def verdict(self) -> str:
        """As "optimal", or "2.10% above the bound"."""
        if self.unplanned:
            return "incomplete"
        if self.caveats and self.arena_bytes == self.lower_bound_bytes:
            return "at the bound for what it holds"
        return describe_gap(self.arena_bytes, self.lower_bound_bytes)

    @property
    def streams(self) -> list[list[Address]]:
        return [[self.addresses[node] for node in stream] for stream in self.plan.schedule.streams]

    @cached_property
    def unplanned(self) -> Mapping[str, str]:
        return _unplanned(self.plan)

    def to_json(self) -> dict[str, object]:
        plan, at = self.plan, self.addresses
        workspaces = {at[node]: plan.slots[name] for node, name in plan.workspaces.items()}
        return {
            "streams": self.streams,
            "syncs": [[at[node] for node in sync] for sync in plan.schedule.syncs],
            "arena_bytes": self.arena_bytes,
            "lower_bound_bytes": self.lower_bound_bytes,
            "upper_bound_bytes": plan.upper_bound,
            "baseline_bytes": self.baseline_bytes,
            "optimal": self.is_optimal,
            "method": plan.method,
            "alignment": plan.alignment,
            "tensors": {name: entry.to_json() for name, entry in self.tensors.items()},
            "workspaces": [
                {"node": node, "offset": slot.offset, "size": slot.size}
                for node, slot in workspaces.items()
            ],
            "body_tensors": {name: entry.to_json() for name, entry in self.body_tensors.items()},
            "weight_views": {
                name: weight
                for _, each in plan.nested_plans()
                for name, weight in each.weight_views.items()
            },
            "unplanned": dict(self.unplanned),
            "caveats": list(self.caveats),
            "notes": list(self.notes),
            "sizes": self.sizes.to_json(),
        }

    def export(self, suffix: str) -> str:
        """The plan as the text of a ".json", ".csv" or ".h" file."""
        require_exportable(suffix)
        if suffix.lower() == ".json":
            return json.dumps({"format": FORMAT, **self.to_json()}, indent=1) + "\n"
        entries = {**self.tensors, **self.body_tensors}
        if suffix.lower() == ".csv":
            return plan_csv(entries, self.unplanned)
        sizes = [f"Sizes: {self.sizes.describe()}."] if self.sizes.symbols else []
        return plan_header(self.name, self.plan, entries, self.addresses, [*sizes, *self.caveats])


def checked_plan(
    sized: SizedModel,
    schedule: Schedule,
    alias: bool = True,
    alignment: int | None = None,
    lifelong: Collection[str] = (),
    *,
    effort: Effort | None = None,
    steps: Recorder = None,
) -> MemoryPlan:
    made = intermediates(sized.model)
    for name in lifelong:
        if name not in made:
            raise unknown_name("intermediate tensor", name, made)
    plan = plan_memory(
        sized.model,
        schedule,
        sized.worst_tensors,
        alignment=alignment or (1 if sized.model.is_plain else DEFAULT_ALIGNMENT),
        alias=alias,
        lifelong=lifelong,
        effort=effort,
        steps=steps,
    )
    report_progress("Checking the plan")
    require_none(check_plan(sized.model, sized.worst_tensors, plan), "the memory plan")
    return plan


def require_exportable(suffix: str) -> None:
    if suffix.lower() not in EXPORT_SUFFIXES:
        raise InputError(f"a plan is written as .json, .csv or .h, and not as {suffix!r}")


def _entries(
    sized: SizedModel, plan: MemoryPlan, slots: Iterable[tuple[str, Slot]]
) -> dict[str, PlanEntry]:
    return {
        name: PlanEntry(
            slot.offset,
            slot.size,
            sized.worst_tensors[name].bytes or 0,
            sized.worst_tensors[name].origin,
            lifelong=name in plan.lifelong,
            alias=slot.alias,
        )
        for name, slot in slots
    }


def _unplanned(plan: MemoryPlan) -> dict[str, str]:
    return {name: why for _, each in plan.nested_plans() for name, why in each.unplanned.items()}


def _caveats(
    sized: SizedModel, plan: MemoryPlan, entries: Mapping[str, PlanEntry]
) -> tuple[str, ...]:
    model, found = sized.model, []
    if unplanned := _unplanned(plan):
        name, why = next(iter(unplanned.items()))
        found.append(
            f"Not in the arena: {len(unplanned):,} of the tensors, such as {name!r} ({why})."
        )
        measured = (sized.tensors[name].bytes or 0 for name in unplanned if name in sized.tensors)
        if largest := max(measured, default=0):
            found.append(f"In one run, the largest of those took {format_bytes(largest)}.")
    if bounded := [name for name, entry in entries.items() if entry.origin == "bounded"]:
        found.append(
            f"The data decides {len(bounded):,} of the sizes, such as that of {bounded[0]!r}. "
            "Each has room for the most that it can be."
        )
    if any(map(model.function_called_by, model.nodes.values())):
        found.append("Tensors inside local functions are not in the arena.")
    return tuple(found)
