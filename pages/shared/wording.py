"""Puts the library's messages into the words of the pages.

The library names an option by its flag, as in "set with --dim". A page has a control instead, so
every error, note and verdict from the library goes through `worded`.
"""

import re
from dataclasses import dataclass

from graphwright.pages.shared.text import escape


@dataclass(frozen=True)
class Control:
    """What stands on a page for an option."""

    name: str
    popover: str = ""
    """The key of the shared popover that holds it, which an error can offer to open."""


SIZES, DATA, TARGET = "sizes", "data", "target"
CONTROLS = {
    "--dim": Control("Sizes", SIZES),
    "--shape": Control("Sizes", SIZES),
    "--inputs": Control("Sizes › Real inputs", SIZES),
    "--data": Control("Add data", DATA),
    "--preprocess": Control("Preprocess", DATA),
    "--mean": Control("Mean", DATA),
    "--std": Control("Std", DATA),
    "--tokenizer": Control("The model's tokenizer.json", DATA),
    "--sample-rate": Control("The model's sample rate", DATA),
    "--target": Control("Target", TARGET),
    "--max-error": Control("Maximum error"),
    "--max-size": Control("Maximum size"),
    "--max-samples": Control("Most samples"),
    "--freeze-weights": Control("Options › Make the weights constants"),
    "--skip": Control("Switch off"),
    "--enable": Control("Rules"),
}
"""Any other option goes by its flag's own words."""

# A name in quotes comes from the user's model, and stays as it is.
_MENTION = re.compile(
    r"""(?P<quoted>(?<!\w)'[^']*'(?!\w)|"[^"]*")
      | (?P<lead>\b(?:with|by)\ )?(?<![^\s(])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?![\w=])
        (?P<value>\ (?='?[^\s=]+=\d))?""",
    re.VERBOSE,
)


def worded(message: object) -> str:
    """A message from the library as Markdown, with the name of a control for each flag."""
    return escape(_MENTION.sub(_in_words, str(message)))


def controls_named(message: str) -> list[Control]:
    return [_control(found["flag"]) for found in _MENTION.finditer(message) if found["flag"]]


def _control(flag: str) -> Control:
    return CONTROLS.get(flag) or Control(flag.removeprefix("--").replace("-", " ").capitalize())


def _in_words(found: re.Match[str]) -> str:
    if found["quoted"]:
        return found["quoted"]
    if found["value"]:  # "--dim batch=1" needs no more than "batch=1".
        return found["lead"] or ""
    return f"{'under ' if found['lead'] else ''}“{_control(found['flag']).name}”"
