"""Packs `ct_requantization`, which converts int32 sums to int8 outputs. nn/s3/requantize.S derives the arithmetic."""

from dataclasses import dataclass, replace

import numpy as np

from toolchain.compiler.fixed_point import apply_multiplier, multiply_q31, shift_right_rounded
from toolchain.compiler.ir import LANES
from toolchain.native.constants import Struct

# The range of right shifts that the vector code can express, in addition to `packed_shift`.
MIN_VECTOR_SHIFT, _MAX_VECTOR_SHIFT = 3, 16
_MAX_PACKED_SHIFT = 7
_LOW_LIMB_OFFSET = 2**15


@dataclass(frozen=True)
class Requantization:
    """Each array holds one value per channel, or one for all. `accumulator_bound` bounds a sum's magnitude."""

    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    accumulator_bound: np.ndarray
    zero_point: int
    output_range: tuple[int, int]

    def requantize_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return the kernels' int8 results for `sums`. All channels must share one multiplier and shift."""
        return np.clip(
            apply_multiplier(sums + self.bias, self.multiplier, self.shift) + self.zero_point, *self.output_range
        )

    def fold_constant_channels(self) -> tuple[Requantization, np.ndarray]:
        """Rewrite the channels whose output is independent of their sum. Return the result and a mask of them.

        The caller must zero the masked channels' weights. Training produces such dead channels, and their tiny
        factors would otherwise force the scalar path.
        """
        multiplier, right_shift = (
            np.broadcast_to(values, self.bias.shape) for values in (self.multiplier, -self.shift)
        )
        sum_bounds = self.bias + np.outer([-1, 1], self.accumulator_bound)
        low, high = np.clip(
            shift_right_rounded(multiply_q31(sum_bounds, multiplier), right_shift.clip(0)) + self.zero_point,
            *self.output_range,
        )
        is_constant = (low == high) & (right_shift >= 0) & (np.abs(sum_bounds).max(axis=0) < 2**31)
        if not is_constant.any():
            return self, is_constant
        median_shift = int(
            np.clip(
                np.median(right_shift if is_constant.all() else right_shift[~is_constant]),
                MIN_VECTOR_SHIFT,
                _MAX_VECTOR_SHIFT,
            )
        )
        folded = replace(
            self,
            bias=np.where(is_constant, (low - self.zero_point) << (median_shift + 1), self.bias),
            multiplier=np.where(is_constant, 2**30, multiplier),
            shift=-np.where(is_constant, median_shift, right_shift),
            accumulator_bound=np.where(is_constant, 0, self.accumulator_bound),
        )
        return folded, is_constant

    def pack_constants(self, channels: np.ndarray) -> Struct:
        """Return the `ct_requantization` struct. `channels` maps each lane to its channel, or to -1 if it is unused."""
        bias, multiplier, shift, accumulator_bound = (
            np.where(channels < 0, 0, np.ravel(values)[channels % np.size(values)]).astype(np.int64)
            for values in (self.bias, self.multiplier, self.shift, self.accumulator_bound)
        )
        right_shift = -shift
        fits = [
            (right_shift >= MIN_VECTOR_SHIFT + extra)
            & (right_shift <= _MAX_VECTOR_SHIFT + extra)
            & (np.abs(bias) + accumulator_bound < 2**31 - _LOW_LIMB_OFFSET)
            for extra in range(_MAX_PACKED_SHIFT + 1)
        ]
        packed_shift = int(np.argmax(np.sum(fits, axis=1)))
        is_vectorizable = fits[packed_shift]
        outliers = np.flatnonzero(~is_vectorizable & (multiplier != 0))
        packed = self._pack_vectors(
            np.where(is_vectorizable, bias, 0),
            np.where(is_vectorizable, multiplier, 0),
            np.where(is_vectorizable, right_shift - packed_shift, _MAX_VECTOR_SHIFT),
            packed_shift,
        )
        return Struct(
            "ct_requantization",
            {
                "lanes": len(channels),
                "packed": packed,
                "packed_shift": packed_shift,
                "has_negative_outputs": self._has_negative_outputs,
                "bias": bias.astype(np.int32),
                "multiplier": multiplier.astype(np.int32),
                "shift": shift.astype(np.int8),
                "zero_point": self.zero_point,
                "low": self.output_range[0],
                "high": self.output_range[1],
                "outlier_count": outliers.size,
                **({"outliers": outliers.astype(np.int32)} if outliers.size else {}),
            },
        )

    @property
    def _has_negative_outputs(self) -> bool:
        return self.output_range[0] < self.zero_point

    def _pack_vectors(
        self, bias: np.ndarray, multiplier: np.ndarray, right_shift: np.ndarray, packed_shift: int
    ) -> np.ndarray:
        """Return the vectors of each group of eight lanes, in the order in which nn/s3/requantize.S loads them."""
        factor = multiplier << (17 - right_shift)
        low_limb = factor.astype(np.int16)
        middle_limb = ((factor - low_limb) >> 16).astype(np.int16)
        high_limb = (((factor - low_limb) >> 16) - middle_limb) >> 16
        nudge = 1 << (16 - right_shift)
        offset = (2 * self.zero_point + 1) << packed_shift
        negative_nudge = [2 * nudge] if self._has_negative_outputs else []
        columns = [
            self.output_range[0],
            low_limb,
            middle_limb,
            self.output_range[1],
            *negative_nudge,
            -nudge,
            high_limb,
            -offset,
        ]
        vectors = np.stack([np.broadcast_to(column, bias.shape).reshape(-1, LANES // 2) for column in columns], axis=1)
        biases = (bias + _LOW_LIMB_OFFSET).astype("<i4").view("<i2").reshape(-1, 2, LANES // 2)
        return np.concatenate([biases, vectors.astype(np.int16)], axis=1)
