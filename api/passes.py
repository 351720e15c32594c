"""The Python function of each pass, such as `graphwright.optimize`."""

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from graphwright.core.io.load import Source
from graphwright.passes.contract import FilePath, Pass, R
from graphwright.passes.options import Options, options_of
from graphwright.workspace.running import run_step

Keywords = ParamSpec("Keywords")
Returned_co = TypeVar("Returned_co", covariant=True)


class PassFunction(Protocol[Keywords, Returned_co]):
    def __call__(
        self,
        model: Source,
        output: FilePath | None = None,
        *_: Keywords.args,
        **options: Keywords.kwargs,
    ) -> Returned_co: ...


def function_of(kind: Callable[Keywords, Pass[R]]) -> PassFunction[Keywords, R]:
    """Its keyword arguments are the pass's options. It writes only if it is given an output."""

    def function(model: Source, output: FilePath | None = None, **options: Any) -> R:
        step: Pass[R] = cast(Any, kind)(**options)
        return run_step(step, model, output)

    declare_options(function, cast(type[Options], kind))
    return cast(PassFunction[Keywords, R], function)


def declare_options(function: Callable[..., object], kind: type[Options]) -> None:
    """Give a function that takes `**options` the name, the help and the keywords of a step."""
    options = options_of(kind).values()
    leading = list(inspect.signature(function).parameters.values())[:-1]
    keywords = inspect.signature(kind).parameters
    signature = inspect.Signature([*leading, *(keywords[each.name] for each in options)])
    listed = "\n".join(f"{each.name}: {each.help}" for each in options)
    function.__doc__ = f"{inspect.getdoc(function) or inspect.getdoc(kind)}\n\n{listed}"
    function.__name__ = function.__qualname__ = kind.command_name().replace("-", "_")
    function.__module__ = "graphwright"
    function.__signature__ = signature  # type: ignore[attr-defined]
