"""Branch and bound for a layout within a given height, after Moffitt's MiniMalloc.

In some best layout, every block rests on the floor or on a block that it conflicts with. So we
build from the bottom up: take a block that could rest at the lowest open level, and either put
it there or rule that level out for it. A branch dies as soon as the blocks of some section (a set
that all conflict) no longer fit above their lowest possible offsets.

A dive that goes astray is soon given up. Sections that killed branches gain weight, and the next
dive deals with those first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.problem import Ints
from graphwright.analysis.memory.sections import APART, Sections

_NOISE = 0.3
"""The spread of the random factor on each block's priority."""
_MEMORY = 0.97
"""The share of its weight that a section keeps from one dive to the next."""


@dataclass(frozen=True, slots=True)
class _Component:
    """Unplaced blocks that conflict with no other unplaced ones."""

    blocks: Ints
    rest: Ints
    """Where each would lie if it were dropped now."""
    least: Ints
    """The lowest offset that is not ruled out for it."""
    choices: int
    """How many choices led here. Undoing a later one would not help this part."""


_Agenda = tuple[_Component, "_Agenda"] | None


class OffsetSearch:
    def __init__(self, sections: Sections, effort: Effort) -> None:
        self._sections = sections
        self._effort = effort
        self._weight = np.zeros(sections.load.shape[1])
        self._random = np.random.default_rng(0)

    def dive(self, height: int, visits: int) -> Ints | Literal["impossible", "gave up"]:
        """Offsets for the blocks of the sections, found within so many visits."""
        sections = self._sections
        self._weight *= _MEMORY
        noise = self._random.lognormal(0, _NOISE, len(sections.size))
        priority = sections.load @ (self._weight + 1) * noise
        offsets = np.zeros(len(sections.size), np.int64)
        whole = _Component(np.arange(len(offsets)), offsets.copy(), offsets.copy(), 0)
        agenda: _Agenda = (whole, None)
        alternatives: list[_Agenda] = []
        while agenda:
            visits -= 1
            if visits < 0 or self._effort.is_spent:
                return "gave up"
            part, agenda = agenda
            del alternatives[part.choices :]
            chosen = self._choose(part, height, priority)
            if chosen is None:
                if not alternatives:
                    return "impossible"
                agenda = alternatives.pop()
                continue
            offsets[part.blocks[chosen]] = part.rest[chosen]
            alternatives.append((self._ruled_out(part, chosen), agenda))
            for piece in self._after_placing(part, chosen):
                agenda = (piece, agenda)
        return offsets

    def _choose(self, part: _Component, height: int, priority: np.ndarray) -> int | None:
        """Which of the part's blocks to try next, or None at a dead end."""
        sections, blocks = self._sections, part.blocks
        self._effort.spend(70)
        is_open = part.rest >= part.least
        if not is_open.any():
            return None
        level = part.rest[is_open].min()
        lowest = self._lowest_offsets(part, is_open, level)
        if lowest is None or (lowest + sections.size[blocks]).max() > height:
            return None

        # Whatever cannot lie below some offset must fit, stacked, above it.
        span = sections.span(blocks)
        downwards = np.argsort(-lowest)
        stacked = sections.load[blocks[downwards], span].cumsum(axis=0)
        stacked += lowest[downwards, None]
        slack = height - stacked.max(axis=0)
        self._effort.spend(stacked.size / 150)
        if (overfull := slack < 0).any():
            self._weight[span] += overfull / overfull.sum()
            return None

        candidates = np.flatnonzero(is_open & (part.rest == level))
        if len(candidates) > 1:
            covers = sections.load[blocks[candidates], span] > 0
            ease = (slack + height / 128) / (self._weight[span] + 1)
            tightest = np.where(covers.any(axis=0), ease, np.inf).argmin()
            candidates = candidates[covers[:, tightest]]
        return int(candidates[priority[blocks[candidates]].argmax()])

    def _lowest_offsets(self, part: _Component, is_open: np.ndarray, level: int) -> Ints | None:
        """A block that may not lie where it would drop must wait for another to lift it."""
        lowest: Ints = np.maximum(np.maximum(part.rest, part.least), level)
        waiting = np.flatnonzero(~is_open)
        if len(waiting):
            blocks = part.blocks[waiting]
            if (part.rest[waiting] + self._sections.size[blocks] <= level).any():
                return None  # It would fit in a hole that is closed now; another branch fills it.
            lifted = self._sections.lifted_by[blocks][:, part.blocks] + lowest
            lowest[waiting] = np.maximum(lowest[waiting], lifted.min(axis=1))
            self._effort.spend(25 + lifted.size / 200)
        return lowest

    def _ruled_out(self, part: _Component, chosen: int) -> _Component:
        """The same part, where neither the block nor a twin of it may lie at this level."""
        kind = self._sections.kind[part.blocks]
        level = part.rest[chosen]
        twins = (kind == kind[chosen]) & (part.rest == level)
        return replace(part, least=np.where(twins, level + 1, part.least))

    def _after_placing(self, part: _Component, chosen: int) -> Iterator[_Component]:
        """What is left, in independent parts. The hardest comes last, to be tried first."""
        sections, level = self._sections, part.rest[chosen]
        others = part.blocks != part.blocks[chosen]
        blocks = part.blocks[others]
        if not len(blocks):
            return
        lift = sections.lifted_by[blocks, part.blocks[chosen]]
        rest = np.maximum(part.rest[others], np.where(lift == APART, 0, level + lift))
        least = np.maximum(part.least[others], level)
        reach = np.maximum.accumulate(sections.last_conflict[blocks])
        cuts = [0, *(np.flatnonzero(reach[:-1] < blocks[1:]) + 1).tolist(), len(blocks)]
        pieces = [slice(start, stop) for start, stop in pairwise(cuts)]
        if len(pieces) > 1:
            pieces.sort(key=lambda piece: self._weight[sections.span(blocks[piece])].sum())
        for piece in pieces:
            yield _Component(blocks[piece], rest[piece], least[piece], part.choices + 1)
