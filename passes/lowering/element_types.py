"""Finds the types that an older opset does not take, and computes in others where that is exact."""

from functools import cache, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.model import MAIN, Node
from graphwright.core.operators import family, schema_of
from graphwright.core.shapes.call import Call, known
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline, Value, op, rebuilt
from graphwright.runtime.kernels import kernel_types, runtime_can_run, types_lost_in

_EXPANDING_OPSET = 18
"""In this opset alone, ONNX Runtime runs some types that have no kernel, by their definition."""
_FITS_INT64 = dtypes.INTEGERS - {TensorProto.UINT64}
_ARITHMETIC = family("Add Div Mul Sub")
_MAX_FACTORS = 8


class TypeCheck:
    def __init__(self, editor: IndexedEditor) -> None:
        self._editor = editor
        self._in_model = {_spelt(fact.dtype) for fact in editor.facts.values() if fact.dtype}
        """What a value of unknown type may be."""
        ops = " ".join({node.op for node in editor.nodes.values()})
        has_other_inputs = not all(port.dtype for port in editor.contents.frames[MAIN].inputs)
        if "Sequence" in ops or has_other_inputs:
            self._in_model.add("seq(tensor(float))")
        if "Optional" in ops or has_other_inputs:
            self._in_model.add("optional(tensor(float))")

    @staticmethod
    def may_lose_kernel(op_type: str, opset: int) -> bool:
        return bool(_without_kernel(op_type, opset))

    def fault_in(self, node: Node, opset: int) -> str | None:
        """Why the node's types would not do in the opset before this one."""
        new, old = (schema_of(node.op, version) for version in (opset, opset - 1))
        if new is None or old is None:
            raise Decline(f"opset {opset} does not define the operator")
        if runtime_can_run(node.op, opset) and not runtime_can_run(node.op, opset - 1):
            raise Decline("ONNX Runtime cannot run it there")
        bound: dict[str, int] = {}
        now = dict(_formals(node, new))
        for place, formal in _formals(node, old):
            name = place[1]
            dtype = self._editor.fact(name).dtype
            lost = set(now.get(place, formal).types) - set(formal.types)
            possible = self._editor.inference.possible_types(name) - {dtypes.UNKNOWN}
            if found := lost & set(map(_spelt, possible)):
                return f"it does not take a {min(found)} there"
            if not possible and (found := lost & self._in_model):
                raise Decline(f"{name} may be a {min(found)}, which it does not take there")
            if (
                dtype
                and formal.is_homogeneous
                and bound.setdefault(formal.type_str, dtype) != dtype
            ):
                return "its operands must have one type there"
        types = self._editor.inference.possible_types(node.input(0))
        if unserved := types & _without_kernel(node.op, opset):
            return f"ONNX Runtime cannot run it there in {dtypes.type_name(min(unserved))}"
        return None


def _spelt(dtype: int) -> str:
    return f"tensor({dtypes.type_name(dtype)})"


def _formals(node: Node, schema: Any) -> list[tuple[tuple[int, str], Any]]:
    """Each input and output, by its position and name, with the parameter that describes it."""
    found = []
    for names, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        is_variadic = bool(formals) and formals[-1].option.name == "Variadic"
        for index, name in enumerate(names):
            if name and (index < len(formals) or is_variadic):
                found.append(((index, name), formals[min(index, len(formals) - 1)]))
    return found


@cache
def _without_kernel(op_type: str, opset: int) -> frozenset[int]:
    """Types in which ONNX Runtime runs the operator in this opset, and not in the one before."""
    now, before = kernel_types(op_type, opset), kernel_types(op_type, opset - 1)
    if opset == _EXPANDING_OPSET:
        now |= {dtypes.INT64} if op_type == "Relu" else types_lost_in(op_type, opset + 1)
    # The runtime computes float16 in float where it has no kernel.
    return now - before - {dtypes.FLOAT16} if before else frozenset()


def in_other_types(call: Call, fault: str) -> Value:
    """The node for the next older opset, where `fault` says that its types do not do."""
    node, dtype = call.node, call.fact(0).dtype
    if node.op in _ARITHMETIC and dtype in _FITS_INT64:
        return _computed_in(dtypes.INT64, call)  # The Cast back wraps around, as the node did.
    if node.op == "MaxPool" and dtype in _FITS_INT64 and len(node.outputs) == 1:
        return _computed_in(dtypes.FLOAT, call)
    if node.op == "Pad" and dtype == dtypes.BOOL:
        fill = op.Cast(node.inputs[2], to=dtypes.INT32) if node.input(2) else None
        padded = rebuilt(node, op.Cast(node.inputs[0], to=dtypes.INT32), node.inputs[1], fill)
        return op.Cast(padded, to=dtype)
    if node.op in ("ReduceMax", "ReduceMin") and dtype == dtypes.BOOL:
        # A Cast back would turn the maximum of nothing, which is negative, into True.
        extreme = rebuilt(node, op.Cast(node.inputs[0], to=dtypes.INT32), *node.inputs[1:])
        return op.Greater(extreme, Tensor.of(0, dtypes.INT32))
    if node.op in ("Clip", "Max", "Min", "Relu") and dtype in _FITS_INT64:
        return _selected(call)
    if node.op == "Clip" and dtype == dtypes.DOUBLE:
        limits = np.finfo(np.float64)
        low = node.input(1) or Tensor.of(limits.min, dtype)
        return op.Min(op.Max(node.inputs[0], low), node.input(2) or Tensor.of(limits.max, dtype))
    if node.op == "Pow":
        return _power(call, fault)
    raise Decline(fault)


def _computed_in(wide: int, call: Call) -> Value:
    inputs = (op.Cast(name, to=wide) for name in call.node.inputs)
    return op.Cast(rebuilt(call.node, *inputs), to=call.fact(0).dtype)


def _selected(call: Call) -> Value:
    """Maxima and minima of integers, by comparing."""

    def larger(first: Value, second: Value) -> Value:
        return op.Where(op.Less(first, second), second, first)

    def smaller(first: Value, second: Value) -> Value:
        return op.Where(op.Less(second, first), second, first)

    node, dtype = call.node, call.fact(0).dtype
    wide = dtype if dtype == dtypes.INT32 else dtypes.INT64
    operands: list[Value] = [
        name if wide == dtype else op.Cast(name, to=wide) for name in node.inputs if name
    ]
    result = operands[0]
    if node.op == "Relu":
        result = larger(result, Tensor.of(0, wide))
    elif node.op == "Clip":
        result = larger(result, operands[1]) if node.input(1) else result
        result = smaller(result, operands[-1]) if node.input(2) else result
    else:
        result = reduce(larger if node.op == "Max" else smaller, operands)
    return op.Cast(result, to=dtype)


def _power(call: Call, fault: str) -> Value:
    """The old Pow takes floats, both of one type."""
    base, dtype = call.node.inputs[0], call.fact(0).dtype
    exponent = known(call.fact(1).constant, f"{fault}, and its exponent is not constant").numpy()
    if dtype in dtypes.FLOATS:
        with np.errstate(over="ignore"):
            same = Tensor.of(exponent, dtype)
        if same.numpy().tolist() == exponent.tolist():
            return op.Pow(base, same)
    elif dtype in dtypes.INTEGERS and not exponent.ndim and exponent in range(2, _MAX_FACTORS + 1):
        factors: list[Value] = [base] * int(exponent)
        return reduce(op.Mul, factors)
    raise Decline(fault)
