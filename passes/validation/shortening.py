"""Shortens a region's long fixed axes, such as an image's height, so that it is quick to run.

This is done only among operators that treat every position along an axis alike. An axis that a
weight has too keeps its length, so every weight is still used in full.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from graphwright.core import dtypes, operators
from graphwright.core.model import Model, Node
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.validation.regions import MAX_SETTING_SIZE, Region

_UNIFORM = (operators.UNARY | operators.BROADCASTING | operators.RESHAPING) | {
    *("Attention", "BatchNormalization", "Clip", "Concat", "Conv", "Gemm", "GroupNormalization"),
    *("InstanceNormalization", "LayerNormalization", "MatMul", "PRelu", "ReduceMean"),
    *("RMSNormalization", "Softmax", "Split", "Transpose"),
}
_WORTH_SHORTENING = 1 << 13
_SHORTEST = 4


def shortened(region: Region) -> Iterator[Region]:
    """With all long axes short, and then only the longest, since two may depend on each other."""
    nodes = [node for model in region.models for node in model.graph.nodes]
    shapes = [fact.shape or () for facts in region.inputs.values() for fact in facts]
    fixed = [[size for size in shape if isinstance(size, int)] for shape in shapes]
    if sum(map(math.prod, fixed)) < _WORTH_SHORTENING or any(n.op not in _UNIFORM for n in nodes):
        return
    constants = {n: t for model in region.models for n, t in model.graph.initializers.items()}
    weights = (tensor for model in region.models for tensor in model.tensors())
    lengths = {size for shape in fixed for size in shape} - {n for t in weights for n in t.shape}
    convolutions = [node for node in nodes if node.op == "Conv"]
    reaches = [_reach(node, constants, region) for node in convolutions]
    stride = math.lcm(2, *(n for node in convolutions for n in node.attributes.get("strides", ())))
    shorter: dict[int, int] = {}
    length = max([_SHORTEST, *reaches])
    for long in sorted(lengths):
        # Unequal axes stay unequal, and each leaves the same remainder after the strides.
        while length < long and (length in lengths or (long - length) % stride):
            length += 1
        if length < long:
            shorter[long] = int(length)
            length += 1
    if shorter:
        yield _with_lengths(region, shorter)
    if len(shorter) > 1:
        yield _with_lengths(region, {max(shorter): shorter[max(shorter)]})


def _reach(convolution: Node, constants: Mapping[str, Tensor], region: Region) -> float:
    """On an axis of this length, every weight of the kernel meets an element and not padding."""
    name = convolution.input(1)
    shape = constants[name].shape if name in constants else None
    shape = region.inputs[name][0].static_shape if name in region.inputs else shape
    if shape is None:
        return math.inf
    dilation = max(convolution.attributes.get("dilations") or [1])
    stride = max(convolution.attributes.get("strides") or [1])
    return int(max(shape[2:], default=1) * dilation + stride)


def _with_lengths(region: Region, shorter: Mapping[int, int]) -> Region:
    def of_sizes(sizes: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
        return sizes and tuple(shorter.get(size, size) for size in sizes)

    def of_fact(fact: Fact) -> Fact:
        return Fact(fact.dtype, of_sizes(fact.shape), of_sizes(fact.values))

    def of_model(model: Model) -> Model:
        constants = dict(model.graph.initializers)
        targets = {node.input(1) for node in model.graph.nodes if node.op == "Reshape"}
        for name in targets & constants.keys():
            if constants[name].size <= MAX_SETTING_SIZE:
                sizes = [shorter.get(size, size) for size in constants[name].numpy().tolist()]
                constants[name] = Tensor.of(sizes, dtypes.INT64)
        return model.with_graph(replace(model.graph, initializers=constants))

    inputs = {name: tuple(map(of_fact, facts)) for name, facts in region.inputs.items()}
    upstream, old, new = map(of_model, region.models)
    return replace(region, inputs=inputs, upstream=upstream, old=old, new=new)
