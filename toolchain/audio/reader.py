"""Reads a recording as int16 samples at a given sample rate, as a board's microphone would deliver them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import soxr

from toolchain.audio.decoder import UNBOUNDED, AudioDecoder, open_decoder
from toolchain.audio.gain import Segment, clip_outliers, convert_to_int16, has_over_16_bits, quantize_segments
from toolchain.errors import AudioError

_HIGH_RESOLUTION_SUBTYPES = {"PCM_24", "PCM_32", "FLOAT", "DOUBLE"}
_SEGMENT_SAMPLES = 2**18  # at the output rate; the resampler restarts in each segment, which allows seeking
_MARGIN_SAMPLES = 256  # at the lower rate, on each side of a segment: twice the resampling filter's half-length


@dataclass(frozen=True)
class AudioInfo:
    path: Path
    sample_rate: int
    estimated_duration_s: float  # can be very inaccurate for an MP3 that declares no length
    is_exact: bool

    @property
    def duration_s(self) -> float:
        if self.is_exact:
            return self.estimated_duration_s
        with open_decoder(self.path) as decoder:
            return _count_frames(decoder) / self.sample_rate


def read_audio_info(path: Path) -> AudioInfo:
    """Return a file's sample rate and duration, from its header if possible."""
    with open_decoder(path) as decoder:
        frame_count = decoder.frame_count if decoder.frame_count < UNBOUNDED else _count_frames(decoder)
        is_exact = decoder.has_declared_length or decoder.frame_count >= UNBOUNDED
        return AudioInfo(path, decoder.sample_rate, frame_count / decoder.sample_rate, is_exact)


def _count_frames(decoder: AudioDecoder) -> int:
    return sum(chunk.shape[1] for chunk in decoder.read_chunks([1], "int16"))


@dataclass(frozen=True, kw_only=True)
class AudioReader:
    sample_rate: int
    max_frequency_hz: float = 0  # a recording whose Nyquist frequency is lower is refused
    channel: int = 1  # counted from 1; channels are never mixed, since they can cancel
    rescale: bool = False  # fits 24-bit and float audio to 16 bits; only where gain does not matter

    def read_samples(self, path: Path) -> np.ndarray:
        """Return the whole recording as one int16 array."""
        return np.concatenate(list(self.read_chunks(path)))

    def read_chunks(self, path: Path, *, start: int = 0) -> Iterator[np.ndarray]:
        """Yield int16 arrays of bounded size. For a damaged file, AudioError follows the intact samples."""
        with open_decoder(path) as decoder:
            yield from (chunk[0] for chunk in self.read_channels(decoder, [self.channel], start=start))

    def check_format(self, name: object, *, sample_rate: int, channel_count: int) -> None:
        """Raise AudioError if the input `name` has too low a `sample_rate`, or lacks the selected channel."""
        if sample_rate < 2 * self.max_frequency_hz:
            raise AudioError(
                f"{name}: its sample rate of {sample_rate} Hz cannot hold the model's band, "
                f"up to {self.max_frequency_hz:g} Hz."
            )
        if not 1 <= self.channel <= channel_count:
            raise AudioError(f"{name}: has {channel_count} channel(s), so no channel {self.channel}.")

    def read_channels(self, decoder: AudioDecoder, channels: Sequence[int], *, start: int = 0) -> Iterator[np.ndarray]:
        """Like `read_chunks`, for `channels` (from 1): channels x samples. `start` is at the output rate."""
        self.check_format(decoder.path, sample_rate=decoder.sample_rate, channel_count=decoder.channel_count)
        has_gain = self.rescale and decoder.subtype in _HIGH_RESOLUTION_SUBTYPES
        if decoder.sample_rate == self.sample_rate and not has_gain:
            decoder.seek(start)
            if decoder.subtype == "PCM_16":
                yield from decoder.read_chunks(channels, "int16")
            else:
                yield from map(convert_to_int16, _read_floats(decoder, channels))
        else:
            reader = _SegmentReader(decoder, channels, sample_rate=self.sample_rate, has_gain=has_gain)
            first_index = max(0, start // reader.segment_length - has_gain)  # the gain needs the previous segment
            segments, skip_count = reader.read_segments(first_index), start - first_index * reader.segment_length
            if has_gain:
                chunks = quantize_segments(segments, segment_length=reader.segment_length)
            else:
                chunks = (np.stack([convert_to_int16(channel.samples) for channel in segment]) for segment in segments)
            for chunk in chunks:
                if chunk.shape[1] > skip_count:
                    yield chunk[:, skip_count:]
                skip_count = max(0, skip_count - chunk.shape[1])
        decoder.check_end_of_stream()


def _read_floats(decoder: AudioDecoder, channels: Sequence[int], frame_count: int = UNBOUNDED) -> Iterator[np.ndarray]:
    for chunk in decoder.read_chunks(channels, "float32", frame_count):
        if decoder.is_float:
            for samples in chunk:
                clip_outliers(samples)
        yield chunk


class _SegmentReader:
    """Decodes and resamples a file in segments on a fixed grid, so that reading can start at any of them."""

    def __init__(self, decoder: AudioDecoder, channels: Sequence[int], *, sample_rate: int, has_gain: bool) -> None:
        self._decoder, self._channels, self._sample_rate, self._has_gain = decoder, channels, sample_rate, has_gain
        # A unit is the shortest time that is a whole number of samples at both rates.
        units_per_second = math.gcd(decoder.sample_rate, sample_rate)
        self._input_unit_samples, self._output_unit_samples = (
            decoder.sample_rate // units_per_second,
            sample_rate // units_per_second,
        )
        self._is_resampled = decoder.sample_rate != sample_rate
        self._margin_units = (
            math.ceil(_MARGIN_SAMPLES / min(self._input_unit_samples, self._output_unit_samples))
            if self._is_resampled
            else 0
        )
        self._segment_units = max(math.ceil(_SEGMENT_SAMPLES / self._output_unit_samples), 2 * self._margin_units)
        self.segment_length = self._segment_units * self._output_unit_samples

    def read_segments(self, first_index: int) -> Iterator[list[Segment]]:
        """Yield each segment from `first_index` on, as a list with an item for each channel."""
        margin_units, lead_units = self._margin_units, self._margin_units if first_index else 0
        self._decoder.seek((first_index * self._segment_units - lead_units) * self._input_unit_samples)
        overlap = list(self._read_units(lead_units + margin_units))

        def read_inputs() -> Iterator[np.ndarray]:
            nonlocal overlap
            yield from chain(overlap, self._read_units(self._segment_units - 2 * margin_units))
            yield from (overlap := list(self._read_units(2 * margin_units)))

        while True:
            segment = self._convert_chunks(read_inputs(), skip_count=lead_units * self._output_unit_samples)
            if length := len(segment[0].samples):
                yield segment
            if length < self.segment_length:
                return
            lead_units = margin_units

    def _read_units(self, unit_count: int) -> Iterator[np.ndarray]:
        return _read_floats(self._decoder, self._channels, unit_count * self._input_unit_samples)

    def _convert_chunks(self, chunks: Iterator[np.ndarray], *, skip_count: int) -> list[Segment]:
        rates, empty = (self._decoder.sample_rate, self._sample_rate), np.empty(0, np.float32)
        resamplers = [soxr.ResampleStream(*rates, 1) for _ in self._channels if self._is_resampled]
        outputs, needs_gain = [[empty] for _ in self._channels], [False] * len(self._channels)
        for chunk in chunks:
            for index, samples in enumerate(chunk):
                needs_gain[index] = needs_gain[index] or (self._has_gain and has_over_16_bits(samples))
                outputs[index].append(resamplers[index].resample_chunk(samples) if resamplers else samples)
        for index, resampler in enumerate(resamplers):
            outputs[index].append(resampler.resample_chunk(empty, last=True))
        return [
            Segment(np.concatenate(parts)[skip_count:][: self.segment_length], needs_gain[index])
            for index, parts in enumerate(outputs)
        ]
