"""Lays rounded weights out as the tensors of a file, in one of two ways.

*Plain*, as [depth, width], is what DequantizeLinear reads. ONNX Runtime fuses that with its
product only if nothing else reads the tensors, and fails to load it if the product is in a body.

*By column*, as [width, blocks, bytes], is what the runtime's MatMulNBits reads. A Gather can take
rows of a table from it too, so it serves any number of readers with one copy.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import MAIN
from graphwright.core.storage import spill
from graphwright.core.tensor import SPILL_BYTES, Tensor
from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.passes.precision.weights.rounding import MIDDLE, Bits, Rounded

_COLUMNS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class PackedWeight:
    matrix: WeightMatrix
    bits: Bits
    block: int
    """The whole depth, before opset 21 brought blocks."""
    is_plain: bool
    may_use_nbits: bool
    """Whether the target has MatMulNBits."""
    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None
    """8-bit grids are symmetric, and store none."""

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.codes, self.scales, self.zero_points) if part)


def pack(
    matrix: WeightMatrix, rounded: Rounded, bits: Bits, block: int, *, may_use_nbits: bool
) -> PackedWeight:
    first, *others = matrix.stored.all_readers
    is_plain = first.is_product and first.node.graph == MAIN and not others and not may_use_nbits
    zero_points = None
    if is_plain and bits == 8:
        codes, scales = Tensor.of((rounded.codes ^ MIDDLE).view(np.int8)), rounded.scales
    elif is_plain:
        codes, scales = _uint4(rounded.codes), rounded.scales
        zero_points = _uint4(rounded.zero_points)
    else:
        codes, scales = _by_column(rounded.codes, bits, block), rounded.scales.T
        zero_points = Tensor.of(_in_pairs(rounded.zero_points.T)) if bits == 4 else None
    return PackedWeight(
        matrix, bits, block, is_plain, may_use_nbits, codes, Tensor.of(scales), zero_points
    )


def _in_pairs(nibbles: Array) -> Array:
    """Two to a byte along the last axis, the first in the low half."""
    pairs = nibbles[..., ::2].copy()
    pairs[..., : nibbles.shape[-1] // 2] |= nibbles[..., 1::2] << 4
    return pairs


def _uint4(nibbles: Array) -> Tensor:
    data = _in_pairs(nibbles.reshape(-1))
    stored = spill([data.data]) if data.nbytes > SPILL_BYTES else data.tobytes()
    return Tensor(TensorProto.UINT4, nibbles.shape, stored)


def _by_column(codes: Array, bits: Bits, block: int) -> Tensor:
    depth, width = codes.shape
    missing = -depth % block

    def columns(start: int) -> Array:
        padded = np.pad(codes[:, start : start + _COLUMNS_AT_ONCE].T, ((0, 0), (0, missing)))
        return _in_pairs(padded) if bits == 4 else padded

    shape = width, (depth + missing) // block, block * bits // 8
    runs = map(columns, range(0, width, _COLUMNS_AT_ONCE))
    return Tensor.of_blocks(dtypes.onnx_type(codes.dtype), shape, runs)
