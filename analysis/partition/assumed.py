"""What a device partition takes for granted: the sizes that were given, and what is constant."""

from collections.abc import Mapping
from dataclasses import replace

from graphwright.analysis.partition.scope import graphs_within
from graphwright.core import operators
from graphwright.core.model import MAIN, DeclaredShape, Model, Node, Port
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import input_dims
from graphwright.core.shapes.proved import declaring, proved_shapes
from graphwright.runtime.concrete import ConcreteTensor
from graphwright.runtime.inputs.sizes import Sizes, symbol_names


def as_assumed(model: Model, given: Sizes, tensors: Mapping[str, ConcreteTensor]) -> Model:
    """The model with the `given` axes fixed, and with only such declarations as can be believed.

    Those are what a run measured where no data can change it, and the inputs of bodies.
    """
    fixed = _with_sizes(model, given)
    is_static = not symbol_names(fixed)
    measured = {
        name: Port.of(name, tensor.dtype, _known_part(tensor, is_static))
        for name, tensor in tensors.items()
        if tensor.origin == "measured" and tensor.dtype
    }
    shapes: dict[str, DeclaredShape | None] = {name: p.shape for name, p in measured.items()}
    fed = [port for graph in model.owners for port in model.graphs[graph].inputs]
    facts = proved_shapes(fixed) if fed else {}
    for port in fed:
        rank_alone = port.shape and (None,) * len(port.shape)
        shapes[port.name] = facts[port.name].static_shape or rank_alone
    bare = declaring(fixed, shapes)
    outputs = tuple(measured.pop(port.name, port) for port in bare.graph.outputs)
    value_info = {**bare.graph.value_info, **measured}
    return bare.with_graph(replace(bare.graphs[MAIN], outputs=outputs, value_info=value_info))


def _known_part(tensor: ConcreteTensor, is_static: bool) -> DeclaredShape | None:
    if tensor.shape is None or (is_static and not tensor.varies):
        return tensor.shape
    return (None,) * len(tensor.shape)


def _with_sizes(model: Model, given: Sizes) -> Model:
    """Fixes the axes that are given, also in an input whose other axes stay dynamic."""
    inputs = []
    for port, dims in zip(model.graph.inputs, input_dims(model).values(), strict=False):
        pairs = zip(dims or (), port.shape or (), strict=True)
        shape = tuple(given.symbols.get(d, was) if isinstance(d, str) else d for d, was in pairs)
        shape = given.shapes.get(port.name, shape)
        inputs.append(port.with_shape(shape) if shape else port)
    return model.with_graph(replace(model.graph, inputs=tuple(inputs)))


def folded_tensors(model: Model, facts: Mapping[str, Fact]) -> set[str]:
    """What a runtime computes once, when it loads the model, and then holds as a constant."""
    folded = {"", *model.constants}
    folded.update(name for name, fact in facts.items() if fact.ints is not None)
    for graph in graphs_within(model, lambda _: True):
        for node in model.graphs[graph].nodes:
            if folded.issuperset(node.inputs) and _is_foldable(node):
                folded.update(node.outputs)
    return folded


def _is_foldable(node: Node) -> bool:
    may_draw = node.op in operators.RANDOM or (node.op == "Dropout" and node.input(2))
    return node.is_standard and not may_draw and not node.bodies
