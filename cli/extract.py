"""`graphwright extract`."""

from graphwright.cli.output import print_interface, say
from graphwright.cli.passes import command_of
from graphwright.core.units import counted
from graphwright.passes.extract.extract import Extract, ExtractResult


def _print_interface(result: ExtractResult) -> None:
    part = result.model
    print_interface(part)
    say()
    say(f"The part has {counted(part.node_count, 'node')}")


command = command_of(Extract, _print_interface)
