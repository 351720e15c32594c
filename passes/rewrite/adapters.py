"""How a node is spelt in the next opset, where its old spelling is gone or means something else."""

import math
from collections.abc import Callable, Container
from functools import cache

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node, RawAttribute
from graphwright.core.operators import default_attributes
from graphwright.core.shapes.call import Call, known, normalize_axis
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, New, Value, op, rebuilt
from graphwright.passes.rewrite.validity import fault_in, require_well_formed, signature_of

Adapter = Callable[[Call], New]
_ADAPTERS: dict[tuple[str, int], Adapter] = {}
_EXPERIMENTS = frozenset(
    {"Affine", "ATen", "ConstantFill", "Crop", "DynamicSlice", "GivenTensorFill", "GRUUnit"}
    | {"ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"}
)
"""Operators that ONNX tried out and withdrew."""
_EXPERIMENTS_END = 10


def _adapts(opset: int, *ops: str) -> Callable[[Adapter], Adapter]:
    def register(adapter: Adapter) -> Adapter:
        _ADAPTERS.update({(name, opset): adapter for name in ops})
        return adapter

    return register


def needs_adapting(node: Node, types: Container[int], opset: int) -> bool:
    """`types` are those that its first input may have, and `opset` is the one after its own."""
    if (node.op, opset) == ("Relu", 19):
        return dtypes.INT64 in types
    if (node.op, opset) == ("Softplus", 18):
        return dtypes.FLOAT16 in types
    if (node.op, opset) in _ADAPTERS:
        return True
    if signature_of(node.op, opset - 1) is None:
        _require_survives(node, opset)
        return False
    lost, changed_defaults = _differences(node.op, opset)
    return any(name in node.attributes for name in lost) or any(
        name not in node.attributes for name in changed_defaults
    )


def _require_survives(node: Node, opset: int) -> None:
    """For an operator that runtimes know although the node's own opset does not define it."""
    if opset == _EXPERIMENTS_END and node.op in _EXPERIMENTS:
        raise Decline("that opset no longer has the operator")
    if (signature := signature_of(node.op, opset)) and (fault := fault_in(node, signature)):
        raise Decline(f"there {fault}")
    if (node.op, opset) == ("MeanVarianceNormalization", 9):
        raise Decline("that opset gives the operator other attributes")


@cache
def _differences(op_type: str, opset: int) -> tuple[frozenset[str], frozenset[str]]:
    """The attributes that the opset takes away, and those whose default it changes."""
    old, new = signature_of(op_type, opset - 1), signature_of(op_type, opset)
    if old is None:
        return frozenset(), frozenset()
    if new is None:
        raise Decline("that opset no longer has the operator")
    before, after = default_attributes(op_type, opset - 1), default_attributes(op_type, opset)
    changed = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    return frozenset(old.attributes.keys() - new.attributes.keys()), frozenset(changed)


def adapted(call: Call, opset: int) -> New:
    node = call.node
    if any(isinstance(value, RawAttribute) for value in node.attributes.values()):
        raise Decline("it takes an attribute from its function's caller (inline the functions)")
    require_well_formed(node, opset - 1)
    if adapter := _ADAPTERS.get((node.op, opset)):
        return adapter(call)
    # What is left are attributes that became inputs of the same name, which the builder moves.
    before = default_attributes(node.op, opset - 1)
    pinned = {name: before[name] for name in _differences(node.op, opset)[1]}
    return rebuilt(node, *node.inputs, **{**pinned, **node.attributes})


def _scalar(call: Call, attribute: str) -> Tensor | None:
    """An attribute as an input of the data's own type."""
    value = call.attribute(attribute)
    if value is None:
        return None
    dtype = known(call.fact(0).dtype or None, "the type of its input is unknown")
    with np.errstate(over="ignore"):
        return Tensor.of(value, dtype)


@_adapts(9, "BatchNormalization")
def _batch_norm_without_spatial(call: Call) -> New:
    if not call.attribute("spatial", 1):
        raise Decline("statistics for each position (spatial=0) no longer exist")
    return rebuilt(call.node, *call.node.inputs, spatial=None)


@_adapts(9, "Scan")
def _scan(_: Call) -> New:
    raise Decline("Scan lost its batch axis")


@_adapts(9, "Upsample")
def _upsample(call: Call) -> New:
    scales = Tensor.of(known(call.attribute("scales")), dtypes.FLOAT)
    return rebuilt(call.node, call.node.inputs[0], scales, scales=None)


@_adapts(10, "Upsample")
def _upsample_as_resize(call: Call) -> New:
    return op.Resize(*call.node.inputs, **call.node.attributes)


@_adapts(10, "TopK")
def _top_k(call: Call) -> New:
    return rebuilt(call.node, call.node.inputs[0], k=None, K=[call.attribute("k")])


@_adapts(10, "Dropout")
def _dropout_mask(call: Call) -> New:
    # The mask changes type, and leaving it out is refused if anything reads it.
    return op.Dropout(*call.node.inputs, **call.node.attributes)


@_adapts(11, "Clip")
def _clip(call: Call) -> New:
    return op.Clip(call.node.inputs[0], _scalar(call, "min"), _scalar(call, "max"))


@_adapts(11, "Pad")
def _pad(call: Call) -> New:
    fill = _scalar(call, "value")
    return rebuilt(call.node, call.node.inputs[0], value=None, constant_value=fill)


@_adapts(11, "Resize")
def _resize(call: Call) -> New:
    return resize_with_rounding(call, only_enlarges=False)


def resize_with_rounding(call: Call, *, only_enlarges: bool) -> New:
    data, scales = call.node.inputs
    mode, rounding = call.attribute("mode", "nearest"), None
    if mode == "nearest" and only_enlarges:
        rounding = "floor"
    elif mode == "nearest":
        # The old operator rounded down when it enlarged, and up when it shrank.
        factors = known(call.fact(1).constant, "its scales are not constant").numpy()
        if factors.min() < 1 < factors.max():
            raise Decline("it enlarges one axis and shrinks another")
        rounding = "ceil" if factors.min() < 1 else "floor"
    no_region = Tensor.of([], dtypes.FLOAT)
    return op.Resize(
        data,
        no_region,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode=rounding,
    )


@_adapts(11, "Scatter")
def _scatter(call: Call) -> New:
    return op.ScatterElements(*call.node.inputs, **call.node.attributes)


@_adapts(12, "Dropout")
def _dropout_ratio(call: Call) -> New:
    ratio = Tensor.of(call.attribute("ratio", 0.5), dtypes.FLOAT)
    return rebuilt(call.node, call.node.inputs[0], ratio, ratio=None)


@_adapts(13, "Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call) -> New:
    """The old operators worked on all the axes from `axis` on, flattened into one."""
    node, axis, shape = call.node, call.attribute("axis", 1), call.fact(0).shape
    if axis == -1 or (shape is not None and all(size == 1 for size in shape[axis:][1:])):
        return rebuilt(node, *node.inputs, axis=axis)
    trailing = [size for size in (shape or ())[axis:] if isinstance(size, int) and size]
    if shape is not None and len(trailing) == len(shape[axis:]):
        # A 0 copies an axis, which is right for an empty tensor too.
        leading = [0] * len(shape[:axis])
        rows = op.Reshape(node.inputs[0], shape=[*leading, math.prod(trailing)])
        return op.Reshape(rebuilt(node, rows, axis=-1), shape=[*leading, *trailing])
    # No Reshape of this opset can restore the shape of an empty tensor, so each empty axis is
    # padded to a size of 1, and cut back afterwards.
    sizes = op.Shape(node.inputs[0])
    padded_sizes, zeros = op.Max(sizes, Tensor.of(1, dtypes.INT64)), op.Sub(sizes, sizes)
    padded = op.Pad(node.inputs[0], op.Concat(zeros, op.Sub(padded_sizes, sizes), axis=0))
    flat = rebuilt(node, op.Flatten(padded, axis=axis), axis=-1)
    return op.Slice(op.Reshape(flat, padded_sizes), zeros, sizes)


@_adapts(13, "Resize")
def _resize_modes(call: Call) -> New:
    if call.attribute("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise Decline("the mode tf_half_pixel_for_nn no longer exists")
    # Empty tensors used to stand for absent inputs.
    inputs = (None if call.fact(i).size == 0 and i else n for i, n in enumerate(call.node.inputs))
    return rebuilt(call.node, *inputs)


@_adapts(14, "BatchNormalization")
def _batch_norm_outputs(call: Call) -> New:
    if any(call.node.outputs[1:]):
        raise Decline("its outputs in training mode have changed")
    return op.BatchNormalization(*call.node.inputs, **call.node.attributes)


@_adapts(16, "RoiAlign")
def _roi_align(call: Call) -> New:
    return rebuilt(call.node, *call.node.inputs, coordinate_transformation_mode="output_half_pixel")


@_adapts(18, "Softplus")
def _half_softplus(call: Call) -> New:
    """From here on ONNX Runtime spells float16's out as Log(Exp(x) + 1), which overflows."""
    data = call.node.inputs[0]
    if call.fact(0).dtype != dtypes.FLOAT16:
        raise Decline("it may be called with float16, and would overflow (inline the functions)")
    return op.Cast(op.Softplus(op.Cast(data, to=dtypes.FLOAT)), to=dtypes.FLOAT16)


@_adapts(18, "Split")
def _split(call: Call) -> New:
    count = None if call.node.input(1) else len(call.node.outputs)
    return rebuilt(call.node, *call.node.inputs, num_outputs=count)


@_adapts(19, "Relu")
def _wide_integer_relu(call: Call) -> New:
    """ONNX Runtime has no kernel for int64, and spells the operator out in opset 18 alone."""
    data, zero = call.node.inputs[0], Tensor.of(0, dtypes.INT64)
    # A function may be called with other types too.
    return op.Max(data, zero if call.fact(0).dtype else op.CastLike(zero, data))


@_adapts(20, "DFT")
def _dft(call: Call) -> New:
    return rebuilt(call.node, *call.node.inputs, axis=call.attribute("axis", 1))


@_adapts(20, "GridSample")
def _grid_sample(call: Call) -> New:
    mode = call.attribute("mode", "bilinear").removeprefix("bi")
    return rebuilt(call.node, *call.node.inputs, mode=mode)


@_adapts(21, "GroupNormalization")
def _group_norm(call: Call) -> New:
    """The scale and the bias had one entry for each group, and now have one for each channel."""
    shape, groups = call.shape(), call.attribute("num_groups")
    channels = shape[normalize_axis(1, len(shape))]
    if not isinstance(channels, int):
        raise Decline("its number of channels is unknown")
    if not isinstance(groups, int) or not 0 < groups <= channels or channels % groups:
        raise Decline(f"num_groups is missing or does not divide its {channels} channels")
    group_of_channel = Tensor.of(np.arange(channels) // (channels // groups), dtypes.INT64)

    def for_each_channel(index: int) -> New:
        value: Value = call.node.inputs[index]
        if call.fact(index).shape != (groups,):  # ONNX Runtime stretches a single number.
            value = op.Expand(op.Reshape(value, shape=[-1]), shape=[groups])
        return op.Gather(value, group_of_channel)

    return rebuilt(call.node, call.node.inputs[0], for_each_channel(1), for_each_channel(2))
