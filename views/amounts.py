"""Times, and amounts that may be unknown, as people read them."""

from collections.abc import Callable

from graphwright.core.model import Model


def format_seconds(seconds: float) -> str:
    for scale, unit in ((1.0, "s"), (1e-3, "ms")):
        if seconds >= scale:
            return f"{_three_digits(seconds / scale)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def format_time(time: float, model: Model) -> str:
    """A plain graph's costs have no unit."""
    return f"{time:,.10g}" if model.is_plain else format_seconds(time)


def as_number(count: int | None) -> float | None:
    """For a table, whose integers have only 64 bits. Absurd shapes give larger counts."""
    return None if count is None else float(min(count, 10**300))


def or_unknown(amount: float | None, describe: Callable[[float], str]) -> str:
    return "?" if amount is None else describe(amount)
