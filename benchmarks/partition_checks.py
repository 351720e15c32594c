"""The partition checks that are too long for the test suite. Any failure stops the run.

    python -m graphwright.benchmarks.partition_checks --corpus DIR

Random 150-node graphs are held against the slow reference and the checkers. Every corpus model is
wrapped and split in both modes, checked by ONNX, and run against the original on its real inputs.
"""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import onnx

from graphwright import partition
from graphwright.analysis.partition.check import check_fusion, check_maximal
from graphwright.analysis.partition.fusion import find_groups
from graphwright.analysis.violations import require_none
from graphwright.tests.analysis.partition.graphs import random_problem, reference_groups

_MODES = {"fusion": {}, "webgpu": {"target": "webgpu"}}


def _check_random_graph(seed: int) -> None:
    problem = random_problem(random.Random(seed), 150)
    groups = find_groups(problem)
    require_none(check_fusion(problem, groups), f"seed {seed}")
    require_none(check_maximal(problem, groups), f"seed {seed}")
    if groups != reference_groups(problem):
        raise click.ClickException(f"seed {seed} gives other groups than the reference")


def _export_row(path: Path, mode: str) -> str:
    inputs = sorted(path.parent.glob(f"{path.stem}.inputs*.npz"))
    with TemporaryDirectory() as folder:
        wrapped, pieces = Path(folder, "wrapped.onnx"), Path(folder, "pieces")
        found = partition(
            path, wrapped, split=pieces, inputs=inputs, require_verified=True, **_MODES[mode]
        )
        files = [wrapped, *pieces.glob("*.onnx")]
        for file in files:
            onnx.checker.check_model(file, full_check=True)
    verdicts = f"{found.verification.summary} | {found.split_verification.summary}"
    return f"| {path.stem} | {mode} | {len(found.groups)} | {len(files) - 1} | {verdicts} |"


@click.command()
@click.option("--corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--models", default="*", help="A pattern for the corpus models to take.")
@click.option("--graphs", default=20_000)
@click.option("--first-seed", default=0)
def main(corpus: Path | None, models: str, graphs: int, first_seed: int) -> None:
    for seed in range(first_seed, first_seed + graphs):
        _check_random_graph(seed)
    print(f"{graphs:,} random graphs: acyclic, locally maximal, and equal to the reference.\n")
    if corpus:
        print("| Model | Mode | Groups | Pieces | Wrapped | Split |\n|---|---|--:|--:|---|---|")
        for path in sorted(corpus.glob(f"{models}.onnx")):
            for mode in _MODES:
                print(_export_row(path, mode), flush=True)


if __name__ == "__main__":
    main()
