"""Names: fresh ones for a model, and short ones for a reader."""

from collections.abc import Iterable


class Namer:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._last_suffix: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        """`wanted` if it is free, or else the first free one of `wanted_2`, `wanted_3`, …"""
        name = wanted
        while name in self.taken:
            suffix = self._last_suffix[wanted] = self._last_suffix.get(wanted, 1) + 1
            name = f"{wanted}_{suffix}"
        self.taken.add(name)
        return name

    def release(self, name: str, wanted: str) -> None:
        """Undo the last `fresh(wanted)`."""
        self.taken.discard(name)
        if name != wanted:
            self._last_suffix[wanted] = int(name.rpartition("_")[2]) - 1


def shortened(text: str, limit: int = 48) -> str:
    """At most `limit` letters. The start goes, as exporters put what tells names apart last."""
    return text if len(text) <= limit else "…" + text[1 - limit :]
