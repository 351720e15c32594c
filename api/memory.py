"""`graphwright.memory`."""

import os
from collections.abc import Collection
from pathlib import Path

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.planner import DEFAULT_WORK
from graphwright.analysis.memory.result import MemoryResult, checked_plan, require_exportable
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.assign import require_within_limits
from graphwright.analysis.streams.file import ScheduleSource, read_schedule
from graphwright.analysis.streams.scheduling import Scheduler
from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.staging import write_file
from graphwright.core.steps import Recorder
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs

_LARGEST_ALIGNMENT = 1 << 30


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
    dims: Dims = None,
    shapes: Shapes = None,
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
        require_exportable(Path(output).suffix)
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
    sized = SizedModel(opened, dims, shapes, inputs)
    lifelong = [lifelong] if isinstance(lifelong, str) else lifelong
    steps: Recorder = [] if record_steps else None
    with collection_paused():
        if schedule is None:
            chosen = Scheduler(sized, measured).schedule(streams)
        else:
            chosen = read_schedule(opened, sized.dag, schedule)
        plan = checked_plan(sized, chosen, alias, alignment, lifelong, effort=effort, steps=steps)
        result = MemoryResult.of(sized, plan, steps or ())
    if output is not None:
        write_file(output, result.export(Path(output).suffix))
    return result


def _resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()
