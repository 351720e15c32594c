"""The packing problem, with nothing left in it of models: buffers, and which of them conflict."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from graphwright.core.errors import InputError

Ints = NDArray[np.int64]
Moments = NDArray[np.int32]

MAX_BUFFERS = 150_000
MAX_TOTAL_BYTES = 1 << 60
"""Of all buffers together, so that no sum overflows."""
_CACHED_CONFLICTS = 40_000_000


class AllocationProblem:
    """Buffer `a` precedes `b` if `release[a, stream[b]] <= birth[b]`. If neither precedes the
    other, they conflict.

    A block is a run of buffers that must lie end to end. Most blocks are one buffer.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        birth: Sequence[int],
        stream: Sequence[int],
        release: Moments,
        block_lengths: Sequence[int],
    ) -> None:
        if len(sizes) > MAX_BUFFERS:
            raise InputError(f"there are {len(sizes):,} buffers; the limit is {MAX_BUFFERS:,}")
        if sum(sizes) > MAX_TOTAL_BYTES:
            raise InputError("the sizes add up to more than 2^60 bytes")
        self.size: Ints = np.array(sizes, np.int64)
        """None is zero."""
        self.birth: Moments = np.array(birth, np.int32)
        self.stream = np.array(stream, np.intp)
        self.release: Moments = np.asfortranarray(release)
        """For each buffer and stream, the first moment at which the buffer is certainly dead."""
        self.death: Moments = self.release.min(axis=1, initial=np.iinfo(np.int32).max)
        """The first moment at which any stream could have its bytes."""
        ends = np.cumsum(block_lengths, dtype=np.int64).tolist()
        self.blocks = [range(end - n, end) for end, n in zip(ends, block_lengths, strict=True)]
        self.block_of = np.repeat(np.arange(len(ends)), np.array(block_lengths, np.intp))
        self.first = np.array([block.start for block in self.blocks], np.intp)
        below = np.cumsum(self.size) - self.size
        self.inset: Ints = below - below[self.first[self.block_of]]
        """Each buffer's offset within its block."""
        self.block_size: Ints = np.add.reduceat(self.size, self.first)
        self._conflicts: dict[int, NDArray[np.intp]] = {}

    @classmethod
    def of_intervals(cls, lower: Sequence[int], upper: Sequence[int], sizes: Sequence[int]) -> Self:
        """One stream, on which each buffer is live from `lower` until just before `upper`."""
        moment = {time: index for index, time in enumerate(sorted({*lower, *upper}))}
        release = np.array([moment[time] for time in upper], np.int32).reshape(-1, 1)
        count = len(sizes)
        return cls(sizes, [moment[time] for time in lower], [0] * count, release, [1] * count)

    def __len__(self) -> int:
        return len(self.size)

    def conflicts(self, buffer: int) -> NDArray[np.intp]:
        """The buffers that may be live together with this one, itself among them."""
        found = self._conflicts.get(buffer)
        if found is None:
            born_too_soon = self.birth < self.release[buffer].take(self.stream)
            dead_too_late = self.release[:, self.stream[buffer]] > self.birth[buffer]
            found = np.flatnonzero(born_too_soon & dead_too_late)
            if len(found) * len(self) <= _CACHED_CONFLICTS:
                self._conflicts[buffer] = found
        return found

    def height(self, offsets: Ints) -> int:
        """The arena that holds the blocks at these offsets."""
        return int((offsets + self.block_size).max(initial=0))
