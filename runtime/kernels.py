"""Which standard operators ONNX Runtime has kernels for. No model is run to find out."""

from collections import defaultdict
from functools import cache
from typing import Any

from onnx import TensorProto
from onnx.defs import OpSchema

from graphwright.core import dtypes
from graphwright.core.operators import family, has_definition, schema_of

_OPEN_ENDED = (1 << 31) - 1
_BUILT_ON = {"Bernoulli": "RandomUniformLike"}
"""Operators that the runtime expands into one that it may lack."""
_LAST_OPSET = {"ReduceLogSumExp": 27, "Swish": 24}
"""Operators whose definition the runtime cannot expand in later opsets, or which then overflows."""
_ACTIVATIONS = family(
    "Elu HardSigmoid HardSwish LeakyRelu Mish Selu Softplus Softsign ThresholdedRelu"
)
_EXPANDED_IN_18 = {
    **{op: frozenset({dtypes.DOUBLE}) for op in _ACTIVATIONS},
    "PRelu": dtypes.INTEGERS | {dtypes.DOUBLE},
    "ReduceLogSumExp": frozenset({TensorProto.UINT32, TensorProto.UINT64}),
}
"""The types that have no kernel. The runtime expands these operators, but not after opset 18."""


@cache
def _cpu_kernels() -> dict[str, list[Any]]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    kernels = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if not kernel.domain and kernel.provider == "CPUExecutionProvider":
            kernels[kernel.op_name].append(kernel)
    return dict(kernels)


@cache
def _kernel_versions() -> dict[str, list[tuple[int, int]]]:
    return {op: [k.version_range for k in kernels] for op, kernels in _cpu_kernels().items()}


def newest_runtime_opset() -> int:
    return max(first for ranges in _kernel_versions().values() for first, _ in ranges)


def runtime_can_run(op: str, opset: int) -> bool | None:
    """None where the opset does not have the operator."""
    schema = schema_of(_BUILT_ON.get(op, op), opset)
    if schema is None:
        return None
    if opset > _LAST_OPSET.get(op, opset):
        return False
    if op == "Constant" or has_definition(schema):
        return True
    return has_kernel(schema)


@cache
def kernel_types(op: str, opset: int) -> frozenset[int]:
    """The element types that the operator's kernels name, for any of their inputs and outputs."""
    schema = schema_of(op, opset)
    names = {
        name
        for kernel in _cpu_kernels().get(op, ())
        if schema and _serves(*kernel.version_range, version=schema.since_version)
        for types in kernel.type_constraints.values()
        for name in types
    }
    return frozenset(t for t in dtypes.KNOWN if f"tensor({dtypes.type_name(t)})" in names)


def types_lost_in(op: str, opset: int) -> frozenset[int]:
    """Types in which the runtime runs the operator in the opset before, and not in this one."""
    return _EXPANDED_IN_18.get(op, frozenset()) if opset == 19 else frozenset()


def has_kernel(schema: OpSchema) -> bool:
    """If not, the runtime can only expand the operator by its definition, should it have one."""
    ranges = _kernel_versions().get(schema.name, ())
    return any(_serves(first, last, version=schema.since_version) for first, last in ranges)


def _serves(first: int, last: int, *, version: int) -> bool:
    """An open-ended kernel serves only the version that it starts at."""
    return first == version or first < version <= last < _OPEN_ENDED
