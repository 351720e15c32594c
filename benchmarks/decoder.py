"""A decoder's weights at 4 and 8 bits, beside ONNX Runtime's `MatMulNBitsQuantizer`.

    python -m graphwright.benchmarks.decoder MODEL --tokenizer FILE --calibration TEXT \\
        --evaluation TEXT --folder DIR --rivals-python PYTHON

Each row runs a whole command, and its memory is the peak of all its processes together. Quality is
computed here, on the first 16 rows of 128 tokens of a text that nothing was calibrated on. Speeds
are medians of steps taken in turn: with the cache fed back through NumPy, as in a plain loop, and
with it bound, as `graphwright profile` runs it. Models stay in the folder, and are made again only
with --fresh.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
from tokenizers import Tokenizer

import graphwright
from graphwright.benchmarks.tables import print_table
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.speed import time_decoding

_ROWS, _LENGTH = 16, 128
_CONTEXTS = (64, 512)
_ROUNDS, _STEPS = 3, 16
_FLOAT, _BASELINE = "float", "rival-4-symmetric"
_RIVALS = {
    _BASELINE: ("4", "symmetric"),
    "rival-4-asymmetric": ("4", "asymmetric"),
    "rival-8": ("8", "symmetric"),
}
_OURS = {
    "int4": "--low int4 SIZE --target onnxruntime DATA",
    "int4-no-data": "--low int4 SIZE --target onnxruntime",
    "int4-standard": "--low int4 SIZE DATA",
    "int4-no-search": "--scheme weights4 --target onnxruntime DATA",
    "int8": "--scheme weights8 --target onnxruntime",
    "int8-standard": "--scheme weights8",
}
_NAMES = (_FLOAT, *_RIVALS, *_OURS)


def command_of(name: str, output: Path, given: argparse.Namespace) -> list[object]:
    if name in _RIVALS:
        script = Path(__file__).with_name("decoder_rivals.py")
        return [given.rivals_python, "-P", script, given.model, output, *_RIVALS[name]]
    stands_for = {
        "SIZE": ["--max-size", given.max_size],
        "DATA": ["--data", given.calibration, "--tokenizer", given.tokenizer],
    }
    flags = [flag for word in _OURS[name].split() for flag in stands_for.get(word, [word])]
    return [
        sys.executable,
        "-P",
        "-m",
        "graphwright",
        "quantize",
        given.model,
        "-o",
        output,
        *flags,
    ]


def run_measured(command: list[object], log: Path) -> dict[str, float]:
    started, peak = time.monotonic(), 0
    with log.open("w") as printed:
        process = psutil.Popen(list(map(str, command)), stdout=printed, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
    return {"seconds": time.monotonic() - started, "peak_mb": peak / 1e6}


def made(name: str, given: argparse.Namespace) -> tuple[Path, dict[str, float]]:
    """The model's file, which is missing if the command failed, and what making it cost."""
    if name == _FLOAT:
        return given.model, {}
    folder = given.folder / name
    folder.mkdir(parents=True, exist_ok=True)
    output, record = folder / "model.onnx", folder / "cost.json"
    if given.fresh or not (output.exists() and record.exists()):
        for stale in folder.glob("model.onnx*"):
            stale.unlink()
        cost = run_measured(command_of(name, output, given), folder / "log.txt")
        record.write_text(json.dumps(cost))
    return output, json.loads(record.read_text())


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # An idle session must not spin on the cores of the one whose turn it is.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def log_probabilities(path: Path, decoder: Decoder, rows: np.ndarray) -> Iterator[np.ndarray]:
    session = session_of(path)
    for row in rows:
        (logits,) = session.run([decoder.logits], decoder.feed(row[None]))
        shifted = logits[0].astype(np.float32) - logits[0].max(-1, keepdims=True)
        yield shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def quality(
    path: Path, decoder: Decoder, rows: np.ndarray, expected: list[np.ndarray]
) -> list[str]:
    """KL, top-token agreement and perplexity."""
    divergences, agreements, losses = [], [], []
    for row, p, q in zip(rows, expected, log_probabilities(path, decoder, rows), strict=True):
        divergences.append((np.exp(p) * (p - q)).sum(-1, dtype=np.float64))
        agreements.append(p.argmax(-1) == q.argmax(-1))
        losses.append(-q[np.arange(len(row) - 1), row[1:]])
    perplexity = np.exp(np.mean(losses, dtype=np.float64))
    return [f"{np.mean(divergences):.4f}", f"{np.mean(agreements):.3f}", f"{perplexity:.2f}"]


def quality_rows(
    given: argparse.Namespace, decoder: Decoder, tokens: np.ndarray, paths: dict[str, Path]
) -> Iterator[list[object]]:
    """Adds each model that was made to `paths`."""
    rows = tokens[: _ROWS * _LENGTH].reshape(_ROWS, _LENGTH)
    expected = list(log_probabilities(given.model, decoder, rows))
    for name in given.rows:
        path, cost = made(name, given)
        if not path.exists():
            yield [name, f"failed; see {path.with_name('log.txt')}"]
            continue
        paths[name] = path
        size = sum(file.size for file in graphwright.load(path).files) / 1e6
        costs = [f"{cost[key]:,.0f}" if cost else "" for key in ("seconds", "peak_mb")]
        yield [name, f"{size:.1f}", *quality(path, decoder, rows, expected), *costs]


def plain_steps(
    session: onnxruntime.InferenceSession, decoder: Decoder, prompt: np.ndarray
) -> list[float]:
    """The seconds of each step after the prompt, in the loop that a user would write."""
    outputs, pasts = [decoder.logits], [entry.past for entry in decoder.cache]
    outputs += [entry.present for entry in decoder.cache]
    logits, *cache = session.run(outputs, decoder.feed(prompt))
    marks = [time.perf_counter()]
    for step in range(_STEPS):
        mask = np.ones((1, prompt.shape[1] + step + 1), np.int64)
        feed = decoder.step_feed(logits[:, -1:].argmax(-1), mask)
        logits, *cache = session.run(outputs, feed | dict(zip(pasts, cache, strict=True)))
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def plain_rates(paths: list[Path], decoder: Decoder, tokens: np.ndarray) -> list[list[float]]:
    """For each context, each model's tokens a second."""
    sessions, rates = list(map(session_of, paths)), []
    for context in _CONTEXTS:
        steps = [[] for _ in sessions]
        for _ in range(_ROUNDS):
            for session, own in zip(sessions, steps, strict=True):
                own += plain_steps(session, decoder, tokens[None, :context])
        rates.append([1 / statistics.median(own) for own in steps])
    return rates


def print_speeds(paths: dict[str, Path], decoder: Decoder, tokens: np.ndarray) -> None:
    columns = plain_rates(list(paths.values()), decoder, tokens)
    models = list(map(graphwright.load, paths.values()))
    bound = [time_decoding(models, decoder, context) for context in _CONTEXTS]
    columns += [[speed.tokens_per_second for speed in speeds] for speeds in bound]
    baseline = _BASELINE if _BASELINE in paths else next(iter(paths))
    against = list(paths).index(baseline)
    rows = [
        [name, *(f"{c[place]:.1f} ({c[place] / c[against]:.2f})" for c in columns), speed.cache]
        for place, (name, speed) in enumerate(zip(paths, bound[0], strict=True))
    ]
    headers = [f"{how}, after {n}" for how in ("NumPy", "Bound") for n in _CONTEXTS]
    print_table(["Model", *headers, "Bound cache"], rows, f"Tokens a second (over {baseline})")
    if any(speed.step.is_disturbed for speeds in bound for speed in speeds):
        print("\nThe machine was busy; time again with --parts speed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    for name in ("tokenizer", "calibration", "evaluation", "folder"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--rivals-python", default=sys.executable)
    parser.add_argument("--max-size", default="104MB")
    parser.add_argument("--rows", nargs="+", choices=_NAMES, default=_NAMES)
    parts = ("quality", "speed")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--fresh", action="store_true", help="make the chosen rows' models again")
    given = parser.parse_args()

    decoder = Decoder.of(graphwright.load(given.model))
    if decoder is None or not decoder.cache:
        parser.error(f"{given.model} is not a decoder with a cache")
    text = given.evaluation.read_text(encoding="utf-8")
    tokens = np.array(Tokenizer.from_file(str(given.tokenizer)).encode(text).ids)
    paths: dict[str, Path] = {}
    if "quality" in given.parts:
        headers = ["Model", "MB", "KL", "Same top token", "Perplexity", "Seconds", "Peak MB"]
        print_table(headers, quality_rows(given, decoder, tokens, paths), "Size and quality")
    else:
        paths = {name: path for name in given.rows if (path := made(name, given)[0]).exists()}
    if "speed" in given.parts and paths:
        print_speeds(paths, decoder, tokens)


if __name__ == "__main__":
    main()
