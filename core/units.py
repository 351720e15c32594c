"""Sizes, counts and times as people read and type them."""

import re

from graphwright.core.errors import InputError

_BINARY = ("B", "KiB", "MiB", "GiB", "TiB")
_ABSURD = 1e24
"""Absurd shapes give counts that no float can hold."""


def format_bytes(count: float) -> str:
    if count > _ABSURD:
        return "over 10^24 B"
    power = 0
    while abs(count) >= 1024 and power < len(_BINARY) - 1:
        count, power = count / 1024, power + 1
    return f"{count:.1f} {_BINARY[power]}" if power else f"{count:.0f} B"


def format_count(count: float) -> str:
    """As "25.6 M", for parameters and FLOPs."""
    if count > _ABSURD:
        return "over 10^24"
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {prefix}"
    return f"{count:.0f}"


def format_seconds(seconds: float) -> str:
    for scale, unit in ((1.0, "s"), (1e-3, "ms")):
        if seconds >= scale:
            return f"{_three_digits(seconds / scale)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def counted(count: int, noun: str) -> str:
    """As "1 node" or "1,200 nodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def parse_share(text: str) -> float:
    """Read "30%" or "0.3"."""
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"{text!r} should read like 30% or 0.3") from None


def parse_bytes(text: str) -> int:
    """Read "300MiB", "1.5 GB" or a plain number of bytes."""
    match = re.fullmatch(r"(\d{1,24}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} should be a size such as 300MiB")
    number, prefix, binary = match.groups()
    scale: int = (1024 if binary else 1000) ** (" kmgt".index(prefix) if prefix else 0)
    return int(float(number) * scale)


def parse_seconds(text: str) -> float:
    """Read "20ms" or "1.5 s". A bare number could be either, so it is refused."""
    match = re.fullmatch(r"(\d{1,24}(?:\.\d+)?)\s*([muµ]?)s", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} should be a time with its unit, such as 20ms")
    return float(match[1]) * {"": 1, "m": 1e-3}.get(match[2], 1e-6)
