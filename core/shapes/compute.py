"""Shapes of the operators that compute."""

from graphwright.core import operators
from graphwright.core.shapes.call import (
    Call,
    Inferred,
    PartialShape,
    each_output,
    known,
    normalize_axes,
    shape_of,
)
from graphwright.core.shapes.dims import Dim, at_least, ceil_divide, floor_divide
from graphwright.core.shapes.fact import Shape
from graphwright.core.shapes.layout import broadcast_shapes

_EXACT_IN_FLOAT = 1 << 24
_SHAPE_PRESERVING = """BatchNormalization CastLike Clip CumSum GroupNormalization Hardmax
    InstanceNormalization LayerNormalization LogSoftmax LpNormalization LRN RMSNormalization
    RandomNormalLike RandomUniformLike RotaryEmbedding ScatterElements ScatterND Softmax Trilu
    DequantizeLinear QuantizeLinear"""


@shape_of(*operators.UNARY, *_SHAPE_PRESERVING.split())
def _same_as_input(call: Call) -> Inferred:
    return call.shape()


@shape_of("PRelu")
def _prelu(call: Call) -> Inferred:
    """The standard forbids a slope that stretches the input, but ONNX Runtime allows it."""
    return broadcast_shapes(call.shape(0), call.shape(1))


@shape_of("Dropout")
def _dropout(call: Call) -> Inferred:
    return each_output(call.shape() for _ in call.node.outputs)


@shape_of(*operators.BROADCASTING)
def _broadcast(call: Call) -> Inferred:
    if call.attribute("broadcast"):  # Before opset 7 only the second input could be stretched.
        return call.shape()
    return broadcast_shapes(*map(call.shape, range(len(call.node.inputs))))


@shape_of("MatMul", "MatMulInteger")
def _matmul(call: Call) -> Inferred:
    left, right = call.shape(0), call.shape(1)
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *columns)


@shape_of("Gemm")
def _gemm(call: Call) -> Inferred:
    left, right = call.fact(0).shape or (None, None), call.fact(1).shape or (None, None)
    return left[1 if call.attribute("transA") else 0], right[0 if call.attribute("transB") else 1]


@shape_of("Einsum")
def _einsum(call: Call) -> Inferred:
    """Runtimes broadcast the axes that share a letter, which ONNX's own inference overlooks.

    Where a 1 is stretched the size stays unknown, as ONNX's checker would object to the truth.
    """
    terms, arrow, result = call.attribute("equation").replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
        result = "..." + "".join(once)
    sizes: dict[str, PartialShape] = {".": ()}
    for index, term in enumerate(terms.replace("...", ".").split(",")):
        shape, start = call.shape(index), 0
        for letter in term:
            end = start + (len(shape) - len(term) + 1 if letter == "." else 1)
            seen, now = sizes.get(letter, shape[start:end]), shape[start:end]
            is_stretched = letter != "." and seen != now and (1,) in (seen, now)
            sizes[letter] = (None,) if is_stretched or None in seen else broadcast_shapes(seen, now)
            start = end
    return tuple(size for letter in result.replace("...", ".") for size in sizes[letter])


@shape_of("NonZero")
def _non_zero(call: Call) -> Inferred:
    """For a scalar, ONNX and its runtimes disagree on the number of rows."""
    return call.fact(0).rank or None, None


def reduced_axes(call: Call) -> tuple[int, ...]:
    rank = len(call.shape())
    if axes := call.ints("axes", 1):
        return normalize_axes(axes, rank)
    return () if call.attribute("noop_with_empty_axes") else tuple(range(rank))


@shape_of(*operators.REDUCTIONS, "ArgMax", "ArgMin")
def _reduce(call: Call) -> Inferred:
    axes = (call.axis(0),) if call.node.op.startswith("Arg") else reduced_axes(call)
    if call.attribute("keepdims", 1):
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(call.shape()))
    return tuple(dim for axis, dim in enumerate(call.shape()) if axis not in axes)


def _windows(call: Call, kernel: tuple[Dim, ...]) -> list[tuple[Dim, Dim, int, int]]:
    """For each spatial axis: its length, the kernel's reach, the stride and the total padding."""
    count = len(kernel)
    pads = call.attribute("pads") or (0,) * 2 * count
    if call.attribute("auto_pad") == "VALID":
        pads = (0,) * 2 * count
    return [
        (length, (size - 1) * dilation + 1, known(stride if stride > 0 else None), before + after)
        for length, size, dilation, stride, before, after in zip(
            call.shape()[2:],
            kernel,
            call.attribute("dilations") or (1,) * count,
            call.attribute("strides") or (1,) * count,
            pads[:count],
            pads[count:],
            strict=True,
        )
    ]


def _pads_to_same(call: Call) -> bool:
    return str(call.attribute("auto_pad", "")).startswith("SAME")


@shape_of("Conv", "ConvInteger")
def _conv(call: Call) -> Inferred:
    weight = call.shape(1)
    spatial = [
        ceil_divide(length, stride)
        if _pads_to_same(call)
        else floor_divide(length + padding - reach, stride) + 1
        for length, reach, stride, padding in _windows(call, weight[2:])
    ]
    for size in spatial:
        call.fails_if_zero(size)
    return (call.shape()[0], weight[0], *spatial)


@shape_of("MaxPool", "AveragePool", "LpPool")
def _pool(call: Call) -> Inferred:
    spatial: list[Dim | None] = []
    pads, dilated = call.attribute("pads"), max(call.attribute("dilations") or (1,)) > 1
    windows = _windows(call, known(call.attribute("kernel_shape")))
    for axis, (length, reach, stride, padding) in enumerate(windows):
        slack = length + padding - reach
        if _pads_to_same(call):
            odd = dilated or call.attribute("ceil_mode")
            spatial.append(None if odd else ceil_divide(length, stride))
        elif stride > 1 and not at_least(slack, 0):
            spatial.append(None)  # Runtimes round a window that overhangs its input differently.
        elif not call.attribute("ceil_mode"):
            spatial.append(floor_divide(slack, stride) + 1)
        else:
            last = ceil_divide(slack, stride)
            inside = at_least(length + (pads[axis] if pads else 0) - 1, last * stride)
            spatial.append(last + 1 if inside else None)
    return each_output((*call.shape()[:2], *spatial) for _ in call.node.outputs)


@shape_of("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: Call) -> Inferred:
    return (*call.shape()[:2], *[1] * (len(call.shape()) - 2))


@shape_of("ConvTranspose")
def _conv_transpose(call: Call) -> Inferred:
    weight = call.shape(1)
    windows = _windows(call, weight[2:])
    extras = call.attribute("output_padding") or (0,) * len(windows)
    spatial: list[Dim | None] = [
        None if _pads_to_same(call) else stride * (length - 1) + extra + reach - padding
        for (length, reach, stride, padding), extra in zip(windows, extras, strict=True)
    ]
    if stated := call.attribute("output_shape"):
        spatial = list(stated[-len(windows) :])
    return (call.shape()[0], weight[1] * call.attribute("group", 1), *spatial)


@shape_of("Resize", "Upsample")
def _resize(call: Call) -> Inferred:
    shape = call.shape()
    result: list[Dim | None] = [None] * len(shape)
    axes = normalize_axes(call.attribute("axes") or range(len(shape)), len(shape))
    scales = call.fact(1 if call.opset < 11 else 2).constant
    cropping = call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    if call.fact(3).size and call.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
        sizes = dict(zip(axes, known(call.values("sizes", 3)), strict=True))
        return tuple(sizes.get(axis, dim) for axis, dim in enumerate(shape))
    if scales is not None and scales.size and not cropping:
        factors = dict(zip(axes, scales.numpy().tolist(), strict=True))
        for axis, dim in enumerate(shape):
            # Runtimes multiply in float32, which is exact only for plain factors and short axes.
            numerator, denominator = float(factors.get(axis, 1)).as_integer_ratio()
            is_short = isinstance(dim, int) and dim * numerator <= _EXACT_IN_FLOAT
            if denominator <= 64 and (is_short or not call.is_proof):
                result[axis] = floor_divide(dim * numerator, denominator)
    return tuple(result)


@shape_of("Attention")
def _attention(call: Call) -> Inferred:
    query, value = call.shape(0), call.shape(2)
    result: PartialShape
    if len(query) == 4:
        result = (*query[:3], value[3])
    else:
        head = floor_divide(value[2], known(call.attribute("kv_num_heads") or None))
        result = (*query[:2], head * known(call.attribute("q_num_heads")))
    if call.fact(4).shape is None or call.fact(5).shape is None:
        return result
    caches: list[PartialShape] = [
        extended(call.shape(4), call.shape(1)),
        extended(call.shape(5), value),
    ]
    return [result, *caches]


def extended(cache: Shape, new: Shape) -> Shape:
    """A cache `[batch, heads, length, size]` after new tokens, with a head axis or without."""
    return (new[0], cache[1], cache[2] + new[-2], cache[3])
