"""The range of values that each tensor takes on the samples, by ONNX Runtime's calibrator."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import ModelProto, ValueInfoProto

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, one_line
from graphwright.core.io.save import save
from graphwright.core.model import Model, Port
from graphwright.core.progress import report_progress
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.child import Child
from graphwright.runtime.session import TIME_LIMIT

_STAGE = "Measuring the range of each tensor"

_child = Child()
"""It starts on first use and stays warm, since importing the calibrator takes a second."""


@dataclass(frozen=True, eq=False)
class Range:
    """With a value for each channel, where channels were asked for."""

    lowest: Array
    highest: Array

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(-self.lowest, self.highest))

    @property
    def magnitude(self) -> float:
        """Infinite also for a tensor that was always empty, or not a number."""
        largest = float(self.magnitudes.max())
        return largest if math.isfinite(largest) else math.inf


def calibrate(model: Model, channels: Mapping[str, int], feeds: Sequence[Feed]) -> dict[str, Range]:
    """`channels` names the tensors, each with the size of its last axis, or 1 for one range."""
    if not channels:
        return {}
    report_progress(_STAGE)
    watched, views = _with_views(model, channels)
    _child.time_limit = TIME_LIMIT * (len(feeds) + 1)
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, "model.onnx")
        save(watched, path, external_data="always")
        ranges = _child.call(_collect, path, list(views.values()), feeds)
    return {name: ranges[view] for name, view in views.items()}


def _with_views(model: Model, channels: Mapping[str, int]) -> tuple[Model, dict[str, str]]:
    """The calibrator keeps the channels of axis 1, so it is shown each tensor as a matrix."""
    editor = Editor(model)
    views, declared = {}, {}
    for name, width in channels.items():
        view = views[name] = editor.add("Reshape", "view", name, editor.constant("to", [-1, width]))
        declared[view] = Port.of(view, dtypes.FLOAT, (None, width))
    editor.set_interface(value_info=declared)
    # The calibrator adds constants, which IR version 3 would want listed as inputs.
    editor.set_header(ir_version=max(model.ir_version, 4))
    editor.commit("add-views", "Each watched tensor is also shown as a matrix.")
    return editor.model(), views


def _collect(path: Path, views: list[str], feeds: Sequence[Feed]) -> dict[str, Range]:
    """Runs in the child."""
    from onnxruntime.quantization import MinMaxCalibrater

    class Calibrator(MinMaxCalibrater):  # type: ignore[misc]
        def select_tensors_to_calibrate(
            self, model: ModelProto
        ) -> tuple[list[str], dict[str, ValueInfoProto]]:
            return views, {}

    class Reader:
        def __init__(self) -> None:
            self.done = 0

        def get_next(self) -> Feed | None:
            report_progress(_STAGE, self.done, len(feeds))
            self.done += 1
            return dict(feeds[self.done - 1]) if self.done <= len(feeds) else None

    try:
        calibrator = Calibrator(
            path,
            augmented_model_path=str(path.with_name("augmented.onnx")),
            use_external_data_format=True,
            per_channel=True,
        )
        calibrator.augment_graph()
        calibrator.create_inference_session()
        calibrator.collect_data(Reader())
        found = calibrator.compute_data()
    except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
        raise InputError(f"ONNX Runtime could not calibrate the model: {one_line(error)}") from None
    return {view: Range(*found[view].range_value) for view in views}
