"""Spells out, in simpler operators, those that the target device lacks."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING, family
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.dims import exact_quotient, product
from graphwright.core.shapes.layout import split_sizes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op
from graphwright.passes.rewrite.rule import ANY_NODE, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import affine_of, require_no_cancellation, stored
from graphwright.passes.rules.attention_parts import spell_out_attention, spell_out_rotary
from graphwright.passes.rules.reshaping import constant_target, reshaped_by_constant, sliced
from graphwright.passes.rules.standard_bodies import inline_standard_body

_ZERO_SIGN_DIFFERS = family("Clip GlobalMaxPool LeakyRelu PRelu Relu")
_EXACT = RESHAPING | _ZERO_SIGN_DIFFERS | family("CastLike Neg Reciprocal Split")
"""Spelling these out rounds nothing."""


class _Parts:
    """A node's inputs and attributes, and numbers of its type."""

    def __init__(self, node: Node, graph: GraphView) -> None:
        self.node = node
        self.graph = graph
        self.x = node.inputs[0]
        self.settings = graph.attributes(node)

    @property
    def dtype(self) -> int:
        return known(self.graph.dtype(self.x) or None, f"the type of {self.x} is unknown")

    @property
    def wide(self) -> int:
        """The type in which a normalization computes, since squares overflow float16."""
        return dtypes.DOUBLE if self.dtype == dtypes.DOUBLE else dtypes.FLOAT

    def number(self, value: object) -> Tensor:
        require(self.graph.dtype(self.x) in dtypes.FLOATS)
        return Tensor.of(np.asarray(value), self.graph.dtype(self.x))

    def setting(self, name: str) -> Tensor:
        return self.number(self.settings[name])


Expansion = Callable[[_Parts], Value | list[Value]]
_EXPANSIONS: dict[str, Expansion] = {}


def _expands(*ops: str) -> Callable[[Expansion], Expansion]:
    def register(expansion: Expansion) -> Expansion:
        _EXPANSIONS.update(dict.fromkeys(ops, expansion))
        return expansion

    return register


@rule(
    root=ANY_NODE,
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        before="y = HardSwish(x)",
        after="gate = HardSigmoid<alpha = 0.16666667, beta = 0.5>(x)  y = Mul(x, gate)",
        target_lacks="HardSwish",
    ),
)
def expand_for_target(node: Node, graph: GraphView) -> Proposal:
    """An operator that the target lacks is spelt out in ones that it has.

    It does nothing without a target. Where we have no recipe of our own, the operator's
    definition in the ONNX standard serves.
    """
    if graph.target is None or graph.has_operator(node.op) or not node.inputs:
        return None
    if node.op in _ZERO_SIGN_DIFFERS:
        graph.sensitivity.require_zero_sign_hidden(node.output)
    if node.op not in _EXPANSIONS:
        inlined = inline_standard_body(node, graph)
        for name in filter(None, node.outputs) if inlined and node.op not in _EXACT else ():
            graph.sensitivity.require_rounding_hidden(name)
        return inlined
    spelt_out = _EXPANSIONS[node.op](_Parts(node, graph))
    return Replace(node, by=spelt_out, rounds=() if node.op in _EXACT else None)


def expansion_of(node: Node, graph: GraphView) -> Value | list[Value] | None:
    """The node in simpler operators, if we have a recipe for it."""
    return _EXPANSIONS[node.op](_Parts(node, graph)) if node.op in _EXPANSIONS else None


@_expands("Gelu")
def _gelu(p: _Parts) -> Value:
    if p.settings["approximate"] == "tanh":
        cubic = op.Mul(op.Mul(op.Mul(p.x, p.x), p.x), p.number(0.044715))
        curve = op.Tanh(op.Mul(op.Add(p.x, cubic), p.number(math.sqrt(2 / math.pi))))
    else:
        curve = op.Erf(op.Div(p.x, p.number(math.sqrt(2))))
    return op.Mul(op.Mul(p.x, op.Add(curve, p.number(1))), p.number(0.5))


def _hard_sigmoid_of(p: _Parts, alpha: object, beta: object) -> Value:
    if p.graph.has_operator("HardSigmoid"):
        return op.HardSigmoid(p.x, alpha=alpha, beta=beta)
    line = op.Add(op.Mul(p.x, p.number(alpha)), p.number(beta))
    if p.graph.has_operator("Clip"):
        return op.Clip(line, min=p.number(0), max=p.number(1))
    return op.Min(op.Max(line, p.number(0)), p.number(1))


@_expands("HardSigmoid")
def _hard_sigmoid(p: _Parts) -> Value:
    return _hard_sigmoid_of(p, p.settings["alpha"], p.settings["beta"])


@_expands("HardSwish")
def _hard_swish(p: _Parts) -> Value:
    return op.Mul(p.x, _hard_sigmoid_of(p, 1 / 6, 0.5))


@_expands("Swish")
def _swish(p: _Parts) -> Value:
    return op.Mul(p.x, op.Sigmoid(op.Mul(p.x, p.setting("alpha"))))


@_expands("Softplus")
def _softplus(p: _Parts) -> Value:
    if p.graph.has_operator("Softplus"):
        return op.Softplus(p.x)
    # The plain log(1 + exp(x)) overflows.
    small = op.Exp(op.Mul(op.Abs(p.x), p.number(-1)))
    return op.Add(op.Relu(p.x), op.Log(op.Add(small, p.number(1))))


@_expands("Mish")
def _mish(p: _Parts) -> Value:
    return op.Mul(p.x, op.Tanh(_softplus(p)))


@_expands("PRelu", "LeakyRelu")
def _leaky(p: _Parts) -> Value:
    if p.node.op == "PRelu" and p.graph.constant(p.node.inputs[1]) is None:
        # The slope may be NaN, which must not reach the positive elements.
        return op.Where(op.Greater(p.x, p.number(0)), p.x, op.Mul(p.x, p.node.inputs[1]))
    slope = p.node.inputs[1] if p.node.op == "PRelu" else p.setting("alpha")
    return op.Sub(op.Relu(p.x), op.Mul(op.Relu(op.Mul(p.x, p.number(-1))), slope))


@_expands("Reciprocal")
def _reciprocal(p: _Parts) -> Value:
    return op.Div(p.number(1), p.x)


@_expands("Neg")
def _negation(p: _Parts) -> Value:
    return op.Mul(p.x, p.number(-1))


@_expands("Sum", "Mean")
def _sum(p: _Parts) -> Value:
    total: Value = reduce(op.Add, p.node.inputs[1:], p.x)  # type: ignore[arg-type]
    return total if p.node.op == "Sum" else op.Div(total, p.number(len(p.node.inputs)))


@_expands("Gemm")
def _gemm(p: _Parts) -> Value:
    left, right = (
        op.Transpose(name, perm=[1, 0]) if p.settings[flag] else name
        for name, flag in zip(p.node.inputs, ("transA", "transB"), strict=False)
    )
    result = op.Mul(op.MatMul(left, right), p.setting("alpha"))
    addend = p.node.input(2) if p.settings["beta"] else ""
    return op.Add(result, op.Mul(addend, p.setting("beta"))) if addend else result


@_expands("BatchNormalization")
def _batch_norm(p: _Parts) -> Value:
    affine, dtype = known(affine_of(p.graph, p.node)), p.graph.dtype(p.x)
    require_no_cancellation(p.graph, p.node.output, affine.largest_term)
    return op.Add(op.Mul(p.x, stored(affine.scale, dtype)), stored(affine.shift, dtype))


def _cast(value: Value, source: int, to: int) -> Value:
    return value if source == to else op.Cast(value, to=to)


def _standardized(p: _Parts, x: Value, axes: range) -> tuple[Value, Value, Value]:
    """`x` with its deviation divided out, its mean, and that deviation, all in the wide type."""
    x = _cast(x, p.dtype, p.wide)
    mean = op.ReduceMean(x, axes=axes)
    centred = x if p.node.op == "RMSNormalization" else op.Sub(x, mean)
    epsilon = Tensor.of(np.float32(p.settings["epsilon"]), p.wide)
    deviation = op.Sqrt(op.Add(op.ReduceMean(op.Mul(centred, centred), axes=axes), epsilon))
    return op.Div(centred, deviation), mean, deviation


@_expands("LayerNormalization", "RMSNormalization")
def _layer_norm(p: _Parts) -> list[Value]:
    """With its statistics. An axis that counts from the end needs no rank."""
    axis = p.settings["axis"]
    axes = range(axis, 0 if axis < 0 else len(p.graph.call(p.node).shape()))
    normal, mean, deviation = _standardized(p, p.x, axes)
    result_type = p.graph.dtype(p.node.inputs[1]) or p.dtype
    result = op.Mul(normal, _cast(p.node.inputs[1], result_type, p.wide))
    if p.node.input(2):
        result = op.Add(result, _cast(p.node.inputs[2], result_type, p.wide))
    stash = p.settings["stash_type"]
    statistics = (_cast(value, p.wide, stash) for value in (mean, op.Reciprocal(deviation)))
    return [_cast(result, p.wide, result_type), *statistics]


@_expands("InstanceNormalization", "GroupNormalization")
def _group_norm(p: _Parts) -> Value:
    graph, shape = p.graph, p.graph.shape(p.x)
    require(graph.shape(p.node.inputs[1]) == shape[1:2])
    if p.node.op == "InstanceNormalization":
        normal = _cast(_standardized(p, p.x, range(2, len(shape)))[0], p.wide, p.dtype)
    else:
        groups = p.node.attributes["num_groups"]
        grouped = (shape[0], groups, known(exact_quotient(product(shape[1:]), groups)))
        apart = op.Reshape(p.x, shape=[0, groups, -1])
        normal = _cast(_standardized(p, apart, range(2, 3))[0], p.wide, p.dtype)
        normal = reshaped_by_constant(graph, normal, grouped, shape) or op.Reshape(
            normal, op.Shape(p.x)
        )
    gain, bias = (
        op.Reshape(name, shape=[-1] + [1] * (len(shape) - 2)) for name in p.node.inputs[1:]
    )
    return op.Add(op.Mul(normal, gain), bias)


@_expands("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(p: _Parts) -> Value:
    reduction = op.ReduceMean if p.node.op == "GlobalAveragePool" else op.ReduceMax
    return reduction(p.x, axes=range(2, p.graph.rank(p.x)))


@_expands(*RESHAPING - {"Reshape"})
def _as_reshape(p: _Parts) -> Value:
    shapes = p.graph.shape(p.x), p.graph.shape(p.node.output)
    return op.Reshape(p.x, shape=known(constant_target(p.graph, *shapes)))


@_expands("Split")
def _split(p: _Parts) -> list[Value]:
    call = p.graph.call(p.node)
    sizes = [size for size in split_sizes(call) if isinstance(size, int)]
    require(len(sizes) == len(p.node.outputs))
    ends = pairwise(accumulate(sizes, initial=0))
    return [sliced(p.x, [start], [end], [call.axis(0)]) for start, end in ends]


@_expands("Attention")
def _attention(p: _Parts) -> Value:
    return spell_out_attention(p.node, p.graph)


@_expands("RotaryEmbedding")
def _rotary(p: _Parts) -> Value:
    return spell_out_rotary(p.node, p.graph)
