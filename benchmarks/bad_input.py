"""Puts damaged files through loading and every command.

    python -m graphwright.benchmarks.bad_input [--count 5000] [--record FILE --seconds 120]

With `--record`, a run takes up where the last one stopped. It needs the repository's tests, and
exits with 1 on a fault: a traceback, a crash, a hang, or a refusal that is not one line.
"""

import json
import math
import sys
import time
from collections import Counter
from dataclasses import astuple
from pathlib import Path

import click

from graphwright.tests.bad_input.mutants import make_mutant
from graphwright.tests.bad_input.trial import FAULT, OUTCOMES, Ending, start_worker, try_mutant


@click.command()
@click.option("--count", default=5000, help="How many mutants.")
@click.option("--seed", default=0, help="That of the first mutant.")
@click.option("--record", type=Path, help="Keep the endings here, and skip the mutants in it.")
@click.option("--seconds", default=math.inf, help="Start no mutant after this long.")
def main(count: int, seed: int, record: Path | None, seconds: float) -> None:
    lines = record.read_text().splitlines() if record and record.exists() else []
    endings = [Ending(*fields) for line in lines for fields in json.loads(line)]
    done, deadline = {ending.seed for ending in endings}, time.monotonic() + seconds
    with start_worker() as worker:
        for number in sorted(set(range(seed, seed + count)) - done):
            if time.monotonic() > deadline:
                break
            found = try_mutant(worker, make_mutant(number))
            endings += found
            if record:
                with record.open("a") as stream:
                    print(json.dumps([astuple(ending) for ending in found]), file=stream)
    _print_counts(endings)
    faults = [ending for ending in endings if ending.outcome == FAULT]
    for fault in faults:
        mutant = make_mutant(fault.seed)
        print(f"\nSeed {fault.seed} ({mutant.edit} of {mutant.origin}), {fault.command}:")
        print(fault.detail)
    sys.exit(bool(faults))


def _print_counts(endings: list[Ending]) -> None:
    counts = Counter((ending.command, ending.outcome) for ending in endings)
    print(f"{len({ending.seed for ending in endings}):,} mutants, {len(endings):,} commands\n")
    print(f"| Command | {' | '.join(outcome.capitalize() for outcome in OUTCOMES)} |")
    print("|---|" + "--:|" * len(OUTCOMES))
    for command in sorted({ending.command for ending in endings}):
        print(f"| {command} | {' | '.join(f'{counts[command, each]:,}' for each in OUTCOMES)} |")


if __name__ == "__main__":
    main()
