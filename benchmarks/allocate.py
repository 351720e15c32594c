"""The offset solver on MiniMalloc's files, against the lower bound and SOMAS's heuristics.

    python -m graphwright.benchmarks.allocate FOLDER [--seconds 30]

FOLDER holds the "challenging" files from `benchmarks/` of github.com/google/minimalloc.
"""

import statistics
import time
from pathlib import Path

import click

from graphwright.api.allocate import allocate


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seconds", default=30.0, help="For each file.")
@click.option("--files", default="*.1048576.csv", help="Which of the folder's files.")
def main(folder: Path, seconds: float, files: str) -> None:
    print("| File | Buffers | Arena | Over the bound | SOMAS over it | Seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    ours, baseline = [], []
    for path in sorted(folder.glob(files)):
        began = time.perf_counter()
        found = allocate(path, seconds=seconds)
        ours.append(found.arena_bytes / found.lower_bound_bytes - 1)
        baseline.append(found.baseline_bytes / found.lower_bound_bytes - 1)
        print(
            f"| {path.name} | {len(found.buffers)} | {found.arena_bytes:,} | {ours[-1]:.1%} "
            f"| {baseline[-1]:.1%} | {time.perf_counter() - began:.1f} |",
            flush=True,
        )
    print(f"| Mean | | | {statistics.mean(ours):.1%} | {statistics.mean(baseline):.1%} | |")


if __name__ == "__main__":
    main()
