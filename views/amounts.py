"""Times, and amounts that may be unknown, as people read them."""

from collections.abc import Callable

from graphwright.core.model import Model
from graphwright.core.units import format_seconds


def format_time(time: float, model: Model) -> str:
    """A plain graph's costs have no unit."""
    return f"{time:,.10g}" if model.is_plain else format_seconds(time)


def as_number(count: int | None) -> float | None:
    """For a table, whose integers have only 64 bits. Absurd shapes give larger counts."""
    return None if count is None else float(min(count, 10**300))


def or_unknown(amount: float | None, describe: Callable[[float], str]) -> str:
    return "?" if amount is None else describe(amount)


def format_share(part: float, whole: float) -> str:
    """In per cent. Only nothing is "0%", and only everything is "100%"."""
    share = part / whole if whole else 0.0
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
