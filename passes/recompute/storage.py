"""How ONNX Runtime's CPU provider stores tensors, under the settings that a plan carries."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphwright.core import operators
from graphwright.core.model import Model, Node
from graphwright.runtime.concrete import ConcreteTensor
from graphwright.runtime.inputs.seeds import random_nodes

VIEWS = operators.RESHAPING | {"Identity"}
"""The output is the first input's memory, unless it is a graph output."""
IN_PLACE = frozenset(
    """Celu Clip Elu HardSigmoid LeakyRelu LogSoftmax Relu Scatter ScatterElements Selu Shrink
    Sigmoid Softmax Softplus Softsign Tanh ThresholdedRelu""".split()  # noqa: SIM905
)
"""The output takes over the first input's memory, if this is the last read of it."""
SCRATCH_OUTPUTS = {"Where": 2}
"""How many temporaries as large as its output a kernel takes from the arena."""
PROMPT = frozenset({"Shape", "Size"})
"""Run as soon as their input exists, wherever the file lists them."""


@dataclass(frozen=True)
class TensorBytes:
    of: Mapping[str, int]
    """For each output of a node in the main graph."""
    unknown: tuple[str, ...]
    """These count as empty, so every peak is too low by their size."""


def tensor_bytes(model: Model, tensors: Mapping[str, ConcreteTensor]) -> TensorBytes:
    """Weights count as empty, and so do the few integers that give a view its shape."""
    nodes = model.graph.nodes
    free = {node.output for node in nodes if node.op == "Constant"}
    operands: set[str] = set()
    for node in reversed(nodes):
        if node.op in VIEWS:
            operands.update(node.inputs if node.output in operands else node.inputs[1:])
    sizes = {
        name: 0 if name in free or name in operands else tensors[name].bytes
        for node in nodes
        for name in filter(None, node.outputs)
    }
    return TensorBytes(
        {name: size or 0 for name, size in sizes.items()},
        tuple(name for name, size in sizes.items() if size is None),
    )


def nodes_with_effects(model: Model) -> set[Node]:
    """Nodes of the main graph whose second run might not equal their first, or cannot be judged."""
    random = set(random_nodes(model))
    return {
        node
        for node in model.graph.nodes
        if node in random or node.bodies or _is_unknown(model, node) or _is_training(model, node)
    }


def _is_unknown(model: Model, node: Node) -> bool:
    return not node.is_standard or operators.schema_of(node.op, model.opset) is None


def _is_training(model: Model, node: Node) -> bool:
    if node.op not in ("BatchNormalization", "Dropout"):
        return False
    if model.opset < 7:
        return not node.attributes.get("is_test")
    updates_statistics = any(node.outputs[1:]) or bool(node.attributes.get("training_mode"))
    return node.op == "BatchNormalization" and updates_statistics
