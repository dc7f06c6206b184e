"""Reads raw samples from a pipe as they arrive."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BufferedIOBase
from pathlib import Path

import numpy as np
import soxr

from toolchain.audio.decoder import select_channels
from toolchain.audio.gain import FULL_SCALE, convert_to_int16
from toolchain.audio.reader import AudioReader
from toolchain.audio.timestamps import Clock
from toolchain.errors import AudioError

_MAX_READ_BYTES = 2**16
_FIRST_WARNING_S = 1.0
_MIN_BLOCKED_READ_S = 0.002  # a read that takes this long found the pipe empty, so its samples are new
_MAX_CLOCK_ERROR_S = 2.0  # above a recorder's buffering


class LiveClock:
    """Timestamps live samples by their count, and corrects for dropped samples and a late start."""

    def __init__(self, start: datetime) -> None:
        self._start, self._delay_s = start, 0.0
        self.clock = Clock(((0.0, start),))

    def observe_arrival(self, start_s: float, end_s: float) -> None:
        """Record that the samples from offset `start_s` to `end_s` have only just been captured."""
        delay_s = max(0, (datetime.now(UTC) - self._start).total_seconds() - end_s)
        if abs(delay_s - self._delay_s) > _MAX_CLOCK_ERROR_S:
            segment = start_s, self._start + timedelta(seconds=start_s + delay_s)
            self.clock, self._delay_s = Clock((*self.clock.segments, segment)), delay_s


@contextmanager
def end_pipe_on_signal(pipe: BufferedIOBase) -> Iterator[None]:
    """Turn SIGINT or SIGTERM into end-of-file on `pipe`, and deliver the signal after the block.

    The detector can then score its buffered audio, which is minutes long for a whale model.
    """
    original_handlers = {
        n: handler for n in (signal.SIGINT, signal.SIGTERM) if (handler := signal.getsignal(n)) != signal.SIG_IGN
    }
    caught_signals = []

    def handle_signal(signal_number: int, _frame: object) -> None:
        caught_signals.append(signal_number)
        if signal_number == signal.SIGINT:  # a second Ctrl-C does not wait
            signal.signal(signal_number, original_handlers[signal.SIGINT])
        # An exception could interrupt the detector and lose its buffered audio, so the next read returns EOF.
        with Path(os.devnull).open("rb") as null_file:
            os.dup2(null_file.fileno(), pipe.fileno())

    for signal_number in original_handlers:
        signal.signal(signal_number, handle_signal)
    try:
        yield
    finally:
        for signal_number, handler in original_handlers.items():
            signal.signal(signal_number, handler)
        if caught_signals:
            signal.raise_signal(caught_signals[0])


def read_pcm_stream(
    pipe: BufferedIOBase,
    reader: AudioReader,
    *,
    sample_rate: int,
    channel_count: int,
    selected_channels: Sequence[int] = (1,),
    on_warning: Callable[[str], None],
    clock: LiveClock | None = None,
) -> Iterator[np.ndarray]:
    """Yield the interleaved S16_LE samples of `pipe` as `reader.read_channels` would, without queueing."""
    reader.check_format("standard input", sample_rate=sample_rate, channel_count=channel_count)
    frames = _read_frames(pipe, channel_count)
    frames = _monitor_backlog(
        _record_arrivals(frames, sample_rate, clock) if clock else frames, sample_rate, on_warning
    )
    chunks = (select_channels(chunk, selected_channels) for chunk in frames)
    if sample_rate == reader.sample_rate:
        yield from chunks
        return
    resamplers = [soxr.ResampleStream(sample_rate, reader.sample_rate, 1) for _ in selected_channels]
    for chunk in chunks:
        pairs = zip(resamplers, chunk / np.float32(FULL_SCALE), strict=True)
        yield convert_to_int16(np.stack([resampler.resample_chunk(samples) for resampler, samples in pairs]))
    yield convert_to_int16(
        np.stack([resampler.resample_chunk(np.empty(0, np.float32), last=True) for resampler in resamplers])
    )


def _read_frames(pipe: BufferedIOBase, channel_count: int) -> Iterator[np.ndarray]:
    buffer = pipe.read(4)
    if not buffer:
        raise AudioError("standard input holds no samples.")
    if buffer in (b"RIFF", b"RF64", b"fLaC", b"FORM", b"OggS"):
        raise AudioError("standard input starts with a file's header. Send raw samples, as `arecord -t raw` does.")
    while received := pipe.read1(_MAX_READ_BYTES):
        buffer += received
        complete_frame_bytes = len(buffer) - len(buffer) % (2 * channel_count)
        yield np.frombuffer(buffer[:complete_frame_bytes], "<i2").reshape(-1, channel_count)
        buffer = buffer[complete_frame_bytes:]


def _record_arrivals(chunks: Iterator[np.ndarray], sample_rate: int, clock: LiveClock) -> Iterator[np.ndarray]:
    frame_count, read_start = 0, time.monotonic()
    for chunk in chunks:
        if time.monotonic() - read_start > _MIN_BLOCKED_READ_S:
            clock.observe_arrival(frame_count / sample_rate, (frame_count + len(chunk)) / sample_rate)
        yield chunk
        frame_count, read_start = frame_count + len(chunk), time.monotonic()


def _monitor_backlog(
    chunks: Iterator[np.ndarray], sample_rate: int, on_warning: Callable[[str], None]
) -> Iterator[np.ndarray]:
    """Compare processing time with audio duration, and warn each time that the backlog doubles."""
    backlog_s, warning_limit_s = 0.0, _FIRST_WARNING_S
    for chunk in chunks:
        processing_start = time.monotonic()
        yield chunk
        backlog_s = max(0, backlog_s + time.monotonic() - processing_start - len(chunk) / sample_rate)
        if backlog_s > warning_limit_s:
            on_warning(f"Falling behind the audio, by {backlog_s:.1f} s. The source may drop samples.")
            warning_limit_s = 2 * backlog_s
        elif not backlog_s:
            warning_limit_s = _FIRST_WARNING_S
