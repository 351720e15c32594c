"""`graphwright edit`."""

from graphwright.cli.output import print_interface, say
from graphwright.cli.passes import command_of
from graphwright.passes.edit.edit import Edited, EditModel


def _print_edits(result: Edited) -> None:
    print_interface(result.model)
    say()
    for number, step in enumerate(result.history.steps, 1):
        say(f"{number}. {step.why}")
    say(f"Nodes: {result.nodes_before:,} -> {result.nodes_after:,}")


command = command_of(EditModel, _print_edits)
