"""Holds a node against its operator's definition in the opset."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from onnx import defs

from graphwright.core import dtypes
from graphwright.core.model import Body, Node, RawAttribute
from graphwright.core.operators import schema_of
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline

FIRST_OPSET = 7
"""Earlier opsets broadcast by other laws, and runtimes no longer run them."""
LOWEST_OPSET = 11
"""The oldest that a model is lowered to. Earlier ones lack negative axes and indices."""

_Kind = defs.OpSchema.AttrType
_PYTHON_TYPES: dict[Any, tuple[type, bool]] = {
    _Kind.INT: (int, False),
    _Kind.INTS: (int, True),
    _Kind.FLOAT: (float, False),
    _Kind.FLOATS: (float, True),
    _Kind.STRING: (str, False),
    _Kind.STRINGS: (str, True),
    _Kind.TENSOR: (Tensor, False),
    _Kind.GRAPH: (Body, False),
}


@dataclass(frozen=True)
class Signature:
    """What we need of a schema, as Python values, since each look into a schema is slow."""

    input_names: tuple[str, ...]
    input_counts: range
    output_counts: range
    required_inputs: tuple[int, ...]
    input_types: tuple[frozenset[int], ...]
    attributes: dict[str, tuple[type, bool] | None]
    """For each, its Python type and whether it is a list."""
    required_attributes: frozenset[str]

    def admits(self, index: int, dtype: int) -> bool:
        return dtype in self.input_types[min(index, len(self.input_types) - 1)]


VENDOR_OPSET = 1
VENDOR_SIGNATURES = {
    "com.microsoft::SkipSimplifiedLayerNormalization": Signature(
        input_names=("input", "skip", "gamma"),
        input_counts=range(3, 4),
        output_counts=range(1, 5),
        required_inputs=(0, 1, 2),
        input_types=(frozenset({dtypes.FLOAT}),),
        attributes={"epsilon": (float, False)},
        required_attributes=frozenset(),
    ),
}
"""ONNX Runtime's own operators, as far as rules write them. None magnifies a rounding error."""


@cache
def signature_of(op: str, opset: int) -> Signature | None:
    schema = schema_of(op, opset)
    if schema is None:
        return VENDOR_SIGNATURES.get(op)
    optional = defs.OpSchema.FormalParameterOption.Optional
    by_name = {f"tensor({dtypes.type_name(dtype)})": dtype for dtype in dtypes.KNOWN}
    return Signature(
        input_names=tuple(formal.name for formal in schema.inputs),
        input_counts=range(schema.min_input, schema.max_input + 1),
        output_counts=range(schema.min_output, schema.max_output + 1),
        required_inputs=tuple(
            index
            for index, formal in enumerate(schema.inputs[: schema.min_input])
            if formal.option != optional
        ),
        input_types=tuple(
            frozenset(by_name[name] for name in formal.types if name in by_name)
            for formal in schema.inputs
        ),
        attributes={name: _PYTHON_TYPES.get(a.type) for name, a in schema.attributes.items()},
        required_attributes=frozenset(name for name, a in schema.attributes.items() if a.required),
    )


def is_understood(node: Node, opset: int) -> bool:
    """Whether it is a standard node, well formed, with no attribute left to a caller."""
    signature = signature_of(node.op, opset) if node.is_standard and opset >= FIRST_OPSET else None
    return signature is not None and fault_in(node, signature) is None


def require_well_formed(node: Node, opset: int) -> None:
    """An attribute that a function leaves to its callers has no value yet that could be wrong."""
    if any(isinstance(value, RawAttribute) for value in node.attributes.values()):
        return
    if (signature := signature_of(node.op, opset)) and (fault := fault_in(node, signature)):
        raise Decline(fault)


def fault_in(node: Node, signature: Signature) -> str | None:
    if len(node.inputs) not in signature.input_counts:
        return f"{node.op} does not take {len(node.inputs)} inputs"
    if "" in node.inputs and not all(node.inputs[i] for i in signature.required_inputs):
        return f"{node.op} lacks an input"
    if len(node.outputs) not in signature.output_counts or not any(node.outputs):
        return f"{node.op} does not give {len(node.outputs)} outputs"
    for name, value in node.attributes.items():
        if not _has_type(value, signature.attributes.get(name)):
            return f"{node.op} takes no such attribute as {name}"
    for name in signature.required_attributes:
        if name not in node.attributes:
            return f"{node.op} needs the attribute {name}"
    return None


def _has_type(value: object, expected: tuple[type, bool] | None) -> bool:
    if expected is None:
        return False
    kind, is_list = expected
    if is_list:
        return isinstance(value, tuple) and (not value or isinstance(value[0], kind))
    return isinstance(value, kind)


@cache
def first_opset_with(op: str, settings: frozenset[str], start: int) -> int | None:
    """The first opset from `start` in which the operator takes all these attributes or inputs."""
    for opset in range(start, defs.onnx_opset_version() + 1):
        signature = signature_of(op, opset)
        if signature and settings <= {*signature.attributes, *signature.input_names}:
            return opset
    return None
