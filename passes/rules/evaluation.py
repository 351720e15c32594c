"""Computes one node on constant inputs.

NumPy does what IEEE arithmetic or plain copying fixes to the last bit. Everything else goes to
ONNX Runtime itself, so a folded constant is the one that the original model would have computed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import MAIN, Graph, Model, Port
from graphwright.core.shapes.call import Call, UnprovedError, known
from graphwright.core.shapes.layout import split_sizes
from graphwright.core.shapes.slices import slice_cuts
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline

_RUNTIME_SECONDS = 20
_IR_VERSION = 10


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.divide(a, b)
    if np.any(b == 0) or (np.any(b == -1) and np.any(a == np.iinfo(a.dtype).min)):
        raise Decline("an integer division here has no result")
    # ONNX rounds toward zero, and NumPy down.
    return (a - np.fmod(a, b)) // b  # type: ignore[no-any-return]


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": _divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
    "Xor": np.logical_xor,
}


def in_numpy(call: Call, arrays: Sequence[Array], dtype: int) -> list[Array] | None:
    """The outputs, of type `dtype`; or None where only the runtime can say."""
    with np.errstate(all="ignore"):
        try:
            results = _compute(call, arrays, dtype)
        except UnprovedError:
            return None
        except (ValueError, IndexError, TypeError) as error:
            raise Decline("it cannot be computed from these inputs") from error
    if results is None:
        return None
    # A runtime may carry float32 from one float16 node to the next, and so never overflow.
    is_half = dtype == dtypes.FLOAT16 and call.node.op in ELEMENTWISE
    if is_half and np.isinf(results[0]).any() and not any(np.isinf(a).any() for a in arrays):
        raise Decline("the result overflows float16")
    try:
        with np.errstate(invalid="raise"):
            return [np.asarray(result, dtypes.numpy_type(dtype)) for result in results]
    except FloatingPointError as error:
        raise Decline("the result does not fit its type") from error


def _compute(call: Call, arrays: Sequence[Array], dtype: int) -> list[Array] | None:
    op, data = call.node.op, arrays[0]
    if op in ELEMENTWISE:
        return [np.asarray(ELEMENTWISE[op](*arrays))]
    match op:
        case "Cast":
            return _cast(data, dtype)
        case "Concat":
            return [np.concatenate(arrays, call.axis(0))]
        case "ConstantOfShape":
            fill = call.attribute("value")
            number = fill.numpy().item() if fill else 0
            return [np.full(data.tolist(), number, dtypes.numpy_type(dtype))]
        case "Expand":
            return [np.broadcast_to(data, np.broadcast_shapes(data.shape, arrays[1].tolist()))]
        case "Gather":
            return [np.asarray(data.take(arrays[1], call.axis(0)))]
        case "Range" if data.dtype.kind == "i" and arrays[2].item():
            return [np.array(range(*(array.item() for array in arrays)), data.dtype)]
        case "Slice":
            for axis, cut in slice_cuts(call).items():
                indices = known(cut.indices(data.shape[axis]))
                data = data.take(np.fromiter(indices, np.int64), axis)
            return [data]
        case "Split":
            ends = np.cumsum(np.array(split_sizes(call), np.int64))
            return np.split(data, ends[:-1], call.axis(0))
        case "Tile" if arrays[1].size == data.ndim:
            return [np.tile(data, arrays[1].tolist())]
        case "Transpose":
            return [data.transpose(call.permutation())]
        case "Trilu":
            keep = np.triu if call.attribute("upper", 1) else np.tril
            return [keep(data, arrays[1].item() if len(arrays) > 1 else 0)]
    return None


def _cast(data: Array, dtype: int) -> list[Array] | None:
    kind = dtypes.numpy_type(dtype)
    if data.dtype.kind == "f" and kind.kind in "iu":
        limits, whole = np.iinfo(kind), np.trunc(data.astype(np.float64))
        if not np.all((whole >= limits.min) & (whole < limits.max + 1)):
            raise Decline("a value does not fit the integer type, and machines differ on that")
    if dtype == dtypes.FLOAT16 and data.dtype != np.float32:
        data = data.astype(np.float32)  # As runtimes do, rounding twice.
    return [data.astype(kind)]


def in_runtime(call: Call, inputs: dict[str, Tensor], types: Sequence[int]) -> list[Array]:
    """Runs the node alone, in the child process in which models are verified."""
    from graphwright.runtime.session import RunError, Session

    node = replace(call.node, graph=MAIN, extras=b"")
    ports = tuple(
        Port.of(n, dtype, None) for n, dtype in zip(node.outputs, types, strict=True) if n
    )
    graph = Graph(MAIN, "fold", (), ports, (node,), inputs)
    model = Model({MAIN: graph}, {"": call.opset}, _IR_VERSION, node.id + 1)
    try:
        with Session(model, threads=1, time_limit=_RUNTIME_SECONDS) as session:
            results = session.run({})
    except RunError as error:
        raise Decline(f"ONNX Runtime cannot compute it: {error}") from error
    return [results[port.name] for port in ports]
