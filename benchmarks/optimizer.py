"""The optimizer beside its rivals: nodes, CPU time, memory, latency, and how it scales.

    python -m graphwright.benchmarks.optimizer --corpus DIR --rivals-python PYTHON [--part NAME]

Each optimizer runs in a fresh process, whose imports count. It needs `os.wait4`, so not Windows.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import click

from graphwright import optimize
from graphwright.benchmarks import optimizer_rivals
from graphwright.benchmarks.optimizer_graphs import write_deep_model, write_heavy_model
from graphwright.benchmarks.tables import print_table
from graphwright.core.io.load import load
from graphwright.passes.rewrite.raising import highest_opset
from graphwright.runtime.timing import time_models

_FUSING_OPSET = 23
_PARTS = ("rivals", "latency", "growth", "heavy")
# A child starts with its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import json, os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""


@dataclass(frozen=True)
class Outcome:
    nodes: int
    seconds: float
    mebibytes: float


def _measured(command: Sequence[object], output: Path) -> Outcome | None:
    """None if it fails."""
    report = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)])
    status, seconds, peak = json.loads(report)
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return None if status else Outcome(load(output).node_count, seconds, peak / unit)


def _ours(model: Path, output: Path, *flags: object) -> Outcome:
    command = [sys.executable, "-m", "graphwright", "optimize", model, "-o", output, "--no-verify"]
    outcome = _measured([*command, *flags], output)
    if outcome is None:
        raise click.ClickException(f"graphwright failed on {model.name}")
    return outcome


def _fusing_opset(model: Path) -> int:
    return min(_FUSING_OPSET, highest_opset(load(model))[0])


def _with_means(rows: list[list[object]]) -> list[list[object]]:
    """Ratios are the floats, and get a geometric mean."""
    columns = list(zip(*rows, strict=True))[1:]
    means = [geometric_mean(c) if isinstance(c[0], float) else "" for c in columns]  # type: ignore[arg-type]
    return [*rows, ["geometric mean", *means]]


def compare_with_rivals(models: Sequence[Path], python: str, output: Path) -> None:
    nodes, costs = [], []
    for model in models:
        ours = _ours(model, output)
        fused = _ours(model, output, "--opset", _fusing_opset(model)).nodes
        tried = {
            name: _measured([python, "-P", optimizer_rivals.__file__, name, model, output], output)
            for name in optimizer_rivals.RIVALS
        }
        rivals = {name: outcome for name, outcome in tried.items() if outcome}
        best = min(rivals, key=lambda name: rivals[name].nodes)
        fewest = rivals[best].nodes
        before = load(model).node_count
        nodes.append(
            [
                model.stem,
                before,
                f"{fewest} ({best})",
                ours.nodes,
                ours.nodes / fewest,
                fused,
                fused / fewest,
            ]
        )
        slower = ("onnxslim", "onnxscript", "onnxsim")
        ratios = [
            ours.seconds / rivals[name].seconds if name in rivals else float("nan")
            for name in slower
        ]
        leanest = min(outcome.mebibytes for outcome in rivals.values())
        costs.append(
            [
                model.stem,
                f"{ours.seconds:.1f}",
                *ratios,
                f"{ours.mebibytes:.0f}",
                ours.mebibytes / leanest,
            ]
        )
    print_table(
        ["Model", "Nodes", "Best rival", "Ours", "Ratio", "With --opset", "Ratio"],
        _with_means(nodes),
    )
    print_table(
        [
            "Model",
            "CPU s",
            "/ onnxslim",
            "/ onnxscript",
            "/ onnxsim",
            "Peak MiB",
            "/ leanest rival",
        ],
        _with_means(costs),
    )


def compare_latency(models: Sequence[Path], seconds: float) -> None:
    """The original is timed twice, which shows how much of a difference is noise."""
    rows = []
    for path in models:
        original = load(path)
        results = [
            optimize(original, opset=opset, verify=False).model
            for opset in (None, _fusing_opset(path))
        ]
        inputs = path.with_suffix(".inputs.npz")
        before, *others = time_models(
            [original, *results, original], inputs=inputs, seconds=seconds
        )
        latencies = [timing.latency.median / before.latency.median for timing in others]
        loads = [timing.load.median / before.load.median for timing in others[:2]]
        rows.append([path.stem, f"{before.latency.median * 1e3:.1f}", *latencies, *loads])
    headers = [
        "Model",
        "Original ms",
        "Latency",
        "With --opset",
        "Original again",
        "Load time",
        "With --opset",
    ]
    print_table(headers, _with_means(rows))


def measure_growth(folder: Path) -> None:
    rows: list[list[object]] = []
    base = 0.0
    for count in (10_000, 100_000):
        write_deep_model(folder / "deep.onnx", count)
        outcome = _ours(folder / "deep.onnx", folder / "out.onnx")
        base = base or outcome.seconds
        rows.append(
            [
                count,
                outcome.nodes,
                f"{outcome.seconds:.1f}",
                outcome.seconds / base,
                f"{outcome.mebibytes:.0f}",
            ]
        )
    print_table(["Nodes", "After", "CPU s", "Ratio", "Peak MiB"], rows)


def measure_heavy(folder: Path) -> None:
    write_heavy_model(folder / "heavy.onnx", 3 << 30)
    outcome = _ours(folder / "heavy.onnx", folder / "out.onnx")
    before = load(folder / "heavy.onnx").node_count
    row = [
        "3 GiB of external data",
        before,
        outcome.nodes,
        f"{outcome.seconds:.1f}",
        f"{outcome.mebibytes:.0f}",
    ]
    print_table(["Model", "Nodes", "After", "CPU s", "Peak MiB"], [row])


@click.command(help=__doc__)
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--rivals-python", default=sys.executable, help="Where the rivals are installed.")
@click.option("--part", "parts", type=click.Choice(_PARTS), multiple=True, default=_PARTS)
@click.option("--seconds", default=20.0, help="For timing each model's latency.")
def main(corpus: Path, rivals_python: str, parts: Sequence[str], seconds: float) -> None:
    # The light models make their weights with ConstantOfShape, so they test structure only.
    models = [path for path in sorted(corpus.glob("*.onnx")) if not path.stem.startswith("light_")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "rivals" in parts:
            compare_with_rivals(models, rivals_python, folder / "out.onnx")
        if "latency" in parts:
            compare_latency(models, seconds)
        if "growth" in parts:
            measure_growth(folder)
        if "heavy" in parts:
            measure_heavy(folder)


if __name__ == "__main__":
    main()
