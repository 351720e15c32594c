"""Does at optimization time what would be the same in every run."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.dtypes import Array
from graphwright.core.limits import MAX_FOLDED_BYTES
from graphwright.core.model import Node
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.shapes.call import UnprovedError, known
from graphwright.core.shapes.fact import MAX_VALUES
from graphwright.core.storage import CHUNK_BYTES
from graphwright.core.tensor import SPILL_BYTES, Tensor
from graphwright.core.units import format_bytes
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace
from graphwright.passes.rewrite.rule import ANY_NODE, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import SMALL_TERM, small_constant
from graphwright.passes.rules.evaluation import ELEMENTWISE, in_numpy, in_runtime
from graphwright.passes.rules.matching import require_where_keeps_zeros
from graphwright.passes.rules.tied_weights import is_embedding

_NEVER_FOLDED = operators.CONTROL_FLOW | {"Constant", "Dropout", "Identity"}
_BOUNDED_BY_INPUT = frozenset({"Compress", "NonZero", "Slice", "Unique"})
"""The size of the result is unknown beforehand, but cannot be much more than the input's."""
_ROUNDING_OPS = frozenset(
    {"Add", "Div", "Mean", "Mul", "Sqrt", "Sub", "Sum"}
    | {"Gemm", "MatMul", "ReduceMean", "ReduceSum", "ReduceSumSquare", "Softmax"}
)
_NARROW_INTEGERS = frozenset(d for d in dtypes.INTEGERS if dtypes.bit_width(d) == 8)


@rule(
    root=ANY_NODE,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        constants="float[2] a = {1, 2}, float[2] b = {3, 4}, float[2] product = {3, 8}",
        before="k = Mul(a, b)  y = Add(x, k)",
        after="y = Add(x, product)",
    ),
)
def fold_constants(node: Node, graph: GraphView) -> Proposal:
    """A node whose inputs are all constant is computed now, once.

    Random operators are never folded, and quantized weights stay quantized. An input that
    merely has a default is no constant. Between float16 nodes a runtime may keep more digits
    than a stored constant can, so only single numbers are folded there.
    """
    inputs = {}
    for name in filter(None, node.inputs):
        if not (constant := graph.constant(name)):
            return None
        inputs[name] = constant
    if node.op in _NEVER_FOLDED or not inputs:
        return None
    if node.op in operators.RANDOM:
        return Decline("it draws anew in every run")
    data = inputs.get(node.inputs[0])
    if node.op in operators.QUANTIZING or (node.op == "Cast" and data and _is_quantized(data)):
        return Decline("quantized weights stay as they are, so that the runtime can use them")
    if data and node.op in operators.RESHAPING:
        return _reshape(node, graph, data)
    if _would_lose_digits(node, graph):
        return Decline("a runtime may hand on more digits than float16 holds, and they matter here")
    if node.op == "Where":
        require_where_keeps_zeros(graph, node.output, *map(graph.constant, node.inputs[1:]))
    outputs = [name for name in node.outputs if name]
    results = _evaluate(node, graph, inputs)
    for name, result in zip(outputs, results, strict=True):
        if graph.fact(name).static_shape not in (None, result.shape):
            return Decline("its inputs do not fit together")
    return Replace(outputs, by=results)


def _would_lose_digits(node: Node, graph: GraphView) -> bool:
    """A single number is still folded for fusions to read, unless its reader magnifies rounding."""
    fact = graph.fact(node.outputs[0])
    if fact.dtype == dtypes.FLOAT16 and node.op == "Cast":
        return _is_visibly_rounded(node, graph)
    if fact.dtype != dtypes.FLOAT16 or node.op not in _ROUNDING_OPS:
        return False
    magnifying = ("Log", "Sub") if fact.size == 1 else ()
    return bool(graph.readers(node.output, *magnifying))


def _is_visibly_rounded(cast: Node, graph: GraphView) -> bool:
    """Whether it rounds a large term of a sum, which may cancel, or a threshold."""
    terms = graph.readers(cast.output, "Add", "BatchNormalization", "Sub", "Sum")
    thresholds = graph.readers(cast.output, *operators.COMPARISONS)
    values = small_constant(graph, cast.inputs[0]) if terms or thresholds else None
    if values is None:
        return False
    with np.errstate(all="ignore"):
        is_changed = values.astype(np.float16) != values
    return bool(np.any(is_changed if thresholds else is_changed & (np.abs(values) > SMALL_TERM)))


def _is_quantized(tensor: Tensor) -> bool:
    return tensor.dtype in _NARROW_INTEGERS and tensor.size > MAX_VALUES


def _reshape(node: Node, graph: GraphView, data: Tensor) -> Proposal:
    """The bytes stay where they are."""
    result = data.reshaped(known(graph.fact(node.output).static_shape))
    if result.size != data.size:
        return None
    return Replace(node, by=result)


def _evaluate(node: Node, graph: GraphView, inputs: dict[str, Tensor]) -> list[Tensor]:
    facts = [graph.fact(name) for name in node.outputs if name]
    if not all(fact.dtype in dtypes.NATIVE for fact in facts):
        raise UnprovedError("only numbers and flags are folded")
    if node.op in SHAPE_READERS:
        sizes = Tensor.of(known(facts[0].ints), dtypes.INT64)
        return [sizes.reshaped(known(facts[0].static_shape))]
    read = sum(tensor.nbytes for tensor in inputs.values())
    made = _result_bytes(node, graph, read)
    freed = sum(tensor.nbytes for name, tensor in inputs.items() if graph.is_private(name))
    is_shared = not freed and (made > SPILL_BYTES or is_embedding(graph, node.inputs[0]))
    if node.op == "Transpose" and is_shared:
        raise Decline("the weight is used elsewhere too, and would be stored twice")
    if made > SPILL_BYTES:  # The engine would refuse it too, but only after the work.
        graph.budget.require_room_for_weights(made - freed)
    graph.budget.require_room(made - freed)
    call, dtype = graph.call(node), facts[0].dtype
    tensors = [inputs[name] for name in node.inputs if name]
    is_native = all(tensor.dtype in dtypes.NATIVE for tensor in tensors)
    if is_native and made > 4 * CHUNK_BYTES and (blocks := _in_blocks(node, graph, tensors)):
        return [Tensor.of_blocks(dtype, known(facts[0].static_shape), blocks)]
    if read + made > MAX_FOLDED_BYTES:
        raise Decline(f"it would take more than the limit of {format_bytes(MAX_FOLDED_BYTES)}")
    results = in_numpy(call, [tensor.numpy() for tensor in tensors], dtype) if is_native else None
    if results is not None:
        results = [result for name, result in zip(node.outputs, results, strict=True) if name]
    else:
        results = in_runtime(call, inputs, [graph.dtype(name) for name in node.outputs])
    return [Tensor.of(result) for result in results]


def _result_bytes(node: Node, graph: GraphView, read: int) -> int:
    facts = [graph.fact(name) for name in node.outputs if name]
    if all(fact.size is not None for fact in facts):
        return sum(dtypes.byte_count(fact.dtype, fact.size or 0) for fact in facts)
    if node.op == "Range":
        start, limit, step = (known(graph.scalar(name)) for name in node.inputs)
        count = (limit - start) / step if step else np.inf
        return dtypes.byte_count(facts[0].dtype, int(known(count if np.isfinite(count) else None)))
    return known(read if node.op in _BOUNDED_BY_INPUT else None)


def _in_blocks(node: Node, graph: GraphView, tensors: Sequence[Tensor]) -> Iterator[Array] | None:
    """A large result a few rows at a time, so that it never has to fit in memory."""
    call, fact = graph.call(node), graph.fact(node.output)
    if node.op == "Transpose" and call.permutation() == (1, 0):
        return _transposed_blocks(tensors[0])
    whole = [tensor for tensor in tensors if tensor.shape == fact.shape]
    if not whole or not (node.op in ELEMENTWISE or node.op == "Cast"):
        return None

    def block(tensor: Tensor, start: int, stop: int) -> Array:
        has_rows = tensor.rank == fact.rank and tensor.shape[0] > 1
        return tensor.rows(start, stop) if has_rows else tensor.numpy()

    return (
        known(in_numpy(call, [block(tensor, *rows) for tensor in tensors], fact.dtype))[0]
        for rows in whole[0].row_blocks()
    )


def _transposed_blocks(matrix: Tensor) -> Iterator[Array]:
    rows, columns = matrix.shape
    # Each panel costs one read for each row, so a tall matrix needs wide panels.
    panel_bytes = min(max(CHUNK_BYTES, rows * 4096), 16 * CHUNK_BYTES)
    step = max(1, panel_bytes * columns // matrix.nbytes)
    return (matrix.columns(start, start + step).T for start in range(0, columns, step))
