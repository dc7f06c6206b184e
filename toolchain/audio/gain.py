"""Fits 24-bit and float audio to 16 bits in one pass.

The gain follows the median level, which outliers do not move, and a limiter attenuates what would then clip. The gain
of a segment depends only on that segment and its two neighbors, so reading can start anywhere.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FULL_SCALE = 32768

_MAX_MAGNITUDE = 2.0**40  # above floats scaled like int32, and far below overflow
_MAX_CREST_FACTOR = 2.0**14  # of a sample beyond full scale, over the median magnitude
_MAX_EXPONENT = 40
_PROBE_COUNT = 4096  # samples of a chunk on which its statistics are estimated
_PROBE_WINDOW = 64  # samples
_PROBE_STRIDE = 1024  # samples
_NOISE_EXPONENT = -9  # the median sample-to-sample difference becomes 32 to 64 LSB, far above the rounding noise
_HEADROOM_EXPONENT = -3  # the median peak stays at least 18 dB under full scale
_LIMITER_WINDOW = 128  # samples
_LIMITER_MEDIAN_RADIUS = 2  # windows; a shorter impulse is clipped, and attenuates nothing around it
_LIMITER_HOLD_RADIUS = 16  # windows; keeps the envelope of a loud call


def convert_to_int16(samples: np.ndarray, gain: float | np.ndarray = 1) -> np.ndarray:
    """Quantize float `samples` with a full scale of 1, after `gain`. Values out of range are clipped."""
    scaled = samples * np.asarray(gain * FULL_SCALE, np.float32)
    return np.rint(scaled, out=scaled).clip(-FULL_SCALE, FULL_SCALE - 1, out=scaled).astype(np.int16)


def clip_outliers(samples: np.ndarray) -> None:
    """Clip extreme float samples in place. They would overflow, or the resampler would spread them over seconds."""
    if _compute_peak(samples) > 1:
        magnitudes = np.abs(_subsample_values(samples)).clip(max=_MAX_MAGNITUDE)
        median = float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else _MAX_MAGNITUDE
        limit = min(max(1, _MAX_CREST_FACTOR * median), _MAX_MAGNITUDE)
        samples.clip(-limit, limit, out=samples)


def has_over_16_bits(samples: np.ndarray) -> bool:
    """Return whether float `samples` hold more than 16-bit content."""
    scaled = _subsample_values(samples) * FULL_SCALE
    return not np.array_equal(np.rint(scaled), scaled) or _compute_peak(samples) > 1


@dataclass(frozen=True)
class Segment:
    """Consecutive float samples of one channel, at the output rate."""

    samples: np.ndarray
    needs_gain: bool

    @cached_property
    def peak(self) -> float:
        return _compute_peak(self.samples)

    @cached_property
    def levels(self) -> np.ndarray:
        """2 x windows: the mean sample-to-sample difference and the peak of each probe window that is not constant."""
        if len(self.samples) < _PROBE_WINDOW:
            windows = self.samples[None]
        else:
            windows = sliding_window_view(self.samples, _PROBE_WINDOW)[::_PROBE_STRIDE]
        levels = np.stack([np.abs(np.diff(windows)).sum(axis=1) / _PROBE_WINDOW, np.abs(windows).max(axis=1)])
        return levels[:, levels[0] > 0]


def quantize_segments(segments: Iterator[list[Segment]], *, segment_length: int) -> Iterator[np.ndarray]:
    """Yield int16 arrays, channels x samples. The first is exact only if it starts the recording.

    Each boundary between segments gets a power of two. Where two differ, the gain ramps across the whole segment, since
    a step would look like the onset of a call.
    """
    current, start_exponents = next(segments, None), None
    while current:
        following = next(segments, None)
        if following:
            end_exponents = list(map(_compute_exponent, current, following, strict=True))
        else:
            end_exponents = start_exponents or list(map(_compute_exponent, current))
        channels = zip(current, start_exponents or end_exponents, end_exponents, strict=True)
        yield np.stack([_quantize_segment(*channel, segment_length) for channel in channels])
        current, start_exponents = following, end_exponents


def _compute_exponent(*segments: Segment) -> int:
    if not any(segment.needs_gain for segment in segments):
        return 0
    peak = max(segment.peak for segment in segments)
    unclipped_exponent = -math.frexp(peak)[1] if peak > 1 else 0
    levels = np.sort(np.concatenate([segment.levels for segment in segments], axis=1))
    difference, median_peak = levels[:, levels.shape[1] // 2].tolist() if levels.size else (peak, peak)
    exponent = min(_NOISE_EXPONENT - math.frexp(difference)[1], _HEADROOM_EXPONENT - math.frexp(median_peak)[1])
    return min(max(exponent, unclipped_exponent), _MAX_EXPONENT)


def _quantize_segment(segment: Segment, start_exponent: int, end_exponent: int, segment_length: int) -> np.ndarray:
    if not (segment.needs_gain or start_exponent or end_exponent):
        return convert_to_int16(segment.samples)
    samples, gain = segment.samples, 2.0**start_exponent
    if end_exponent != start_exponent:
        samples = (
            samples * np.float32(gain) * _create_ramp(end_exponent - start_exponent, segment_length)[: len(samples)]
        )
        gain = 1
    if segment.peak * 2.0 ** max(start_exponent, end_exponent) > 1:
        return convert_to_int16(samples, _compute_limited_gain(samples, gain))
    return convert_to_int16(samples, gain)


@lru_cache(maxsize=4)
def _create_ramp(exponent: int, length: int) -> np.ndarray:
    return np.exp2(np.linspace(0, exponent, length, endpoint=False)).astype(np.float32)


def _compute_limited_gain(samples: np.ndarray, gain: float) -> float | np.ndarray:
    """Return `gain`, reduced for each sample near a sustained sound that it would clip."""
    offsets = np.arange(0, len(samples), _LIMITER_WINDOW)
    peaks = np.maximum.reduceat(np.abs(samples), offsets)
    peaks = np.sort(_slide_window(peaks, _LIMITER_MEDIAN_RADIUS))[:, _LIMITER_MEDIAN_RADIUS]
    if peaks.max() * gain <= 1:
        return gain
    peaks = _slide_window(peaks, _LIMITER_HOLD_RADIUS).max(axis=1).clip(min=1 / gain)
    return np.interp(np.arange(len(samples)), offsets + _LIMITER_WINDOW / 2, 1 / peaks)


def _slide_window(values: np.ndarray, radius: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, radius), 2 * radius + 1)


def _compute_peak(samples: np.ndarray) -> float:
    return float(max(samples.max(), -samples.min()))


def _subsample_values(samples: np.ndarray) -> np.ndarray:
    return samples[:: len(samples) // _PROBE_COUNT | 1]
