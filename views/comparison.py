"""Two models side by side in figures, for the commands, the pages and the report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from graphwright.analysis.summary import Info
from graphwright.core.units import counted, format_bytes, format_count, format_seconds
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.decoding.quality import DecoderQuality, format_perplexity
from graphwright.runtime.decoding.speed import DecodingSpeed
from graphwright.runtime.timing import BUSY, Spread, Timing

OUTPUT_HEADERS = ("Output", "Result", "Largest error", "Relative", "Tolerance")
PLAIN_GRAPH = Verification("not verified", "a plain graph cannot be run")
TOKEN_RATE = "Tokens a second"
_CACHES = {
    "shared": "the cache grows in place, in one buffer for past and present",
    "copied": "each step copies the cache",
    "none": "each step reads the whole text, for want of a cache",
}


@dataclass(frozen=True)
class Figure:
    name: str
    before: str
    after: str
    change: str
    """As "-12.0%"; or "≈" if there is next to none, or none that can be told from noise.

    It is "?" where it is not known, as when a busy machine disturbed the times.
    """


def counted_figures(before: Info, after: Info) -> list[Figure]:
    def figure(name: str, old: int, new: int, describe: Callable[[int], str]) -> Figure:
        return Figure(name, describe(old), describe(new), _change(old, new))

    nodes = figure("Nodes", before.nodes, after.nodes, "{:,}".format)
    if not (before.opsets and after.opsets):
        return [nodes]
    is_counted = not (before.flops_unknown or after.flops_unknown)
    flops_change = _change(before.flops, after.flops) if is_counted else "?"
    return [
        nodes,
        figure("Parameters", before.parameters, after.parameters, format_count),
        Figure("FLOPs", before.flops_text, after.flops_text, flops_change),
        size_figure(before.file_bytes, after.file_bytes),
    ]


def size_figure(before: int, after: int) -> Figure:
    return Figure("File", format_bytes(before), format_bytes(after), _change(before, after))


def timed_figures(timings: Sequence[Timing]) -> list[Figure]:
    before, after = timings[0], timings[-1]
    figures = [
        _timed("Latency", before.latency, after.latency),
        _timed("Load time", before.load, after.load),
    ]
    return _unless_disturbed(figures, before.latency, after.latency)


def timing_doubts(timings: Sequence[Timing]) -> list[str]:
    return [BUSY] if any(timing.latency.is_disturbed for timing in timings) else []


def _unless_disturbed(figures: list[Figure], *spreads: Spread) -> list[Figure]:
    is_disturbed = any(spread.is_disturbed for spread in spreads)
    return [replace(figure, change="?") for figure in figures] if is_disturbed else figures


def describe_timing(timing: Timing) -> str:
    return (
        f"Times are medians, measured {_here(timing.threads)} in ONNX Runtime with its own "
        f"optimizations on ({timing.latency.count:,} runs; inputs: {timing.label}). "
        "The sign ≈ means that the middle halves of the two measurements overlap."
    )


def decoding_figures(speeds: Sequence[DecodingSpeed]) -> list[Figure]:
    before, after = speeds[0], speeds[-1]
    rates = before.tokens_per_second, after.tokens_per_second
    change = _change(*rates) if _are_apart(before.step, after.step) else "≈"
    figures = [
        Figure(TOKEN_RATE, f"{rates[0]:,.1f}", f"{rates[1]:,.1f}", change),
        _timed("First token", before.first_token, after.first_token),
    ]
    return _unless_disturbed(figures, before.step, after.step)


def describe_decoding(speeds: Sequence[DecodingSpeed]) -> str:
    caches = [_CACHES[speed.cache] for speed in speeds]
    how = caches[0] if len(set(caches)) == 1 else f"in A {caches[0]}, and in B {caches[1]}"
    prompt = counted(speeds[0].context, "token")
    return f"Measured {_here(speeds[0].threads)}, after a prompt of {prompt}; {how}."


def _here(threads: int) -> str:
    return f"here on {counted(threads, 'thread')}" if threads else "here"


def quality_figures(quality: DecoderQuality) -> list[Figure]:
    perplexities = quality.original_perplexity, quality.perplexity
    before, after = map(format_perplexity, perplexities)
    is_finite = all(map(math.isfinite, perplexities))
    return [
        Figure("KL divergence", "", format_error(quality.kl), ""),
        Figure("Same top token", "", f"{quality.top_agreement:.1%}", ""),
        Figure("Perplexity", before, after, _change(*perplexities) if is_finite else "?"),
    ]


def _are_apart(old: Spread, new: Spread) -> bool:
    return new.high < old.low or old.high < new.low


def _timed(name: str, old: Spread, new: Spread) -> Figure:
    change = _change(old.median, new.median) if _are_apart(old, new) else "≈"
    return Figure(name, format_seconds(old.median), format_seconds(new.median), change)


def _change(old: float, new: float) -> str:
    if old == new or not old:
        return "=" if old == new else "+"
    share = new / old - 1
    return f"{share:+.1%}" if abs(share) >= 0.0005 else "≈"


def output_rows(verification: Verification) -> list[tuple[str, ...]]:
    """Under OUTPUT_HEADERS."""
    return [
        (out.name, out.status, *(f"{n:.2g}" for n in (out.absolute, out.relative, out.tolerance)))
        for out in verification.outputs
    ]
