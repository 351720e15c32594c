"""Some blocks of a problem as the dense tables that the search works on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphwright.analysis.memory.problem import AllocationProblem, Ints

APART = 1 << 61
"""The lift between blocks that do not conflict."""

Flags = NDArray[np.bool_]


class Sections:
    """A section is a set of buffers that all conflict. Blocks are renumbered in order of birth."""

    def __init__(
        self, problem: AllocationProblem, blocks: Sequence[int], antichain: Sequence[int]
    ) -> None:
        born = np.minimum.reduceat(problem.birth, problem.first)
        self.blocks = sorted(blocks, key=lambda block: born[block])
        """What the problem calls them."""
        self.size: Ints = problem.block_size[self.blocks]
        buffers = np.array([buffer for block in self.blocks for buffer in problem.blocks[block]])
        firsts = np.flatnonzero(problem.inset[buffers] == 0)
        may_meet = problem.release[buffers][:, problem.stream[buffers]] > problem.birth[buffers]
        conflict = may_meet & may_meet.T

        inset, size = problem.inset[buffers], problem.size[buffers]
        lift = np.where(conflict, inset + size - inset[:, None], -APART)
        lift = np.maximum.reduceat(np.maximum.reduceat(lift, firsts, axis=0), firsts, axis=1)
        touching = lift != -APART
        self.last_conflict: Ints = len(firsts) - 1 - touching[:, ::-1].argmax(axis=1)
        shapes = np.column_stack([lift, lift.T, self.size])
        self.kind: Ints = np.unique(shapes, axis=0, return_inverse=True)[1]
        """Blocks of one kind can change places."""
        np.fill_diagonal(touching, False)
        self.lifted_by: Ints = np.where(touching, lift, APART)
        """`[a, b]`: how far above the offset of `b` that of `a` is, if `a` rests on `b`."""

        members = _maximal(_seeds(problem, buffers, antichain), conflict, size)
        self.load: Ints = np.add.reduceat(members.T * size[:, None], firsts, axis=0)
        """The bytes that each block has in each section."""
        self._first = (self.load > 0).argmax(axis=1)
        self._stop = len(members) - (self.load > 0)[:, ::-1].argmax(axis=1)

    def span(self, blocks: Ints) -> slice:
        """The sections that these blocks can be in."""
        return slice(self._first[blocks].min(), self._stop[blocks].max())


def _seeds(problem: AllocationProblem, buffers: Ints, antichain: Sequence[int]) -> Flags:
    """What is live at the last birth before each death, and the antichain in its place in time."""
    birth, death = problem.birth[buffers], problem.death[buffers]
    births = np.unique(birth)
    moments = np.unique(births[births.searchsorted(death) - 1])
    live = (birth <= moments[:, None]) & (moments[:, None] < death)
    place = moments.searchsorted(problem.birth[list(antichain)].max())
    return np.insert(live, place, np.isin(buffers, antichain), axis=0)


def _maximal(members: Flags, conflict: Flags, size: Ints) -> Flags:
    """Fill each section up, largest buffer first: other streams may run ahead or behind."""
    may_join = np.array([conflict[section].all(axis=0) for section in members])
    for buffer in np.argsort(-size, kind="stable"):
        may_join[may_join[:, buffer]] &= conflict[buffer]
    distinct = np.unique(may_join, axis=0, return_index=True)[1]
    return may_join[np.sort(distinct)]
