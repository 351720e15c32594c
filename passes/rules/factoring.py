"""Follows a tensor's elements through reshapes and transposes, as a permutation of factors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphwright.core.shapes.call import UnprovedError, known
from graphwright.core.shapes.dims import Dim, exact_quotient, product
from graphwright.core.shapes.fact import Shape

Plan = tuple[Shape, tuple[int, ...]]
"""Reshape to this shape, and then transpose by this permutation."""


@dataclass(frozen=True)
class _Factor:
    place: tuple[int, ...]
    """The source axis, and then which half it was of each cut. It sorts in the source's order."""
    size: Dim


class Factored:
    def __init__(self, source: Shape) -> None:
        if 0 in source:
            raise UnprovedError("an empty tensor has no factors")
        self._source = source
        self._axes = [
            [_Factor((axis,), size)] if size != 1 else [] for axis, size in enumerate(source)
        ]

    def transpose(self, perm: Sequence[int]) -> None:
        self._axes = [self._axes[axis] for axis in perm]

    def reshape(self, shape: Shape) -> None:
        """Hands out the factors in order, cutting one in two where an axis ends inside it."""
        left = [factor for axis in self._axes for factor in axis]
        self._axes = []
        for size in shape:
            axis = []
            while size != 1:
                factor = known(left.pop(0) if left and size != 0 else None)
                if (rest := exact_quotient(size, factor.size)) is None:
                    remainder = known(exact_quotient(factor.size, size))
                    left.insert(0, _Factor((*factor.place, 1), remainder))
                    factor, rest = _Factor((*factor.place, 0), size), 1
                axis.append(factor)
                size = rest
            self._axes.append(axis)
        if left:
            raise UnprovedError("the shapes do not hold the same factors")

    def plans(self) -> Iterator[Plan]:
        """Ways to get the present order from the source. Each may spare a different Reshape."""
        now = [factor for axis in self._axes for factor in axis]
        original = sorted(now, key=lambda factor: factor.place)
        position = {factor.place: index for index, factor in enumerate(original)}
        order = [position[factor.place] for factor in now]
        by_source = [
            [index for index, factor in enumerate(original) if factor.place[0] == axis]
            for axis in range(len(self._source))
        ]
        by_result = [[position[factor.place] for factor in axis] for axis in self._axes]
        runs = _runs(order)
        if len(runs) <= 1:
            yield self._source, tuple(range(len(self._source)))
            return
        sizes = [factor.size for factor in original]
        if len(by_source) == len(by_result) and sorted(by_source) == sorted(by_result):
            yield self._source, _matching(by_source, by_result)
        for groups in (by_source, by_result, runs):
            if all(_is_run(group, order) for group in groups):
                before = groups if groups is by_source else sorted(groups)
                after = groups if groups is by_result else _in_order(groups, order)
                shape = tuple(product(sizes[index] for index in group) for group in before)
                yield shape, _matching(before, after)


def _runs(order: Sequence[int]) -> list[list[int]]:
    """The stretches of factors that stay side by side."""
    runs: list[list[int]] = []
    for index in order:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs


def _is_run(group: Sequence[int], order: Sequence[int]) -> bool:
    """Whether its factors lie side by side both in the source and now."""
    if not group:
        return True
    start = order.index(group[0])
    consecutive = list(range(group[0], group[0] + len(group)))
    return list(group) == consecutive == list(order[start : start + len(group)])


def _in_order(groups: Sequence[list[int]], order: Sequence[int]) -> list[list[int]]:
    return sorted(groups, key=lambda group: order.index(group[0]) if group else -1)


def _matching(before: Sequence[list[int]], after: Sequence[list[int]]) -> tuple[int, ...]:
    """Axes of size 1 are all alike, so each takes the first that is free."""
    free = dict(enumerate(before))
    perm = []
    for group in after:
        perm.append(next(axis for axis, other in free.items() if other == group))
        del free[perm[-1]]
    return tuple(perm)
