"""How a node is spelt in the opset before its own, where its operator's definition changed.

An attribute that is new may be dropped if it has its default. Each change to a definition for
which that is not the whole truth has a function here. None means that the node stays as it is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.model import RawAttribute, constant_of
from graphwright.core.operators import REDUCTIONS, default_attributes
from graphwright.core.shapes.call import Call, known, normalize_axes
from graphwright.core.shapes.dims import at_least
from graphwright.core.shapes.slices import FAR
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, New, Value, op, rebuilt
from graphwright.passes.rewrite.validity import signature_of
from graphwright.passes.rules.reshaping import sliced

Respelt = Value | list[Value] | None
Respelling = Callable[[Call], Respelt]
_RESPELLINGS: dict[tuple[str, int], Respelling] = {}
_NEW_CHOICES = {
    ("Pad", 19): ("mode", {"wrap"}),
    ("Resize", 19): ("coordinate_transformation_mode", {"half_pixel_symmetric"}),
    ("ScatterElements", 18): ("reduction", {"max", "min"}),
    ("ScatterND", 18): ("reduction", {"max", "min"}),
}
"""Values that an attribute first takes in that opset."""
_FOR_NEW_TYPES = frozenset({"round_mode", "saturate", "stash_type"})
"""These attributes came together with the only types that they affect."""
_KEEPING_ONE_ELEMENT = frozenset(
    {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}
)


def _leaves(opset: int, *ops: str) -> Callable[[Respelling], Respelling]:
    def register(respelling: Respelling) -> Respelling:
        _RESPELLINGS.update({(name, opset): respelling for name in ops})
        return respelling

    return register


def respelt(call: Call, opset: int) -> Respelt:
    """The node's outputs in the opset before `opset`."""
    node, key = call.node, (call.node.op, opset)
    call = replace(call, opset=opset)
    attribute, choices = _NEW_CHOICES.get(key, ("", set()))
    passed = {name for name, value in node.attributes.items() if isinstance(value, RawAttribute)}
    if passed and (key in _RESPELLINGS or attribute in passed or _new_attributes(call)):
        raise Decline(f"its attribute {min(passed)} is not a plain value")
    if call.attribute(attribute) in choices:
        raise Decline(f"that opset has no {attribute} {call.attribute(attribute)!r}")
    return _RESPELLINGS.get(key, _without_defaults)(call)


def _new_attributes(call: Call) -> list[str]:
    older = known(signature_of(call.node.op, call.opset - 1))
    return [name for name in call.node.attributes if name not in older.attributes]


def _older(call: Call, *inputs: Value | None, **settings: object) -> New:
    """The node on these inputs. Its new attributes must be among `settings`, or have no effect."""
    node, dropped = call.node, dict[str, None]()
    defaults = default_attributes(node.op, call.opset)
    for name in _new_attributes(call):
        value = node.attributes[name]
        is_idle = set(value) <= {1} if name == "dilations" else value == defaults.get(name)
        if not (is_idle or name in settings or name in _FOR_NEW_TYPES):
            raise Decline(f"that opset has no attribute {name}, which is {value!r} here")
        dropped[name] = None
    return rebuilt(node, *inputs, **{**dropped, **settings})


def _without_defaults(call: Call) -> Respelt:
    node, older = call.node, known(signature_of(call.node.op, call.opset - 1))
    stated = max((index + 1 for index, name in enumerate(node.inputs) if name), default=0)
    if stated >= older.input_counts.stop or len(node.inputs) < older.input_counts.start:
        raise Decline(f"it does not take {stated} inputs there")
    if _new_attributes(call) or len(node.inputs) not in older.input_counts:
        return _older(call, *node.inputs)
    return None


def _constant_list(call: Call, name: str) -> tuple[int, ...] | None:
    """The second input, which the older opset holds in an attribute."""
    if not call.node.input(1) or call.fact(1).size == 0:
        return None
    if constant := call.fact(1).constant:
        return tuple(constant.numpy().reshape(-1).tolist())
    return known(call.fact(1).ints, f"`{name}` must be constant there")


def _size(name: str, axis: int) -> New:
    """The length of an axis, as a list of one."""
    return op.Gather(op.Shape(name), Tensor.of([axis], dtypes.INT64))


def _ints(*values: int) -> Tensor:
    return Tensor.of(values, dtypes.INT64)


@_leaves(12, "ArgMax", "ArgMin")
def _last_index(call: Call) -> Respelt:
    if not call.attribute("select_last_index"):
        return _without_defaults(call)
    data, axis = call.node.inputs[0], call.attribute("axis", 0)
    backwards = sliced(data, [-1], [-FAR], [axis], [-1])
    last = op.Sub(op.Squeeze(_size(data, axis), axes=[0]), Tensor.of(1, dtypes.INT64))
    return op.Sub(last, _older(call, backwards, select_last_index=None))


@_leaves(12, "Constant")
def _constant(call: Call) -> Respelt:
    if not _new_attributes(call):
        return None
    return known(constant_of(call.node), "text must be given as a tensor there")


@_leaves(12, "Dropout")
def _dropout(call: Call) -> Respelt:
    if call.node.input(2) and call.fact(2).ints != (0,):
        raise Decline("that opset has no training mode")
    data = call.node.inputs[0]
    mask = op.ConstantOfShape(op.Shape(data), value=Tensor.of([True], dtypes.BOOL))
    return [op.Identity(data), mask]


@_leaves(13, "Hardmax", "LogSoftmax", "Softmax")
def _softmax(call: Call) -> Respelt:
    """The old operators work on all the axes from `axis` on, so it has to be the last."""
    data = call.node.inputs[0]
    if call.attribute("axis", -1) == -1:
        return None if "axis" in call.node.attributes else _older(call, data, axis=-1)
    axis, last = call.axis(-1), len(call.shape()) - 1
    if all(size == 1 for size in call.shape()[axis + 1 :]):
        return None
    swap = list(range(last + 1))
    swap[axis], swap[last] = last, axis
    return op.Transpose(_older(call, op.Transpose(data, perm=swap), axis=last), perm=swap)


@_leaves(13, "DequantizeLinear", "QuantizeLinear")
def _one_scale(call: Call) -> Respelt:
    if call.fact(1).size != 1:
        raise Decline("that opset has one scale for the whole tensor, and none for each channel")
    if call.fact(1).rank == 0 and not _new_attributes(call):
        return None
    scalars = (op.Reshape(name, _ints()) for name in call.node.inputs[1:] if name)
    return _older(call, call.node.inputs[0], *scalars, axis=None)


@_leaves(13, "ReduceSum")
@_leaves(18, *REDUCTIONS - {"ReduceSum"})
def _reduction(call: Call) -> Respelt:
    data, axes = call.node.inputs[0], _constant_list(call, "axes")
    if axes or not call.attribute("noop_with_empty_axes"):
        return _older(call, data, axes=axes, noop_with_empty_axes=None)
    if call.node.op in _KEEPING_ONE_ELEMENT:
        return op.Identity(data)
    return _older(
        call, op.Unsqueeze(data, axes=[0]), axes=[0], keepdims=0, noop_with_empty_axes=None
    )


@_leaves(13, "Resize")
def _resize_inputs(call: Call) -> Respelt:
    """Empty tensors stand for absent inputs."""
    node, nothing = call.node, Tensor.of([], dtypes.FLOAT)
    if node.input(1) and node.input(2):
        return None
    region, scales = node.input(1) or nothing, node.input(2) or nothing
    return _older(call, node.inputs[0], region, scales, node.input(3))


@_leaves(13, "Split")
def _split_sizes(call: Call) -> Respelt:
    node, sizes = call.node, call.fact(1)
    if not node.input(1) or sizes.constant or sizes.ints is not None:
        return _older(call, node.inputs[0], split=_constant_list(call, "split"))
    parts: list[Value] = []
    start: Value = _ints(0)
    for index in range(len(node.outputs)):
        end = op.Add(start, op.Gather(node.inputs[1], _ints(index)))
        parts.append(op.Slice(node.inputs[0], start, end, _ints(call.attribute("axis", 0))))
        start = end
    return parts


@_leaves(13, "Squeeze", "Unsqueeze")
def _unit_axes(call: Call) -> Respelt:
    data, axes = call.node.inputs[0], _constant_list(call, "axes")
    if axes or not call.node.input(1):
        return _older(call, data, axes=axes)
    if call.node.op == "Squeeze":
        raise Decline("runtimes disagree on what an empty list of axes means")
    return op.Identity(data)


@_leaves(14, "BatchNormalization")
def _batch_norm(call: Call) -> Respelt:
    if len(call.node.outputs) > 1:
        raise Decline("its outputs in training mode are others there")
    return _without_defaults(call)


@_leaves(14, "Reshape")
def _reshape(call: Call) -> Respelt:
    """Without `allowzero`, a 0 in the target copies the size of the input's axis."""
    if not call.attribute("allowzero"):
        return _without_defaults(call)
    data, target = call.node.inputs
    sizes, source = call.fact(1).values, call.fact(0).shape or ()
    if sizes is not None and all(
        size is not None
        and (size == -1 or at_least(size, 1, call.nonzero) or source[axis : axis + 1] == (size,))
        for axis, size in enumerate(sizes)
    ):
        return op.Reshape(data, target)
    # If the target holds a 0 the data is empty, and is first given a 0 on that very axis.
    zero_or_one = op.Cast(op.Cast(target, to=dtypes.BOOL), to=dtypes.INT64)
    return op.Reshape(op.Expand(op.Reshape(data, _ints(-1)), zero_or_one), target)


@_leaves(15, "Shape")
def _shape(call: Call) -> Respelt:
    start, end = call.attribute("start", 0), call.attribute("end", FAR)
    if (start, end) == (0, FAR):
        return _older(call, *call.node.inputs, end=None) if call.node.attributes else None
    return sliced(op.Shape(*call.node.inputs), [start], [end], [0])


@_leaves(16, "RoiAlign")
def _roi_align(call: Call) -> Respelt:
    if call.attribute("coordinate_transformation_mode") != "output_half_pixel":
        raise Decline("that opset has only the mode output_half_pixel")
    return _older(call, *call.node.inputs, coordinate_transformation_mode=None)


def _for_every_axis(call: Call, axes: tuple[int, ...], given: str, *others: Value) -> New:
    """`given` holds a run of values for the listed axes, and one run for each of `others`.

    Each of `others` has a value for every axis, which serves for those that are not listed.
    """
    rank = len(call.shape())
    listed = normalize_axes(axes, rank)
    places = np.arange(len(others) * rank).reshape(-1, rank) + len(others) * len(listed)
    places[:, listed] = np.arange(len(others) * len(listed)).reshape(len(others), -1)
    return op.Gather(op.Concat(given, *others, axis=0), _ints(*places.reshape(-1)))


@_leaves(18, "Pad")
def _pad(call: Call) -> Respelt:
    node, axes = call.node, call.ints("axes", 3)
    if axes is None:
        return _without_defaults(call)
    zeros = _ints(*[0] * len(call.shape()))
    pads = _for_every_axis(call, axes, node.inputs[1], zeros, zeros)
    return _older(call, node.inputs[0], pads, node.input(2))


@_leaves(18, "Resize")
def _resize_axes(call: Call) -> Respelt:
    node, axes = call.node, call.attribute("axes")
    if not axes:
        return _without_defaults(call)
    rank, data = len(call.shape()), node.inputs[0]

    def for_every_axis(index: int, *others: Value) -> Value | None:
        if not node.input(index) or known(call.fact(index).size) == 0:
            return None
        return _for_every_axis(call, axes, node.inputs[index], *others)

    corners = (Tensor.of([end] * rank, call.fact(1).dtype or dtypes.FLOAT) for end in (0, 1))
    region = for_every_axis(1, *corners)
    scales = for_every_axis(2, Tensor.of([1] * rank, dtypes.FLOAT))
    return _older(call, data, region, scales, for_every_axis(3, op.Shape(data)), axes=None)


@_leaves(18, "Split")
def _split_count(call: Call) -> Respelt:
    """The last part may be shorter, where the old operator wants equal ones."""
    if "num_outputs" not in call.node.attributes:
        return None
    data, count = call.node.inputs[0], len(call.node.outputs)
    length = None if call.fact(0).shape is None else call.shape()[call.axis(0)]
    if isinstance(length, int):
        piece = -(-length // count)
        sizes: Value = _ints(*[piece] * (count - 1), length - piece * (count - 1))
    else:
        whole = _size(data, call.attribute("axis", 0))
        part = op.Div(op.Add(whole, _ints(count - 1)), _ints(count))
        sizes = op.Concat(
            *[part] * (count - 1), op.Sub(whole, op.Mul(part, _ints(count - 1))), axis=0
        )
    return _older(call, data, sizes, num_outputs=None)


def overhangs(call: Call) -> Iterator[tuple[int, int]]:
    """For each axis of a pool: how far `ceil_mode` may take the last window beyond the padding,
    and how far it could go before that window holds nothing but padding.
    """
    kernel, shape = call.attribute("kernel_shape"), call.fact(0).shape
    ones, count = [1] * len(kernel), len(kernel)
    pads = call.attribute("pads", [0] * 2 * count)
    for axis, stride in enumerate(call.attribute("strides", ones)):
        span = (kernel[axis] - 1) * call.attribute("dilations", ones)[axis] + 1
        size, overhang = shape and shape[2 + axis], stride - 1
        if isinstance(size, int):
            overhang = (span - size - pads[axis] - pads[count + axis]) % stride
        yield overhang, span - pads[count + axis] - 1


@_leaves(19, "AveragePool")
def _average_pool(call: Call) -> Respelt:
    counts_overhang = call.attribute("ceil_mode") and call.attribute("count_include_pad")
    if counts_overhang and any(overhang for overhang, _ in overhangs(call)):
        raise Decline("runtimes average a window that overhangs the padding differently there")
    return _without_defaults(call)


@_leaves(20, "DFT")
def _dft(call: Call) -> Respelt:
    if call.attribute("inverse") and call.attribute("onesided"):
        raise Decline("that opset has no inverse of a one-sided transform")
    axis = known(call.fact(2).ints, "`axis` must be constant there") if call.node.input(2) else [-2]
    return _older(call, *call.node.inputs[:2], axis=normalize_axes(axis, len(call.shape()))[0])


@_leaves(20, "GridSample")
def _grid_sample(call: Call) -> Respelt:
    if len(call.shape()) != 4:
        raise Decline("that opset samples only images of two dimensions")
    mode = call.attribute("mode", "linear")
    return _older(call, *call.node.inputs, mode=mode if mode == "nearest" else f"bi{mode}")


@_leaves(21, "QuantizeLinear")
def _quantized_type(call: Call) -> Respelt:
    """The older operator takes its type from the zero point."""
    node, dtype = call.node, call.attribute("output_dtype")
    if not dtype:
        return _without_defaults(call)
    zero = node.input(2) or Tensor.of(np.zeros(known(call.fact(1).static_shape)), dtype)
    return _older(call, *node.inputs[:2], zero, output_dtype=None)


@_leaves(22, "AveragePool", "MaxPool")
def _pool(call: Call) -> Respelt:
    if call.attribute("ceil_mode") and any(over > room for over, room in overhangs(call)):
        raise Decline("that opset keeps a last window that lies wholly in the padding")
    return None


@_leaves(24, "Cast", "CastLike")
def _cast(call: Call) -> Respelt:
    result = call.attribute("to", call.fact(1).dtype)
    if result in (TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ):
        raise Decline("that opset turns infinity into NaN in this type")
    return _without_defaults(call)


@_leaves(28, "Mod")
def _mod(call: Call) -> Respelt:
    if not call.attribute("fmod") and call.fact(0).dtype not in dtypes.INTEGERS:
        raise Decline("that opset has fmod=0 only for integers")
    return None
