"""Options that several commands share. Each arrives under the name of its Python argument."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            option(command)
        return command

    return decorate


def _parse_dims(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    dims = {}
    for text in texts:
        name, _equals, size = (part.strip() for part in text.rpartition("="))
        if not (name and size.isdecimal()):
            raise click.BadParameter(f"{text!r} should read like batch=8")
        dims[name] = int(size)
    return dims


def _parse_shapes(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        name, _equals, listed = (part.strip() for part in text.rpartition("="))
        sizes = listed.strip("[]()").lower().replace("x", " ").replace(",", " ").split()
        if not (name and all(size.isdecimal() for size in sizes)):
            raise click.BadParameter(f"{text!r} should read like input=1,3,224,224")
        shapes[name] = tuple(map(int, sizes))
    return shapes


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

size_options = _together(
    click.option(
        "--dim",
        "dims",
        multiple=True,
        metavar="NAME=N",
        callback=_parse_dims,
        help="Give a symbolic dimension a size.",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="INPUT=N,N,…",
        callback=_parse_shapes,
        help="Give an input its whole shape.",
    ),
    click.option(
        "--inputs",
        multiple=True,
        metavar="X.npz",
        help="Real inputs, by name. Repeat it for several sets.",
    ),
)

write_options = _together(
    click.option(
        "--verify/--no-verify",
        default=True,
        help="Run the result against the original before writing it (the default).",
    ),
    click.option(
        "--require-verified", is_flag=True, help="Fail if the original cannot be run to compare."
    ),
    click.option(
        "--external-data",
        type=click.Choice(["auto", "never", "always"], case_sensitive=False),
        default="auto",
        help="Whether weights go in a file of their own; auto keeps the input's form.",
    ),
)


def output_option(*, required: bool = True) -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=required, metavar="OUT", help="Where to write.")


target_option = click.option(
    "--target",
    metavar="T",
    help="The device: webgpu, coreml, coreml-neuralnetwork, nnapi, or a .toml file of your own.",
)


rules_option = click.option(
    "--rules", multiple=True, metavar="FILE.py", help="Add the rules in a Python or .onnxtxt file."
)
