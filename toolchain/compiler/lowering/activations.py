"""Lowers unary int8 activations to 256-entry lookup tables, and lowers softmax."""

import math
from collections.abc import Callable

import numpy as np

from toolchain.compiler.fixed_point import (
    INT8_RANGE,
    Q31_ONE,
    compute_negative_exp,
    compute_reciprocal,
    multiply_q31,
    quantize_multiplier,
    quantize_range,
    rescale_values,
    shift_right_rounded,
)
from toolchain.compiler.ir import Buffer, BufferMap, KernelCall, LoweredOperator
from toolchain.tflite_io.graph import Operator

# All int8 values in lookup-table order: entry i is the value whose unsigned byte is i.
INT8_VALUES = np.arange(256).astype(np.int8).astype(np.int64)
# With more classes, TFLM's shift by the magnitude of the sum of exponentials exceeds 31 bits.
_MAX_SOFTMAX_CLASSES = 511


def _compute_float32_scale_ratio(operator: Operator, factor: float = 1.0) -> float:
    return float(np.float32(operator.inputs[0].scale) * np.float32(factor) / np.float32(operator.output.scale))


def _evaluate_relu(operator: Operator, centered: np.ndarray) -> np.ndarray:
    return np.asarray(
        np.maximum(rescale_values(centered, _compute_float32_scale_ratio(operator)), 0) + operator.output.zero_point
    )


def _evaluate_relu6(operator: Operator, _: np.ndarray) -> np.ndarray:
    return np.clip(INT8_VALUES, *quantize_range(operator.inputs[0], (0.0, 6.0)))


def _evaluate_leaky_relu(operator: Operator, centered: np.ndarray) -> np.ndarray:
    slope = _compute_float32_scale_ratio(operator, operator.options.get("alpha", 0.0))
    negative = rescale_values(centered, abs(slope)) * (-1 if slope < 0 else 1)
    positive = rescale_values(centered, _compute_float32_scale_ratio(operator))
    return np.where(centered >= 0, positive, negative) + operator.output.zero_point


def _evaluate_quantize(operator: Operator, centered: np.ndarray) -> np.ndarray:
    return rescale_values(centered, operator.inputs[0].scale / operator.output.scale) + operator.output.zero_point


def _compute_input_radius(real_multiplier: float, integer_bits: int) -> int:
    """Return the largest input magnitude that `real_multiplier` maps into a Q format with `integer_bits`."""
    return math.floor((2**integer_bits - 1) * 2.0 ** (31 - integer_bits - math.frexp(real_multiplier)[1]))


def _evaluate_saturating_curve(
    operator: Operator, centered: np.ndarray, evaluate_curve: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply `evaluate_curve` to the inputs in Q4.27, and saturate inputs outside that format's range."""
    real_multiplier = operator.inputs[0].scale * 2**27
    input_radius = _compute_input_radius(real_multiplier, 4)
    unsaturated = evaluate_curve(
        rescale_values(np.where(np.abs(centered) < input_radius, centered, 0), real_multiplier if input_radius else 0)
    )
    return np.select([centered <= -input_radius, centered >= input_radius], INT8_RANGE, unsaturated)


def _evaluate_logistic(operator: Operator, centered: np.ndarray) -> np.ndarray:
    def evaluate_curve(x: np.ndarray) -> np.ndarray:
        positive = np.minimum(2 * compute_reciprocal(compute_negative_exp(-np.abs(x), 4)), Q31_ONE)
        return shift_right_rounded(np.select([x > 0, x < 0], [positive, Q31_ONE - positive], 2**30), 23) - 128

    operator.check_constraint(
        operator.output.zero_point == -128, f"output zero point is {operator.output.zero_point}, expected -128"
    )
    return _evaluate_saturating_curve(operator, centered, evaluate_curve)


def _evaluate_tanh(operator: Operator, centered: np.ndarray) -> np.ndarray:
    def evaluate_curve(x: np.ndarray) -> np.ndarray:
        # Interpreting Q4.27 as Q5.26 doubles x.
        positive = np.minimum(4 * (compute_reciprocal(compute_negative_exp(-np.abs(x), 5)) - 2**29), Q31_ONE)
        return shift_right_rounded(np.sign(x) * positive, 24)

    return _evaluate_saturating_curve(operator, centered, evaluate_curve)


def _evaluate_hard_swish(operator: Operator, centered: np.ndarray) -> np.ndarray:
    """Evaluate x * clip((x + 3) / 6, 0, 1) in TFLM's 16-bit arithmetic."""

    def multiply_q15(values: np.ndarray, multiplier: np.ndarray) -> np.ndarray:
        return multiply_q31(values, min((int(multiplier) + 2**15) >> 16, 2**15 - 1) << 16)

    def shift_left_saturated(values: np.ndarray, bits: int) -> np.ndarray:
        return np.clip(values << max(bits, 0), -(2**15), 2**15 - 1)

    scaled_input = centered << 7
    output_multiplier, output_shift = quantize_multiplier(_compute_float32_scale_ratio(operator, 2**-7))
    operator.check_constraint(
        output_shift <= 0, f"output scale {operator.output.scale:g} is too small for its input scale"
    )
    ramp_multiplier, ramp_shift = quantize_multiplier(
        np.float32(operator.inputs[0].scale / 128) / np.float32(3 / 2**15)
    )
    bits = int(ramp_shift)
    ramp = multiply_q15(shift_left_saturated(scaled_input, bits - 1), ramp_multiplier)
    ramp = shift_left_saturated(ramp, 1) if bits > 0 else shift_right_rounded(ramp, -bits)
    product = ((ramp + 2**15) >> 1) * multiply_q15(scaled_input, output_multiplier)
    return shift_right_rounded(np.sign(product) * (np.abs(product) >> 15), -output_shift) + operator.output.zero_point


ACTIVATION_FUNCTIONS = {
    "HARD_SWISH": _evaluate_hard_swish,
    "LEAKY_RELU": _evaluate_leaky_relu,
    "LOGISTIC": _evaluate_logistic,
    "QUANTIZE": _evaluate_quantize,
    "RELU": _evaluate_relu,
    "RELU6": _evaluate_relu6,
    "TANH": _evaluate_tanh,
}


def build_activation_table(operator: Operator) -> np.ndarray:
    """Return the int8 result of an activation for each of INT8_VALUES, with shape (256,)."""
    return np.clip(
        ACTIVATION_FUNCTIONS[operator.name](operator, INT8_VALUES - operator.inputs[0].zero_point), *INT8_RANGE
    )


def lower_softmax(operator: Operator, buffers: BufferMap, target: Buffer) -> LoweredOperator:
    """Lower SOFTMAX over the last axis, with a precomputed table of exponentials."""
    source, output = operator.inputs[0], operator.output
    operator.check_output_shape(source.shape)
    operator.check_constraint(
        (output.scale, output.zero_point) == (1 / 256, -128),
        f"output scale and zero point are {output.scale:g} and {output.zero_point}, expected 1/256 and -128",
    )
    operator.check_constraint(
        source.shape and source.shape[-1] <= _MAX_SOFTMAX_CLASSES,
        f"input shape is {source.shape}; the last axis may have at most {_MAX_SOFTMAX_CLASSES} classes",
    )
    real_multiplier = operator.options.get("beta", 0.0) * source.scale * 2**26
    operator.check_constraint(
        real_multiplier > 1, f"beta * input scale is {real_multiplier / 2**26:g}, and must exceed 2^-26"
    )
    distances = np.arange(256)
    input_radius = _compute_input_radius(real_multiplier, 5)
    is_in_range = distances <= input_radius
    exponentials = np.where(
        is_in_range,
        compute_negative_exp(rescale_values(-distances * is_in_range, real_multiplier if input_radius else 0), 5),
        0,
    ).astype(np.int32)
    depth = source.shape[-1]
    call = KernelCall.from_fields(
        "softmax", buffers[source], target, rows=source.size // depth, depth=depth, exponentials=exponentials
    )
    return LoweredOperator("softmax", [call])
