"""Recordings as the input of a model that takes a waveform."""

from collections.abc import Iterator, Sequence

import numpy as np
import soundfile
import soxr

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.model import Model, Port
from graphwright.core.units import counted
from graphwright.runtime.data.dataset import Sound
from graphwright.runtime.data.files import DataFile
from graphwright.runtime.data.medium import BrokenFileError, Decoded, Medium, Shape, require_small
from graphwright.runtime.data.preprocessing import Preprocessing
from graphwright.runtime.inputs.sizes import Sizes

_SPEECH_RATE = 16_000
_MOST_SECONDS = 30
_EPSILON = 1e-7


class Recordings(Medium[DataFile]):
    """The input's last axis is time. Before it may come a batch axis, and then one of channels."""

    noun = "waveform"

    def __init__(self, model: Model, given: Sizes, steps: Preprocessing) -> None:
        super().__init__(model, given)
        self._steps = steps
        self.sample_rate = self._rate = steps.sample_rate or _SPEECH_RATE
        self._length = self.shape[-1] if isinstance(self.shape[-1], int) else None
        self._most = self._length or _MOST_SECONDS * self._rate
        require_small([self._most])
        self._is_stereo = self.shape[1:-1] == (2,)
        self._cut_files = 0

    def fits(self, port: Port, shape: Shape) -> bool:
        has_few_channels = all(isinstance(dim, str) or dim <= 2 for dim in shape[1:-1])
        # A batch of feature frames has the rank of a batch of channels, but a fixed last axis.
        has_frames = len(shape) == 3 and isinstance(shape[1], str) and isinstance(shape[2], int)
        return (
            port.dtype in dtypes.FLOATS
            and 1 <= len(shape) <= 3
            and has_few_channels
            and not has_frames
        )

    @property
    def is_batched(self) -> bool:
        return len(self.shape) > 1

    def decode(self, item: DataFile) -> Decoded:
        frames, rate = self._frames_of(item)
        if rate != self._rate:
            if not self._steps.sample_rate:
                raise InputError(
                    f"{item} has {rate:,} samples a second, and a model does not say how many it "
                    "wants; give --sample-rate, or --preprocess with its preprocessor_config.json"
                )
            frames = soxr.resample(frames, rate, self._rate)
        if len(frames) > self._most:
            self._cut_files += 1
        channels = frames[: self._most].T
        mono = channels.mean(axis=0)
        values = mono[np.newaxis]
        if self._is_stereo:
            values = channels if len(channels) == 2 else np.stack([mono, mono])
        if self._steps.standardizes:
            values = (values - values.mean()) / np.sqrt(values.var() + _EPSILON)
        values = values if len(self.shape) == 3 else values[0]
        return Decoded(values, Sound(mono, self._rate), len(mono))

    def stacked(self, batch: Sequence[Decoded]) -> Array:
        length = self._length or max(each.length for each in batch)
        padded = np.zeros((len(batch), *batch[0].values.shape[:-1], length), np.float32)
        for row, each in zip(padded, batch, strict=True):
            row[..., : each.length] = each.values
        return padded

    def notes(self) -> Iterator[str]:
        channels = "stereo" if self._is_stereo else "mono"
        scaling = "with a variance of 1" if self._steps.standardizes else "from -1 to 1"
        yield f"the sound is fed as {channels} at {self._rate:,} Hz, {scaling}"
        if self._cut_files:
            seconds = self._most / self._rate
            yield f"{counted(self._cut_files, 'recording')} had to be cut to {seconds:g} seconds"

    def _frames_of(self, file: DataFile) -> tuple[Array, int]:
        """A row for each moment, and a little more of them than is needed."""
        try:
            with file.open() as stream, soundfile.SoundFile(stream) as sound:
                wanted = (self._most // self._rate + 1) * sound.samplerate
                frames = sound.read(wanted, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise BrokenFileError(one_line(error.error_string, 80).rstrip(".")) from error
        except InputError as error:
            raise BrokenFileError(str(error)) from error
        if not frames.size or not np.isfinite(frames).all():
            raise BrokenFileError("it holds no sound")
        return frames, sound.samplerate
