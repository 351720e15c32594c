"""`graphwright verify`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from graphwright.api.verify import verify
from graphwright.cli.options import flags_of, json_option
from graphwright.cli.output import print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verification
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.staging import write_file
from graphwright.passes.verify import Verify
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.supplied import npz_bytes


@click.command("verify")
@click.argument("a")
@click.argument("b")
@flags_of(Verify)
@click.option("--counterexample", metavar="X.npz", help="Save inputs on which the two differ.")
@json_option
def command(a: str, b: str, counterexample: str | None, as_json: bool, **options: Any) -> int:
    """Run two models on the same inputs, and say whether B can stand in for A."""
    if counterexample and Path(counterexample).suffix.lower() != ".npz":
        raise InputError(f"cannot write inputs as {counterexample}: name the file .npz")
    with showing_progress():
        found = verify(a, b, **options)
    if as_json:
        print_json(found.to_json())
    else:
        print_verification(found)
        _print_details(found)
    if counterexample and found.counterexample:
        write_file(counterexample, npz_bytes(found.counterexample.feed))
        if not as_json:
            say(f"\nWrote {counterexample}; pass it as --inputs to see the difference again.")
    return 0 if found.equal else CheckError.exit_status


def _print_details(found: Verification) -> None:
    if found.outputs:
        say()
        rows = [
            (o.name, o.status, *(f"{n:.2g}" for n in (o.absolute, o.relative, o.tolerance)))
            for o in found.outputs
        ]
        print_table(["Output", "Result", "Absolute error", "Relative error", "Tolerance"], rows)
    if found.trials:
        say("\nInputs tried:")
        for label, count in Counter(found.trials).items():
            say(f"  {label}" if count == 1 else f"  {label} ({count} sets)")
