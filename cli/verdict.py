"""How every command prints a verification."""

from graphwright.cli.output import say
from graphwright.runtime.compare.verification import Verification


def print_verification(verification: Verification) -> None:
    summary = verification.summary
    say(summary[0].upper() + summary[1:])
    for change in verification.interface[1:]:
        say(f"  also: {change}")
    for name, value in verification.shown_inputs().items():
        say(f"  input {name} = {value}")
    for note in verification.notes:
        say(f"  note: {note}")
