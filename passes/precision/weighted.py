"""The integer forms of the nodes that read a stored weight: products, lookups, and any other.

They are written here, and not by ONNX Runtime's quantizers, because those give each reader
integers of its own, and hold several copies of a weight in memory. The patterns are the same, so
the runtime fuses them into the same kernels.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import FLOAT, Array
from graphwright.core.model import Node, NodeId
from graphwright.passes.precision.calibration import Range
from graphwright.passes.precision.channels import ChannelWeights, along
from graphwright.passes.precision.drafts import PieceDraft
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.passes.precision.stored import Axes, StoredWeight, WeightReader
from graphwright.runtime.quantizer import activation_grid

Form = Literal["static", "dynamic", "rowwise", "int16"]

_SMALLEST_ROW = 1e-20
"""Keeps a row of zeros from being divided by zero."""
_LARGEST_BIAS = 2**31 * 0.999


class WeightedForms:
    def __init__(
        self,
        stitcher: Stitcher,
        weights: Mapping[str, StoredWeight],
        weight_only: Collection[NodeId],
        ranges: Mapping[str, Range],
        *,
        reduce_range: bool,
        only_static: bool,
    ) -> None:
        """`weights` has each under all of its names. `only_static` forbids grids at run time."""
        self._stitcher, self._model, self._weights = stitcher, stitcher.model, weights
        self._weight_only, self._ranges = weight_only, ranges
        self._reduce_range, self._only_static = reduce_range, only_static
        self._chosen: dict[tuple[StoredWeight, Form], ChannelWeights] = {}
        self._plain: dict[tuple[StoredWeight, int, Axes, int], ChannelWeights] = {}

    def make(self, node: Node, form: Form) -> LoweredUnit:
        draft = PieceDraft(self._stitcher, node)
        index = 0 if node.op == "Gather" else 1
        if node.id in self._weight_only:
            return self._on_dequantized(draft, form)
        weight = self._weights[node.inputs[index]]
        reader = WeightReader(node, index, weight.names[node.inputs[index]])
        rounded = self._rounded(weight, form)
        is_calibrated = node.inputs[0] in self._ranges
        if reader.is_lookup and _can_look_up(reader, rounded):
            result = self._lookup(draft, reader, rounded)
        elif reader.is_lookup or _channel_axis(reader) != rounded.channel_axis:
            return self._on_dequantized(draft, form)
        elif form in ("static", "int16") and is_calibrated:
            result = self._static(draft, reader, rounded, wide=form == "int16")
        elif form == "int16" or (form == "static" and self._only_static):
            return self._on_dequantized(draft, form)
        else:
            result = self._at_run_time(draft, reader, rounded, by_rows=form == "rowwise")
        draft.cast(result, FLOAT, weight.tensor.dtype)
        draft.deliver()
        return draft.piece()

    # The integers

    def _rounded(self, weight: StoredWeight, form: Form) -> ChannelWeights:
        if (weight, form) not in self._chosen:
            self._chosen[weight, form] = self._round(weight, form)
        return self._chosen[weight, form]

    def _round(self, weight: StoredWeight, form: Form) -> ChannelWeights:
        """The first layer that has an integer kernel decides, and the other readers follow."""
        readers = weight.all_readers
        layers = [
            r for r in weight.readers if not r.is_lookup and r.node.id not in self._weight_only
        ]
        first = (layers or readers)[0]
        layout = first.axes if form in ("static", "int16") else _kernel_axes(first)
        if not layers or any(reader.is_lookup for reader in readers):
            layout = tuple(range(weight.tensor.rank))
        largest = 32767 if form == "int16" else 64 if self._reduce_range and layers else 127
        key = weight, _channel_axis(first), layout, largest
        rounded = self._plain.setdefault(key, ChannelWeights(*key))
        if form == "rowwise" and (factors := self._column_factors(weight, layers)) is not None:
            return replace(rounded, factors=factors)
        if form in ("static", "int16"):
            needs = [
                self._scales_for_bias(r.node, form) for r in layers if self._has_bias(r, first)
            ]
            if needs and (np.max(needs, axis=0) > rounded.scales).any():
                return replace(rounded, least_scales=np.max(needs, axis=0))
        return rounded

    def _has_bias(self, reader: WeightReader, first: WeightReader) -> bool:
        node, is_alike = reader.node, _channel_axis(reader) == _channel_axis(first)
        return (
            is_alike
            and reader.is_product
            and bool(node.input(2))
            and node.inputs[0] in self._ranges
        )

    def _scales_for_bias(self, gemm: Node, form: Form) -> Array:
        """The least that let the bias fit in 32 bits, on the grid of the product's sums."""
        scale, _ = self._grid(gemm.inputs[0], wide=form == "int16")
        bias = self._model.constants[gemm.inputs[2]].numpy().astype(np.float64)
        return np.asarray(np.abs(bias) / (float(scale) * _LARGEST_BIAS))

    def _column_factors(self, weight: StoredWeight, layers: list[WeightReader]) -> Array | None:
        """How much larger than usual each column of the layers' inputs gets, as a square root."""
        if not layers or (axis := layers[0].stored_summed_axis) is None:
            return None
        alike = (r.node.inputs[0] for r in layers if r.stored_summed_axis == axis)
        seen = [self._ranges[name].magnitudes for name in alike if name in self._ranges]
        if not seen:
            return None
        peaks = np.max(seen, axis=0)
        typical = float(np.median(peaks)) or 1.0
        factors = np.sqrt(np.maximum(peaks / typical, 1), dtype=np.float32)
        return along(factors, axis, weight.tensor.rank)

    def _grid(self, name: str, *, wide: bool) -> tuple[Array, Array]:
        seen = self._ranges[name]
        return activation_grid(seen.lowest.min(), seen.highest.max(), wide=wide)

    # The forms

    def _static(
        self, draft: PieceDraft, reader: WeightReader, rounded: ChannelWeights, *, wide: bool
    ) -> str:
        """QuantizeLinear and DequantizeLinear before the node, on a grid fixed by calibration."""
        node = reader.node
        scale, zero_point = self._grid(node.inputs[0], wide=wide)
        grid = (
            draft.store(f"{node.inputs[0]}_scale", scale),
            draft.store(
                f"{node.inputs[0]}_zero_point", zero_point, dtypes.onnx_type(zero_point.dtype)
            ),
        )
        rows = draft.cast(node.inputs[0], rounded.weight.tensor.dtype, FLOAT)
        rows = draft.add("DequantizeLinear", draft.add("QuantizeLinear", rows, *grid), *grid)
        inputs = [rows, _dequantized(draft, rounded, reader.axes)]
        if bias := node.input(2):
            scales = scale * rounded.scales
            values = np.rint(self._model.constants[bias].numpy().astype(np.float64) / scales)
            parts = (
                draft.store(f"{bias}_quantized", values, dtypes.INT32),
                draft.store(f"{bias}_scale", scales),
                draft.store(f"{bias}_zero_point", np.zeros(scales.shape), dtypes.INT32),
            )
            inputs.append(draft.add("DequantizeLinear", *parts, axis=0))
        return draft.repeat(inputs, renamed=[0])[0]

    def _at_run_time(
        self, draft: PieceDraft, reader: WeightReader, rounded: ChannelWeights, *, by_rows: bool
    ) -> str:
        """A product whose input gets its grid as the model runs, from the values at hand.

        In a transformer a few channels of a few tokens are a hundred times larger than the rest,
        and one grid for all leaves the rest with two or three levels. So `by_rows` divides each
        column by a constant that moves into the weights (as in SmoothQuant), and each row by its
        own largest value, which multiplies the result again. In exact arithmetic nothing changes.
        """
        node, name, dtype = reader.node, rounded.weight.name, rounded.weight.tensor.dtype
        rows = draft.cast(node.inputs[0], dtype, FLOAT)
        if rounded.factors is not None:
            inverse = draft.store(f"{name}_column_scale", 1 / rounded.factors.ravel())
            rows = draft.add("Mul", rows, inverse)
        if by_rows:
            peaks = self._row_peaks(draft, rows)
            rows = draft.add("Div", rows, peaks)
        integers, scale, zero_point = draft.add_several("DynamicQuantizeLinear", 3, rows)
        scale = draft.add("Mul", scale, draft.store(f"{name}_scale", rounded.scales))
        matrix = _integers(draft, rounded, _kernel_axes(reader))
        sums = draft.add("MatMulInteger", integers, matrix, zero_point, *_zeros(draft, rounded))
        result = draft.add("Mul", draft.add("Cast", sums, to=FLOAT), scale)
        if by_rows:
            result = draft.add("Mul", result, peaks)
        if bias := node.input(2):
            result = draft.add("Add", result, draft.cast(bias, dtype, FLOAT))
        return result

    def _row_peaks(self, draft: PieceDraft, rows: str) -> str:
        magnitudes = draft.add("Abs", rows)
        if self._model.opset < 18:
            peaks = draft.add("ReduceMax", magnitudes, axes=(-1,))
        else:
            peaks = draft.add("ReduceMax", magnitudes, draft.store("last_axis", [-1], dtypes.INT64))
        return draft.add("Max", peaks, draft.store("smallest_row", _SMALLEST_ROW))

    def _lookup(self, draft: PieceDraft, reader: WeightReader, rounded: ChannelWeights) -> str:
        """Only the rows that are looked up become floats."""
        indices, name = reader.node.inputs[1], rounded.weight.name
        axis = _gathered_axis(reader)
        (rows,) = draft.repeat([_integers(draft, rounded, reader.axes), indices], renamed=[0])
        result = draft.add("DequantizeLinear", rows, draft.store("one", 1))
        for purpose, values in _multipliers(rounded).items():
            values = values.transpose(reader.axes)
            if values.shape[axis] > 1:
                stored = draft.store(f"{name}_{purpose}", values)
                factor = draft.add("Gather", stored, indices, axis=axis)
            else:
                factor = draft.store(f"{name}_{purpose}", values.reshape(values.shape[axis + 1 :]))
            result = draft.add("Mul", result, factor)
        return result

    def _on_dequantized(self, draft: PieceDraft, form: Form) -> LoweredUnit:
        """The node as it is, in float, for which the weights are stored as integers."""
        inputs = list(draft.node.inputs)
        for place, name in enumerate(inputs):
            if weight := self._weights.get(name):
                rounded, axes = self._rounded(weight, form), weight.names[name]
                values = _dequantized(draft, rounded, axes)
                if rounded.factors is not None:
                    inverse = (1 / rounded.factors).transpose(axes)
                    values = draft.add("Mul", values, draft.store(f"{name}_column_scale", inverse))
                inputs[place] = draft.cast(values, FLOAT, weight.tensor.dtype)
        draft.repeat(inputs)
        return draft.piece()


def _integers(draft: PieceDraft, rounded: ChannelWeights, axes: Axes) -> str:
    stored = draft.store(f"{rounded.weight.name}_quantized", rounded.integers)
    return draft.turned(stored, rounded.layout, axes)


def _dequantized(draft: PieceDraft, rounded: ChannelWeights, axes: Axes) -> str:
    scales = draft.store(f"{rounded.weight.name}_scale", rounded.scales)
    inputs = _integers(draft, rounded, axes), scales, *_zeros(draft, rounded)
    return draft.add("DequantizeLinear", *inputs, axis=axes.index(rounded.channel_axis))


def _zeros(draft: PieceDraft, rounded: ChannelWeights) -> list[str]:
    """The zero points. The integer kernel refuses a vector of them beside a batch of matrices."""
    if rounded.weight.tensor.rank > 2:
        return []
    zeros = np.zeros(rounded.scales.shape)
    return [draft.store(f"{rounded.weight.name}_zero_point", zeros, rounded.integers.dtype)]


def _multipliers(rounded: ChannelWeights) -> dict[str, Array]:
    """What makes the weight of its integers again. Each broadcasts against the stored tensor."""
    found = {"scale": along(rounded.scales, rounded.channel_axis, rounded.weight.tensor.rank)}
    return found if rounded.factors is None else {**found, "column_scale": 1 / rounded.factors}


def _gathered_axis(reader: WeightReader) -> int:
    return int(reader.node.attributes.get("axis", 0)) % len(reader.axes)


def _can_look_up(reader: WeightReader, rounded: ChannelWeights) -> bool:
    """Whether no scale varies along an axis before the indices, where it would not broadcast."""
    before = reader.axes[: _gathered_axis(reader)]
    return all(
        values.shape[axis] == 1 for values in _multipliers(rounded).values() for axis in before
    )


def _kernel_axes(reader: WeightReader) -> Axes:
    """The order in which MatMulInteger wants the weight."""
    return reader.axes[::-1] if reader.node.attributes.get("transB") else reader.axes


def _channel_axis(reader: WeightReader) -> int:
    """The stored axis that this reader would have a scale along: one that it does not sum over."""
    if reader.is_lookup:
        return reader.axes[_gathered_axis(reader)]
    if reader.is_product:
        last, before = reader.axes[-1], reader.axes[-2]
        return before if reader.stored_summed_axis == last else last
    return reader.axes[1 if reader.node.op == "ConvTranspose" else 0]
