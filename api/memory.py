"""`graphwright.memory`."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from graphwright.analysis.memory.check import check_plan
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.files import PlanEntry, plan_csv, plan_header
from graphwright.analysis.memory.plan import MemoryPlan, Slot, describe_gap
from graphwright.analysis.memory.planner import DEFAULT_WORK, plan_memory
from graphwright.analysis.streams.assign import intermediates, require_within_limits
from graphwright.analysis.streams.schedule import Schedule
from graphwright.analysis.streams.scheduling import Workload
from graphwright.analysis.violations import require_none
from graphwright.api.stream_reading import ScheduleSource, read_schedule
from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.load import Source, load
from graphwright.core.io.staging import write_file
from graphwright.core.model import Address, Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Inputs

DEFAULT_ALIGNMENT = 64
"""A cache line. A plain graph's sizes are left as they are."""
EXPORT_SUFFIXES = (".json", ".csv", ".h")
_LARGEST_ALIGNMENT = 1 << 30
_FILE_FORMAT = 1


@dataclass(frozen=True)
class MemoryResult:
    """The plan holds for these sizes, under every interleaving that the streams allow."""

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
            "sizes": self.sizes.to_json(),
        }

    def export(self, suffix: str) -> str:
        """The plan as the text of a ".json", ".csv" or ".h" file."""
        _require_exportable(suffix)
        if suffix.lower() == ".json":
            return json.dumps({"format": _FILE_FORMAT, **self.to_json()}, indent=1) + "\n"
        entries = {**self.tensors, **self.body_tensors}
        if suffix.lower() == ".csv":
            return plan_csv(entries, self.unplanned)
        sizes = [f"Sizes: {self.sizes.describe()}."] if self.sizes.symbols else []
        return plan_header(self.name, self.plan, entries, self.addresses, [*sizes, *self.caveats])


def memory(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    streams: int | None = 1,
    schedule: ScheduleSource | None = None,
    alias: bool = True,
    alignment: int | None = None,
    lifelong: Collection[str] = (),
    measured: bool = False,
    seconds: float | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Inputs = (),
    record_steps: bool = False,
) -> MemoryResult:
    """Give every intermediate tensor an offset in one arena. `output` ends in .json, .csv or .h.

    `streams` and `measured` are as for `graphwright.streams`; None means as many as can be used.
    A plan is safe only on its own streams. To plan for streams that exist, give their `schedule`:
    that of a result of `streams`, or the file that it wrote.
    Without `alias`, no tensor lies on the bytes of its own inputs. `lifelong` tensors share with
    nothing. The search does a fixed amount of work, unless it is given `seconds`.
    """
    effort = Effort(DEFAULT_WORK, seconds)
    if schedule is not None and (streams != 1 or measured):
        raise InputError(
            "--schedule gives the streams, so it cannot go with --streams or --measured"
        )
    if output is not None:
        _require_exportable(Path(output).suffix)
        if measured and streams != 1 and Path(output).suffix.lower() == ".csv":
            raise InputError(
                "measured streams differ from run to run, and a .csv file does not hold them; "
                "write them with `streams --measured -o`, and give that file as --schedule"
            )
        if isinstance(schedule, str | os.PathLike) and _resolved(schedule) == _resolved(output):
            raise InputError(f"cannot write the plan to {output}: that is the schedule")
        # A plain graph comes in the same formats as a plan.
        if isinstance(model, str | os.PathLike) and _resolved(model) == _resolved(output):
            raise InputError(f"cannot write the plan to {output}: that is the model")
    if alignment is not None and alignment not in range(1, _LARGEST_ALIGNMENT + 1):
        raise InputError(f"the alignment must be from 1 to 2^30 bytes, not {alignment!r}")
    opened = load(model)
    require_within_limits(opened, streams)
    work = Workload(opened, dims, shapes, inputs, measured)
    lifelong = [lifelong] if isinstance(lifelong, str) else lifelong
    steps: Recorder = [] if record_steps else None
    with collection_paused():
        _require_intermediates(opened, lifelong)
        chosen = (
            work.schedule(streams)
            if schedule is None
            else read_schedule(opened, work.dag, schedule)
        )
        plan = checked_plan(work, chosen, alias, alignment, lifelong, effort=effort, steps=steps)
        scratch = set(plan.workspaces.values())
        main = _entries(work, plan, (item for item in plan.slots.items() if item[0] not in scratch))
        inner = _entries(work, plan, plan.body_slots())
        result = MemoryResult(
            opened.name,
            plan,
            main,
            inner,
            work.sizes,
            _caveats(work, plan, main | inner),
            tuple(steps or ()),
            {node: opened.address(node) for node in plan.schedule.order},
        )
    if output is not None:
        write_file(output, result.export(Path(output).suffix))
    return result


def checked_plan(
    work: Workload,
    schedule: Schedule,
    alias: bool = True,
    alignment: int | None = None,
    lifelong: Collection[str] = (),
    *,
    effort: Effort | None = None,
    steps: Recorder = None,
) -> MemoryPlan:
    plan = plan_memory(
        work.model,
        schedule,
        work.worst_tensors,
        alignment=alignment or (1 if work.model.is_plain else DEFAULT_ALIGNMENT),
        alias=alias,
        lifelong=lifelong,
        effort=effort,
        steps=steps,
    )
    report_progress("Checking the plan")
    require_none(check_plan(work.model, work.worst_tensors, plan), "the memory plan")
    return plan


def _resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _require_exportable(suffix: str) -> None:
    if suffix.lower() not in EXPORT_SUFFIXES:
        raise InputError(f"a plan is written as .json, .csv or .h, and not as {suffix!r}")


def _require_intermediates(model: Model, names: Iterable[str]) -> None:
    made = intermediates(model)
    for name in names:
        if name not in made:
            raise unknown_name("intermediate tensor", name, made)


def _entries(
    work: Workload, plan: MemoryPlan, slots: Iterable[tuple[str, Slot]]
) -> dict[str, PlanEntry]:
    return {
        name: PlanEntry(
            slot.offset,
            slot.size,
            work.worst_tensors[name].bytes or 0,
            work.worst_tensors[name].origin,
            lifelong=name in plan.lifelong,
            alias=slot.alias,
        )
        for name, slot in slots
    }


def _unplanned(plan: MemoryPlan) -> dict[str, str]:
    return {name: why for _, each in plan.nested_plans() for name, why in each.unplanned.items()}


def _caveats(work: Workload, plan: MemoryPlan, entries: Mapping[str, PlanEntry]) -> tuple[str, ...]:
    model, found = work.model, []
    if unplanned := _unplanned(plan):
        name, why = next(iter(unplanned.items()))
        found.append(
            f"Not in the arena: {len(unplanned):,} of the tensors, such as {name!r} ({why})."
        )
    if bounded := [name for name, entry in entries.items() if entry.origin == "bounded"]:
        found.append(
            f"The data decides {len(bounded):,} of the sizes, such as that of {bounded[0]!r}. "
            "Each has room for the most that it can be."
        )
    if any(map(model.function_called_by, model.nodes.values())):
        found.append("Tensors inside local functions are not in the arena.")
    return tuple(found)
