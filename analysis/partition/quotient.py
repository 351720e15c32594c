"""The graph of groups, which stays acyclic while its vertices merge.

A union-find says which vertex a node has become. The vertices are also kept in a running order.
A path between two of them can pass only through those that lie between them in that order, so
looking for one seldom touches more than a handful.
"""

from collections.abc import Iterable, Iterator
from itertools import count

Vertex = int
Place = tuple[int, ...]
"""A position in the running order. As with the sections of a book, one fits beside any other."""
Trail = dict[Vertex, Vertex]
"""The vertices that a search has reached, each with the one that it came from."""

_FAR = 1 << 60


class Quotient:
    def __init__(self) -> None:
        self._parent: list[Vertex] = []
        self._above: list[set[Vertex]] = []
        self._below: list[set[Vertex]] = []
        self._place: list[Place] = []
        self._moves = count()

    def add(self, sources: Iterable[Vertex]) -> Vertex:
        """A new last vertex, which reads the sources."""
        vertex = len(self._parent)
        self._parent.append(vertex)
        self._above.append(set(sources))
        self._below.append(set())
        self._place.append((vertex, 0))
        for source in self._above[vertex]:
            self._below[source].add(vertex)
        return vertex

    def find(self, vertex: Vertex) -> Vertex:
        """What a vertex has been merged into."""
        parent = self._parent
        while parent[vertex] != vertex:
            parent[vertex] = parent[parent[vertex]]
            vertex = parent[vertex]
        return vertex

    def separate(self, source: Vertex, target: Vertex) -> None:
        """Keep two neighbours apart for good, by a detour through a vertex that is no node."""
        barrier = self.add([source])
        self._below[barrier].add(target)
        self._above[target].add(barrier)
        self._move_before(target, [barrier])

    def try_merge(self, source: Vertex, target: Vertex) -> list[Vertex]:
        """Merge two neighbours, or else return the vertices of a detour from one to the other.

        It searches from both ends by turns, an edge at a time, so it costs what the smaller side
        does. A side that runs out is all that lies in the way, and is moved out of it.
        """
        downward: Trail = {}
        upward: Trail = {}
        down = self._search(source, target, self._below, downward, upward)
        up = self._search(target, source, self._above, upward, downward)
        try:
            while True:
                for search in (down, up):
                    if (meeting := next(search)) is not None:
                        return [*_way_back(meeting, downward), meeting, *_way_back(meeting, upward)]
        except StopIteration:
            if search is down:
                self._move_after(target, downward)
                self._merge(source, target, self._place[target])
            else:
                self._move_before(source, upward)
                self._merge(source, target, self._place[source])
        return []

    def _search(
        self, start: Vertex, goal: Vertex, onward: list[set[Vertex]], trail: Trail, other: Trail
    ) -> Iterator[Vertex | None]:
        """Yields once for each edge: the vertex at its end if that completes a path, or None."""
        place = self._place
        first, last = sorted((place[start], place[goal]))
        queue = [start]
        for vertex in queue:  # The list grows as we go.
            for reached in onward[vertex]:
                if reached not in trail and first < place[reached] < last:
                    trail[reached] = vertex
                    queue.append(reached)
                    yield reached if reached in other or goal in onward[reached] else None
                else:
                    yield None

    def _move_before(self, anchor: Vertex, vertices: Iterable[Vertex]) -> None:
        """Each later move lands nearer to its anchor than any earlier one, here and below."""
        for vertex in sorted(vertices, key=self._place.__getitem__):
            self._place[vertex] = (*self._place[anchor][:-1], next(self._moves) - _FAR, 0)

    def _move_after(self, anchor: Vertex, vertices: Iterable[Vertex]) -> None:
        for vertex in sorted(vertices, key=self._place.__getitem__, reverse=True):
            self._place[vertex] = (*self._place[anchor][:-1], _FAR - next(self._moves), 0)

    def _merge(self, source: Vertex, target: Vertex, place: Place) -> None:
        """The vertex with more edges survives, so no edge is handed on often."""
        self._below[source].remove(target)
        self._above[target].remove(source)
        absorbed, survivor = sorted((source, target), key=self._degree)
        for onward, backward in ((self._below, self._above), (self._above, self._below)):
            for neighbour in onward[absorbed]:
                backward[neighbour].remove(absorbed)
                backward[neighbour].add(survivor)
            onward[survivor] |= onward[absorbed]
            onward[absorbed].clear()
        self._parent[absorbed] = survivor
        self._place[survivor] = place

    def _degree(self, vertex: Vertex) -> int:
        return len(self._above[vertex]) + len(self._below[vertex])


def _way_back(vertex: Vertex, trail: Trail) -> Iterator[Vertex]:
    """The vertices between this one and the start of the search."""
    while vertex in trail and trail[vertex] in trail:
        vertex = trail[vertex]
        yield vertex
