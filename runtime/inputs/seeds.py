"""Gives matching random nodes equal seeds, so that models which draw noise can be compared.

No two nodes of one model share a seed. So if any pairing makes the outputs agree, the two models
draw the same independent noise, while one that has merged two draws agrees under none.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, permutations
from pathlib import Path

import onnx
import onnx.inliner

from graphwright.core import operators
from graphwright.core.io.load import load
from graphwright.core.io.save import save
from graphwright.core.model import Model, Node, NodeId

_MOST_PAIRINGS = 12
_MOST_PERMUTATIONS = 5040
_SEED_MODULUS = 16_777_213
"""The largest prime that a float32 can count up to, which is how a seed is stored."""


def random_nodes(model: Model) -> list[Node]:
    return [node for node in model.nodes.values() if _is_random(model, node)]


def _is_random(model: Model, node: Node) -> bool:
    if node.op == "Dropout" and (training := node.input(2)):
        return training not in model.constants or bool(model.constants[training].numpy().any())
    return node.op in operators.RANDOM


def with_own_draws(model: Model, path: Path) -> Model:
    """Inlines the functions, in a file at `path`, if one draws noise: calls would share a seed."""
    if not model.functions or all(_is_in_main(model, node) for node in random_nodes(model)):
        return model
    save(model, path, external_data="always")
    skeleton = onnx.inliner.inline_local_functions(onnx.load(path, load_external_data=False))
    path.write_bytes(skeleton.SerializeToString())
    return load(path)


def _is_in_main(model: Model, node: Node) -> bool:
    while node.graph in model.owners:
        node = model.owners[node.graph]
    return model.graphs[node.graph].function is None


def seeded(model: Model) -> Model:
    return _with_seeds(model, {node.id: number for number, node in enumerate(_unseeded(model))})


def seeded_like(original: Model, candidate: Model) -> Iterator[Model]:
    """The candidate with the seeds of `seeded(original)`, under the likeliest pairings first."""
    free = dict(enumerate(_unseeded(original)))
    unpaired = _unseeded(candidate)
    spare = range(len(free), len(free) + len(unpaired))
    numbers = {node.id: number for node, number in zip(unpaired, spare, strict=True)}
    labels: tuple[Callable[[Node], str], ...] = (lambda node: node.output, lambda node: node.name)
    for label in labels:
        named = {(_family(n), label(n)): number for number, n in free.items() if label(n)}
        for node in unpaired:
            if (number := named.pop((_family(node), label(node)), None)) is not None:
                numbers[node.id] = number
                del free[number]
        unpaired = [node for node in unpaired if numbers[node.id] in spare]
    pairings = _pairings(unpaired, free)
    yield _with_seeds(candidate, numbers | next(pairings, {}))
    for pairing in islice(pairings, _MOST_PAIRINGS - 1):
        yield _with_seeds(candidate, numbers | pairing)


def _pairings(nodes: list[Node], free: Mapping[int, Node]) -> Iterator[dict[NodeId, int]]:
    for order in islice(permutations(free, len(nodes)), _MOST_PERMUTATIONS):
        pairs = list(zip(nodes, order, strict=True))
        if all(_family(node) == _family(free[number]) for node, number in pairs):
            yield {node.id: number for node, number in pairs}


def _family(node: Node) -> str:
    return node.op.removesuffix("Like")


def _unseeded(model: Model) -> list[Node]:
    return [node for node in random_nodes(model) if node.outputs and "seed" not in node.attributes]


def _with_seeds(model: Model, numbers: Mapping[NodeId, int]) -> Model:
    def with_seed(node: Node) -> Node:
        if node.id not in numbers:
            return node
        # Scattered, since ONNX Runtime's generator makes related numbers from related seeds.
        seed = pow(48271, numbers[node.id] + 2, _SEED_MODULUS)
        typed = seed if node.op == "Dropout" else float(seed)
        return replace(node, attributes={**node.attributes, "seed": typed})

    for graph_id in {model.nodes[node].graph for node in numbers}:
        graph = model.graphs[graph_id]
        model = model.with_graph(graph.with_nodes(tuple(map(with_seed, graph.nodes))))
    return model
