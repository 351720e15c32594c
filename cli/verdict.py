"""How every command prints a verdict."""

from graphwright.cli.output import say
from graphwright.core.units import capitalized
from graphwright.passes.contract import Result
from graphwright.runtime.compare.verification import Verification


def print_verdict(result: Result) -> None:
    for note in result.notes:
        say(f"Note: {note}")
    print_verification(result.verification, result.verdict.summary)


def print_verification(verification: Verification, summary: str = "") -> None:
    summary = summary or verification.summary
    say(capitalized(summary))
    for change in verification.interface[1:]:
        say(f"  also: {change}")
    for name, value in verification.shown_inputs().items():
        say(f"  input {name} = {value}")
    for note in verification.notes:
        say(f"  note: {note}")
