"""How often `verify --layers` names the one layer that was spoilt, and how long it takes.

    python -m graphwright.benchmarks.layers --corpus DIR [--trials N] [--case NAME]…

Each model is converted, stripped of its names, and compared with its original: once as it is, and
then with one random node spoilt. Damage that leaves the outputs as they were is drawn again.
The fusions of ONNX Runtime's transformer tool need sympy.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from graphwright import optimize
from graphwright.analysis.layerwise.compare import compare_layers
from graphwright.analysis.layerwise.values import relative_error
from graphwright.benchmarks.tables import print_table
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.runtime.inputs.supplied import Feed, Trial, read_inputs
from graphwright.runtime.session import RunError, Session
from graphwright.tests.analysis.layerwise.damage import nameless, spoilt

Converter = Callable[[Path, Path, Feed], Model]
"""From a file, a path to write to, and inputs to calibrate on, which are not those of the test."""

_FLOAT_DAMAGE = (1e-3, 1.0)
_QUANTIZED_DAMAGE = (0.2, 1.0)
"""Less than this is lost in the noise of 8 bits."""
_LEAST_EFFECT = 1e-4


def _ours(source: Path, target: Path, feed: Feed) -> Model:
    return optimize(load(source), verify=False).model


def _runtime_optimized(source: Path, target: Path, feed: Feed) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(str(source), options, ["CPUExecutionProvider"])
    return load(target)


def _runtime_fused(source: Path, target: Path, feed: Feed) -> Model:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))
    return load(target)


def _runtime_dynamic(source: Path, target: Path, feed: Feed) -> Model:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, reduce_range=True)
    return load(target)


def _runtime_static(form: str) -> Converter:
    def convert(source: Path, target: Path, feed: Feed) -> Model:
        from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

        class Reader:
            feeds = iter([feed])

            def get_next(self) -> Feed | None:
                return next(self.feeds, None)

        folded = target.with_suffix(".folded.onnx")
        optimize(source, folded, verify=False)
        options: dict[str, Any] = {"per_channel": True, "reduce_range": True}
        options.update(quant_format=QuantFormat[form], activation_type=QuantType.QUInt8)
        quantize_static(folded, target, Reader(), **options)
        return load(target)

    return convert


CASES: dict[str, tuple[str, Converter, tuple[float, float]]] = {
    **{
        name: (name, _ours, _FLOAT_DAMAGE)
        for name in ("minilm", "resnet50", "distilbert", "t5_encoder", "whisper_encoder")
    },
    "minilm-ort-optimized": ("minilm", _runtime_optimized, _FLOAT_DAMAGE),
    "minilm-ort-fused": ("minilm", _runtime_fused, _FLOAT_DAMAGE),
    "minilm-ort-dynamic": ("minilm", _runtime_dynamic, _QUANTIZED_DAMAGE),
    "resnet50-ort-qdq": ("resnet50", _runtime_static("QDQ"), _QUANTIZED_DAMAGE),
    "resnet50-ort-qoperator": ("resnet50", _runtime_static("QOperator"), _QUANTIZED_DAMAGE),
}


def _outputs(model: Model, trial: Trial) -> Feed:
    with Session(model) as session:
        return session.run(trial.feed)


def _has_effect(model: Model, trial: Trial, before: Feed) -> bool:
    try:
        after = _outputs(model, trial)
    except RunError:
        return False
    return any(relative_error(before[name], after[name]) > _LEAST_EFFECT for name in before)


def _row(case: str, corpus: Path, folder: Path, trials: int, seed: int) -> tuple[object, ...]:
    name, convert, sizes = CASES[case]
    original = load(corpus / f"{name}.onnx")
    (trial,) = read_inputs(original, corpus / f"{name}.inputs.npz")
    (other,) = read_inputs(original, corpus / f"{name}.inputs2.npz")
    converted = nameless(convert(corpus / f"{name}.onnx", folder / "converted.onnx", other.feed))
    started = time.perf_counter()
    unspoilt = compare_layers(original, converted, trial)
    seconds = time.perf_counter() - started
    if unspoilt.first_difference:
        click.echo(f"{case}, unspoilt: {unspoilt.findings}", err=True)
    before, random = _outputs(converted, trial), np.random.default_rng([seed, *case.encode()])
    named = done = 0
    while done < trials:
        damaged, node, what = spoilt(converted, random, sizes)
        if _has_effect(damaged, trial, before):
            done += 1
            found = compare_layers(original, damaged, trial)
            if found.first_difference and found.first_difference.node.id == node.id:
                named += 1
            else:
                click.echo(f"{case}, node {damaged.address(node.id)}, {what}:", err=True)
                click.echo(f"  {found.findings[0]}", err=True)
    alarm = "a layer" if unspoilt.first_difference else "nothing"
    return case, len(unspoilt.layers), alarm, f"{named} of {trials}", seconds


def _rows(cases: list[str], corpus: Path, trials: int, seed: int) -> Iterator[tuple[object, ...]]:
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            yield _row(case, corpus, Path(folder), trials, seed)


@click.command(help=__doc__)
@click.option("--corpus", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--trials", default=20, show_default=True, help="For each case.")
@click.option("--case", "cases", multiple=True, type=click.Choice(list(CASES)))
@click.option("--seed", default=0, show_default=True)
def main(corpus: Path, trials: int, cases: tuple[str, ...], seed: int) -> None:
    headers = ["Case", "Paired layers", "Named, unspoilt", "Spoilt layer named", "Seconds"]
    print_table(headers, _rows(list(cases or CASES), corpus, trials, seed))


if __name__ == "__main__":
    main()
