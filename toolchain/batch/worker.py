"""Processes shards. A shard's result does not depend on where or when it runs."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec import Struct

from toolchain.audio.decoder import UNBOUNDED, open_decoder
from toolchain.audio.timestamps import Clock, read_clock
from toolchain.detection.base import BaseDetector
from toolchain.detection.factory import open_detector
from toolchain.errors import AudioError
from toolchain.events import Event
from toolchain.model.types import AnyModel


@dataclass(frozen=True)
class DetectorConfig:
    """What a worker needs to open the detector. It is hashable, so that each thread opens it once."""

    model_digest: bytes
    channel: int | None
    model: AnyModel = field(compare=False)


class SampleRange(Struct, frozen=True, kw_only=True):
    """Consecutive timesteps of a recording, and the samples, at the model's rate, that they depend on."""

    first_sample: int = 0
    sample_count: int = UNBOUNDED
    warmup_timestep_count: int = 0  # computed first and discarded, since they lack left context
    timestep_count: int = UNBOUNDED


class Shard(Struct, frozen=True):
    """A whole recording, or one `sample_range` of it."""

    path: bytes  # absolute; a file name need not be valid Unicode
    size_bytes: int
    modified_ns: int
    sample_range: SampleRange | None = None

    @property
    def first_sample(self) -> int:
        return self.sample_range.first_sample if self.sample_range else 0

    @property
    def is_last(self) -> bool:
        return self.sample_range is None or self.sample_range.sample_count == UNBOUNDED


class ShardResult(Struct, kw_only=True):
    outputs: bytes = b""  # channels x timesteps x labels
    channel_count: int = 1  # of the analyzed channels
    dtype: str = "int8"
    events: list[Event] = []  # only for a whole recording, since an event can span several sample ranges
    end_s: float = 0  # the offset in the recording at which reading stopped
    clock: Clock | None = None
    error: str | None = None


def process_shards(
    config: DetectorConfig, shards: Sequence[Shard], on_chunk: Callable[[float], None] | None = None
) -> list[ShardResult]:
    """Return a result for each shard. `on_chunk` receives the duration of each processed chunk, in seconds."""
    detector = _get_thread_detector(config, threading.get_ident())
    return [_process_shard(detector, shard, on_chunk) for shard in shards]


@lru_cache(maxsize=256)
def _get_thread_detector(config: DetectorConfig, _thread_id: int) -> BaseDetector:
    return open_detector(config.model, channel=config.channel)


def _process_shard(detector: BaseDetector, shard: Shard, on_chunk: Callable[[float], None] | None) -> ShardResult:
    result, sample_rate = ShardResult(), detector.reader.sample_rate
    sample_range = shard.sample_range or SampleRange()

    def read_chunks() -> Iterator[np.ndarray]:
        remaining_count = sample_range.sample_count
        try:
            with open_decoder(Path(os.fsdecode(shard.path))) as decoder:
                result.clock = None if shard.first_sample else read_clock(decoder)
                channels = detector.list_channels(decoder.channel_count)
                for chunk in detector.reader.read_channels(decoder, channels, start=shard.first_sample):
                    yield chunk[:, :remaining_count]
                    if on_chunk:
                        on_chunk(min(remaining_count, chunk.shape[1]) / sample_rate)
                    if (remaining_count := remaining_count - chunk.shape[1]) <= 0:
                        return
        except AudioError as error:
            result.error = str(error)

    stream = list(detector.stream_channels(read_chunks()))
    outputs = np.concatenate([update.channel_outputs for update in stream], axis=1)
    outputs = outputs[:, sample_range.warmup_timestep_count :][:, : sample_range.timestep_count]
    result.outputs, result.dtype, result.channel_count = outputs.tobytes(), outputs.dtype.str, len(outputs)
    result.end_s = (shard.first_sample + round(stream[-1].processed_s * sample_rate)) / sample_rate
    if shard.sample_range is None:
        result.events = [event for update in stream for event in update.events]
    return result
