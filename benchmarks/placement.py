"""How well the `webgpu` preset predicts where the real provider puts each node.

    python -m graphwright.benchmarks.placement --corpus DIR

It needs the extra `webgpu`, and a GPU or the software adapter of docs/targets.md. Each model is
taken as it is, and raised to opset 22 and 23 with no other change. Nothing is run. A node that the
runtime removes before it partitions has no place, and counts neither for nor against.
"""

from collections.abc import Iterator
from pathlib import Path

import click

from graphwright.benchmarks.tables import print_table
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Model
from graphwright.passes.partition.partition import Partition
from graphwright.passes.rewrite.run import RewriteSettings, rewrite

_OPSETS = (22, 23)


def _row(model: Model) -> tuple[object, ...]:
    found = Partition(provider="webgpu").analyze(model)
    measured = found.device
    assert measured is not None
    assert measured.prediction is not None
    placed = len(found.layouts[MAIN].dag) - len(measured.removed)
    wrong = len(measured.mispredicted)
    return (
        model.name,
        model.opset,
        placed,
        f"{len(measured.rejections)} / {len(measured.prediction.rejections)}",
        f"{measured.regions} / {measured.prediction.regions}",
        wrong,
        f"{1 - wrong / placed:.1%}",
    )


def _rows(paths: list[Path]) -> Iterator[tuple[object, ...]]:
    for path in paths:
        model = load(path)
        yield _row(model)
        for opset in (each for each in _OPSETS if each > model.opset):
            try:
                yield _row(rewrite(model, [], RewriteSettings(opset=opset)).model)
            except InputError as error:
                yield model.name, opset, "", "", "", "", str(error)


@click.command(help=__doc__)
@click.option("--corpus", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "names", multiple=True, help="Only this one of the corpus.")
def main(corpus: Path, names: tuple[str, ...]) -> None:
    paths = [path for path in sorted(corpus.glob("*.onnx")) if path.stem in names or not names]
    both = "measured / predicted"
    headers = ["Model", "Opset", "Nodes placed", f"On the CPU, {both}", f"Regions, {both}"]
    print_table([*headers, "Wrong", "Agreement"], _rows(paths))


if __name__ == "__main__":
    main()
