"""Divides recordings into tasks of about equal size: short recordings are grouped, and long ones are split."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from toolchain.audio.decoder import UNBOUNDED, open_decoder
from toolchain.audio.discovery import Recording
from toolchain.batch.worker import SampleRange, Shard
from toolchain.detection.base import BaseDetector
from toolchain.errors import AudioError

TASK_BYTES = 2**23
SHARD_SAMPLES = 2**23
_OPEN_COST_BYTES = 2**15  # opening a file takes about as long as processing this much audio


def plan_tasks(recordings: Sequence[Recording], detector: BaseDetector) -> Iterator[list[Shard]]:
    """Yield the shards of each task, in the order of `recordings`."""
    shards: list[Shard] = []
    task_bytes, working_directory = 0, Path.cwd()
    for recording in recordings:
        path, size_bytes, modified_ns = working_directory / recording.path, 0, 0
        with suppress(OSError):  # the worker reports the error
            status = path.stat()
            size_bytes, modified_ns = status.st_size, status.st_mtime_ns
        sample_ranges = _split_recording(path, detector) if size_bytes > TASK_BYTES else []
        for sample_range in list[SampleRange | None](sample_ranges) or [None]:
            shards.append(Shard(os.fsencode(path), size_bytes, modified_ns, sample_range))
            if (task_bytes := task_bytes + size_bytes + _OPEN_COST_BYTES) >= TASK_BYTES:
                yield shards
                shards, task_bytes = [], 0
    if shards:
        yield shards


def _split_recording(path: Path, detector: BaseDetector) -> list[SampleRange]:
    """Return ranges aligned with the block grid, or none if the recording must be processed whole."""
    model, reader = detector.model, detector.reader
    if not model.has_bounded_memory:
        return []
    grid, front_end = model.spec.grid, model.spec.front_end
    step_samples = grid.step * front_end.hop
    blocks_per_shard = max(SHARD_SAMPLES // step_samples, 8 * grid.block // grid.step)
    try:
        with open_decoder(path) as decoder:
            reader.check_format(path, sample_rate=decoder.sample_rate, channel_count=decoder.channel_count)
            sample_count = decoder.frame_count * reader.sample_rate / decoder.sample_rate
            shard_count = round(sample_count / (blocks_per_shard * step_samples))
            if shard_count < 2 or not decoder.can_seek():
                return []
    except AudioError:
        return []
    sample_ranges = []
    for index in range(shard_count):
        warmup_block_count = math.ceil(grid.offset / grid.step) if index else 0
        frame_count = (warmup_block_count + blocks_per_shard - 1) * grid.step - grid.offset + grid.block
        is_last = index == shard_count - 1
        sample_ranges.append(
            SampleRange(
                first_sample=(index * blocks_per_shard - warmup_block_count) * step_samples,
                sample_count=UNBOUNDED if is_last else (frame_count - 1) * front_end.hop + front_end.window,
                warmup_timestep_count=warmup_block_count * grid.timestep_count,
                timestep_count=UNBOUNDED if is_last else blocks_per_shard * grid.timestep_count,
            )
        )
    return sample_ranges
