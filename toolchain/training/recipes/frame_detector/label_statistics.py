"""Derives the model's band, sample rate and event rules from the training annotations."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.audio.reader import read_audio_info
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.errors import ToolchainError
from toolchain.features.config import WINDOW_SIZES, LogMelConfig, NormalizationConfig
from toolchain.features.filterbank import design_front_end
from toolchain.model.spec import EventRules, Grid, ModelSpec, PeakRule
from toolchain.training.recipes.frame_detector.preset import LANE_COUNT, FramingConfig

_OUTLIER_FRACTION = 0.02  # of a label's annotations, at each edge of its band
_BAND_MARGIN = 0.12  # as a fraction of each edge's frequency
_PASSBAND_FRACTION = 0.45  # of a sample rate; anti-alias filters attenuate the rest
_MAX_TRIMMED_BINS = 2  # taken from those margins, if that saves LANE_COUNT bands
_SAMPLE_RATE_STEP_HZ = 50
_SHORT_GAP_QUANTILE = 0.05
_MAX_SPACING_CALLS = 10  # in call durations


@dataclass(frozen=True, kw_only=True)
class LabelStatistics:
    duration_s: float  # the median
    spacing_s: float  # two peaks that are closer than this are one call
    gap_s: float  # the median, from one call's center to the next
    low_hz: float
    high_hz: float

    def build_band_mask(self, frequencies: np.ndarray) -> np.ndarray:
        """Return which bins of a spectrum, whose `frequencies` start at 0 Hz, touch the band."""
        return (self.low_hz - frequencies[1] <= frequencies) & (frequencies <= self.high_hz + frequencies[1])


def compute_label_statistics(
    recordings: Sequence[AnnotatedRecording], label: str, framing: FramingConfig
) -> LabelStatistics:
    """Measure the label's calls. Raises ToolchainError if they are too short or too long for `framing`."""
    tables = [recording.get_annotations(label) for recording in recordings]
    calls = [call for table in tables for call in table]
    duration_s = float(np.median([call.end_s - call.start_s for call in calls]))
    if duration_s < framing.hop_seconds:
        raise ToolchainError(
            f"The median call of {label!r} lasts {duration_s:g} s, less than a frame of {framing.hop_seconds:g} s. "
            "Give each annotation a start and an end, or use a preset with a shorter hop_seconds."
        )
    if duration_s > (max_duration_s := framing.block * framing.hop_seconds / 2):
        raise ToolchainError(
            f"The median call of {label!r} lasts {duration_s:g} s, and this preset allows at most {max_duration_s:g} "
            "s. Annotate single calls, or use a preset with a longer hop_seconds and window_seconds."
        )
    low_hz, high_hz = framing.band_hz or framing.widest_band_hz
    edges = [(call.low_hz or 0, call.high_hz) for call in calls if (call.high_hz or 0) > (call.low_hz or 0)]
    if edges and not framing.band_hz:
        lows, highs = np.transpose(np.array(edges, float))
        low_hz = np.quantile(lows, _OUTLIER_FRACTION) * (1 - _BAND_MARGIN)
        high_hz = np.quantile(highs, 1 - _OUTLIER_FRACTION) * (1 + _BAND_MARGIN)
    elif not framing.band_hz:
        warnings.warn(
            f"The annotations of {label!r} give no frequencies, so its band is {low_hz:g} to {high_hz:g} Hz. "
            "Add low_hz and high_hz to the table, or band_hz to the preset.",
            stacklevel=1,
        )
    gaps = np.concatenate([np.diff(sorted((c.start_s + c.end_s) / 2 for c in table)) for table in tables])
    spacing_s = np.quantile(gaps, _SHORT_GAP_QUANTILE) / 2 if len(gaps) else 0
    return LabelStatistics(
        duration_s=duration_s,
        spacing_s=float(np.clip(spacing_s, duration_s / 2, _MAX_SPACING_CALLS * duration_s)),
        gap_s=float(np.median(gaps)) if len(gaps) else math.inf,
        low_hz=float(low_hz),
        high_hz=float(high_hz),
    )


def design_spec(
    recordings: Sequence[AnnotatedRecording], statistics: dict[str, LabelStatistics], framing: FramingConfig
) -> ModelSpec:
    """Return a spec without thresholds, whose events last as long as each label's median call."""
    max_sample_rate = max(read_audio_info(recording.path).sample_rate for recording in recordings)
    log_mel = _design_log_mel(statistics, framing, max_sample_rate)
    frame_s = log_mel.hop / log_mel.sample_rate
    peaks = {
        label: PeakRule(rows=max(1, round(each.duration_s / frame_s)), spacing_rows=math.ceil(each.spacing_s / frame_s))
        for label, each in statistics.items()
    }
    return ModelSpec(
        labels=tuple(statistics),
        activation="sigmoid",
        front_end=design_front_end(log_mel),
        normalisation=NormalizationConfig(band_means=True, step_db=framing.step_db),
        grid=Grid(block=framing.block, step=framing.block - 2 * framing.offset, stride=1, offset=framing.offset),
        clip_samples=log_mel.window + (framing.block - 1) * log_mel.hop,
        trained_band_hz=(log_mel.low_hz, log_mel.high_hz),
        thresholds={},
        events=EventRules(peaks=peaks),
    )


def _design_log_mel(
    statistics: dict[str, LabelStatistics], framing: FramingConfig, max_sample_rate: int
) -> LogMelConfig:
    """Choose the lowest round sample rate that holds every label's band, and about one mel band for each FFT bin."""
    max_hz = _PASSBAND_FRACTION * max_sample_rate
    for label, each in statistics.items():
        if each.low_hz >= max_hz:
            raise ToolchainError(
                f"Recordings at {max_sample_rate} Hz cannot hold the band of {label!r}, from {each.low_hz:.0f} Hz."
            )
    low_hz = min(each.low_hz for each in statistics.values())
    high_hz = min(max_hz, max(each.high_hz for each in statistics.values()))
    sample_rate = _SAMPLE_RATE_STEP_HZ * math.ceil(round(high_hz / _PASSBAND_FRACTION / _SAMPLE_RATE_STEP_HZ, 6))
    window = max(WINDOW_SIZES[0], 2 ** round(math.log2(framing.window_seconds * sample_rate)))
    if window > WINDOW_SIZES[-1]:
        raise ToolchainError(
            f"The labels reach {high_hz:.0f} Hz, too high for a window of {framing.window_seconds:g} s. Use a preset "
            "with a shorter window_seconds and hop_seconds, or with a band_hz."
        )
    bin_hz, max_hz = sample_rate / window, min(max_hz, _PASSBAND_FRACTION * sample_rate)
    # A mel band that is centered on each bin keeps the full resolution. Its filter spans the bins on either side.
    band_count = LANE_COUNT * max(1, math.ceil(((high_hz - low_hz) / bin_hz - 1 - _MAX_TRIMMED_BINS) / LANE_COUNT))
    if band_count <= framing.max_bands and (max_first_bin := math.floor(max_hz / bin_hz) - band_count - 1) >= 0:
        first_bin = int(np.clip(round(((low_hz + high_hz) / bin_hz - band_count - 1) / 2), 0, max_first_bin))
        low_hz, high_hz = first_bin * bin_hz, (first_bin + band_count + 1) * bin_hz
    return LogMelConfig(
        sample_rate=sample_rate,
        window=window,
        hop=max(1, round(framing.hop_seconds * sample_rate)),
        bands=min(band_count, framing.max_bands, window // 2),
        low_hz=low_hz,
        high_hz=high_hz,
    )
