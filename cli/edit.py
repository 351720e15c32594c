"""`graphwright edit`."""

from graphwright.cli.output import say
from graphwright.cli.passes import command_of, print_interface
from graphwright.passes.edit.edit import Edited, EditModel


def _print_edits(result: Edited) -> None:
    print_interface(result.model)
    for number, step in enumerate(result.history.steps, 1):
        say(f"{number}. {step.why}")
    say(f"Nodes: {result.nodes_before:,} -> {result.nodes_after:,}")


command = command_of(EditModel, _print_edits)
