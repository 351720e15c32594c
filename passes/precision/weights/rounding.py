"""Rounds a matrix to integers, with a grid for each block of a column.

A layer computes `x @ W`, so what counts is not the error of `W` but that of the product: for the
error `e` of a column it is `eᵀ H e`, with the Hessian `H = XᵀX` of the layer's inputs. It is used
twice. Its diagonal says which weights a grid may clip. And by error feedback, as in GPTQ
(Frantar et al., 2022), the weights that are still to be rounded make up for those before them.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from graphwright.core.dtypes import Array

Bits = Literal[4, 8]

BLOCK = 32
MIDDLE = 128
"""The zero point of every 8-bit grid. Storing one for each block would gain next to nothing."""
_HIGHEST_NIBBLE = 15
_SHARES_OF_RANGE = (1.0, 1.06, 0.96, 0.92, 0.88, 0.82, 0.74)
"""The 4-bit grids that are tried for a block. One that covers less than its range clips it."""
_CACHED_VALUES = 1 << 16
_BATCH = 64
"""So many rows get the feedback of all earlier ones in one matrix product."""


@dataclass(frozen=True, eq=False)
class Rounded:
    """A weight is `(code - zero point) * scale`."""

    codes: Array
    """uint8, as [depth, width]."""
    scales: Array
    """As [blocks, width], like the zero points."""
    zero_points: Array


@dataclass(frozen=True, eq=False)
class Feedback:
    """What rounding needs of a Hessian."""

    importance: Array
    """The mean square of each input."""
    order: Array
    """The most important rows come first, while many others can still make up for them."""
    shares: Array
    """Row `i` in that order takes on `shares[i, j]` of the error of each earlier row `j`."""

    @classmethod
    def of(cls, hessian: Array, damping: float) -> Self:
        """`damping` is the share by which correlations are distrusted, as samples are few."""
        importance = np.diagonal(hessian).copy()
        importance += 0.01 * (np.median(importance) or importance.mean() or 1.0)
        order = np.argsort(-importance, kind="stable")
        backwards = order[::-1]
        damped = hessian[np.ix_(backwards, backwards)]
        np.fill_diagonal(damped, importance[backwards] * (1 + damping))
        # H = Sᵀ D S, with S lower triangular, is Cholesky's factoring in the reverse order.
        factor = np.linalg.cholesky(damped)
        factor /= np.diagonal(factor).copy()
        return cls(importance, order, np.ascontiguousarray(factor[::-1, ::-1].T))


def round_matrix(
    matrix: Array, bits: Bits, block: int, scale_type: np.dtype, feedback: Feedback | None = None
) -> Rounded:
    """`matrix` is float32, as [depth, width]. Its columns are independent of each other."""
    depth = len(matrix)
    blocks = _in_blocks(matrix, block)
    if bits == 8:
        scales = _stored(np.abs(blocks).max(1) / (MIDDLE - 1), scale_type)
        zero_points = np.full_like(scales, MIDDLE)
    else:
        importance = np.ones(depth, np.float32) if feedback is None else feedback.importance
        scales, zero_points = _fit_grids(blocks, _in_blocks(importance[:, None], block))
        scales = _stored(scales, scale_type)
    highest = 2**bits - 1
    if feedback is None:
        codes = _nearest(blocks, scales[:, None], zero_points[:, None], highest)
        codes = codes.reshape(-1, matrix.shape[1])[:depth]
    else:
        codes = _with_feedback(matrix, scales, zero_points, block, highest, feedback)
    return Rounded(codes.astype(np.uint8), scales.astype(scale_type), zero_points.astype(np.uint8))


def dequantized(rounded: Rounded, block: int) -> Array:
    values = _in_blocks(rounded.codes, block).astype(np.float32)
    values -= rounded.zero_points[:, None]
    values *= rounded.scales[:, None]
    return values.reshape(-1, values.shape[2])[: len(rounded.codes)]


def _in_blocks(matrix: Array, block: int) -> Array:
    """As [blocks, block, width]. Zeros fill the last block: every grid holds zero anyway."""
    missing = -len(matrix) % block
    padded = np.pad(matrix, ((0, missing), (0, 0))) if missing else matrix
    return padded.reshape(-1, block, matrix.shape[1])


def _stored(scales: Array, scale_type: np.dtype) -> Array:
    """The scales as the file will have them, and never zero.

    Subnormal ones have few digits, so they are rounded up: a smaller grid would clip.
    """
    scales = np.maximum(scales, 1e-30)
    nearest = scales.astype(scale_type)
    is_short = (nearest < scales) & (nearest < np.finfo(scale_type).smallest_normal)
    return np.where(is_short, np.nextafter(nearest, np.inf), nearest).astype(np.float32)


def _nearest(values: Array, scales: Array, zero_points: Array, highest: int) -> Array:
    codes: Array = values / scales
    np.rint(codes, out=codes)
    codes += zero_points
    return codes.clip(0, highest, out=codes)


def _fit_grids(blocks: Array, importance: Array) -> tuple[Array, Array]:
    """The scales and zero points, fitted a few blocks at a time so as to stay in the cache."""
    step = max(1, _CACHED_VALUES // blocks[0].size)
    weights = (importance / importance.max()).transpose(0, 2, 1)
    fitted = [
        _best_grids(blocks[start : start + step], weights[start : start + step])
        for start in range(0, len(blocks), step)
    ]
    scales, zero_points = (np.concatenate(part)[:, 0] for part in zip(*fitted, strict=True))
    return scales, zero_points


def _best_grids(blocks: Array, importance: Array) -> tuple[Array, Array]:
    """For each block, the grid with the least squared error, weighted by importance.

    Each grid that is tried gives codes, and least squares then gives the best scale for those.
    """
    lowest = np.minimum(blocks.min(1, keepdims=True), 0)
    spans = np.maximum(blocks.max(1, keepdims=True), 0) - lowest
    unit = np.maximum(spans / _HIGHEST_NIBBLE, 1e-30)
    values, centers = blocks / unit, (lowest + spans / 2) / unit
    best_gain, best_scales, best_zeros = (
        np.zeros_like(unit),
        np.ones_like(unit),
        np.zeros_like(unit),
    )
    for share in _SHARES_OF_RANGE:
        zeros = np.rint(_HIGHEST_NIBBLE / 2 - centers / share).clip(0, _HIGHEST_NIBBLE)
        steps = np.rint(values * (1 / share))
        np.maximum(steps, -zeros, out=steps)
        np.minimum(steps, _HIGHEST_NIBBLE - zeros, out=steps)
        overlap = importance @ (steps * values)
        scales = overlap / np.maximum(importance @ (steps * steps), 1e-30)
        gain = scales * overlap  # By how much the error is less than with all weights at zero.
        is_better = gain > best_gain
        best_gain = np.maximum(gain, best_gain)
        best_scales = np.where(is_better, scales, best_scales)
        best_zeros = np.where(is_better, zeros, best_zeros)
    return best_scales * unit, best_zeros


def _with_feedback(
    matrix: Array, scales: Array, zero_points: Array, block: int, highest: int, feedback: Feedback
) -> Array:
    """Round row by row, each after adding its share of the errors that were made so far."""
    order, shares = feedback.order, feedback.shares
    codes = np.empty(matrix.shape, np.uint8)
    errors = np.empty_like(matrix)
    for start in range(0, len(order), _BATCH):
        rows = order[start : start + _BATCH]
        wanted = matrix[rows] + shares[start : start + _BATCH, :start] @ errors[:start]
        for place, row in enumerate(rows, start):
            values = wanted[place - start] + shares[place, start:place] @ errors[start:place]
            scale, zero_point = scales[row // block], zero_points[row // block]
            codes[row] = nearest = _nearest(values, scale, zero_point, highest)
            errors[place] = matrix[row] - (nearest - zero_point) * scale
    return codes
