"""`graphwright partition`."""

import inspect
import shlex
from typing import Any

import click

from graphwright.analysis.partition.scope import labels_of
from graphwright.analysis.partition.summary import DeviceSummary, FusionSummary
from graphwright.cli.options import flags_of, json_option, output_option
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.io.load import load
from graphwright.core.model import MAIN
from graphwright.core.units import counted, format_bytes
from graphwright.passes.partition.partition import Partition
from graphwright.passes.partition.result import PartitionResult
from graphwright.views.partition.words import (
    blame_of,
    combination_sentence,
    contents,
    group_name,
    headline,
    nodes_on_device,
    offer_sentence,
    prediction_sentence,
    proof_line,
    reasons_line,
)
from graphwright.workspace.running import run_step

_SHOWN = 12


@click.command("partition", help=inspect.getdoc(Partition))
@click.argument("model")
@output_option(required=False)
@flags_of(Partition)
@click.option(
    "--explain",
    nargs=2,
    metavar="NODE NODE",
    help="Say why two neighbours, given by index or name, are apart.",
)
@json_option
def command(
    model: str, output: str | None, explain: tuple[str, str] | None, as_json: bool, **options: Any
) -> None:
    step = Partition(**options)
    with showing_progress():
        opened = load(model)
        # First, so that a misspelt node stops it before anything is written.
        explanation = step.analyze(opened).explain(*explain) if explain else None
        found = run_step(step, opened, output)
    if as_json:
        extra = {"explanation": found.explanation_json(explanation)} if explanation else {}
        print_json(found.to_json() | extra)
        return
    if explanation:
        say(explanation.sentence)
        label = labels_of(found.original)
        for source, target in explanation.path:
            say(f"  {label(source)} -> {label(target)}")
    else:
        _print_report(found)
    for path, verification in (
        (output, found.verification),
        (step.split, found.split_verification),
    ):
        if path and verification is not None:
            say(f"\nWrote {path}")
            print_verification(verification)


def _print_report(found: PartitionResult) -> None:
    device_name = found.device.target.name if found.device else None
    say(f"{found.original.name}: {headline(found.layouts, device_name)}")
    if found.fusion:
        _print_fusion(found.fusion)
    if found.device:
        _print_device(found, found.device)
    if found.sizes.symbols:
        say(f"  bytes at  {found.sizes.describe()}")
    for note in found.notes:
        say(f"  note      {note}")
    figures = found.fusion or found.device
    if figures and figures.unsized:
        say(f"  left out  {len(figures.unsized):,} tensors of unknown size; --inputs may size them")
    if found.device and found.device.offer:
        offer = found.device.offer
        flags = " ".join(f"--dim {shlex.quote(f'{k}={v}')}" for k, v in offer.dims.items())
        say(f"\nAdd {flags}: {offer_sentence(offer)}")
    _print_groups(found)
    # While a dynamic axis keeps everything off the device, no operator is to blame.
    if found.device and (found.groups or not found.device.offer):
        _print_culprits(found.device)


def _print_fusion(fusion: FusionSummary) -> None:
    saved, traffic = format_bytes(fusion.saved_bytes), format_bytes(fusion.traffic_bytes)
    say(f"  kernels   {fusion.kernels_before:,} -> {fusion.kernels_after:,}")
    say(f"  traffic   {saved} saved, of {traffic}")
    say("  Both are predictions for a back end that fuses. ONNX Runtime inlines the groups again.")


def _print_device(found: PartitionResult, device: DeviceSummary) -> None:
    target = device.target
    say(f"  nodes     {nodes_on_device(found.layouts[MAIN])} on the device")
    if device.rejections:
        say(f"  rejected  {reasons_line(device.rejections.values())}")
    tensors = counted(len(device.crossing), "tensor")
    say(f"  crossing  {format_bytes(device.crossing_bytes)} in {tensors}")
    if len(found.groups) > 1:
        say(f"  no fewer  one path leaves the device {counted(len(found.groups) - 1, 'time')}:")
        say(f"            {proof_line(found.original, found.layouts[MAIN])}")
    if device.provider:
        say(f"  Measured: ONNX Runtime has placed the nodes on {device.provider}.")
    if device.prediction:
        say(f"  {prediction_sentence(device, device.prediction)}")
    if target.source:
        say(f"  A prediction, from {target.source} {target.version}".rstrip())


def _print_groups(found: PartitionResult) -> None:
    largest = sorted(found.summaries, key=lambda summary: -len(summary.nodes))[:_SHOWN]
    if not largest:
        return
    say()
    print_table(
        [found.layouts[MAIN].noun.title(), "Nodes", "Bytes in", "Bytes out", "Operators"],
        [
            (
                group_name(found.original, summary),
                len(summary.nodes),
                format_bytes(summary.input_bytes),
                format_bytes(summary.output_bytes),
                contents(found.original, summary.nodes),
            )
            for summary in sorted(largest, key=lambda summary: (summary.graph, summary.index))
        ],
    )
    if len(largest) < len(found.summaries):
        say(f"These are the {len(largest)} largest; --json lists all of them.")


def _print_culprits(device: DeviceSummary) -> None:
    blamed = blame_of(device)
    if not blamed:
        return
    rows = [(each.cause, len(each.nodes), each.regions, each.sentence) for each in blamed[:_SHOWN]]
    say()
    print_table(["Kept off by", "Nodes", "Regions if taken", "Commonest reason"], rows)
    if len(rows) < len(blamed):
        say(f"These are the first {len(rows)} causes; --json lists every rejected node.")
    if device.combination:
        say(combination_sentence(device.combination))
