"""Looks for a wrong model: among generated graphs, and among ONNX's own node test cases.

    python -m graphwright.benchmarks.soundness [--graphs 20000] [--seed 0]

It needs the repository's tests and Hypothesis, and exits with 1 if it finds anything.
"""

import sys

import click

from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.passes.fuzz.node_cases import all_cases, try_cases
from graphwright.tests.passes.fuzz.search import search_until


@click.command()
@click.option("--graphs", default=20_000, help="How many must run before they are optimized.")
@click.option("--seed", default=0)
@click.option("--node-cases/--no-node-cases", default=True)
def main(graphs: int, seed: int, node_cases: bool) -> None:
    tally = search_until(graphs, seed)
    idle = [rule.name for rule in BUILT_IN if rule.name not in tally.rules]
    print("| Check | Count |")
    print("|---|--:|")
    print(f"| Generated graphs that ran and were optimized | {tally.ran} |")
    print(f"| Left out, because the original crashes the runtime | {tally.crashing_originals} |")
    print(f"| Runs left out, because the last bit of an input decides | {tally.unstable_runs} |")
    print(f"| Rules that fired, of {len(BUILT_IN)} | {len(BUILT_IN) - len(idle)} |")
    findings = tally.findings
    if node_cases:
        cases = try_cases(all_cases())
        findings += cases.findings
        for form, count in cases.passed.items():
            print(f"| Node cases passed {form} ({cases.changed[form]} rewritten) | {count} |")
    print(f"| Findings | {len(findings)} |")
    print(f"\nNever fired: {', '.join(idle) or 'none'}", *findings, sep="\n")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
