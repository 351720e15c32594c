"""Streams with their ancestry and predicted time, together and checked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from graphwright.analysis.critical_path import find_critical_path
from graphwright.analysis.memory.result import checked_plan
from graphwright.analysis.streams.ancestry import Ancestry, find_ancestry
from graphwright.analysis.streams.check import check_ancestors
from graphwright.analysis.streams.file import StreamFile
from graphwright.analysis.streams.schedule import Schedule, Timeline, predict_timeline
from graphwright.analysis.streams.scheduling import Basis, Scheduler
from graphwright.analysis.violations import require_none
from graphwright.core.collector import collection_paused
from graphwright.core.model import Address, NodeId
from graphwright.runtime.inputs.sizes import Sizes

_SWEPT_COUNTS = (1, 2, 3, 4, 6, 8)


@dataclass(frozen=True)
class SweepPoint:
    streams: int
    syncs: int
    predicted_time: float
    arena_bytes: int
    lower_bound_bytes: int


@dataclass(frozen=True)
class StreamsResult:
    """What `streams` finds. Times are predictions in seconds or, in a plain graph, its `cost`."""

    schedule: Schedule = field(repr=False)
    ancestry: Ancestry = field(repr=False)
    timeline: Timeline = field(repr=False)
    basis: Basis
    serial_time: float
    critical_time: float
    """What no number of streams can beat."""
    sizes: Sizes
    sweep: tuple[SweepPoint, ...]
    addresses: Mapping[NodeId, Address] = field(repr=False)
    notes: tuple[str, ...]
    written: StreamFile | None = None

    @property
    def streams(self) -> list[list[Address]]:
        """The nodes of each stream in running order, as JSON names them."""
        return [[self.addresses[node] for node in stream] for stream in self.schedule.streams]

    @property
    def ancestors(self) -> list[list[int]]:
        return [list(streams) for streams in self.ancestry.ancestors]

    @property
    def predicted_speedup(self) -> float:
        return self.serial_time / self.timeline.length if self.timeline.length else 1.0

    def to_json(self) -> dict[str, object]:
        result: dict[str, object] = {
            "streams": self.streams,
            "syncs": [[self.addresses[node] for node in sync] for sync in self.schedule.syncs],
            "ancestors": self.ancestors,
            "direct_ancestors": [list(streams) for streams in self.ancestry.direct],
            "ancestor_levels": [list(map(list, levels)) for levels in self.ancestry.levels],
            "cycles": [list(streams) for streams in self.ancestry.cycles],
            "node_times": self.basis,
            "predicted_time": self.timeline.length,
            "predicted_serial_time": self.serial_time,
            "predicted_critical_time": self.critical_time,
            "sizes": self.sizes.to_json(),
            "notes": list(self.notes),
        }
        if self.sweep:
            result["sweep"] = [asdict(point) for point in self.sweep]
        return result | (self.written.to_json() if self.written else {})


@collection_paused()
def analyze_streams(scheduler: Scheduler, count: int | None, *, sweep: bool) -> StreamsResult:
    sized, schedule = scheduler.sized, scheduler.schedule(count)
    ancestry = find_ancestry(sized.dag, schedule.stream_of)
    require_none(check_ancestors(sized.dag, schedule.streams, ancestry.ancestors), "the ancestry")
    path = find_critical_path(sized.dag, scheduler.time)
    return StreamsResult(
        schedule,
        ancestry,
        predict_timeline(schedule, scheduler.time),
        scheduler.basis,
        path.work,
        path.length,
        sized.sizes,
        sweep_streams(scheduler) if sweep else (),
        {node: sized.model.address(node) for node in schedule.order},
        scheduler.notes,
    )


@collection_paused()
def sweep_streams(scheduler: Scheduler) -> tuple[SweepPoint, ...]:
    """The predicted time and the arena for 1 to 8 streams, or for as many as get used."""
    points: list[SweepPoint] = []
    for count in _SWEPT_COUNTS:
        schedule = scheduler.schedule(count)
        if points and len(schedule.streams) == points[-1].streams:
            break
        plan = checked_plan(scheduler.sized, schedule)
        time = predict_timeline(schedule, scheduler.time).length
        used, syncs = len(schedule.streams), len(schedule.syncs)
        points.append(SweepPoint(used, syncs, time, plan.arena, plan.lower_bound))
    return tuple(points)
