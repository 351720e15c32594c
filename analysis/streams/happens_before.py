"""Whether one node ends before another starts, in every interleaving of the streams.

Once a node of some stream is after a given node, so is the rest of that stream. One number for
each node and stream therefore holds the whole relation.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from graphwright.analysis.streams.schedule import Schedule
from graphwright.core.errors import InputError
from graphwright.core.model import NodeId

MAX_CELLS = 20_000_000
"""Nodes times streams."""


class HappensBefore:
    """A moment is a position in the schedule's order; `never` is the one after the last."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.never = len(schedule.order)
        count = len(schedule.streams)
        if self.never * count > MAX_CELLS:
            raise InputError(
                f"memory for {self.never:,} nodes is planned on at most "
                f"{MAX_CELLS // self.never:,} streams, and these are {count:,}"
            )
        self._first_after = np.full((self.never, count), self.never, np.int32)
        for moment in reversed(range(self.never)):
            node = schedule.order[moment]
            for earlier in schedule.waits_for[node]:
                row = self._first_after[schedule.position[earlier]]
                np.minimum(row, self._first_after[moment], out=row)
                row[schedule.stream_of[node]] = moment

    def holds(self, earlier: NodeId, later: NodeId) -> bool:
        position, stream = self.schedule.position, self.schedule.stream_of[later]
        return bool(self._first_after[position[earlier], stream] <= position[later])

    def first_after(self, nodes: Iterable[NodeId]) -> NDArray[np.int32]:
        """For each stream, the first moment at which all of these nodes have certainly ended."""
        moments = [self.schedule.position[node] for node in nodes]
        found: NDArray[np.int32] = self._first_after[moments].max(axis=0)
        return found
