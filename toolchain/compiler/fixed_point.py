"""TFLM's fixed-point arithmetic on NumPy arrays, for constants and tables that are computed at compile time."""

import math

import numpy as np
from numpy.typing import ArrayLike
from tflite import ActivationFunctionType

from toolchain.errors import ToolchainError
from toolchain.tflite_io.graph import Operator, Tensor

INT8_RANGE = (-128, 127)
Q31_ONE = 2**31 - 1

_ACTIVATION_RANGES = {
    ActivationFunctionType.NONE: (-math.inf, math.inf),
    ActivationFunctionType.RELU: (0.0, math.inf),
    ActivationFunctionType.RELU6: (0.0, 6.0),
    ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
}


def round_half_away_from_zero(values: ArrayLike) -> np.ndarray:
    """Round to the nearest integer, with ties away from zero. Returns float64."""
    values = np.asarray(values, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values))


def quantize_multiplier(factor: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return (multiplier, shift) such that `factor` is multiplier / 2^31 * 2^shift.

    Raises ToolchainError unless every factor's magnitude is below 2^30.
    """
    if not np.all(np.abs(factor) < 2**30):
        raise ToolchainError(
            f"The model's scales require a requantization factor of {np.max(np.abs(factor)):g}; the limit is 2^30."
        )
    fraction, shift = np.frexp(np.asarray(factor, np.float64))
    multiplier = round_half_away_from_zero(fraction * 2**31).astype(np.int64)
    has_carry = multiplier == 2**31
    multiplier, shift = multiplier >> has_carry, shift.astype(np.int64) + has_carry
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def multiply_q31(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Return a * b / 2^31, rounded half up."""
    return np.asarray((np.asarray(a, np.int64) * np.asarray(b, np.int64) + 2**30) >> 31)


def shift_right_rounded(values: np.ndarray, bits: ArrayLike) -> np.ndarray:
    """Return values / 2^bits, rounded half away from zero."""
    half = (1 << np.asarray(bits, np.int64)) >> 1
    return np.asarray(np.sign(values) * ((np.abs(values) + half) >> bits))


def rescale_values(values: np.ndarray, factor: float) -> np.ndarray:
    """Multiply `values` by the real `factor`, with TFLM's quantized multiplier and rounding."""
    return apply_multiplier(values, *quantize_multiplier(factor))


def apply_multiplier(values: np.ndarray, multiplier: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return values * multiplier / 2^31 * 2^shift with TFLM's two roundings. `shift` is a scalar."""
    widened = (values.astype(np.int64) << max(int(shift), 0)).astype(np.int32)
    return shift_right_rounded(multiply_q31(widened, multiplier), max(-int(shift), 0))


def quantize_range(tensor: Tensor, output_range: tuple[float, float]) -> tuple[int, int]:
    """Convert a real (low, high) range to int8 bounds in the quantization of `tensor`."""
    steps = round_half_away_from_zero(np.array(output_range, np.float32) / np.float32(tensor.scale))
    low, high = np.clip(steps + tensor.zero_point, *INT8_RANGE)
    return int(low), int(high)


def compute_activation_range(operator: Operator) -> tuple[int, int]:
    """Return the int8 (low, high) bounds of the fused activation. Raises ToolchainError if it is not a clamp."""
    activation = operator.options.get("fused_activation_function", ActivationFunctionType.NONE)
    operator.check_constraint(
        activation in _ACTIVATION_RANGES, f"fused activation {activation} is not NONE, RELU, RELU6 or RELU_N1_TO_1"
    )
    return quantize_range(operator.output, _ACTIVATION_RANGES[activation])


def _convert_to_q31(factor: float) -> int:
    return round(factor * 2**31)


def compute_negative_exp(values: np.ndarray, integer_bits: int) -> np.ndarray:
    """Return exp(x) in Q0.31 for fixed-point x <= 0 with `integer_bits`.

    A Taylor series covers x modulo 1/4, and each higher bit of x contributes one constant factor.
    """
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    remainder = (values & (quarter - 1)) - quarter
    x = (remainder << integer_bits) + _convert_to_q31(1 / 8)
    square = multiply_q31(x, x)
    higher_terms = shift_right_rounded(multiply_q31(square, square), 2) + multiply_q31(square, x)
    series = x + shift_right_rounded(multiply_q31(higher_terms, _convert_to_q31(1 / 3)) + square, 1)
    center = _convert_to_q31(math.exp(-1 / 8))
    result = center + multiply_q31(center, series)
    for power in range(-2, integer_bits):
        selected = (remainder - values) & (1 << (fraction_bits + power))
        result = np.where(selected, multiply_q31(result, _convert_to_q31(math.exp(-(2**power)))), result)
    return np.where(values == 0, Q31_ONE, result)


def compute_reciprocal(values: np.ndarray) -> np.ndarray:
    """Return 2 / (1 + x) in Q2.29 for Q0.31 x from 0 to 1, by three Newton-Raphson iterations."""
    half_denominator = (values >> 1) + 2**30
    estimate: np.ndarray = _convert_to_q31(48 / 17 / 4) + multiply_q31(half_denominator, _convert_to_q31(-32 / 17 / 4))
    for _ in range(3):
        estimate = estimate + 4 * multiply_q31(estimate, 2**29 - multiply_q31(half_denominator, estimate))
    return estimate
