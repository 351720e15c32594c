"""Mixed precision beside ONNX Runtime's quantizers and NNCF, on real photographs and real text.

    python -m graphwright.benchmarks.precision --corpus DIR --rivals-python PYTHON

Every tool gets the same samples, and the rivals get the same folded model that our search starts
from. Errors are measured on other photographs and other paragraphs, which no tool has seen.
Latencies are the least of runs taken in turn, on one thread.
"""

import argparse
import logging
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from onnxruntime import quantization

import graphwright
from graphwright.benchmarks.tables import print_table
from graphwright.core.io.save import file_bytes
from graphwright.core.model import Model
from graphwright.core.units import format_bytes
from graphwright.passes.precision.bisection import Bisection, target_between
from graphwright.passes.precision.data import Samples, Split
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.result import QuantizeResult
from graphwright.runtime.data.reading import read_data
from graphwright.views.precision import describe_candidate

_RIVALS = Path(__file__).with_name("precision_rivals.py")
_GOALS = {
    "resnet50": {"ratio": 0.5},
    "minilm": {"max_error": 0.10},
}
_PARTS = ("examples", *_GOALS, "float16")
_FLOAT16_SAMPLES = 4


@dataclass(frozen=True)
class Contender:
    name: str
    model: Model | None
    remark: str = ""


def search_examples() -> None:
    """A chain of six nodes, whose error is 1 plus 8, 4, 2, 1, 1 and 0 for each that is lowered."""
    harms = dict(enumerate((8, 4, 2, 1, 1, 0), start=1))
    rows = []
    for side, ratio in (("front", 0.5), ("front", 0.25), ("back", 0.5)):
        target, steps, asked = target_between(1, 17, ratio), [], []

        def error_of(low: frozenset[int], asked: list = asked) -> int:
            asked.append(low)
            return 1 + sum(harms[node] for node in low)

        depths, costs = {node: node for node in harms}, dict.fromkeys(harms, 1)
        cut = Bisection(depths, 7, costs, error_of, target, steps).run(side)
        tried = ", ".join(f"{step.state['depth']} ({step.state['error']})" for step in steps)
        repeats = len(asked) - len(set(asked))
        rows.append((side, str(ratio), str(target), tried, cut.depth, 6 - len(cut.low), repeats))
    print("## Search examples\n")
    print_table(["Side", "Ratio", "Target", "Cuts (error)", "Cut", "Precise", "Repeats"], rows)


def unseen_evaluator(model: Model, data: Path, count: int) -> Evaluator:
    feeds = read_data(model, data, count).feeds
    return Evaluator(model, Samples(feeds, Split(tuple(feeds), (), len(feeds))), "l2", threads=1)


def timed_entry(name: str, output: Path, write: Callable[[], object]) -> Contender:
    started = time.perf_counter()
    try:
        write()
    except subprocess.TimeoutExpired as error:
        return Contender(name, None, f"not finished in {error.timeout:.0f} s")
    except subprocess.CalledProcessError as error:
        return Contender(name, None, f"failed: {error.stderr.strip().splitlines()[-1][:120]}")
    return Contender(name, graphwright.load(output), f"{time.perf_counter() - started:.0f} s")


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict | None:
        return next(self._feeds, None)


def rival_entries(
    original: Model, data: Path, target: float, options: argparse.Namespace
) -> list[Contender]:
    folded, static, dynamic, controlled = (
        data.with_name(f"{original.name}.{kind}.onnx")
        for kind in ("folded", "static", "dynamic", "nncf")
    )
    graphwright.optimize(original, folded, opset=max(13, original.opset), verify=False)
    shared = {"per_channel": True, "reduce_range": True}
    reader = _Reader(read_data(original, data, 32).feeds.values())
    # Quantizing every operator of a transformer, its mask included, would be no fair baseline.
    is_text = "input_ids" in {port.name for port in original.required_inputs}
    quantize_static = partial(
        quantization.quantize_static,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["MatMul"] if is_text else None,
    )
    command = [options.rivals_python, "-P", _RIVALS, "nncf", folded, data, controlled]
    command += [str(target), str(shared["reduce_range"])]
    capped = {"timeout": options.nncf_seconds, "check": True, "capture_output": True, "text": True}
    return [
        timed_entry(
            "quantize_static", static, lambda: quantize_static(folded, static, reader, **shared)
        ),
        timed_entry(
            "quantize_dynamic",
            dynamic,
            lambda: quantization.quantize_dynamic(folded, dynamic, **shared),
        ),
        timed_entry("NNCF accuracy control", controlled, lambda: subprocess.run(command, **capped)),
    ]


def own_entries(result: QuantizeResult, seconds: float) -> list[Contender]:
    outcome = result.outcome
    cut = f"{outcome.cut.side} at {outcome.cut.depth}, {outcome.bisection_evaluations} evaluations"
    whole = f"{describe_candidate(result, result.chosen)}; {outcome.evaluations} evaluations"
    return [
        Contender("Graphwright, all 8-bit", result.candidates[1].model),
        Contender("Graphwright, bisection", outcome.bisected.model, cut),
        Contender("Graphwright", result.model, f"{whole}, {seconds:.0f} s"),
    ]


def eight_bits(name: str, folder: Path, options: argparse.Namespace) -> None:
    original, data = graphwright.load(options.corpus / f"{name}.onnx"), folder / f"{name}.given.npz"
    started = time.perf_counter()
    result = graphwright.quantize(original, data=data, **_GOALS[name])
    entries = own_entries(result, time.perf_counter() - started)
    entries += rival_entries(original, data, result.target, options)

    evaluator = unseen_evaluator(original, folder / f"{name}.test.npz", 32)
    measured = {entry: evaluator.measure(entry.model) for entry in entries if entry.model}
    running = [entry for entry, found in measured.items() if not found.failure]
    spreads = evaluator.race([entry.model for entry in running])
    latencies = {entry: spread.least for entry, spread in zip(running, spreads, strict=True)}
    float_latency, all_low = evaluator.original_latency, entries[0]
    size = format_bytes(file_bytes(original))
    rows = [("float", 0, "", f"{float_latency * 1e3:.1f}", "1.00", "", size, "")]
    for entry in entries:
        if entry not in latencies:
            failure = measured[entry].failure if entry.model else entry.remark
            rows.append((entry.name, *[""] * 6, failure))
            continue
        error, latency = measured[entry].error, latencies[entry]
        rows.append(
            (
                entry.name,
                f"{error:.4f}",
                f"{error / measured[all_low].error:.2f}",
                f"{latency * 1e3:.1f}",
                f"{float_latency / latency:.2f}",
                f"{latency / latencies[all_low]:.2f}",
                format_bytes(file_bytes(entry.model)),
                entry.remark,
            )
        )
    print(f"\n## {name}\n\nAsked for {_GOALS[name]}, which is a target of {result.target:.4f}.")
    print(f"The search's own error: {result.error:.4f}, held out {result.held_out_error:.4f}.\n")
    headers = ["Model", "Unseen error", "Of all 8-bit's", "ms", "Speed-up", "Of all 8-bit's time"]
    print_table([*headers, "Size", "Search"], rows)


def float16(folder: Path, options: argparse.Namespace) -> None:
    rows = []
    for name in ("minilm", "distilgpt2"):
        original = graphwright.load(options.corpus / f"{name}.onnx")
        started = time.perf_counter()
        result = graphwright.quantize(original, low="float16")
        seconds = time.perf_counter() - started
        # The texts are padded, and an output that is not finite makes the error infinite.
        evaluator = unseen_evaluator(original, folder / f"{name}.test.npz", _FLOAT16_SAMPLES)
        error = evaluator.measure(result.model).error
        size = (
            f"{format_bytes(result.chosen.size)} ({result.chosen.size / result.original_size:.0%})"
        )
        rows.append((name, size, f"{error:.5f}", len(result.left_alone), f"{seconds:.0f} s"))
    print("\n## float16, without data")
    print_table(["Model", "Size", "Error on padded text", "Nodes ruled out", "Time"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--rivals-python", required=True)
    parser.add_argument("--nncf-seconds", type=float, default=150, help="its limit for each model")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # The quantizers advise preprocessing, which is done.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([options.rivals_python, "-P", _RIVALS, "data", folder], check=True)
        for part in options.only:
            if part == "examples":
                search_examples()
            elif part == "float16":
                float16(folder, options)
            else:
                eight_bits(part, folder, options)


if __name__ == "__main__":
    main()
