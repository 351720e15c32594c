"""The command of any pass. A file of the pass's name here may print more than the default."""

import inspect
from collections.abc import Callable
from typing import Any

import click

from graphwright.cli.options import OrderedCommand, flags_of, json_option, output_option
from graphwright.cli.output import print_error, print_json, print_table, say, showing_progress
from graphwright.cli.verdict import print_verdict
from graphwright.core.errors import CheckError
from graphwright.core.units import counted
from graphwright.passes.contract import Pass, R, Result
from graphwright.workspace.running import run_step


def print_steps(result: Result) -> None:
    if counts := result.history.counts:
        print_table(["Rule", "Steps"], counts.items())
        say()
    steps = counted(len(result.history), "step")
    say(f"Nodes: {result.nodes_before:,} -> {result.nodes_after:,} in {steps}")


def command_of(
    kind: type[Pass[R]],
    print_findings: Callable[[R], None] = print_steps,
    print_usage: Callable[[R, str], None] | None = None,
    *,
    logs_progress: bool = False,
) -> click.Command:
    """`print_usage` follows the name of the written file, and says how to load it."""

    @click.command(kind.command_name(), cls=OrderedCommand, help=inspect.getdoc(kind))
    @click.argument("model")
    @output_option()
    @flags_of(kind)
    @json_option
    def command(model: str, output: str, as_json: bool, **options: Any) -> int:
        step = kind(**options)
        with showing_progress(logged=logs_progress):
            result = run_step(step, model, output)
        is_written = step.is_worth_writing(result)
        if as_json:
            print_json({**result.to_json(), "output": output if is_written else None})
        else:
            print_findings(result)
            print_verdict(result)
            if is_written:
                say(f"Wrote {output}")
            if is_written and print_usage:
                print_usage(result, output)
        if result.verdict.status != "missed":
            return 0
        print_error(result.verdict.summary + ("" if is_written else "; nothing was written"))
        return CheckError.exit_status

    return command
