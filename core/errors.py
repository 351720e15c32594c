"""The errors that a user is meant to see. Each message is one line that names the cause."""

import errno
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GraphwrightError(Exception):
    """The base of every expected failure."""

    exit_status = 1

    def to_json(self) -> dict[str, object]:
        return {"error": str(self)}


class InputError(GraphwrightError):
    """A model, file or option that cannot be used as given."""

    exit_status = 2


class MissingDataError(InputError):
    """A file of a model's external data is not there."""


class CheckError(GraphwrightError):
    """The work was done, but its result failed a check or missed a target."""


def one_line(error: BaseException | str, limit: int = 300) -> str:
    """Another library's message, made to fit one of ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


@contextmanager
def naming_system_failures() -> Iterator[None]:
    """A full disk or a lack of memory can strike any line of code, and is no fault in that line."""
    try:
        yield
    except MemoryError as error:
        raise InputError("there is not enough memory for this model at these sizes") from error
    except OSError as error:
        cause = error.strerror or one_line(error)
        if error.filename:
            cause = f"cannot use {one_line(str(error.filename))}: {cause}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and tempfile.tempdir:
            cause += f" (temporary files go in {tempfile.tempdir}; TMPDIR names another folder)"
        raise InputError(cause) from error


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts the place where it happened, such as a file's name, before an error's message."""
    try:
        yield
    except GraphwrightError as error:
        error.args = (f"{place}: {error}",)
        raise


def unknown_name(kind: str, name: str, known: Iterable[str], advice: str = "") -> InputError:
    """The error for a misspelt name, with the closest known one in any letter case.

    `advice` follows where no name is close.
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    closest = get_close_matches(name.casefold(), by_folded, n=1)
    hint = f"did you mean {by_folded[closest[0]]!r}?" if closest else advice
    return InputError(f"there is no {kind} named {name!r}" + (f"; {hint}" if hint else ""))
