"""Lowers elementwise operators."""

from typing import NamedTuple

import numpy as np

from toolchain.compiler.fixed_point import INT8_RANGE, compute_activation_range, quantize_multiplier, rescale_values
from toolchain.compiler.ir import LANES, Buffer, BufferMap, KernelCall, LoweredOperator, align_size
from toolchain.compiler.lowering.activations import ACTIVATION_FUNCTIONS, INT8_VALUES, build_activation_table
from toolchain.compiler.lowering.affine import fit_affine_kernel
from toolchain.compiler.packing.requantization import Requantization
from toolchain.compiler.strided_copy import build_gather_call, build_offsets
from toolchain.native import lib
from toolchain.tflite_io.graph import Operator, Tensor

BINARY_OPERATORS = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
# TFLM shifts the inputs of ADD and SUB left by this many bits before rescaling them.
_ADD_BITS = 20
_MAX_CHANNEL_TABLES = 1024


def build_lookup_table(operator: Operator) -> tuple[Tensor, np.ndarray] | None:
    """Return (input tensor, (256,) results in INT8_VALUES order) if `operator` is unary in effect, or else None."""
    if operator.name in ACTIVATION_FUNCTIONS:
        source, table = operator.inputs[0], build_activation_table(operator)
    elif operator.name in BINARY_OPERATORS and any(_is_scalar(tensor) for tensor in operator.inputs):
        input_index = int(_is_scalar(operator.inputs[1]))
        scalar = operator.get_constant(input_index, np.int8).ravel()
        source = operator.inputs[1 - input_index]
        table = evaluate_binary(operator, *((INT8_VALUES, scalar) if input_index else (scalar, INT8_VALUES)))
    else:
        return None
    operator.check_constraint(
        source.size == operator.output.size, f"input has {source.size} elements but output has {operator.output.size}"
    )
    return source, table


def build_channel_lookup_table(operator: Operator) -> tuple[Tensor, np.ndarray] | None:
    """Return (input tensor, (256, channel) results) for arithmetic with a per-channel constant, or else None."""
    if operator.name not in BINARY_OPERATORS:
        return None
    input_index = int(operator.inputs[1].data is not None)
    source, constant = operator.inputs[1 - input_index], operator.inputs[input_index]
    is_per_channel = (
        constant.shape[-1:] == source.shape[-1:] == (constant.size,) and constant.size <= _MAX_CHANNEL_TABLES
    )
    if source.data is not None or constant.data is None or source.shape != operator.output.shape or not is_per_channel:
        return None
    pair = INT8_VALUES[:, None], operator.get_constant(input_index, np.int8).ravel()
    return source, evaluate_binary(operator, *(pair if input_index else pair[::-1]))


def _is_scalar(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.size == 1


def lower_lookup(table: np.ndarray, source: Buffer, target: Buffer) -> LoweredOperator:
    """Lower a unary function, given as its (256,) results in INT8_VALUES order."""
    return LoweredOperator(
        "lookup", [KernelCall.from_fields("lookup", source, target, count=target.size, table=table.astype(np.int32))]
    )


class _AddTerms(NamedTuple):
    """Each input's (256,) table of addends, and the factor that rescales their sum to the output."""

    first: np.ndarray
    second: np.ndarray
    factor: float


def _compute_add_terms(operator: Operator) -> _AddTerms:
    common_scale = 2 * max(tensor.scale for tensor in operator.inputs)
    first, second = (
        rescale_values((INT8_VALUES - tensor.zero_point) << _ADD_BITS, tensor.scale / common_scale)
        for tensor in operator.inputs
    )
    return _AddTerms(
        first, -second if operator.name == "SUB" else second, common_scale / (2**_ADD_BITS * operator.output.scale)
    )


def _compute_product_factor(operator: Operator) -> float:
    return operator.inputs[0].scale * operator.inputs[1].scale / operator.output.scale


def evaluate_binary(operator: Operator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return TFLM's result of one of BINARY_OPERATORS for the int8 values `first` and `second`, which broadcast."""
    if operator.name in ("MAXIMUM", "MINIMUM"):
        return np.asarray((np.maximum if operator.name == "MAXIMUM" else np.minimum)(first, second))
    if operator.name == "MUL":
        sums = (first - operator.inputs[0].zero_point) * (second - operator.inputs[1].zero_point)
        factor = _compute_product_factor(operator)
    else:
        first_terms, second_terms, factor = _compute_add_terms(operator)
        sums = first_terms[first] + second_terms[second]
    return np.clip(rescale_values(sums, factor) + operator.output.zero_point, *compute_activation_range(operator))


def _broadcast_inputs(operator: Operator, buffers: BufferMap) -> tuple[list[KernelCall], list[Buffer]]:
    """Return the calls that expand the inputs to the output shape, and the buffers that hold the results."""
    shapes = [tensor.shape for tensor in operator.inputs]
    pairs = zip(reversed(shapes[0]), reversed(shapes[1]), strict=False)
    operator.check_constraint(
        all(a == b or 1 in (a, b) for a, b in pairs), f"input shapes {shapes[0]} and {shapes[1]} do not broadcast"
    )
    operator.check_output_shape(np.broadcast_shapes(*shapes))
    calls, sources = [], []
    for tensor in operator.inputs:
        source = buffers[tensor]
        if tensor.size < operator.output.size:
            view = np.broadcast_to(build_offsets(tensor.shape), operator.output.shape)
            source = Buffer(view.size)
            calls.append(build_gather_call(buffers[tensor], view, source))
        sources.append(source)
    return calls, sources


def _build_requantized_call(
    kernel: str,
    factor: float,
    zero_point: int,
    output_range: tuple[int, int],
    *buffers: Buffer,
    **settings: int | np.ndarray,
) -> KernelCall:
    requantization = Requantization(
        np.array(0), *quantize_multiplier(factor), np.array(2**30), zero_point, output_range
    )
    scratch = Buffer(4 * min(align_size(buffers[-1].size), lib.CT_ELEMENTWISE_BLOCK))
    packed = requantization.pack_constants(np.zeros(LANES, int))
    return KernelCall.from_fields(kernel, *buffers, scratch, count=buffers[-1].size, requantization=packed, **settings)


def _build_add_call(terms: _AddTerms, zero_point: int, output_range: tuple[int, int], *buffers: Buffer) -> KernelCall:
    first, second = terms.first.astype(np.int32), terms.second.astype(np.int32)
    return _build_requantized_call(
        "add", terms.factor, zero_point, output_range, *buffers, first_terms=first, second_terms=second
    )


def _build_multiply_call(operator: Operator, output_range: tuple[int, int], *buffers: Buffer) -> KernelCall:
    first, second = (tensor.zero_point for tensor in operator.inputs)
    factor, zero_point = _compute_product_factor(operator), operator.output.zero_point
    return _build_requantized_call(
        "multiply", factor, zero_point, output_range, *buffers, first_zero_point=first, second_zero_point=second
    )


def _build_prelu_calls(operator: Operator, source: Buffer, slopes: Buffer, target: Buffer) -> list[KernelCall]:
    """Compute PRELU as rescaled max(x, 0) plus slopes * min(x, 0). One term is always zero, so the sum is exact."""
    tensor, zero_point = operator.inputs[0], operator.output.zero_point
    negative, scaled_negative = Buffer(target.size), Buffer(target.size)
    positive = rescale_values(np.maximum(INT8_VALUES - tensor.zero_point, 0), tensor.scale / operator.output.scale)
    terms = _AddTerms(np.minimum(positive, 255) << 8, (INT8_VALUES - zero_point) << 8, 2**-8)
    return [
        *lower_lookup(np.minimum(INT8_VALUES, tensor.zero_point), source, negative).calls,
        _build_multiply_call(operator, INT8_RANGE, negative, slopes, scaled_negative),
        _build_add_call(terms, zero_point, INT8_RANGE, source, scaled_negative, target),
    ]


def _compute_add_slopes(operator: Operator) -> tuple[float, float]:
    first, second = (tensor.scale / operator.output.scale for tensor in operator.inputs)
    return first, -second if operator.name == "SUB" else second


def _fit_per_channel_affine(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]
) -> KernelCall | None:
    if operator.name not in ("ADD", "SUB", "MUL") or not (lookup := build_channel_lookup_table(operator)):
        return None
    source, results = lookup
    input_index = operator.inputs.index(source)
    if operator.name == "MUL":
        constants = (
            operator.get_constant(1 - input_index, np.int8).ravel() - operator.inputs[1 - input_index].zero_point
        )
        slopes = constants * _compute_product_factor(operator)
    else:
        slopes = np.array([_compute_add_slopes(operator)[input_index]])
    return fit_affine_kernel(
        results.clip(*output_range)[:, None], slopes, 0.0, buffers[source], buffers[source], target
    )


def _build_tensor_add_call(operator: Operator, output_range: tuple[int, int], *buffers: Buffer) -> KernelCall:
    results = evaluate_binary(operator, INT8_VALUES[:, None], INT8_VALUES).clip(*output_range)[..., None]
    first_slope, second_slope = _compute_add_slopes(operator)
    affine_call = fit_affine_kernel(results, np.array([first_slope]), second_slope, *buffers)
    return affine_call or _build_add_call(
        _compute_add_terms(operator), operator.output.zero_point, output_range, *buffers
    )


def lower_binary(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]
) -> LoweredOperator:
    """Lower one of BINARY_OPERATORS or PRELU. `output_range` applies only to ADD, SUB and MUL."""
    if affine_call := _fit_per_channel_affine(operator, buffers, target, output_range):
        return LoweredOperator("linear", [affine_call])
    broadcasts, (first, second) = _broadcast_inputs(operator, buffers)
    if operator.name in ("ADD", "SUB"):
        calls = [_build_tensor_add_call(operator, output_range, first, second, target)]
    elif operator.name == "MUL":
        calls = [_build_multiply_call(operator, output_range, first, second, target)]
    elif operator.name == "PRELU":
        calls = _build_prelu_calls(operator, first, second, target)
    else:
        calls = [
            KernelCall.from_fields(
                "select", first, second, target, count=target.size, is_maximum=operator.name == "MAXIMUM"
            )
        ]
    return LoweredOperator(
        ", ".join(["broadcast"] * bool(broadcasts) + [call.kernel for call in calls]), broadcasts + calls
    )
