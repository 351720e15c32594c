"""Two models side by side in figures, for the pages and the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphwright.analysis.summary import Info
from graphwright.core.units import format_bytes, format_count, format_seconds
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.timing import Spread, Timing

OUTPUT_HEADERS = ("Output", "Result", "Largest error", "Relative", "Tolerance")


@dataclass(frozen=True)
class Figure:
    name: str
    before: str
    after: str
    change: str
    """As "-12.0%"; or "≈" if there is next to none, or none that can be told from noise."""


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
        figure("File", before.file_bytes, after.file_bytes, format_bytes),
    ]


def timed_figures(timings: Sequence[Timing]) -> list[Figure]:
    before, after = timings[0], timings[-1]
    return [
        _timed("Latency", before.latency, after.latency),
        _timed("Load time", before.load, after.load),
    ]


def describe_timing(timing: Timing) -> str:
    return (
        f"Times are medians, measured here in ONNX Runtime with its own optimizations on "
        f"({timing.latency.count:,} runs; inputs: {timing.label}). "
        "The sign ≈ means that the middle halves of the two measurements overlap."
    )


def _timed(name: str, old: Spread, new: Spread) -> Figure:
    is_clear = new.high < old.low or old.high < new.low
    change = _change(old.median, new.median) if is_clear else "≈"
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
