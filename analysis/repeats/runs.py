"""Tandem repeats in a string: stretches such as "abcabcab", in which a word follows itself."""

from collections.abc import Iterator
from typing import NamedTuple

LONGEST_PERIOD = 2000


class Repetition(NamedTuple):
    start: int
    stop: int
    period: int

    @property
    def repetitions(self) -> int:
        """How many whole periods it has."""
        return (self.stop - self.start) // self.period

    @property
    def middle(self) -> int:
        return (self.start + self.stop) // 2


def find_runs(text: str) -> Iterator[Repetition]:
    """Each longest stretch of at least two periods, by its shortest period.

    A run of period p covers a multiple of p and the letter p further on, so only those pairs are
    tried: about n log n in all.
    """
    backwards, size = text[::-1], len(text)
    for period in range(1, min(size // 2, LONGEST_PERIOD) + 1):
        known_until = 0
        for place in range(0, size - period, period):
            if place < known_until or text[place] != text[place + period]:
                continue
            known_until = place + _agreement(text, place, period)
            start = place - _agreement(backwards, size - place - period, period)
            if known_until - start >= period:
                word = text[start : start + period]
                if (word + word).find(word, 1) == period:
                    yield Repetition(start, known_until + period, period)


def _agreement(text: str, start: int, shift: int) -> int:
    """For how many letters from `start` the text equals itself `shift` further on."""
    place, step = start, 1
    while step:
        ahead = text[place + shift : place + shift + step]
        if len(ahead) == step and text.startswith(ahead, place):
            place += step
            step *= 2
        else:
            step //= 2
    return place - start
