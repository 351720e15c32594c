"""The errors that a user is meant to see. Each message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class GraphwrightError(Exception):
    """The base of every expected failure."""

    exit_status = 1


class InputError(GraphwrightError):
    """A model, file or option that cannot be used as given."""

    exit_status = 2


class CheckError(GraphwrightError):
    """The work was done, but its result failed a check or missed a target."""


def one_line(error: BaseException | str, limit: int = 300) -> str:
    """Another library's message, made to fit one of ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the closest known one in any letter case."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    closest = get_close_matches(name.casefold(), by_folded, n=1)
    hint = f"; did you mean {by_folded[closest[0]]!r}?" if closest else ""
    return InputError(f"there is no {kind} named {name!r}{hint}")
