"""Arenas against their lower bound and SOMAS's heuristics, and how planning scales.

    python -m graphwright.benchmarks.memory --corpus DIR

Each figure comes from the `graphwright` command in a process of its own, start-up included.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import click
import onnx
from onnx import TensorProto, helper

_WIDTHS = (16, 32, 48, 64, 96, 128, 256)
Choice = Callable[[int, random.Random], list[int]]
"""Given a node's number, the earlier nodes that it reads."""


def _near(node: int, chance: random.Random) -> list[int]:
    return [node - chance.randint(1, 20) for _ in range(chance.randint(1, 2))]


_SHAPES: dict[str, Choice] = {
    "residual chain": lambda node, _: [node - 1, node - 4] if node % 4 == 0 else [node - 1],
    "random, reaching back 20": _near,
    "four separate chains": lambda node, _: [node - 4],
}


def large_model(reads: Choice, count: int) -> onnx.ModelProto:
    """Products of random widths, so that few tensors are aliases and the sizes differ."""
    chance = random.Random(0)
    width, nodes = {"x": _WIDTHS[0]}, []
    for node in range(count):
        sources = [f"t{other}" if other >= 0 else "x" for other in reads(node, chance)]
        name = f"t{node}"
        width[name] = chance.choice(_WIDTHS)
        weights = [f"w{width[source]}_{width[name]}" for source in sources]
        terms = ",".join(["ab,bz", "ac,cz"][: len(sources)])
        inputs = [each for pair in zip(sources, weights, strict=True) for each in pair]
        if len(sources) == 1:
            nodes.append(helper.make_node("MatMul", inputs, [name]))
        else:
            nodes.append(helper.make_node("Einsum", inputs, [name], equation=f"{terms}->az"))
    stored = [
        helper.make_tensor(f"w{a}_{b}", TensorProto.FLOAT, [a, b], bytes(4 * a * b), raw=True)
        for a in _WIDTHS
        for b in _WIDTHS
    ]
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [8, width[name]])
        for name in ("x", f"t{count - 1}")
    ]
    graph = helper.make_graph(nodes, "large", ends[:1], ends[1:], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def _plan(*arguments: object) -> tuple[dict[str, Any], float, float]:
    """The command's JSON, its seconds, and its peak memory in MB. Needs Linux."""
    command = [sys.executable, "-m", "graphwright", "memory", *map(str, arguments), "--json"]
    with TemporaryFile() as printed:
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=printed).pid, 0)
        seconds = time.perf_counter() - began
        if status:
            raise click.ClickException(f"{' '.join(command)} failed")
        printed.seek(0)
        return json.load(printed), seconds, usage.ru_maxrss * 1024 / 1e6


def _row(name: str, streams: int, *arguments: object) -> str:
    plan, seconds, megabytes = _plan(*arguments, "--streams", streams)
    arena, bound = plan["arena_bytes"], plan["lower_bound_bytes"]
    return (
        f"| {name} | {streams} | {arena / 2**20:.2f} | {arena / bound - 1:.2%} "
        f"| {plan['baseline_bytes'] / bound - 1:.2%} | {seconds:.1f} | {megabytes:.0f} |"
    )


def _rows(corpus: Path | None, nodes: int, flags: list[str]) -> Iterator[str]:
    for path in sorted(corpus.glob("*.onnx")) if corpus else ():
        inputs = path.with_suffix(".inputs.npz")
        for streams in (1, 4):
            yield _row(path.stem, streams, path, "--inputs", inputs, *flags)
    with TemporaryDirectory() as folder:
        for name, reads in _SHAPES.items() if nodes else ():
            path = Path(folder, "large.onnx")
            onnx.save(large_model(reads, nodes), path)
            yield _row(f"{nodes:,} nodes: {name}", 4, path, *flags)


@click.command()
@click.option("--corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--nodes", default=50_000, help="Of the generated graphs; 0 leaves them out.")
@click.option("--no-alias", is_flag=True)
def main(corpus: Path | None, nodes: int, no_alias: bool) -> None:
    print("| Model | Streams | Arena, MiB | Over the bound | SOMAS over it | Seconds | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row in _rows(corpus, nodes, ["--no-alias"] * no_alias):
        print(row, flush=True)


if __name__ == "__main__":
    main()
