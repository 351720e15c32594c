"""Looks for a wrong model: among generated graphs, and among ONNX's own node test cases.

    python -m graphwright.benchmarks.soundness [--graphs 50000] [--seed 0] [--jobs 2]
    python -m graphwright.benchmarks.soundness --replay NUMBER

It needs the repository's tests, and exits with 1 if it finds anything. A finding starts with the
number of its graph, which `--replay` shows before and after optimizing.
"""

import os
import sys
from functools import partial

import click
import onnx

from graphwright.core.history import History
from graphwright.passes.rewrite.run import RewriteSettings
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.passes.fuzz.node_cases import all_cases, try_cases
from graphwright.tests.passes.fuzz.search import VERIFY_EVERY, search
from graphwright.tests.passes.fuzz.trial import try_graph


@click.command()
@click.option("--graphs", default=50_000, help="How many valid graphs to optimize.")
@click.option("--seed", default=0)
@click.option("--jobs", default=os.cpu_count() or 1, help="How many processes share the graphs.")
@click.option("--verify-every", default=VERIFY_EVERY, help="One graph in so many meets `verify`.")
@click.option("--node-cases/--no-node-cases", default=True)
@click.option("--replay", type=int, help="Try only the graph of this number, and show it.")
def main(
    graphs: int, seed: int, jobs: int, verify_every: int, node_cases: bool, replay: int | None
) -> None:
    if replay is not None:
        print(try_graph(replay, verify=True, show=_show))
        return
    warn = partial(click.echo, err=True)
    tally = search(graphs, seed, jobs=jobs, verify_every=verify_every, on_finding=warn)
    idle = [rule.name for rule in BUILT_IN if rule.name not in tally.rules]
    print("| Check | Count |")
    print("|---|--:|")
    print(f"| Generated graphs that ran and were optimized | {tally.tried} |")
    for reason, count in tally.left_out.most_common():
        print(f"| Graphs left out, because {reason} | {count} |")
    for kind, count in tally.runs.most_common():
        print(f"| Runs {kind} | {count} |")
    for verdict, count in tally.verdicts.most_common():
        print(f"| Right results that our own verification called {verdict} | {count} |")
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


def _show(
    proto: onnx.ModelProto, settings: RewriteSettings | None = None, history: History | None = None
) -> None:
    if settings and history:
        target = settings.target and settings.target.name
        print(f"opset {settings.opset}, target {target}, keep {settings.keep}, {settings.shapes}")
        print("Steps:", ", ".join(step.rule for step in history.steps))
    readable = onnx.ModelProto()
    readable.CopyFrom(proto)
    for tensor in readable.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, values))
    print(onnx.printer.to_text(readable), flush=True)


if __name__ == "__main__":
    main()
