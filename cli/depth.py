"""`graphwright depth`."""

from typing import Any

import click

from graphwright.analysis.depth_result import DepthResult
from graphwright.analysis.describe import describe_nodes
from graphwright.api.depth import depth
from graphwright.cli.options import json_option, size_options
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.units import counted, format_bytes, format_count
from graphwright.views.amounts import format_time, or_unknown
from graphwright.views.text import visible

_SHOWN_LAYERS = 40


@click.command("depth")
@click.argument("model")
@click.option("--cut", type=int, metavar="DEPTH", help="List the tensors that pass below a depth.")
@size_options
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Show the depth layers and the critical path of a model or a plain graph."""
    with showing_progress():
        opened = load(model)
        found = depth(opened, **options)
    if as_json:
        print_json(found.to_json())
        return
    path = found.critical_path
    length, work = (format_time(time, opened) for time in (path.length, path.work))
    unreached = (node for node in opened.graph.nodes if node.id not in found.depths.level)
    constant = len(list(filter(opened.computes, unreached)))
    say(f"{opened.name}: {counted(len(found.layers), 'layer')} deep, up to {found.width:,} wide")
    if constant:
        say(f"  no depth       {constant:,} of the nodes depend on no input")
    basis = "by cost" if opened.is_plain else "estimated"
    say(f"  critical path  {len(path.nodes):,} nodes, {length} of {work} in all ({basis})")
    if opened.is_plain:
        names = " → ".join(opened.nodes[node].name for node in path.nodes)
        say(f"                 {visible(names, 120)}")
    say(f"  parallelism    at most {path.parallelism:.2f} times")
    if found.sizes.symbols:
        say(f"  at             {found.sizes.describe()}")
    for note in found.costs.notes:
        say(f"  note           {note}")
    say()
    if found.cut is None:
        _print_layers(opened, found)
    else:
        crossing = found.crossing(found.cut).items()
        rows = [(name, or_unknown(size, format_bytes)) for name, size in crossing]
        print_table([f"Tensor that passes below depth {found.cut}", "Size"], rows)


def _print_layers(model: Model, found: DepthResult) -> None:
    dearest = sorted(found.layers, key=lambda layer: -layer.time)[:_SHOWN_LAYERS]
    print_table(
        [
            "Depth",
            "Width",
            *(["Cost"] if model.is_plain else ["FLOPs", "Estimate"]),
            "Cut",
            "Nodes",
        ],
        [
            (
                layer.depth,
                len(layer.nodes),
                *([] if model.is_plain else [or_unknown(layer.flops, format_count)]),
                format_time(layer.time, model),
                or_unknown(layer.cut_bytes, format_bytes),
                describe_nodes(model, layer.nodes),
            )
            for layer in sorted(dearest, key=lambda layer: layer.depth)
        ],
    )
    if len(dearest) < len(found.layers):
        say(f"These are the {len(dearest)} dearest layers; --json lists all of them.")
