"""`graphwright profile`."""

from typing import Any

import click

from graphwright.api.profile import DeployedTimes, ProfileResult, Totals, profile
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.units import counted, format_bytes, format_count, format_seconds
from graphwright.runtime.decoding.speed import CONTEXT_HELP
from graphwright.runtime.providers import CPU
from graphwright.views.amounts import or_unknown
from graphwright.views.comparison import describe_decoding
from graphwright.views.partition.words import contents
from graphwright.views.text import visible
from graphwright.views.timing import decoding_line, timing_lines


@click.command("profile")
@click.argument("model")
@click.option(
    "--measure/--no-measure",
    default=True,
    help="Time the model as ONNX Runtime runs it (the default).",
)
@click.option("--provider", default=CPU, metavar="P", help="Time it on this execution provider.")
@click.option("--threads", default=0, metavar="N", help="By default, ONNX Runtime chooses.")
@click.option("--context", type=int, metavar="N", help=CONTEXT_HELP)
@click.option(
    "--top", type=click.IntRange(0), default=15, metavar="N", help="Kernels or nodes to list."
)
@size_options
@json_option
def command(model: str, top: int, as_json: bool, **options: Any) -> None:
    """Show where a model's time, FLOPs, parameters and bytes go."""
    with showing_progress():
        opened = load(model)
        found = profile(opened, **options)
    if as_json:
        print_json(found.to_json())
        return
    costs = found.costs
    say(f"{opened.name}: {costs.flops_text} FLOPs, {format_count(costs.parameters)} parameters")
    if found.times:
        _print_timing(found.times)
    if found.sizes.symbols:
        say(f"  at        {found.sizes.describe()}")
    for note in found.notes:
        say(f"  note      {note}")
    headers = ["FLOPs", "Parameters", "Output", *(["Time", "Share"] if found.times else [])]
    rows = [(op, each.nodes, *_cells(each, found)) for op, each in found.by_operator().items()]
    if found.times and found.times.added_seconds:
        added = _time_cells(found.times.added_seconds, found.times)
        rows.append(("(added by the runtime)", 0, "", "", "", *added))
    say()
    print_table(["Operator", "Nodes", *headers], rows)
    if top and found.times and found.times.kernels:
        _print_kernels(opened, found.times, top)
    elif dearest := sorted(found.addresses, key=lambda node: -costs.time.get(node, 0))[:top]:
        say()
        print_table(
            ["Node", "Operator", *headers],
            [
                (visible(node.label, 60), node.op, *_cells(found.totals([node.id]), found))
                for node in map(opened.nodes.__getitem__, dearest)
            ],
        )


def _print_timing(times: DeployedTimes) -> None:
    threads = f", with {counted(times.threads, 'thread')}" if times.threads else ""
    say(f"  measured  on {times.provider}{threads}, as ONNX Runtime optimizes the model")
    for name, line in timing_lines(times.timing).items():
        say(f"  {name:<9} {line}")
    if times.decoding:
        say(f"  decoding  {decoding_line(times.decoding)}")
        say(f"            {describe_decoding([times.decoding])}")


def _print_kernels(model: Model, times: DeployedTimes, top: int) -> None:
    rows = [
        (
            visible(model.nodes[kernel.nodes[0]].label, 60) if kernel.nodes else "",
            kernel.op,
            kernel.provider,
            contents(model, kernel.nodes) or "(added by the runtime)",
            *_time_cells(kernel.seconds, times),
        )
        for kernel in times.kernels[:top]
    ]
    say()
    print_table(["Node", "Kernel", "On", "Stands for", "Time", "Share"], rows)


def _time_cells(seconds: float, times: DeployedTimes) -> list[str]:
    return [format_seconds(seconds), f"{seconds / (times.total or 1):.1%}"]


def _cells(totals: Totals, found: ProfileResult) -> list[str]:
    cells = [
        or_unknown(totals.flops, format_count),
        or_unknown(totals.parameters, format_count),
        or_unknown(totals.output_bytes, format_bytes),
    ]
    if found.times:
        cells += _time_cells(totals.seconds or 0, found.times)
    return cells
