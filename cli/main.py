"""The `graphwright` command: finds a command's file, and turns errors into one line."""

import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import NoReturn

import click

from graphwright.cli.output import print_error, print_json
from graphwright.core.errors import (
    GraphwrightError,
    InputError,
    naming_system_failures,
    unknown_name,
)
from graphwright.passes.registry import PASSES

COMMANDS = (
    "app",
    "info",
    "run",
    "rules",
    "verify",
    "diff",
    "profile",
    "draw",
    "depth",
    "streams",
    "memory",
    "allocate",
)
"""Besides one for each pass."""
_INTERRUPTED = 130
_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class _LazyGroup(click.Group):
    """Imports only the command that runs, which is `command` in the file of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *PASSES]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise unknown_name("command", cmd_name, self.list_commands(ctx))
        file = f"graphwright.cli.{cmd_name.replace('-', '_')}"
        if find_spec(file) is None:
            from graphwright.cli.passes import command_of

            return command_of(resolve_name(PASSES[cmd_name]))
        module = import_module(file)
        command: click.Command = module.command
        return command


@click.group(
    "graphwright", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="graphwright")
def commands() -> None:
    """A glass-box optimizer for ONNX models.

    A MODEL is an .onnx or .onnxtxt file, sample:NAME, or hf://OWNER/REPO/PATH.
    """


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with naming_system_failures():
            status = commands.main(arguments or ["--help"], "graphwright", standalone_mode=False)
    except GraphwrightError as error:
        return _fail(error, arguments)
    except click.ClickException as error:
        return _fail(InputError(error.format_message()), arguments)
    except click.Abort:
        print_error("interrupted")
        return _INTERRUPTED
    return status if isinstance(status, int) else 0


def _fail(error: GraphwrightError, arguments: list[str]) -> int:
    if "--json" in arguments:
        print_json(error.to_json())
    print_error(str(error))
    return error.exit_status


def _interrupt(*_: object) -> NoReturn:
    """Ending by exception lets temporary files be removed. A terminal may hang up twice."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> NoReturn:
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, _interrupt)
    sys.exit(run(sys.argv[1:]))
