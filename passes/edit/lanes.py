"""The axes along which an operator treats every position alone.

A Conv does so along its batch, a Softmax along all axes but one, and an Add along every axis.
Such an axis may have any size, provided that it has that size in each input that shares it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from graphwright.core import operators
from graphwright.core.shapes.call import Call, known
from graphwright.core.shapes.compute import reduced_axes
from graphwright.core.shapes.layout import pad_widths
from graphwright.core.shapes.slices import slice_cuts
from graphwright.passes.lowering.einsum import Labels, einsum_labels


@dataclass(frozen=True)
class Lane:
    """One such axis, as it is numbered in each tensor. A negative one lies before the first."""

    inputs: Mapping[int, int]
    """By the input's place in the node."""
    outputs: tuple[int, ...]
    """For each output. There are none if the axis only has to agree among the inputs."""
    broadcasts: bool = False
    """Whether an input of size 1 serves every position."""


ELEMENTWISE = operators.BROADCASTING | {"PRelu"}
RECURRENT = operators.family("GRU LSTM RNN")
_UNARY = operators.UNARY | operators.family(
    "Bernoulli CastLike Clip Dropout RandomNormalLike RandomUniformLike"
)
BATCH_FIRST = operators.family(
    """AveragePool BatchNormalization Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool
    GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool
    QLinearConv Resize SpaceToDepth Upsample"""
)
_DEFAULT_AXES = {
    **dict.fromkeys(["ArgMax", "ArgMin", "GatherElements", "ScatterElements", "Split"], 0),
    **dict.fromkeys(["LayerNormalization", "LpNormalization", "RMSNormalization", "TopK"], -1),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax"], -1),
    **dict.fromkeys(["Concat", "DequantizeLinear", "QuantizeLinear"], 1),
}
_ALIGNED_INPUTS = {"GatherElements": 2, "ScatterElements": 3}


def lanes_of(call: Call) -> list[Lane]:
    """There are none for an operator that we do not know."""
    op = call.node.op
    if op in ELEMENTWISE:
        return [broadcast_lane(call, axis) for axis in range(result_rank(call))]
    if op in _SPECIAL:
        return list(_SPECIAL[op](call))
    worked = worked_axes(call)
    if worked is None:
        return []
    free = [axis for axis in range(len(call.shape())) if axis not in worked]
    keeps_rank = len(call.shape()) == result_rank(call)
    return [
        Lane(
            dict.fromkeys(aligned_inputs(call), axis),
            (axis if keeps_rank else place,) * len(call.node.outputs),
        )
        for place, axis in enumerate(free)
    ]


def result_rank(call: Call) -> int:
    result = call.facts[next(filter(None, call.node.outputs))]
    return known(result.rank, "the rank of its result is unknown")


def aligned_inputs(call: Call) -> range:
    """The inputs that have the same axes as the first."""
    node = call.node
    return range(len(node.inputs) if node.op == "Concat" else _ALIGNED_INPUTS.get(node.op, 1))


def worked_axes(call: Call) -> Iterable[int] | None:
    """The axes of the first input that the node works along, or None if we do not know."""
    op, rank = call.node.op, len(call.shape())
    if op in _UNARY or (op.endswith("uantizeLinear") and call.fact(1).size == 1):
        return ()
    if op in BATCH_FIRST:
        return range(1, rank)
    if op in operators.REDUCTIONS:
        return reduced_axes(call)
    if op in _DEFAULT_AXES:
        is_flattening = op.endswith(("Softmax", "Hardmax")) and call.opset < 13
        axis = call.axis(1 if is_flattening else _DEFAULT_AXES[op])
        reaches_end = is_flattening or op in ("LayerNormalization", "RMSNormalization")
        return range(axis, rank) if reaches_end else (axis,)
    match op:
        case "Slice":
            return slice_cuts(call)
        case "Pad":
            return [axis for axis, widths in enumerate(pad_widths(call)) if widths != (0, 0)]
        case "Tile":
            return [axis for axis, n in enumerate(known(call.values("repeats", 1))) if n != 1]
        case "CumSum":
            return (known(call.fact(1).ints)[0] % rank,)
        case "Trilu":
            return (rank - 2, rank - 1)
    return None


def broadcast_lane(call: Call, axis: int, inputs: Iterable[int] | None = None) -> Lane:
    """An axis of the result, to which the inputs are aligned from the right."""
    rank = result_rank(call)
    inputs = range(len(call.node.inputs)) if inputs is None else inputs
    axes = {index: axis - rank + len(call.shape(index)) for index in inputs}
    return Lane(axes, (axis,), broadcasts=True)


def _matmul(call: Call) -> Iterator[Lane]:
    other = 3 if call.node.op == "QLinearMatMul" else 1
    left, right, rank = len(call.shape(0)), len(call.shape(other)), result_rank(call)
    if right == 1:
        yield from (Lane({0: axis}, (axis,)) for axis in range(rank))
    elif left > 1:
        yield from (broadcast_lane(call, axis, (0, other)) for axis in range(rank - 2))
        yield Lane({0: left - 2}, (rank - 2,))
        yield Lane({other: right - 1}, (rank - 1,))


def _gemm(call: Call) -> Iterator[Lane]:
    rows, columns = call.attribute("transA", 0), 1 - call.attribute("transB", 0)
    for axis, operand in enumerate(({0: rows}, {1: columns})):
        bias = {2: axis - 2 + len(call.shape(2))} if call.node.input(2) else {}
        yield Lane(operand | bias, (axis,), broadcasts=True)


def einsum_terms(call: Call) -> tuple[list[Labels], Labels]:
    ranks = [len(call.shape(index)) for index in range(len(call.node.inputs))]
    return einsum_labels(call.attribute("equation"), ranks)


def _einsum(call: Call) -> Iterator[Lane]:
    terms, result = einsum_terms(call)
    for axis, label in enumerate(result):
        if all(term.count(label) <= 1 for term in terms):
            places = {index: term.index(label) for index, term in enumerate(terms) if label in term}
            yield Lane(places, (axis,), broadcasts=True)


def _gather(call: Call) -> Iterator[Lane]:
    axis, count = call.axis(0), len(call.shape(1))
    yield from (Lane({0: each}, (each,)) for each in range(axis))
    yield from (Lane({1: each}, (axis + each,)) for each in range(count))
    yield from (Lane({0: each}, (each + count - 1,)) for each in range(axis + 1, len(call.shape())))


def _gather_nd(call: Call) -> Iterator[Lane]:
    for axis in range(len(call.shape(1)) - 1):
        is_shared = axis < call.attribute("batch_dims", 0)
        yield Lane({0: axis, 1: axis} if is_shared else {1: axis}, (axis,))


def _recurrent(call: Call) -> Iterator[Lane]:
    axis = 0 if call.attribute("layout") else 1
    places = {0: axis, 4: 0, 5: axis, 6: axis}  # The data, its lengths and the initial states.
    given = {index: at for index, at in places.items() if call.node.input(index)}
    yield Lane(given, (2 * axis, axis, axis)[: len(call.node.outputs)])


def _attention(call: Call) -> Iterator[Lane]:
    given = {index: 0 for index, name in enumerate(call.node.inputs) if name}
    if 3 in given:
        given[3] = len(call.shape(3)) - 4
    yield Lane(given, (0,) * len(call.node.outputs))


_SPECIAL: dict[str, Callable[[Call], Iterable[Lane]]] = {
    **dict.fromkeys(["MatMul", "MatMulInteger", "QLinearMatMul"], _matmul),
    **dict.fromkeys(RECURRENT, _recurrent),
    "Attention": _attention,
    "Einsum": _einsum,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "GridSample": lambda _: [Lane({0: 0, 1: 0}, (0,))],
    "OneHot": lambda call: (
        [Lane({0: 0}, (0,))] if call.shape() and call.attribute("axis", -1) else []
    ),
    "RotaryEmbedding": lambda call: [
        Lane(dict.fromkeys((0, 3) if call.node.input(3) else (0, 1, 2), 0), (0,))
    ],
    "ScatterND": lambda call: [Lane({1: a, 2: a}, ()) for a in range(len(call.shape(1)) - 1)],
    "Transpose": lambda call: [
        Lane({0: old}, (new,)) for new, old in enumerate(call.permutation())
    ],
}
