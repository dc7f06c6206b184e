"""Builds strided copies. Source and target are arrays of byte offsets, so any NumPy view describes a copy."""

import math

import numpy as np

from toolchain.compiler.ir import LANES, Buffer, KernelCall, align_size
from toolchain.native.constants import Struct

_UNITS = (16, 8, 4, 2, 1)
_CYCLES_PER_UNIT = 4
_CYCLES_PER_RUN = 12


def build_offsets(shape: tuple[int, ...]) -> np.ndarray:
    """Return an array of `shape` that holds each element's offset in a dense, row-major tensor."""
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def is_evenly_spaced(values: np.ndarray) -> bool:
    """Return whether `values` has a constant stride along its last axis."""
    return not np.any(np.diff(values, n=2))


def build_copy_settings(source: np.ndarray, target: np.ndarray, alignment: int = LANES) -> Struct:
    """Return the `ct_copy_settings` that copies the bytes at offsets `source` to offsets `target`.

    Both arrays have the same shape and a constant stride on each axis. `alignment` is the buffers', in bytes.
    """
    axes = _merge_axes(source, target)
    first = int(source.flat[0]), int(target.flat[0])
    unit = 1
    if axes and axes[-1][1:] == (1, 1):
        common_divisor = math.gcd(
            alignment, axes[-1][0], *first, *(stride for _, *strides in axes[:-1] for stride in strides)
        )
        unit = next(unit for unit in _UNITS if common_divisor % unit == 0)
        axes[-1] = (axes[-1][0] // unit, unit, unit)
    *outer, (count, input_stride, output_stride) = sorted(axes) or [(1, 0, 0)]
    starts = np.array([first])
    for length, *strides in outer:
        starts = (starts[:, None] + np.outer(np.arange(length), strides)).reshape(-1, 2)
    fields = {
        "unit": unit,
        "count": count,
        "input_stride": input_stride,
        "output_stride": output_stride,
        "run_count": len(starts),
    }
    return Struct("ct_copy_settings", {**fields, "starts": starts.astype(np.int32)})


def _merge_axes(source: np.ndarray, target: np.ndarray) -> list[tuple[int, int, int]]:
    """Return (length, source stride, target stride) for each axis, merging adjacent axes that are contiguous."""
    axes: list[tuple[int, int, int]] = []
    for axis, length in enumerate(source.shape):
        if length > 1:
            second = tuple(int(other == axis) for other in range(source.ndim))
            source_stride, target_stride = (int(offsets[second]) - int(offsets.flat[0]) for offsets in (source, target))
            if axes and axes[-1][1:] == (length * source_stride, length * target_stride):
                length *= axes.pop()[0]
            axes.append((length, source_stride, target_stride))
    return axes


def estimate_copy_cycles(settings: Struct) -> int:
    """Estimate the ESP32-S3 cycles of the copy that a `ct_copy_settings` describes."""
    count, runs = settings.fields["count"], settings.fields["run_count"]
    assert isinstance(count, int)
    assert isinstance(runs, int)
    return runs * (_CYCLES_PER_RUN + count * _CYCLES_PER_UNIT)


def build_gather_call(source: Buffer, view: np.ndarray, target: Buffer) -> KernelCall:
    """Return a call that fills `target` densely from the byte offsets `view` of `source`."""
    return build_copy_call(source, view, target, build_offsets(view.shape))


def build_copy_call(source: Buffer, view: np.ndarray, target: Buffer, output_offsets: np.ndarray) -> KernelCall:
    """Return a call that copies the byte offsets `view` of `source` to `output_offsets` of `target`."""
    return KernelCall("copy", build_copy_settings(view, output_offsets), (source, target))


def build_pad_calls(
    source: Buffer, shape: tuple[int, ...], widths: np.ndarray, value: int, target: Buffer
) -> list[KernelCall]:
    """Return calls that pad `source` with `value`. `widths` has shape (axis, 2): elements before and after."""
    pattern = np.broadcast_to(build_offsets((LANES,)), (align_size(target.size) // LANES, LANES))
    interior = tuple(slice(before, before + length) for length, (before, _) in zip(shape, widths, strict=True))
    return [
        build_gather_call(Buffer.from_constant(np.full(LANES, value)), pattern, target),
        build_copy_call(
            source, build_offsets(shape), target, build_offsets(compute_padded_shape(shape, widths))[interior]
        ),
    ]


def compute_padded_shape(shape: tuple[int, ...], widths: np.ndarray) -> tuple[int, ...]:
    """Return `shape` enlarged by `widths`, which has shape (axis, 2)."""
    return tuple(length + int(before) + int(after) for length, (before, after) in zip(shape, widths, strict=True))
