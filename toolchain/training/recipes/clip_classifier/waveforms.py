"""Labeled clips, and their conversion to the blocks of int8 features that the network takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.datasets.audio_cache import CachedArray
from toolchain.features.config import NormalizationConfig
from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.features.tables import DB_PER_LOG_MEL_UNIT

type Blocks = tuple[np.ndarray, np.ndarray]  # int8 features, blocks x frames x bands; targets, blocks x labels


@dataclass(frozen=True)
class LabeledWaveform:
    audio: CachedArray | np.ndarray  # int16
    targets: np.ndarray  # for each label: 1, 0 or UNKNOWN

    @property
    def is_background(self) -> bool:
        return not (self.targets == 1).any()

    def read_samples(self) -> np.ndarray:
        return np.asarray(self.audio)


@dataclass(frozen=True, kw_only=True)
class FeatureExtractor:
    """The board's front end, from samples to a block."""

    extract_log_mel: LogMelExtractor
    normalization: NormalizationConfig
    clip_samples: int

    @property
    def frame_count(self) -> int:
        return self.extract_log_mel.front_end.count_frames(self.clip_samples)

    def extract_blocks(self, waveforms: Sequence[LabeledWaveform]) -> Blocks:
        """Return one block for each waveform, which must have at most `clip_samples` samples."""
        log_mels = (self.extract_log_mel(waveform.read_samples()) for waveform in waveforms)
        features = [normalize_log_mel(self.normalization, log_mel, block=self.frame_count) for log_mel in log_mels]
        return np.stack(features), np.stack([waveform.targets for waveform in waveforms])


def estimate_frame_powers(log_mel: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each frame's power above the stationary noise, and the power of that noise, both summed over bands."""
    power = 10 ** (log_mel * (DB_PER_LOG_MEL_UNIT / 10))
    noise_floor = np.quantile(power, 0.25, axis=0)
    whitened = (power / noise_floor).sum(axis=1)
    excess = (whitened - np.quantile(whitened, 0.25)).clip(min=0)
    total_excess = (power - noise_floor).sum(axis=1).clip(min=0).sum()
    return excess * (total_excess / max(excess.sum(), 1e-30)), float(noise_floor.sum())


def crop_waveform(waveform: LabeledWaveform, extract_log_mel: LogMelExtractor, length: int) -> list[LabeledWaveform]:
    """Return windows of at most `length` samples: all of a background clip's, or a call's most energetic one."""
    max_start = len(waveform.audio) - length
    if max_start <= 0:
        return [waveform]
    if waveform.is_background:
        starts = np.linspace(0, max_start, round(len(waveform.audio) / length)).astype(int).tolist()
    else:
        front_end = extract_log_mel.front_end
        excess, _ = estimate_frame_powers(extract_log_mel(waveform.read_samples()))
        taper = np.hanning(front_end.count_frames(length) + 2)[1:-1] ** 0.25  # centers the call in its window
        starts = [min(max_start, front_end.hop * int(np.convolve(excess, taper, "valid").argmax()))]
    return [LabeledWaveform(waveform.audio[start : start + length], waveform.targets) for start in starts]
