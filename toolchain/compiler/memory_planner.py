"""Assigns arena offsets so that buffers with disjoint lifetimes share memory."""

from collections.abc import Sequence

from toolchain.compiler.ir import Buffer, align_size


def assign_offsets(buffers_by_step: Sequence[Sequence[Buffer]]) -> dict[Buffer, int]:
    """Return each non-constant buffer's byte offset, given the buffers that each execution step uses.

    Runs first-fit allocation in order of first use and in order of decreasing size, and keeps the smaller arena.
    """
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for step, buffers in enumerate(buffers_by_step):
        for buffer in buffers:
            if buffer.data is None:
                lifetimes[buffer] = lifetimes.get(buffer, (step,))[0], step
    orders = list(lifetimes), sorted(lifetimes, key=lambda buffer: -buffer.size)
    return min((_allocate_first_fit(order, lifetimes) for order in orders), key=compute_arena_extent)


def compute_arena_extent(offsets: dict[Buffer, int]) -> int:
    """Return the end of the highest buffer, in bytes."""
    return max(offset + align_size(buffer.size) for buffer, offset in offsets.items())


def _allocate_first_fit(order: list[Buffer], lifetimes: dict[Buffer, tuple[int, int]]) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in order:
        first_use, last_use = lifetimes[buffer]
        occupied = sorted(
            (start, start + align_size(other.size))
            for other, start in offsets.items()
            if lifetimes[other][0] <= last_use and first_use <= lifetimes[other][1]
        )
        offset = 0
        for start, end in occupied:
            if offset + buffer.size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
    return offsets
