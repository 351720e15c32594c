"""`graphwright.streams`."""

import os
from dataclasses import replace

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.assign import require_within_limits
from graphwright.analysis.streams.result import StreamsResult, analyze_streams
from graphwright.analysis.streams.scheduling import Scheduler
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import ExternalData
from graphwright.passes.stream_file import write_stream_file
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs


def streams(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    streams: int | None = None,
    measured: bool = False,
    sweep: bool = False,
    dims: Dims = None,
    shapes: Shapes = None,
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
    sized = SizedModel(opened, dims, shapes, inputs)
    found = analyze_streams(Scheduler(sized, measured), streams, sweep=sweep)
    if output is None:
        return found
    how = verify, require_verified, external_data
    return replace(found, written=write_stream_file(sized, found.schedule, output, *how))
