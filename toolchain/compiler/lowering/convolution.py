"""Lowers convolutions and fully connected layers, with an optional fused max pool."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolchain.compiler.fixed_point import quantize_multiplier
from toolchain.compiler.ir import LANES, Buffer, BufferMap, KernelCall, LoweredOperator, align_size
from toolchain.compiler.packing.requantization import Requantization
from toolchain.compiler.packing.tiling import MAX_TILE_BYTES, Filter, Tiling, select_tiling
from toolchain.compiler.sliding_window import PoolWindows, SlidingWindow, compute_dense_offsets
from toolchain.compiler.strided_copy import build_gather_call, build_offsets, estimate_copy_cycles, is_evenly_spaced
from toolchain.tflite_io.graph import Operator

# Keeps an int32 accumulator from overflowing.
_MAX_TAPS = 100_000
# A grouped convolution is expanded to an ungrouped one with block-diagonal weights before packing.
_MAX_EXPANDED_WEIGHTS = 2**23


@dataclass(frozen=True)
class _Layout:
    """A candidate input layout: the calls that produce it in `source`, and the filter that reads it."""

    path: list[str]
    calls: list[KernelCall]
    source: Buffer
    filter: Filter


def can_fuse_pool(operator: Operator, pool: PoolWindows) -> bool:
    """Return whether `pool` reads whole pixels of a convolution's output, each at most once, on a regular grid."""
    shape = operator.output.shape
    if operator.name not in ("CONV_2D", "DEPTHWISE_CONV_2D") or len(shape) != 4 or pool.channels != shape[-1]:
        return False
    if pool.taps.size * align_size(
        pool.channels
    ) * 4 > MAX_TILE_BYTES or pool.origins.size * pool.taps.size > math.prod(shape[:-1]):
        return False
    positions = np.array(np.unravel_index(_compute_pooled_pixels(pool), shape[:-1]))
    relative_positions = positions - positions[..., :1]
    return bool(np.all(relative_positions == relative_positions[:, :1, :1])) and is_evenly_spaced(positions[..., 0])


def _compute_pooled_pixels(pool: PoolWindows) -> np.ndarray:
    """Return the flat index of each pixel that `pool` reads, with shape (row, column, tap)."""
    return np.asarray(np.add.outer(pool.origins, pool.taps) // pool.channels)


def lower_convolution(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int], pool: PoolWindows | None
) -> LoweredOperator:
    """Lower CONV_2D or DEPTHWISE_CONV_2D into `target`, clamped to `output_range` and max-pooled by `pool`."""
    weights = operator.get_constant(1, np.int8)
    operator.check_constraint(
        weights.ndim == 4 and operator.inputs[0].shape,
        f"weights have shape {weights.shape} and input {operator.inputs[0].shape}, expected rank 4",
    )
    depth = operator.inputs[0].shape[-1]
    depthwise = operator.name == "DEPTHWISE_CONV_2D"
    # Weights become (kernel row, kernel column, input channel within the group, output channel).
    weights = weights.transpose(1, 2, 0, 3) if depthwise else weights.transpose(1, 2, 3, 0)
    group_depth, channels = weights.shape[2:]
    groups = depth // group_depth
    operator.check_constraint(
        groups and depth % group_depth == 0 and channels % groups == 0,
        f"{group_depth} channels per group and {channels} output channels do not match {depth} input channels",
    )
    window = SlidingWindow.from_operator(operator, (weights.shape[0], weights.shape[1]), channels)
    requantization, is_constant = _build_requantization(
        operator, weights.reshape(-1, channels), output_range
    ).fold_constant_channels()
    weights = weights * ~is_constant
    source = buffers[operator.inputs[0]]
    if group_depth == 1 and groups > 1:
        layouts = [_build_depthwise_layout(window, weights, source, operator.inputs[0].zero_point)]
    else:
        operator.check_constraint(
            weights.size * groups <= _MAX_EXPANDED_WEIGHTS,
            f"{groups} groups expand to {weights.size * groups:,} weights; the limit is {_MAX_EXPANDED_WEIGHTS:,}",
        )
        in_group = np.arange(depth)[:, None] // group_depth == np.arange(channels) // (channels // groups)
        expanded_weights = np.tile(weights, (1, 1, groups, 1)) * in_group
        layouts = list(_generate_conv_layouts(window, expanded_weights, source, operator.inputs[0].zero_point))
    if pool:
        layouts = [replace(layout, filter=_fuse_pool(layout.filter, pool)) for layout in layouts]
    return _lower_cheapest_layout(layouts, requantization, target, operator.output.size * weights[..., 0].size)


def lower_dense(
    operator: Operator, buffers: BufferMap, target: Buffer, output_range: tuple[int, int]
) -> LoweredOperator:
    """Lower FULLY_CONNECTED into `target`, clamped to `output_range`."""
    weights = operator.get_constant(1, np.int8).T
    operator.check_constraint(
        weights.ndim == 2 and not operator.options.get("weights_format"),
        f"weights of shape {weights.T.shape} must be a matrix with the default weights_format",
    )
    depth, channels = weights.shape
    rows = operator.inputs[0].size // depth
    operator.check_constraint(
        (rows * depth, rows * channels) == (operator.inputs[0].size, operator.output.size),
        f"weights {weights.T.shape} do not match input {operator.inputs[0].shape} and output {operator.output.shape}",
    )
    origins = build_offsets((1, rows)) * depth
    conv_filter = Filter(origins, compute_dense_offsets(origins, channels), np.arange(depth), channels, False, weights)
    layout = _Layout([], [], buffers[operator.inputs[0]], conv_filter)
    return _lower_cheapest_layout(
        [layout], _build_requantization(operator, weights, output_range), target, rows * weights.size
    )


def _build_requantization(operator: Operator, weights: np.ndarray, output_range: tuple[int, int]) -> Requantization:
    """Derive the requantization for (tap, channel) `weights`, with the input zero point folded into the bias."""
    source, kernel = operator.inputs[:2]
    taps, channels = weights.shape
    bias = operator.get_constant(2).ravel() if len(operator.inputs) > 2 else np.zeros(channels, np.int64)
    operator.check_constraint(
        bias.size == channels and kernel.scales.size in (1, channels),
        f"{bias.size} biases and {kernel.scales.size} weight scales do not match {channels} output channels",
    )
    operator.check_constraint(not kernel.zero_points.any(), "weights must be symmetric, with a zero point of 0")
    operator.check_constraint(taps <= _MAX_TAPS, f"each output sums {taps:,} products; the limit is {_MAX_TAPS:,}")
    product = source.scale * kernel.scales
    if operator.name == "FULLY_CONNECTED" and product.size == 1:
        product = product.astype(np.float32).astype(np.float64)  # TFLM multiplies these two in single precision
    multiplier, shift = quantize_multiplier(product / operator.output.scale)
    folded_bias = (bias - source.zero_point * weights.sum(axis=0)).astype(np.int32)
    return Requantization(
        folded_bias, multiplier, shift, 128 * np.abs(weights).sum(axis=0), operator.output.zero_point, output_range
    )


def _build_depthwise_layout(window: SlidingWindow, weights: np.ndarray, source: Buffer, zero_point: int) -> _Layout:
    channels, depth = weights.shape[-1], window.shape[-1]
    path, calls = [], []
    if channels > depth:
        repeated = Buffer(source.size * channels // depth)
        view = np.broadcast_to(build_offsets((source.size, 1)), (source.size, channels // depth))
        path, calls = ["repeat"], [build_gather_call(source, view, repeated)]
        source, window = repeated, replace(window, shape=(*window.shape[:-1], channels))
    padding, source = window.pad_input(source, zero_point)
    origins, taps = window.compute_origins(), window.compute_taps()[..., 0].ravel()
    conv_filter = Filter(
        origins, compute_dense_offsets(origins, channels), taps, channels, True, weights.reshape(-1, channels)
    )
    return _Layout(path + ["pad"] * bool(padding), calls + padding, source, conv_filter)


def _generate_conv_layouts(
    window: SlidingWindow, weights: np.ndarray, source: Buffer, zero_point: int
) -> Iterator[_Layout]:
    """Yield the candidate layouts of a convolution in which each output channel reads every input channel."""
    padding, source = window.pad_input(source, zero_point)
    path = ["pad"] * bool(padding)
    origins, channels = window.compute_origins(), weights.shape[-1]
    output_offsets = compute_dense_offsets(origins, channels)
    direct_filter = Filter(
        origins, output_offsets, window.compute_taps().ravel(), channels, False, weights.reshape(-1, channels)
    )
    yield _Layout(path, padding, source, direct_filter)

    # With few channels, one kernel row underfills a vector. Stacking the kernel rows makes each window contiguous.
    rows, depth = window.kernel[0], window.shape[-1]
    if rows > 1 and depth < LANES and source.size * rows <= 2**20:
        vertical_window = SlidingWindow(
            window.padded_input_shape, (rows, 1), (window.stride[0], 1), (window.dilation[0], 1), same=False
        )
        view = vertical_window.compute_window_offsets()[:, : window.grid[0]]
        shape = (*view.shape[:3], rows * depth)
        horizontal_window = SlidingWindow(
            shape, (1, window.kernel[1]), (1, window.stride[1]), (1, window.dilation[1]), same=False
        )
        taps = horizontal_window.compute_taps().reshape(-1, rows, depth).swapaxes(0, 1).ravel()
        stacked = Buffer(view.size)
        conv_filter = replace(
            direct_filter, origins=horizontal_window.compute_origins()[:, : window.grid[1]], taps=taps
        )
        yield _Layout([*path, "stack rows"], [*padding, build_gather_call(source, view, stacked)], stacked, conv_filter)


def _fuse_pool(conv_filter: Filter, pool: PoolWindows) -> Filter:
    pool_origins = conv_filter.origins.ravel()[_compute_pooled_pixels(pool)]
    origins = pool_origins[..., 0]
    planes = tuple((pool_origins[0, 0] - origins[0, 0]).tolist())
    return replace(
        conv_filter, origins=origins, output_offsets=compute_dense_offsets(origins, conv_filter.channels), planes=planes
    )


def _lower_cheapest_layout(
    layouts: list[_Layout], requantization: Requantization, target: Buffer, macs: int
) -> LoweredOperator:
    def estimate_cycles(candidate: tuple[_Layout, Tiling]) -> float:
        return candidate[1].cycles + sum(estimate_copy_cycles(call.settings) for call in candidate[0].calls)

    candidates = [
        (layout, select_tiling(layout.filter, requantization.output_range, layout.source.size + target.size))
        for layout in layouts
    ]
    layout, tiling = min(candidates, key=estimate_cycles)
    calls = [*layout.calls, tiling.build_call(requantization, layout.source, target)]
    return LoweredOperator(", ".join([*layout.path, tiling.path]), calls, macs)
