"""`graphwright extract`."""

from graphwright.analysis.describe import describe_port
from graphwright.cli.output import print_table, say
from graphwright.cli.passes import command_of
from graphwright.core.units import counted
from graphwright.passes.extract.extract import Extract, ExtractResult


def _print_interface(result: ExtractResult) -> None:
    part = result.model
    sides = {"input": part.required_inputs, "output": part.graph.outputs}
    print_table(
        ["Interface", "Name", "Type"],
        [(side, port.name, describe_port(port)) for side, ports in sides.items() for port in ports],
    )
    say()
    say(f"The part has {counted(part.node_count, 'node')}")


command = command_of(Extract, _print_interface)
