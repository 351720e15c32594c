"""Device regions against torch.fx, and how both modes scale.

    python -m graphwright.benchmarks.partition --corpus DIR --rivals-python PYTHON

Times are CPU seconds. Against torch.fx, both sides get the same graph without its Constant nodes,
and ours includes building that graph and checking the result. On the generated graphs, the time is
that of the whole `partition` call on an open model: shapes, groups, checks and figures.
"""

import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
from onnx import TensorProto, helper

from graphwright import partition
from graphwright.analysis.partition.layout import Partitioning, lay_out_regions
from graphwright.analysis.partition.support import find_support
from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Model
from graphwright.core.targets import Target

_LACKING = frozenset({"Softmax", "Relu", "Erf"})
Producers = Callable[[int, random.Random], list[int]]


def _within(reach: int) -> Producers:
    def producers(node: int, chance: random.Random) -> list[int]:
        return [node - chance.randint(1, min(reach, node + 1)) for _ in range(chance.randint(1, 3))]

    return producers


_SHAPES: dict[str, Producers] = {
    "residual chain": lambda node, _: [node - 1, node - 5] if node % 5 == 0 else [node - 1],
    "random, reaching back 20": _within(20),
    "random, reaching back 1,000": _within(1000),
    "random, reaching anywhere": _within(1 << 30),
}


def generated(producers: Producers, count: int) -> Model:
    """Three nodes in ten are opaque, and stay off the device."""
    chance, nodes = random.Random(0), []
    for node in range(count):
        inputs = [f"t{other}" if other >= 0 else "x" for other in producers(node, chance)]
        op = "Sum" if chance.random() > 0.3 else "MatMul" if len(inputs) > 1 else "Softmax"
        nodes.append(helper.make_node(op, inputs if op == "Sum" else inputs[:2], [f"t{node}"]))
    read = {name for node in nodes for name in node.input}
    declare = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT, shape=[4, 4])
    outputs = [declare(node.output[0]) for node in nodes if node.output[0] not in read]
    graph = helper.make_graph(nodes, "generated", [declare("x")], outputs)
    return load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]))


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return sorted(times)[repeats // 2]


def _our_regions(model: Model) -> Partitioning:
    support = find_support(model, Target("the device", _LACKING, True))
    return lay_out_regions(model, support.rejections)[MAIN]


def _against_fx(path: Path, python: str, limit: float) -> str:
    model = load(path)
    ours, seconds = _our_regions(model), _seconds(partial(_our_regions, model), 5)
    dag = ours.dag
    nodes = [
        (node not in ours.rejections, [dag.position[p] for p in dag.predecessors[node]])
        for node in dag.order
    ]
    command = [python, "-P", str(Path(__file__).with_name("partition_fx.py"))]
    request = json.dumps({"nodes": nodes, "seconds": limit})
    theirs = json.loads(subprocess.check_output(command, input=request, text=True))
    regions, over = ("stopped", "over ") if theirs["regions"] is None else (theirs["regions"], "")
    return (
        f"| {path.stem} | {len(dag):,} | {len(ours.groups)} | {regions} | {seconds:.4f} "
        f"| {over}{theirs['seconds']:.2f} | {over}{theirs['seconds'] / seconds:,.0f} |"
    )


def _scaling(sizes: tuple[int, ...]) -> Iterator[str]:
    for name, producers in _SHAPES.items():
        for count in sizes:
            model = generated(producers, count)
            fusion = _seconds(partial(partition, model))
            regions = _seconds(partial(partition, model, unsupported="MatMul,Softmax"))
            yield f"| {name} | {count:,} | {fusion:.2f} | {regions:.2f} |"


@click.command()
@click.option("--corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rivals-python", help="A Python that has torch.")
@click.option("--limit", default=15.0, help="CPU seconds after which torch.fx is stopped.")
@click.option("--nodes", multiple=True, default=(10_000, 100_000), type=int, help="0 for none.")
def main(corpus: Path | None, rivals_python: str | None, limit: float, nodes: tuple[int]) -> None:
    if corpus and rivals_python:
        print(f"A device without {', '.join(sorted(_LACKING))}:\n")
        print("| Model | Nodes | Regions | torch.fx | Seconds | torch.fx | Times faster |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for path in sorted(corpus.glob("*.onnx")):
            print(_against_fx(path, rivals_python, limit), flush=True)
    if sizes := tuple(filter(None, nodes)):
        print("\n| Graph | Nodes | Fusion, seconds | Regions, seconds |\n|---|--:|--:|--:|")
        for row in _scaling(sizes):
            print(row, flush=True)


if __name__ == "__main__":
    main()
