"""Selects a filter's cheapest implementation: the inner loop, the pixels per vector and the tile size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolchain.compiler.ir import LANES, Buffer, KernelCall, align_size
from toolchain.compiler.packing.requantization import Requantization
from toolchain.compiler.packing.weight_packing import (
    PackedWeights,
    PassKind,
    pack_depthwise_weights,
    pack_dot_weights,
    pack_max_pool_passes,
    pack_mix_weights,
)
from toolchain.compiler.strided_copy import build_copy_settings, build_offsets, estimate_copy_cycles, is_evenly_spaced
from toolchain.native.constants import Struct

# Bounds on a tile's accumulator scratch. Small layers get the minimum, or scratch would dominate their arena.
MIN_TILE_BYTES, MAX_TILE_BYTES = 2048, 8192
_WORD_BYTES = 4
_CYCLES_PER_TILE = 150
_CYCLES_PER_PASS = 25
_CYCLES_PER_REQUANTIZED_SUM = 2.5
_CYCLES_PER_NARROWED_SUM = 1.15
_CYCLES_PER_POOLED_WORD = 0.4
# The cost of one byte of constants, which stops weights from being replicated for a small speedup.
_CYCLES_PER_CONSTANT_BYTE = 0.25
_MAX_GROUPED_LANES = 144
_MAX_GROUPED_WEIGHTS = 2**20
_MAX_MIXED_TAPS = 1024


@dataclass(frozen=True)
class Filter:
    """A window applied at each pixel of a grid, producing `channels` adjacent output bytes per pixel.

    `origins` and `output_offsets` are (row, column) arrays of input and output offsets, evenly spaced within a row.
    `taps` and `planes` are offsets from an origin; each plane is one position in a fused max pool's window.
    `weights` has shape (tap, channel), or is None for a max pool. With `depthwise`, channel c reads at tap + c.
    """

    origins: np.ndarray
    output_offsets: np.ndarray
    taps: np.ndarray
    channels: int
    depthwise: bool
    weights: np.ndarray | None
    planes: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Tiling:
    """`group_size` adjacent pixels share one row of lanes, and a tile is `height` by `width` such groups."""

    filter: Filter
    passes: PackedWeights
    group_size: int
    height: int
    width: int
    cycles: float

    @property
    def path(self) -> str:
        grouping = f", {self.group_size} pixels a vector" if self.group_size > 1 else ""
        return self.passes.kind.name.lower() + grouping

    def build_call(self, requantization: Requantization | None, source: Buffer, target: Buffer) -> KernelCall:
        """Return the conv kernel call for this tiling. `requantization` is None for a max pool."""
        grid, lanes = self.filter, self.passes.lanes
        rows, columns = grid.origins.shape
        tile_starts = np.ix_(
            _compute_tile_starts(rows, self.height), _compute_tile_starts(columns, self.width * self.group_size)
        )
        tiles = np.stack([grid.origins[tile_starts].ravel(), grid.output_offsets[tile_starts].ravel()], axis=1)
        pixels = np.add.outer(grid.planes, self._get_tile_offsets(grid.origins)).ravel()
        plane_sums = self.height * self.width * lanes
        windows: dict[str, int | np.ndarray] = {
            "aligned": self.passes.is_aligned and not np.any(tiles[:, 0] % LANES) and not np.any(pixels % LANES),
            "lanes": lanes,
            "width": self.passes.width,
            "pixels": np.append(pixels, -1).astype(np.int32),
            "pass_count": len(self.passes.passes),
            "row_taps": self.passes.row_taps,
            **self.passes.build_tables(),
        }
        settings: dict[str, int | np.ndarray | Struct] = {
            "kind": self.passes.kind,
            "tile_count": len(tiles),
            "tiles": tiles.astype(np.int32),
            "windows": Struct("ct_tile_windows", windows),
        }
        sums = 0
        if requantization is not None:
            lane = np.arange(align_size(lanes)) % lanes
            settings |= {
                "planes": len(grid.planes),
                "plane_sums": plane_sums,
                "rows": math.ceil(plane_sums / lane.size),
                "requantization": requantization.pack_constants(
                    np.where(lane < self.group_size * grid.channels, lane % grid.channels, -1)
                ),
            }
            sums = self.passes.words_per_sum * align_size((len(grid.planes) - 1) * plane_sums + align_size(plane_sums))
        scratch_bytes = sums * _WORD_BYTES
        if scatter := self._build_scatter_settings(tiles[:, 1], target.size):
            settings |= {"staging": sums, "scatter": scatter}
            scratch_bytes += align_size(plane_sums)
        return KernelCall.from_fields("conv", source, target, Buffer(scratch_bytes), **settings)

    def _get_tile_offsets(self, grid: np.ndarray) -> np.ndarray:
        return np.asarray(grid[: self.height, : self.width * self.group_size : self.group_size] - grid[0, 0])

    def _build_scatter_settings(self, tile_starts: np.ndarray, target_bytes: int) -> Struct | None:
        """Return the copy from staged vectors to the output, or None if the vectors can be stored there directly."""
        used = np.arange(self.group_size * self.filter.channels)
        staging_positions = np.add.outer(build_offsets((self.height, self.width)) * self.passes.lanes, used)
        output_positions = np.add.outer(self._get_tile_offsets(self.filter.output_offsets), used)
        fills_vectors = output_positions.size % LANES == 0 and used.size == self.passes.lanes
        ends_output = np.all(tile_starts + output_positions.size == target_bytes)
        is_dense = (
            np.array_equal(staging_positions, output_positions)
            and output_positions.flat[-1] == output_positions.size - 1
        )
        is_overrun_in_padding = ends_output and align_size(self.height * self.width * self.passes.lanes) == align_size(
            output_positions.size
        )
        if is_dense and not np.any(tile_starts % LANES) and (fills_vectors or is_overrun_in_padding):
            return None
        return build_copy_settings(staging_positions, output_positions, alignment=int(np.gcd.reduce(tile_starts)))


def _compute_tile_starts(length: int, size: int) -> np.ndarray:
    """Return each tile's start index. The last tile overlaps its predecessor, so that all have the same `size`."""
    return np.minimum(np.arange(0, length, size), length - size)


def select_tiling(conv_filter: Filter, output_range: tuple[int, int], tensor_bytes: int) -> Tiling:
    """Return the tiling with the fewest estimated cycles.

    `output_range` clamps a max pool. `tensor_bytes`, the input size plus the output size, sets the scratch budget.
    """
    conv_filter = _flatten_grid(conv_filter)
    tile_bytes = min(max(tensor_bytes // 2, MIN_TILE_BYTES), MAX_TILE_BYTES)
    tilings = (
        _select_tile_size(variant, passes, group_size, tile_bytes)
        for variant in _generate_equivalent_filters(conv_filter)
        for group_size in _list_group_sizes(variant)
        for passes in _generate_packings(variant, group_size, output_range)
    )
    return min(tilings, key=lambda tiling: tiling.cycles)


def _flatten_grid(conv_filter: Filter) -> Filter:
    if is_evenly_spaced(conv_filter.origins.ravel()) and is_evenly_spaced(conv_filter.output_offsets.ravel()):
        return replace(
            conv_filter,
            origins=conv_filter.origins.reshape(1, -1),
            output_offsets=conv_filter.output_offsets.reshape(1, -1),
        )
    return conv_filter


def _generate_equivalent_filters(conv_filter: Filter) -> Iterator[Filter]:
    """Yield `conv_filter` and, if it is depthwise with few channels, an equivalent with diagonal weights."""
    yield conv_filter
    channels = conv_filter.channels
    if (
        conv_filter.depthwise
        and conv_filter.weights is not None
        and channels < LANES // 2
        and conv_filter.taps.size <= _MAX_MIXED_TAPS
    ):
        taps = np.add.outer(conv_filter.taps, np.arange(channels)).ravel()
        weights = (conv_filter.weights[:, None] * np.eye(channels, dtype=int)).reshape(-1, channels)
        yield replace(conv_filter, taps=taps, depthwise=False, weights=weights)


def _list_group_sizes(conv_filter: Filter) -> list[int]:
    """Return the candidate numbers of adjacent pixels that share a row of lanes."""
    columns, channels = conv_filter.origins.shape[1], conv_filter.channels
    if (
        columns == 1
        or channels % LANES == 0
        or conv_filter.output_offsets[0, 1] - conv_filter.output_offsets[0, 0] != channels
    ):
        return [1]
    if conv_filter.depthwise and conv_filter.origins[0, 1] - conv_filter.origins[0, 0] != channels:
        return [1]
    groups = {2, 4, LANES // channels, 2 * LANES // channels, LANES // math.gcd(LANES, channels), columns}
    max_group = min(
        columns, _MAX_GROUPED_LANES // channels, math.isqrt(_MAX_GROUPED_WEIGHTS // (conv_filter.taps.size * channels))
    )
    return [1, *sorted(group_size for group_size in groups if 1 < group_size <= max_group)]


def _generate_packings(conv_filter: Filter, group_size: int, output_range: tuple[int, int]) -> Iterator[PackedWeights]:
    if conv_filter.weights is None:
        yield pack_max_pool_passes(conv_filter.taps, group_size * conv_filter.channels, output_range)
    elif conv_filter.depthwise:
        yield pack_depthwise_weights(conv_filter.taps, np.tile(conv_filter.weights, group_size))
    else:
        shifted = np.add.outer(conv_filter.origins[0, :group_size] - conv_filter.origins[0, 0], conv_filter.taps)
        taps, rows = np.unique(shifted, return_inverse=True)
        banded = np.zeros((taps.size, group_size, conv_filter.channels), np.int16)
        banded[rows.reshape(shifted.shape), np.arange(group_size)[:, None]] = conv_filter.weights
        weights = banded.reshape(taps.size, -1)
        yield pack_mix_weights(taps, weights)
        yield pack_dot_weights(taps, weights, min_lanes=4 if len(conv_filter.planes) > 1 else 1)


def _select_tile_size(conv_filter: Filter, passes: PackedWeights, group_size: int, tile_bytes: int) -> Tiling:
    rows, columns = conv_filter.origins.shape
    planes, used = len(conv_filter.planes), group_size * conv_filter.channels
    group_starts = conv_filter.origins[:, _compute_tile_starts(columns, group_size)]
    is_aligned = passes.is_aligned and not np.any(np.add.outer(group_starts, conv_filter.planes) % LANES)
    per_pixel = float(planes * passes.estimate_cycles_per_pixel(is_aligned))
    if passes.kind != PassKind.MAXIMUM:
        per_pixel += passes.lanes * (
            _CYCLES_PER_REQUANTIZED_SUM + _CYCLES_PER_NARROWED_SUM * (passes.words_per_sum - 1)
        )
    if planes > 1:
        per_pixel += planes * passes.lanes * passes.words_per_sum * _CYCLES_PER_POOLED_WORD
    per_tile = _CYCLES_PER_TILE + _CYCLES_PER_PASS * len(passes.passes)
    max_pixels = max(1, tile_bytes // (planes * passes.lanes * passes.words_per_sum * _WORD_BYTES))
    can_span_rows = is_evenly_spaced(conv_filter.origins[:, 0]) and is_evenly_spaced(conv_filter.output_offsets[:, 0])
    fills_vectors = used == passes.lanes and used % LANES == 0
    one_pixel = build_offsets((used,))
    scatter = estimate_copy_cycles(build_copy_settings(one_pixel, one_pixel, alignment=conv_filter.channels))

    def select_tile_height(width: int) -> Tiling:
        tile_rows = math.ceil(rows / (max_pixels // width if can_span_rows else 1))
        return min(
            build_tiling(math.ceil(rows / tile_rows), width),
            build_tiling(1, width),
            key=lambda candidate: candidate.cycles,
        )

    def build_tiling(height: int, width: int) -> Tiling:
        tiles = math.ceil(rows / height) * math.ceil(columns / (width * group_size))
        is_contiguous = height == 1 or width * group_size == columns
        is_direct_store = fills_vectors and is_contiguous and (group_size == 1 or columns % group_size == 0)
        cycles = tiles * (per_tile + height * width * (per_pixel + (0 if is_direct_store else scatter)))
        return Tiling(conv_filter, passes, group_size, height, width, cycles)

    best = min(
        map(select_tile_height, range(1, min(max_pixels, columns // group_size) + 1)),
        key=lambda candidate: candidate.cycles,
    )
    constants = sum(pass_.weights.size for pass_ in passes.passes)
    return replace(best, cycles=best.cycles + constants * _CYCLES_PER_CONSTANT_BYTE)
