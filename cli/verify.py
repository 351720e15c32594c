"""`graphwright verify`."""

from collections import Counter
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import click

from graphwright.analysis.layerwise.result import LayerComparison
from graphwright.api.verify import verify
from graphwright.cli.options import flags_of, json_option
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.staging import write_file
from graphwright.core.units import capitalized
from graphwright.passes.verify import Verify
from graphwright.passes.verify_result import Comparison
from graphwright.runtime.compare.metrics import format_error
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.supplied import npz_bytes
from graphwright.views.comparison import (
    OUTPUT_HEADERS,
    decoding_figures,
    describe_decoding,
    output_rows,
)

_MOST_LAYERS = 8


@click.command("verify")
@click.argument("a")
@click.argument("b", required=False)
@flags_of(Verify)
@click.option("--counterexample", metavar="X.npz", help="Save inputs on which the two differ.")
@json_option
def command(
    a: str, b: str | None, counterexample: str | None, as_json: bool, **options: Any
) -> int:
    """Run two models on the same inputs, and say whether B can stand in for A.

    With --provider, B may be left out: A then runs there and on the CPU.
    """
    if counterexample and Path(counterexample).suffix.lower() != ".npz":
        raise InputError(f"cannot write inputs as {counterexample}: name the file .npz")
    with showing_progress():
        found = verify(a, b, **options)
    if as_json:
        print_json(found.to_json())
    else:
        _print_comparison(found)
    if counterexample and found.counterexample:
        write_file(counterexample, npz_bytes(found.counterexample.feed))
        if not as_json:
            say(f"\nWrote {counterexample}; pass it as --inputs to see the difference again.")
    return 0 if found else CheckError.exit_status


def _print_comparison(found: Comparison) -> None:
    is_about_error = found.is_gated or found.accuracy is not None
    print_verification(replace(found, counterexample=None) if is_about_error else found)
    if findings := list(found.findings()):
        say("\n" + "\n".join(f"{capitalized(text)}." for text in findings))
    if found.speeds:
        say()
        figures = decoding_figures(found.speeds)
        print_table(["", "A", "B", "Change"], [astuple(figure) for figure in figures])
        say(describe_decoding(found.speeds))
    if found.by_layer and found.by_layer.layers:
        say()
        _print_layers(found.by_layer)
    if found.is_gated and found.accuracy:
        say()
        errors = found.accuracy.errors.items()
        print_table(["Output", "Error"], [(name, format_error(error)) for name, error in errors])
        return
    _print_details(found)


def _print_layers(found: LayerComparison) -> None:
    """Those that differ, in running order, or else those that add the most error."""
    shown = [layer for layer in found.layers if layer.differs] or found.by_own_error
    rows = [
        (
            str(layer.node.address),
            layer.node.op,
            layer.tensor,
            *(
                format_error(error or 0)
                for error in (layer.own_error, layer.allowed_error, layer.inherited_error)
            ),
        )
        for layer in shown[:_MOST_LAYERS]
    ]
    if rows:
        print_table(["Node of B", "Operator", "Tensor", "Own error", "Allowed", "Inherited"], rows)


def _print_details(found: Verification) -> None:
    if found.outputs:
        say()
        print_table(OUTPUT_HEADERS, output_rows(found))
    if found.trials:
        say("\nInputs tried:")
        for label, count in Counter(found.trials).items():
            say(f"  {label}" if count == 1 else f"  {label} ({count} sets)")
