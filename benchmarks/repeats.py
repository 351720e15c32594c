"""Which repeated blocks are found once all names are gone, and how soon.

    python -m graphwright.benchmarks.repeats --corpus DIR

Each model's nodes are also shuffled. Times are CPU seconds, for the search and its checker.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from graphwright import optimize
from graphwright.analysis.repeats.check import check_repeats
from graphwright.analysis.repeats.find import find_repeats
from graphwright.analysis.violations import require_none
from graphwright.benchmarks.canvas_graphs import write_attention_stack
from graphwright.benchmarks.tables import print_table
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.tests.analysis.repeats.graphs import anonymous

_OPTIMIZED = ("smollm2_cached", "minilm", "resnet50")


def _row(title: str, model: Model) -> tuple[str, str, str, str, float]:
    model = anonymous(model)
    start = time.process_time()
    repeats = find_repeats(model)
    require_none(check_repeats(model, repeats), "the repeated blocks")
    seconds = time.process_time() - start
    outer = [block.copies for block in repeats.blocks if block.within is None]
    sizes = sorted(((len(c), len(c[0])) for c in outer), key=lambda s: s[0] * s[1], reverse=True)
    share = sum(count * size for count, size in sizes) / model.node_count
    largest = ", ".join(f"{count:,} × {size}" for count, size in sizes[:3])
    return title, f"{model.node_count:,}", largest, f"{share:.0%}", seconds


def _rows(corpus: Path) -> Iterator[tuple[str, str, str, str, float]]:
    for path in sorted(corpus.glob("*.onnx")):
        model = load(path)
        yield _row(path.stem, model)
        if path.stem in _OPTIMIZED:
            yield _row(f"{path.stem}, optimized", optimize(model, verify=False).model)
            yield _row(f"{path.stem}, opset 23", optimize(model, opset=23, verify=False).model)
    with tempfile.TemporaryDirectory() as folder:
        stack = write_attention_stack(Path(folder) / "stack.onnx", 100_000)
        yield _row("a stack of attention blocks", load(stack))


@click.command(help=__doc__)
@click.option("--corpus", required=True, type=click.Path(exists=True, path_type=Path))
def main(corpus: Path) -> None:
    headers = ["Model", "Nodes", "Largest blocks, copies × nodes", "Nodes in blocks", "Seconds"]
    print_table(headers, _rows(corpus))


if __name__ == "__main__":
    main()
