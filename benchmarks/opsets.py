"""Takes each corpus model to other opsets, beside onnx's own version converter.

    python -m graphwright.benchmarks.opsets --corpus DIR [NAME...]

A model goes up from its own opset. It goes down from its own too, or, if that is not above the
goal, from our raised and fused result. Both tools start from the same model. Each result is run
once, on NAME.inputs.npz, and the cell gives its largest difference over the largest output.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime
from onnx import version_converter

from graphwright import optimize
from graphwright.benchmarks.tables import print_table
from graphwright.core.dtypes import Array
from graphwright.core.io.load import load
from graphwright.core.io.save import save
from graphwright.passes.rewrite.raising import highest_opset

_HIGH = 23
_GOALS = {"up": _HIGH, "13": 13, "11": 11}
_TOLERANCE = 1e-3
Conversion = Callable[[Path, int, Path], None]


def _ours(source: Path, opset: int, result: Path) -> None:
    save(optimize(source, opset=opset, verify=False).model, result, external_data="always")


def _converter(source: Path, opset: int, result: Path) -> None:
    """Large weights stay in their file, which lies in the same folder."""
    model = onnx.load(source, load_external_data=False)
    onnx.save(version_converter.convert_version(model, opset), result)


def _outputs(path: Path, feed: Mapping[str, Array]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    return list(onnxruntime.InferenceSession(path, options).run(None, dict(feed)))


def _difference(want: list[Array], got: list[Array]) -> float:
    if [array.shape for array in want] != [array.shape for array in got]:
        return np.inf
    pairs = zip(want, got, strict=True)
    return float(np.max([np.abs(a - b).max() / (np.abs(a).max() or 1) for a, b in pairs]))


def _row(path: Path, folder: Path, same: Counter[tuple[str, str]]) -> Iterator[object]:
    model, feed = load(path), np.load(path.with_suffix(".inputs.npz"))
    original, raised = folder / "original.onnx", folder / "ours-up.onnx"
    save(model, original, external_data="always")
    want = _outputs(original, feed)
    high = min(_HIGH, highest_opset(model)[0])
    yield from (path.stem, f"{model.opset} / {high}")
    tools: dict[str, Conversion] = {"ours": _ours, "onnx": _converter}
    for goal, opset in (_GOALS | {"up": high}).items():
        source = original if goal == "up" or model.opset > opset else raised
        for tool, convert in tools.items():
            result, stage = folder / f"{tool}-{goal}.onnx", "refused"
            try:
                convert(source, opset, result)
                stage = "does not run"
                difference = _difference(want, _outputs(result, feed))
            except Exception:  # The converter's and the runtime's errors have no common base.
                yield stage
                continue
            if difference <= _TOLERANCE:
                same[goal, tool] += 1
            yield f"{difference:.0e}" if difference else "0"


def _rows(paths: list[Path]) -> Iterator[list[object]]:
    same: Counter[tuple[str, str]] = Counter()
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            yield list(_row(path, Path(folder), same))
    counts = (f"{same[goal, tool]} of {len(paths)}" for goal in _GOALS for tool in ("ours", "onnx"))
    yield [f"within {_TOLERANCE}", "", *counts]


@click.command()
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), required=True)
@click.argument("names", nargs=-1)
def main(corpus: Path, names: tuple[str, ...]) -> None:
    paths = [corpus / f"{name}.onnx" for name in names] or sorted(corpus.glob("*.onnx"))
    columns = (f"{tool}, {goal}" for goal in _GOALS for tool in ("Ours", "onnx"))
    print_table(["Model", "Opset / up", *columns], _rows(paths))


if __name__ == "__main__":
    main()
