"""Which streams feed which, directly or through others.

Streams can feed each other although nodes cannot, so ancestry says nothing of what may share
memory. That takes `happens_before`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from graphwright.analysis.streams.reach import set_bits
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step

MAX_PAIRS = 5_000_000
"""Of a stream and an ancestor. The answer itself grows with the square of the streams."""

Levels = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Ancestry:
    levels: tuple[Levels, ...]
    """For each stream: those that feed it, then those that feed them, and so on. Never itself."""
    cycles: tuple[tuple[int, ...], ...]
    """The largest sets of streams that are all each other's ancestors."""

    @cached_property
    def direct(self) -> tuple[tuple[int, ...], ...]:
        return tuple(levels[0] if levels else () for levels in self.levels)

    @cached_property
    def ancestors(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(sorted(s for level in levels for s in level)) for levels in self.levels)

    def distances(self, stream: int) -> dict[int, int]:
        """Each ancestor's level, counted from 1."""
        return {s: number for number, level in enumerate(self.levels[stream], 1) for s in level}


def find_ancestry(dag: Dag, stream_of: Mapping[NodeId, int], steps: Recorder = None) -> Ancestry:
    """A breadth-first search from each stream, against the data edges between streams."""
    feeders = [0] * (max(stream_of.values(), default=-1) + 1)
    for source, target in dag.edges():
        if stream_of[source] != stream_of[target]:
            feeders[stream_of[target]] |= 1 << stream_of[source]
    levels: list[Levels] = []
    pairs = 0
    # Streams on one cycle, and no others, have the same ancestors once each counts itself.
    by_reach: dict[int, list[int]] = {}
    for stream in range(len(feeders)):
        found, reached = _search(stream, feeders, steps)
        levels.append(found)
        by_reach.setdefault(reached, []).append(stream)
        pairs += reached.bit_count() - 1
        if pairs > MAX_PAIRS:
            raise InputError(
                f"{len(feeders):,} streams have more than {MAX_PAIRS:,} ancestors between them; "
                "ask for a number of streams"
            )
    cycles = tuple(tuple(streams) for streams in by_reach.values() if len(streams) > 1)
    return Ancestry(tuple(levels), cycles)


def _search(stream: int, feeders: Sequence[int], steps: Recorder) -> tuple[Levels, int]:
    levels: list[tuple[int, ...]] = []
    frontier: tuple[int, ...] = (stream,)
    reached = 1 << stream  # Having been seen already, it cannot become its own ancestor.
    while frontier:
        feeding = 0
        for other in frontier:
            feeding |= feeders[other]
        found = tuple(set_bits(feeding & ~reached))
        reached |= feeding
        if found:
            levels.append(found)
        if steps is not None:
            steps.extend(_steps(stream, frontier, found, feeding >> stream & 1, tuple(levels)))
        frontier = found
    return tuple(levels), reached


def _steps(
    stream: int, frontier: Sequence[int], found: Sequence[int], meets_itself: int, levels: Levels
) -> Iterator[Step]:
    state = {"stream": stream, "frontier": frontier, "found": found, "levels": levels}
    if meets_itself:
        sentence = (
            f"Stream {stream} itself feeds {'one of ' if len(frontier) > 1 else ''}"
            f"{name_streams(frontier)}: it lies on a cycle, but is not its own ancestor."
        )
        before = levels[:-1] if found else levels
        yield Step("cycle", sentence, state={**state, "found": (), "levels": before})
    if found:
        sentence = (
            f"Level {len(levels)} of stream {stream}: what feeds {name_streams(frontier)} "
            f"and is new? {name_streams(found).capitalize()}."
        )
        yield Step("level", sentence, state=state)
    else:
        everyone = sorted(other for level in levels for other in level)
        result = f"descends from {name_streams(everyone)}" if everyone else "has no ancestors"
        sentence = f"Nothing new feeds {name_streams(frontier)}, so stream {stream} {result}."
        yield Step("done", sentence, state=state)


def name_streams(streams: Sequence[int], most: int = 8) -> str:
    """As "streams 0, 2 and 3"."""
    words = [str(stream) for stream in streams[:most]]
    if len(streams) > most:
        words.append(f"{len(streams) - most:,} more")
    if len(words) == 1:
        return f"stream {words[0]}"
    return f"streams {', '.join(words[:-1])} and {words[-1]}"
