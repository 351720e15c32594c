"""`graphwright.streams`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from graphwright.analysis.critical_path import find_critical_path
from graphwright.analysis.streams.ancestry import Ancestry, find_ancestry
from graphwright.analysis.streams.assign import require_within_limits
from graphwright.analysis.streams.check import check_ancestors
from graphwright.analysis.streams.schedule import Schedule, Timeline, predict_timeline
from graphwright.analysis.streams.scheduling import Basis, Workload
from graphwright.analysis.violations import require_none
from graphwright.api.memory import checked_plan
from graphwright.core.collector import collection_paused
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData
from graphwright.core.model import Address, Model, NodeId
from graphwright.passes.stream_file import StreamFile, write_stream_file
from graphwright.runtime.inputs.sizes import Dims, Sizes
from graphwright.runtime.inputs.supplied import Inputs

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
    """Times are predictions in seconds; in a plain graph, they are in the unit of its `cost`."""

    schedule: Schedule = field(repr=False)
    ancestry: Ancestry = field(repr=False)
    timeline: Timeline = field(repr=False)
    basis: Basis
    serial_time: float
    critical_time: float
    """What no number of streams can beat."""
    sizes: Sizes
    sweep: tuple[SweepPoint, ...]
    written: StreamFile | None
    addresses: Mapping[NodeId, Address] = field(repr=False)
    notes: tuple[str, ...] = ()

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


def streams(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    streams: int | None = None,
    measured: bool = False,
    sweep: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Inputs = (),
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
) -> StreamsResult:
    """Assign the nodes to at most `streams` streams or, by default, to as many as they can use.

    `measured` schedules by the nodes' times in ONNX Runtime, and not by estimates. `sweep` adds
    the predicted time and the arena for 1 to 8 streams. `output` gets the model with every node
    named, and beside it goes ONNX Runtime's partition file, `NAME.streams.json`.
    """
    opened = load(model)
    require_within_limits(opened, streams)
    work = Workload(opened, dims, shapes, inputs, measured)
    with collection_paused():
        schedule = work.schedule(streams)
        ancestry = find_ancestry(work.dag, schedule.stream_of)
        found = check_ancestors(work.dag, schedule.streams, ancestry.ancestors)
        require_none(found, "the ancestry")
        path = find_critical_path(work.dag, work.time)
        points = _sweep(work) if sweep else ()
    written = None
    if output is not None:
        written = write_stream_file(work, schedule, output, verify, require_verified, external_data)
    return StreamsResult(
        schedule,
        ancestry,
        predict_timeline(schedule, work.time),
        work.basis,
        path.work,
        path.length,
        work.sizes,
        points,
        written,
        {node: opened.address(node) for node in schedule.order},
        work.notes,
    )


def sweep_streams(
    model: Model, *, measured: bool = False, dims: Dims = None, inputs: Inputs = ()
) -> tuple[SweepPoint, ...]:
    """The sweep alone, which does not depend on the number of streams on show."""
    require_within_limits(model, None)
    with collection_paused():
        return _sweep(Workload(model, dims, None, inputs, measured))


def _sweep(work: Workload) -> tuple[SweepPoint, ...]:
    points: list[SweepPoint] = []
    for count in _SWEPT_COUNTS:
        schedule = work.schedule(count)
        if points and len(schedule.streams) == points[-1].streams:
            break
        plan = checked_plan(work, schedule)
        time = predict_timeline(schedule, work.time).length
        used, syncs = len(schedule.streams), len(schedule.syncs)
        points.append(SweepPoint(used, syncs, time, plan.arena, plan.lower_bound))
    return tuple(points)
