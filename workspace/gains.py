"""Measures the stages of a recipe side by side, and finds the one that serves a goal best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.targets import TargetSource
from graphwright.passes.partition.partition import Partition
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.recognition import common_interface
from graphwright.runtime.decoding.speed import DecodingSpeed, time_decoding
from graphwright.runtime.errors import RunError
from graphwright.runtime.timing import Spread, Timing, app_threads, time_models
from graphwright.workspace.goals import Aim

LEAST_SAVING = 0.01
"""A stage that saves a smaller share of the size or the time gains nothing."""
_TIMING_SECONDS = 2.0


@dataclass(frozen=True)
class DeviceFit:
    """What a target is predicted to do with a model."""

    refused: int
    """The nodes that stay on the CPU."""
    regions: int
    helpful_dims: Mapping[str, int]
    """Sizes that, once fixed, would bring more nodes onto the device."""


@dataclass(frozen=True)
class StageFigures:
    size: int
    timing: Timing | DecodingSpeed | None
    fit: DeviceFit | None

    @property
    def seconds(self) -> Spread | None:
        """Of one run or, for a decoder, of one token."""
        if isinstance(self.timing, DecodingSpeed):
            return self.timing.step
        return self.timing.latency if self.timing else None


@dataclass(frozen=True)
class Gains:
    stages: tuple[StageFigures, ...]
    """The model that the recipe started from comes first."""
    best: int
    """The index of the stage that serves the goal best."""
    untimed: str
    """Why there are no times, if there are none."""

    @property
    def is_disturbed(self) -> bool:
        return any(stage.seconds and stage.seconds.is_disturbed for stage in self.stages)


def measure_gains(
    models: Sequence[Model], aim: Aim, target: TargetSource | None, **sizes: Any
) -> Gains:
    """`sizes` are those at which every one of the models can run."""
    timings: Sequence[Timing | DecodingSpeed | None] = [None] * len(models)
    untimed = ""
    try:
        decoder = Decoder.of(models[0])
        if decoder := decoder and common_interface(decoder, models[-1]):
            timings = time_decoding(models, decoder, threads=app_threads(), seconds=_TIMING_SECONDS)
        else:
            timings = time_models(models, threads=app_threads(), seconds=_TIMING_SECONDS, **sizes)
    except RunError as error:
        untimed = str(error)
    stages = [
        StageFigures(file_bytes(model), timing, _fit(model, target) if aim == "device" else None)
        for model, timing in zip(models, timings, strict=True)
    ]
    return Gains(tuple(stages), best_stage(stages, aim), untimed)


def best_stage(stages: Sequence[StageFigures], aim: Aim) -> int:
    """Of two that are as good, it is the earlier."""
    best = 0
    for index, stage in enumerate(stages[1:], 1):
        if _is_better(stage, stages[best], aim):
            best = index
    return best


def _fit(model: Model, target: TargetSource | None) -> DeviceFit | None:
    """No sizes are given, since the device gets the file as it is."""
    device = Partition(target=target).analyze(model).device
    if device is None:
        return None
    refused = len(device.rejections.keys() - device.removed)
    return DeviceFit(refused, device.regions, device.offer.dims if device.offer else {})


def _is_better(new: StageFigures, old: StageFigures, aim: Aim) -> bool:
    is_smaller = new.size <= old.size * (1 - LEAST_SAVING)
    if aim == "faster":
        after, before = new.seconds, old.seconds
        if after is None or before is None or after.is_disturbed or before.is_disturbed:
            return False
        return after.high < before.low and after.median <= before.median * (1 - LEAST_SAVING)
    if new.fit and old.fit:
        after_fit, before_fit = ((fit.refused, fit.regions) for fit in (new.fit, old.fit))
        # Fewer nodes on the CPU are no gain while the device still takes none.
        return new.fit.regions > 0 and (
            after_fit < before_fit or (after_fit == before_fit and is_smaller)
        )
    return is_smaller
