"""Short symbols for sizes whose names or formulas are too long for a label."""

import re
from itertools import count

from graphwright.core.model import Model
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.infer import input_dims

_LONGEST_NAME = 5
_LONGEST_FORMULA = 8


class Symbols:
    """An input's axis keeps its symbol in every picture of a model: "B" for "batch_size"."""

    def __init__(self, model: Model) -> None:
        self.key: dict[str, str] = {}
        """What each symbol that was handed out stands for."""
        dims = (dim for shape in input_dims(model).values() for dim in shape or ())
        names = dict.fromkeys(dim for dim in dims if isinstance(dim, str))
        self._taken, self._short = set(names), dict[str, str]()
        self._numbers: dict[str, count[int]] = {}
        for name in names:
            if len(name) > _LONGEST_NAME:
                self._short[name] = self._unused(next(filter(str.isalpha, name), "N").upper())
        self._formulas: dict[str, str] = {}
        longest_first = sorted(self._short, key=len, reverse=True)
        either = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._names = re.compile(rf"(?<![\w.])(?:{either})(?![\w.])")

    def text(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return str(dim)
        text = self.with_short_names(dim)
        if len(text) <= _LONGEST_FORMULA:
            return text
        if text not in self._formulas:
            self._formulas[text] = self._unused("d")
            self.key[self._formulas[text]] = text
        return self._formulas[text]

    def with_short_names(self, dim: Dim) -> str:
        return self._names.sub(self._shorten, str(dim))

    def _shorten(self, name: re.Match[str]) -> str:
        self.key[self._short[name[0]]] = name[0]
        return self._short[name[0]]

    def _unused(self, letter: str) -> str:
        symbol = letter
        while symbol in self._taken:
            symbol = f"{letter}{next(self._numbers.setdefault(letter, count(2)))}"
        self._taken.add(symbol)
        return symbol
