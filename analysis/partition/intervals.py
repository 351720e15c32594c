"""Sets of integers held as ranges, which stay short because groups are numbered as they open."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Range = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Intervals:
    """An interval vector: {0, 1, 2, 5} is [0,2] [5,5]."""

    ranges: tuple[Range, ...] = ()
    """Sorted and inclusive. They neither overlap nor touch, so a set has only one form."""

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __iter__(self) -> Iterator[int]:
        for low, high in self.ranges:
            yield from range(low, high + 1)

    def __str__(self) -> str:
        return " ".join(f"[{low},{high}]" for low, high in self.ranges) or "empty"

    def union(self, other: "Intervals") -> "Intervals":
        """An operand that holds the other is returned itself, so that equal sets are shared."""
        if other is self or not other.ranges:
            return self
        if not self.ranges:
            return other
        # Sorting two sorted runs is one linear merge.
        ranges = _joined(sorted(self.ranges + other.ranges))
        if ranges == self.ranges:
            return self
        return other if ranges == other.ranges else Intervals(ranges)

    def intersects(self, other: "Intervals") -> bool:
        ours, theirs = self.ranges, other.ranges
        i = j = 0
        while i < len(ours) and j < len(theirs):
            if ours[i][1] < theirs[j][0]:
                i += 1
            elif theirs[j][1] < ours[i][0]:
                j += 1
            else:
                return True
        return False

    def highest(self, count: int) -> "Intervals":
        """The subset that the last `count` ranges make."""
        return self if len(self.ranges) <= count else Intervals(self.ranges[-count:])


EMPTY = Intervals()


def _joined(ordered: Iterable[Range]) -> tuple[Range, ...]:
    ranges: list[Range] = []
    end = 0
    for each in ordered:
        low, high = each
        if not ranges or low > end + 1:
            ranges.append(each)
            end = high
        elif high > end:
            ranges[-1] = (ranges[-1][0], high)
            end = high
    return tuple(ranges)
