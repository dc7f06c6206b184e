"""Lowers pools and reductions as depthwise filters."""

import math
from dataclasses import replace
from itertools import groupby, product

import numpy as np

from toolchain.compiler.fixed_point import INT8_RANGE, quantize_multiplier
from toolchain.compiler.ir import Buffer, BufferMap, KernelCall, LoweredOperator
from toolchain.compiler.packing.requantization import MIN_VECTOR_SHIFT, Requantization
from toolchain.compiler.packing.tiling import Filter, select_tiling
from toolchain.compiler.sliding_window import PoolWindows, SlidingWindow, compute_dense_offsets
from toolchain.tflite_io.graph import Operator

# An average rounds once and `ct_requantization` twice. At this weight the first rounding cannot affect the second.
_AVERAGING_WEIGHT = 8
_MAX_WEIGHTED_SUM = 128 * 128
_MAX_AVERAGE_WINDOW = 2**19
_MAX_AVERAGING_REGIONS = 1024


def find_unpadded_max_pool(operator: Operator) -> PoolWindows | None:
    """Return the windows of REDUCE_MAX or of an unpadded MAX_POOL_2D, and None for any other operator."""
    if operator.name == "REDUCE_MAX":
        _check_same_quantization(operator)
        return PoolWindows.from_reduction(operator)
    if operator.name == "MAX_POOL_2D" and not (window := SlidingWindow.from_pool(operator)).pad_widths.any():
        _check_same_quantization(operator)
        return PoolWindows.from_sliding_window(window)
    return None


def lower_max_pool(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]
) -> LoweredOperator:
    """Lower MAX_POOL_2D or REDUCE_MAX into `target`, clamped to `output_range`."""
    source, pool = buffers[operator.inputs[0]], find_unpadded_max_pool(operator)
    padding: list[KernelCall] = []
    if not pool:
        _check_same_quantization(operator)
        window = SlidingWindow.from_pool(operator)
        padding, source = window.pad_input(source, INT8_RANGE[0])
        pool = PoolWindows.from_sliding_window(window)
    pool_filter = Filter(
        pool.origins, compute_dense_offsets(pool.origins, pool.channels), pool.taps, pool.channels, True, None
    )
    tiling = select_tiling(pool_filter, output_range, source.size + target.size)
    return LoweredOperator("pad, " * bool(padding) + tiling.path, [*padding, tiling.build_call(None, source, target)])


def lower_sum(operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]) -> LoweredOperator:
    """Lower SUM or MEAN into `target`, clamped to `output_range`."""
    source, pool = operator.inputs[0], PoolWindows.from_reduction(operator)
    count = pool.taps.size
    multiplier, shift = quantize_multiplier(source.scale / operator.output.scale)
    if operator.name == "MEAN":
        bits = min(count.bit_length() - 1, 31 + int(shift))
        multiplier, shift = (multiplier << bits) // count, shift - bits
    bias, accumulator_bound = np.array(-source.zero_point * count), np.array(128 * count)
    weight, requantization = _find_equivalent_weighting(
        Requantization(bias, multiplier, shift, accumulator_bound, operator.output.zero_point, output_range)
    )
    tiling = select_tiling(_build_sum_filter(pool, weight), output_range, source.size + target.size)
    return LoweredOperator(tiling.path, [tiling.build_call(requantization, buffers[source], target)])


def _find_equivalent_weighting(exact: Requantization) -> tuple[int, Requantization]:
    """Return a tap weight and a requantization that the vector unit can express and that match `exact` bit for bit.

    A short sum's factor is too large for the vector unit. Returns (1, exact) if none is needed or none exists.
    """
    if -exact.shift >= MIN_VECTOR_SHIFT or exact.accumulator_bound > _MAX_WEIGHTED_SUM:
        return 1, exact
    sums = np.arange(-int(exact.accumulator_bound), int(exact.accumulator_bound) + 1)
    expected, factor = exact.requantize_sums(sums), float(exact.multiplier * 2.0 ** (exact.shift - 31))
    # The offset that the first rounding adds, in output steps.
    first_rounding = 2.0 ** (exact.shift - 1) if exact.shift < 0 else 0.0
    for weight, correction in product(range(127, 7, -1), (0, 1)):
        bias = weight * exact.bias + round(first_rounding * weight / factor) - correction
        candidate = Requantization(
            bias,
            *quantize_multiplier(factor / weight),
            weight * exact.accumulator_bound,
            exact.zero_point,
            exact.output_range,
        )
        if np.array_equal(candidate.requantize_sums(weight * sums), expected):
            return weight, candidate
    return 1, exact


def lower_average_pool(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]
) -> LoweredOperator:
    """Lower AVERAGE_POOL_2D. Padding is excluded from the mean, so each region with one divisor is its own call."""
    _check_same_quantization(operator)
    window = SlidingWindow.from_pool(operator)
    row_segments, column_segments = _split_by_valid_count(window, 0), _split_by_valid_count(window, 1)
    region_count = len(row_segments) * len(column_segments)
    operator.check_constraint(
        region_count <= _MAX_AVERAGING_REGIONS,
        f"SAME padding gives {region_count} regions; the limit is {_MAX_AVERAGING_REGIONS}",
    )
    operator.check_constraint(
        math.prod(window.kernel) < _MAX_AVERAGE_WINDOW,
        f"window {window.kernel} must have fewer than {_MAX_AVERAGE_WINDOW:,} elements",
    )
    padding, source = window.pad_input(buffers[operator.inputs[0]], 0)
    sum_filter = _build_sum_filter(PoolWindows.from_sliding_window(window), _AVERAGING_WEIGHT)
    grids = np.stack([sum_filter.origins, sum_filter.output_offsets]).reshape(2, -1, *window.grid)
    calls = list(padding)
    for (rows, height), (columns, width) in product(row_segments, column_segments):
        origins, output_offsets = grids[:, :, rows, columns].reshape(2, -1, columns.stop - columns.start)
        divisor = _AVERAGING_WEIGHT * height * width
        requantization = Requantization(
            np.array(0), *quantize_multiplier(1 / divisor), np.array(128 * divisor), 0, output_range
        )
        tiling = select_tiling(
            replace(sum_filter, origins=origins, output_offsets=output_offsets), output_range, source.size + target.size
        )
        calls.append(tiling.build_call(requantization, source, target))
    return LoweredOperator("pad, " * bool(padding) + tiling.path, calls)


def _build_sum_filter(pool: PoolWindows, weight: int) -> Filter:
    weights = np.full((pool.taps.size, pool.channels), weight, np.int8)
    depthwise = pool.channels > 1  # a single channel is summed across the vector, not in one lane
    return Filter(
        pool.origins, compute_dense_offsets(pool.origins, pool.channels), pool.taps, pool.channels, depthwise, weights
    )


def _split_by_valid_count(window: SlidingWindow, axis: int) -> list[tuple[slice, int]]:
    """Return (output slice, count) for each run of outputs on `axis` whose windows cover `count` inputs."""
    starts = np.arange(window.grid[axis]) * window.stride[axis] - window.pad_widths[1 + axis, 0]
    counts = np.minimum(starts + window.kernel[axis], window.shape[1 + axis]) - np.maximum(starts, 0)
    runs = [(list(run), int(count)) for count, run in groupby(range(len(counts)), counts.__getitem__)]
    return [(slice(run[0], run[-1] + 1), count) for run, count in runs]


def _check_same_quantization(operator: Operator) -> None:
    source, output = operator.inputs[0], operator.output
    operator.check_constraint(
        abs(source.scale - output.scale) <= 1e-6 and source.zero_point == output.zero_point,
        f"input (scale, zero point) {source.scale, source.zero_point} differs from the output's",
    )
