"""Turns declared options into flags. Each arrives under the name of its Python argument."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from graphwright.core.errors import InputError
from graphwright.passes.contract import SizeOptions
from graphwright.passes.options import Option, Options, options_of

Command = TypeVar("Command", bound=Callable[..., Any])


def flags_of(kind: type[Options], *only: str) -> Callable[[Command], Command]:
    """A decorator that gives a command a flag for each option, or for the named ones."""

    def decorate(command: Command) -> Command:
        for declared in reversed(list(options_of(kind).values())):
            if declared.name in only or not only:
                _flag(declared)(command)
        return command

    return decorate


class _ListedOption(click.Option):
    """A flag that adds to the list of another name."""

    def __init__(self, names: Sequence[str], list_name: str, **details: Any) -> None:
        super().__init__(names, multiple=True, expose_value=False, **details)
        self.list_name = list_name


class OrderedCommand(click.Command):
    """Click gathers values flag by flag. This also keeps their order across the flags of a list."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        texts, _, order = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for flag in order:
            if isinstance(flag, _ListedOption):
                item = f"{flag.opts[0]} {texts[flag.name].pop(0)}"
                ctx.params[flag.list_name] = (*ctx.params.get(flag.list_name, ()), item)
        return rest


def _listed_flags(declared: Option) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name, flag in reversed(list(declared.flags.items())):
            details = {"metavar": flag.metavar, "help": flag.help, "list_name": declared.name}
            click.option(f"--{name}", cls=_ListedOption, **details)(command)
        return command

    return decorate


def _flag(declared: Option) -> Callable[[Command], Command]:
    if declared.flags:
        return _listed_flags(declared)
    is_switch = bool in declared.types
    is_multiple = declared.is_repeated or declared.is_mapping

    def read(_context: click.Context, _parameter: click.Parameter, given: Any) -> Any:
        if given is None or given == ():
            return declared.default
        if declared.parse is None:
            return given
        try:
            return dict(map(declared.parse, given)) if is_multiple else declared.parse(given)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(
        declared.flag,
        declared.name,
        type=None if is_switch else _click_type(declared),
        is_flag=is_switch,
        multiple=is_multiple,
        default=() if is_multiple else declared.default,
        show_default=not is_switch and bool(declared.default),
        metavar=declared.metavar,
        help=declared.help,
        callback=read,
    )


def _click_type(declared: Option) -> Any:
    if declared.choices:
        return click.Choice(declared.choices, case_sensitive=False)
    if declared.parse or str in declared.types:
        return str
    return next((kind for kind in (float, int) if kind in declared.types), str)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
size_options = flags_of(SizeOptions)


def output_option(*, required: bool = True) -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=required, metavar="OUT", help="Where to write.")
