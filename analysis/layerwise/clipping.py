"""Whether a quantized layer's error comes of values that lie beyond its calibrated ranges."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from graphwright.analysis.layerwise.recording import Recording
from graphwright.analysis.layerwise.values import relative_error
from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Node


def unclipped_error(
    first: Recording,
    second: Recording,
    layer: Sequence[Node],
    partners: Mapping[str, str],
    result: tuple[str, Array],
) -> tuple[float, float]:
    """The error against an A that clips as B's layer does, and the largest share that is clipped.

    `result` is the name of the layer's tensor in A, and the values that B has for it.
    """
    name, got = result
    given = {other: first.values[other].numpy for other in partners.values()}
    feed, shares = dict(first.feed), [0.0]
    for source, low, high in _input_ranges(second, layer):
        other = partners.get(source, source)
        values = given[other]() if other in given else feed.get(other)
        if values is not None and values.dtype.kind == "f":
            # A range that starts at zero stands in for a Relu.
            shares.append(float(np.mean((values > high) | (values < (low or -np.inf)))))
            if other in given:
                given[other] = partial(np.clip, values, low, high)
            else:
                feed[other] = np.clip(values, low, high)
    want = first.real(name, first.run([name], given, feed=feed)[name])
    if _ends_quantized(second, layer) and want.shape == got.shape and got.min() < got.max():
        clipped = np.clip(want, got.min(), got.max())
        shares.append(float(np.mean(clipped != want)))
        want = clipped
    return relative_error(want, got), max(shares)


def _input_ranges(second: Recording, layer: Sequence[Node]) -> Iterator[tuple[str, float, float]]:
    """The tensors that the layer quantizes or reads as integers, each with what fits."""
    for name in dict.fromkeys(name for node in layer for name in node.inputs):
        if (scale := second.scales.get(name)) and name in second.values:
            dtype = second.values[name].dtype
            if dtype in dtypes.INTEGERS:
                limits = np.iinfo(dtypes.numpy_type(dtype))
                low, high = ((n - scale.zero_point) * scale.scale for n in (limits.min, limits.max))
                maker = second.producer(name)
                is_inside = maker.op_type == "QuantizeLinear" and maker in layer
                yield maker.inputs[0] if is_inside else name, low, high


def _ends_quantized(second: Recording, layer: Sequence[Node]) -> bool:
    return layer[-1].op_type == "DequantizeLinear" or layer[-1].output in second.scales
