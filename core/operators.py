"""Families of standard operators, and their schemas."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from onnx import defs, helper

from graphwright.core.model import DOMAIN_MARK

NEWEST_OPSETS = {"": 28, "ai.onnx.ml": 5}
"""The newest operator versions whose meaning we know. A later version is an unknown operator.

Opset 29 gives Gemm an input of any rank, among other changes. Before raising a number, read what
that version changes, and hold the shape functions, rules, adapters and FLOP formulas against it.
"""


def family(names: str) -> frozenset[str]:
    """The operators whose names stand in the text, between spaces."""
    return frozenset(names.split())


CONTRIB_DOMAIN = "com.microsoft"


def contrib(names: str) -> list[str]:
    """ONNX Runtime's own operators, whose names stand in the text without their domain."""
    return [CONTRIB_DOMAIN + DOMAIN_MARK + name for name in names.split()]


UNARY = family(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Floor
    Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh
    ThresholdedRelu"""
)
"""Each output element depends only on the input element in its place."""
COMPARISONS = family("Equal Greater GreaterOrEqual Less LessOrEqual")
BROADCASTING = COMPARISONS | family(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Or Pow Sub Sum
    Where Xor"""
)
"""Element by element too, after the inputs are broadcast to one shape (from opset 7)."""
COMMUTATIVE = family("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Mul Or Xor")
RESHAPING = family("Flatten Reshape Squeeze Unsqueeze")
"""The same elements in the same order, under another shape."""
REDUCTIONS = family(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare"""
)
RANDOM = family(
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
)
"""Dropout joins these in training mode."""
SHAPE_READERS = family("Shape Size")
"""They look at a tensor's shape, and never at its values."""
QUANTIZING = family("DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
CONTROL_FLOW = family("If Loop Scan SequenceMap")
RECOMPUTE_MARK = "graphwright.recompute"
"""The metadata key of a node that repeats another on purpose."""


@cache
def published_schema(op_type: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    """The installed onnx package's definition, whether we know its meaning or not."""
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


@cache
def is_too_new(op: str, opset: int) -> bool:
    """Whether the opset gives, or may give, a standard operator a meaning that we do not know."""
    domain, _, op_type = op.rpartition(DOMAIN_MARK)
    if opset <= NEWEST_OPSETS.get(domain, opset):
        return False
    installed = defs.onnx_ml_opset_version() if domain else defs.onnx_opset_version()
    schema = published_schema(op_type, opset, domain) if opset <= installed else None
    return schema is None or schema.since_version > NEWEST_OPSETS[domain]


@cache
def schema_of(op_type: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    """The operator's definition in that opset, or None if it has none there that we know."""
    schema = published_schema(op_type, opset, domain)
    if schema is None or schema.deprecated:
        return None
    return None if is_too_new(domain + DOMAIN_MARK + op_type, opset) else schema


def has_definition(schema: Any) -> bool:
    """Whether the standard defines the operator as a function of others."""
    return bool(schema.has_function or schema.has_context_dependent_function)


@cache
def default_attributes(op_type: str, opset: int, domain: str = "") -> Mapping[str, object]:
    """The values of the attributes that a node may leave out."""
    schema = schema_of(op_type, opset, domain)
    defaults = {}
    for name, attribute in schema.attributes.items() if schema else ():
        if attribute.default_value.type:
            value = helper.get_attribute_value(attribute.default_value)
            value = value.decode() if isinstance(value, bytes) else value
            defaults[name] = tuple(value) if isinstance(value, list) else value
    return defaults


@cache
def standard_operators() -> frozenset[str]:
    return frozenset(schema.name for schema in defs.get_all_schemas() if not schema.domain)
