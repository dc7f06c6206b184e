"""Packs a filter's weights into the passes of `ct_tile_windows`, and estimates their cycles on the ESP32-S3."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from toolchain.compiler.ir import LANES, OVER_READ_BYTES, align_size
from toolchain.compiler.strided_copy import is_evenly_spaced
from toolchain.native import lib

# The vector unit has 16 accumulators of 20 bits, and an input's magnitude is at most 128.
_MAX_PASS_WEIGHT_SUM = (2**19 - 1) // 128
# Long reductions repeat their weights and steps, so short passes can share one table.
_MAX_DEPTHWISE_TAPS = 64


class PassKind(IntEnum):
    """The inner loop of a pass; see kernels.h. The lowercase name appears in `Layer.path`."""

    MIX = lib.CT_MIX
    DOT = lib.CT_DOT
    DEPTHWISE = lib.CT_DEPTHWISE
    MAXIMUM = lib.CT_MAXIMUM


# Cycles per pixel as (per pass, per tap). The estimates only rank candidate implementations of a layer.
_CYCLES = {PassKind.MIX: (50, 19), PassKind.DOT: (12, 1), PassKind.DEPTHWISE: (50, 4), PassKind.MAXIMUM: (14, 4)}
_CYCLES_PER_GRID_TAP = 2
_CYCLES_PER_DOT = 3
_CYCLES_PER_UNALIGNED_TAP = 2


@dataclass(frozen=True)
class Pass:
    """One sweep over a tile's pixels, writing from `lane`. With `accumulates`, it adds to an earlier pass's sums."""

    lane: int
    accumulates: bool
    taps: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class PackedWeights:
    """All passes of a filter. Each pixel has `lanes` results, of which the first `width` are used."""

    kind: PassKind
    lanes: int
    width: int
    passes: list[Pass]

    @property
    def is_aligned(self) -> bool:
        return not any(np.any(pass_.taps % LANES) for pass_ in self.passes)

    @property
    def words_per_sum(self) -> int:
        """The number of int32 scratch words per sum."""
        return 2 if self.kind == PassKind.DOT else 1

    @cached_property
    def row_taps(self) -> int:
        """The taps per row if every depthwise pass is a regular grid, or else 0; see `ct_tile_windows`."""
        if self.kind != PassKind.DEPTHWISE or any(pass_.accumulates for pass_ in self.passes):
            return 0
        return next((count for count in (3, 5, 7) if all(_is_grid(pass_.taps, count) for pass_ in self.passes)), 0)

    def estimate_cycles_per_pixel(self, is_aligned: bool) -> int:
        """Estimate the cycles of all passes for one pixel. `is_aligned` means that all loads are 16-byte aligned."""
        per_pass, per_tap = _CYCLES[self.kind]
        if self.kind == PassKind.DOT:
            per_pass, per_tap = per_pass + _CYCLES_PER_DOT * self.width, per_tap + self.width
        if self.row_taps:
            per_tap = _CYCLES_PER_GRID_TAP
        per_tap += 0 if is_aligned else _CYCLES_PER_UNALIGNED_TAP
        return sum(per_pass + per_tap * len(pass_.taps) for pass_ in self.passes)

    def build_tables(self) -> dict[str, np.ndarray]:
        """Return the `passes`, `steps` and `weights` members of `ct_tile_windows`."""
        steps, step_starts = _deduplicate_arrays(
            [np.diff(pass_.taps, append=pass_.taps[-1]).astype(np.int32) for pass_ in self.passes]
        )
        weights, weight_starts = _deduplicate_arrays([pass_.weights.astype(np.int8).ravel() for pass_ in self.passes])
        passes = [
            (pass_.lane, pass_.accumulates, len(pass_.taps), pass_.taps[0], step_start, weight_start)
            for pass_, step_start, weight_start in zip(self.passes, step_starts, weight_starts, strict=True)
        ]
        return {
            "passes": np.array(passes, np.int32),
            "steps": np.pad(steps, (0, 1)),
            "weights": np.pad(weights, (0, OVER_READ_BYTES)),
        }


def _is_grid(taps: np.ndarray, row_taps: int) -> bool:
    if len(taps) % row_taps:
        return False
    rows = taps.reshape(-1, row_taps)
    return bool(np.all(np.diff(rows) == taps[1] - taps[0])) and is_evenly_spaced(rows[:, 0])


def _deduplicate_arrays(arrays: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Return the concatenation of the distinct arrays, and the start index of each of `arrays` within it."""
    distinct = {array.tobytes(): array for array in arrays}
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]).tolist(), strict=False))
    return np.concatenate(list(distinct.values())), [starts[array.tobytes()] for array in arrays]


def pack_mix_weights(taps: np.ndarray, weights: np.ndarray) -> PackedWeights:
    """Pack a filter for CT_MIX. `weights[i, lane]` multiplies the input byte at offset `taps[i]`."""
    starts, blocks = _assign_vector_loads(taps, _pad_lanes(weights))
    passes = [
        pass_
        for lane in range(0, blocks.shape[-1], LANES)
        for pass_ in _split_passes(lane, starts, blocks[..., lane : lane + LANES], len(starts))
    ]
    return PackedWeights(PassKind.MIX, blocks.shape[-1], weights.shape[1], passes)


def pack_dot_weights(taps: np.ndarray, weights: np.ndarray, min_lanes: int) -> PackedWeights:
    """Pack a filter for CT_DOT. `weights[i, lane]` multiplies the input byte at offset `taps[i]`.

    Up to LANES lanes are rounded up to a power of two, at least `min_lanes`, so that pixels tile a vector.
    """
    starts, blocks = _assign_vector_loads(taps, weights)
    width = weights.shape[1]
    tap_groups = np.array_split(np.arange(len(starts)), -(-len(starts) // lib.CT_MAX_DOT_TAPS))
    passes = [
        Pass(0, tap_group[0] > 0, starts[tap_group], np.moveaxis(blocks[tap_group], -1, 0)) for tap_group in tap_groups
    ]
    lanes = align_size(width) if width > LANES else max(min_lanes, 1 << (width - 1).bit_length())
    return PackedWeights(PassKind.DOT, lanes, width, passes)


def pack_depthwise_weights(taps: np.ndarray, weights: np.ndarray) -> PackedWeights:
    """Pack a filter for CT_DEPTHWISE. `weights[i, lane]` multiplies the input byte at offset `taps[i] + lane`."""
    blocks = _pad_lanes(weights)[:, None]
    passes = [
        pass_
        for lane in range(0, blocks.shape[-1], LANES)
        for pass_ in _split_passes(lane, taps + lane, blocks[..., lane : lane + LANES], _MAX_DEPTHWISE_TAPS)
    ]
    return PackedWeights(PassKind.DEPTHWISE, blocks.shape[-1], weights.shape[1], passes)


def pack_max_pool_passes(taps: np.ndarray, width: int, output_range: tuple[int, int]) -> PackedWeights:
    """Pack a max pool over `width` lanes for CT_MAXIMUM. The bounds in `output_range` replace the weights."""
    passes = [Pass(lane, False, taps + lane, np.repeat(output_range, LANES)) for lane in range(0, width, LANES)]
    return PackedWeights(PassKind.MAXIMUM, align_size(width), width, passes)


def _pad_lanes(weights: np.ndarray) -> np.ndarray:
    return np.pad(weights, ((0, 0), (0, -weights.shape[1] % LANES)))


def _assign_vector_loads(taps: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cover `taps` with the fewest 16-byte loads. Return the load offsets and (load, byte, lane) weights."""
    ordered = np.unique(taps)
    start_indices = [0]
    while (next_index := int(np.searchsorted(ordered, ordered[start_indices[-1]] + LANES))) < len(ordered):
        start_indices.append(next_index)
    starts = ordered[start_indices]
    loads = np.searchsorted(starts, taps, side="right") - 1
    blocks = np.zeros((len(starts), LANES, weights.shape[1]), np.int16)
    blocks[loads, taps - starts[loads]] = weights
    return starts, blocks


def _split_passes(lane: int, taps: np.ndarray, blocks: np.ndarray, max_taps: int) -> Iterator[Pass]:
    """Split a sum into passes that no input can overflow, omitting taps whose weights are all zero."""
    magnitudes = np.abs(blocks.astype(np.int32)).sum(axis=1)
    used = np.flatnonzero(magnitudes.any(axis=1)) if magnitudes.any() else np.zeros(1, int)
    totals = np.pad(np.cumsum(magnitudes[used], axis=0), ((1, 0), (0, 0)))
    first = 0
    while first < len(used):
        ends = (np.searchsorted(total, total[first] + _MAX_PASS_WEIGHT_SUM, side="right") - 1 for total in totals.T)
        end = min(first + max_taps, *map(int, ends))
        yield Pass(lane, first > 0, taps[used[first:end]], blocks[used[first:end]])
        first = end
