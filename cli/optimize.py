"""`graphwright optimize`."""

from collections import Counter

from graphwright.cli.output import say
from graphwright.cli.passes import command_of, print_steps
from graphwright.core.io.save import file_bytes
from graphwright.core.units import format_bytes
from graphwright.passes.rewrite.optimize import Optimize, Optimized


def _print_summary(result: Optimized) -> None:
    print_steps(result)
    say(f"Size: {format_bytes(result.bytes_before)} -> {format_bytes(file_bytes(result.model))}")
    unlocks = Counter((miss.unlock, miss.rule) for miss in result.near_misses if miss.unlock)
    for (unlock, rule), count in unlocks.most_common(8):
        places = f"{count:,} places" if count > 1 else "1 place"
        say(f"Near miss: {rule} in {places}. {unlock.describe()}.")


command = command_of(Optimize, _print_summary)
