"""Holds inferred shapes and shape values against the tensors of a real run."""

import math

import onnx

from graphwright.core import dtypes
from graphwright.core.shapes.dims import Expr
from graphwright.core.shapes.infer import Inference
from graphwright.tests.passes.fuzz.runs import session_for


class RerunError(Exception):
    """A model fails on inputs that it ran on before, as one that reads unwritten memory may."""


class Witness:
    """Runs a model with every tensor of its main graph as an output."""

    def __init__(self, proto, model):
        self._inference = Inference.settled(model)
        facts = self._inference.facts
        made = (name for node in proto.graph.node for name in node.output if name)
        self._names = [
            name for name in made if name in facts and facts[name].dtype in dtypes.NATIVE
        ]
        opened = onnx.ModelProto()
        opened.CopyFrom(proto)
        exported = {port.name for port in proto.graph.output}
        opened.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in self._names if name not in exported
        )
        # The runtime shares buffers by shapes that ONNX infers, and some of those are wrong.
        self._session, self.model = session_for(opened, reuse_memory=False), model
        stored = {tensor.name: tensor for tensor in proto.graph.initializer}
        overridable = (port.name for port in model.graph.inputs if port.name in stored)
        self._defaults = {name: onnx.numpy_helper.to_array(stored[name]) for name in overridable}
        self.types = {fact.dtype for fact in facts.values()}

    def tensors(self, feed):
        try:
            results = self._session.run(self._names, feed) if self._names else []
        except Exception as error:  # The runtime's errors have no common base.
            raise RerunError(error) from error
        return {**self._defaults, **feed, **dict(zip(self._names, results, strict=True))}

    def falsehood(self, arrays):
        """The first thing that was inferred and is not so in this run."""
        sizes = {}
        for name, array in arrays.items():
            fact = self._inference.facts[name]
            if fact.dtype in dtypes.NATIVE and not _holds(fact, array, sizes):
                claim = f"{fact.describe()} = {fact.values}"
                return f"{name} is {array.dtype}{list(array.shape)}, not {claim}"
        for atom in self._inference.nonzero:
            if sizes.get(atom) == 0:
                return f"{atom.text} was proved not to be 0"
        return None


def is_misjudged_by_onnx(proto, arrays):
    """Whether ONNX's own inference gives a tensor a fixed size that it lacks in this run."""
    graph = onnx.shape_inference.infer_shapes(proto).graph
    return any(
        dim.HasField("dim_value") and dim.dim_value != size
        for port in (*graph.value_info, *graph.output)
        if port.name in arrays
        for dim, size in zip(port.type.tensor_type.shape.dim, arrays[port.name].shape, strict=False)
    )


def _holds(fact, array, sizes):
    if dtypes.numpy_type(fact.dtype) != array.dtype or fact.rank not in (None, array.ndim):
        return False
    claims = [*zip(fact.shape or (), array.shape, strict=False)]
    claims += zip(fact.values or (), array.flat, strict=False)
    for claim, actual in claims:
        if isinstance(claim, Expr) and claim.atom and not claim.atom.operands:
            sizes.setdefault(claim.atom, int(actual))
        if claim is not None and evaluate(claim, sizes) != actual:
            return False
    return True


def evaluate(dim, sizes):
    if isinstance(dim, int):
        return dim
    return sum(factor * math.prod(_size(a, sizes) for a in atoms) for atoms, factor in dim.terms)


def _size(atom, sizes):
    operands = [evaluate(operand, sizes) for operand in atom.operands]
    match atom.kind:
        case "floor":
            return operands[0] // operands[1]
        case "min":
            return min(operands)
        case "broadcast":
            return next((size for size in operands if size != 1), 1)
    return sizes[atom]
