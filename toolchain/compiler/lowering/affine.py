"""Fits the affine kernel to a table of exact results. It rounds once where TFLM rounds up to six times."""

import math

import numpy as np

from toolchain.compiler.fixed_point import INT8_RANGE
from toolchain.compiler.ir import LANES, Buffer, KernelCall, align_size
from toolchain.compiler.lowering.activations import INT8_VALUES

_MIN_SHIFT = 16
_MAX_FACTOR = 2**31 - 2**16  # keeps both 16-bit halves signed
_MAX_LANES = 1024
_OFFSET_WEIGHT = INT8_RANGE[0]
_UNBOUNDED = 2**62


def fit_affine_kernel(
    results: np.ndarray, first_slopes: np.ndarray, second_slope: float, first: Buffer, second: Buffer, target: Buffer
) -> KernelCall | None:
    """Return an affine kernel call that reproduces `results` exactly, or None if some channel has no such offset.

    `results` has shape (first value, second value, channel). Slopes are in output steps per input step.
    """
    channels = results.shape[-1]
    lanes = min(math.lcm(channels, LANES), align_size(target.size))
    shift = 31 - math.frexp(1.01 * (1 + np.abs(first_slopes).max() + abs(second_slope)))[1]
    if lanes > _MAX_LANES or shift < _MIN_SHIFT:
        return None
    first_factors, second_factor = np.rint(first_slopes * 2**shift).astype(np.int64), round(second_slope * 2**shift)
    sums = INT8_VALUES[:, None, None] * first_factors + INT8_VALUES[: results.shape[1], None] * second_factor
    low, high = int(results.min()), int(results.max())
    min_offsets = np.where(results > low, (results << shift) - sums, -_UNBOUNDED).max(axis=(0, 1))
    max_offsets = np.where(results < high, ((results + 1) << shift) - 1 - sums, _UNBOUNDED).min(axis=(0, 1))
    offsets = np.clip(0, -(max_offsets // -_OFFSET_WEIGHT), min_offsets // _OFFSET_WEIGHT)
    if np.any(offsets * _OFFSET_WEIGHT > max_offsets) or np.abs(offsets).max() > _MAX_FACTOR:
        return None
    factors = np.stack(np.broadcast_arrays(first_factors, second_factor, offsets))[:, np.arange(lanes) % channels]
    lower = factors.astype(np.int16)
    halves = np.concatenate([lower, ((factors - lower) >> 16).astype(np.int16)])
    packed = halves.reshape(len(halves), -1, LANES // 2).swapaxes(0, 1)
    settings = {"count": target.size, "lanes": lanes, "shift": shift, "low": low, "high": high}
    return KernelCall.from_fields("linear", first, second, target, factors=packed, **settings)
