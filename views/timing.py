"""A model's measured times, in the words that the command and the page share."""

from graphwright.core.units import counted, format_bytes, format_seconds
from graphwright.runtime.decoding.speed import DecodingSpeed
from graphwright.runtime.timing import Timing


def timing_lines(timing: Timing) -> dict[str, str]:
    latency = timing.latency
    tails = f"90% within {format_seconds(latency.p90)}, 99% within {format_seconds(latency.p99)}"
    lines = {
        "latency": f"{format_seconds(latency.median)} ({tails}; {counted(latency.count, 'run')})",
        "load": format_seconds(timing.load.median),
    }
    if timing.peak_bytes is not None:
        lines["memory"] = f"{format_bytes(timing.peak_bytes)} at the peak, with the weights"
    return lines


def decoding_line(speed: DecodingSpeed) -> str:
    first = format_seconds(speed.first_token.median)
    return f"{speed.tokens_per_second:,.1f} tokens a second, and {first} to the first"
