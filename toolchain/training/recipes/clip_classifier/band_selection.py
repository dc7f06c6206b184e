"""Finds the frequency band that the labeled calls occupy."""

from collections.abc import Sequence

import librosa
import numpy as np
from scipy import ndimage

from toolchain.features.config import LogMelConfig
from toolchain.training.recipes.clip_classifier.preset import FrontEndConfig
from toolchain.training.recipes.clip_classifier.waveforms import LabeledWaveform

_MAX_WAVEFORMS_PER_CLASS = 400
# Hysteresis, in fractions of a label's peak contrast. A region that never reaches the upper limit is incidental.
_EDGE_CONTRAST_FRACTION, _SEED_CONTRAST_FRACTION = 0.12, 0.25
_LOW_EDGE_FACTOR = 0.7  # the sound below a call distinguishes it from other animals
_HIGH_EDGE_FACTOR = 1.08  # allows for individuals that were not recorded
_PASSBAND_FRACTION = 0.975  # of the Nyquist frequency; anti-alias filters attenuate the rest
_MIN_CONTRAST_DB = 0.5


def choose_band(config: FrontEndConfig, waveforms: Sequence[LabeledWaveform], *, nyquist_hz: float) -> LogMelConfig:
    """Return the front end, deriving any band edge that `config` omits. `nyquist_hz` is that of the training audio.

    A frequency is in a label's band if its power varies much more in that label's clips than in the background.
    """
    max_hz = _PASSBAND_FRACTION * min(nyquist_hz, config.sample_rate / 2)
    if config.low_hz is not None and config.high_hz is not None:
        return config.create_log_mel_config(0, max_hz)
    frequencies = np.fft.rfftfreq(config.window, 1 / config.sample_rate)
    background = [waveform for waveform in waveforms if waveform.is_background]
    background_db = _compute_contrast_db(background, config.window) if background else None
    is_in_band = np.zeros(len(frequencies), bool)
    for column in range(len(waveforms[0].targets)):
        contrast = _compute_contrast_db([each for each in waveforms if each.targets[column] == 1], config.window)
        contrast -= np.median(contrast) if background_db is None else background_db
        contrast[frequencies > max_hz] = 0
        if (peak := contrast.max()) > _MIN_CONTRAST_DB:
            seeds, mask = contrast >= _SEED_CONTRAST_FRACTION * peak, contrast >= _EDGE_CONTRAST_FRACTION * peak
            is_in_band |= ndimage.binary_propagation(seeds, mask=mask)
        else:
            is_in_band |= frequencies <= max_hz
    low_hz, high_hz = frequencies[is_in_band][[0, -1]] * (_LOW_EDGE_FACTOR, _HIGH_EDGE_FACTOR)

    min_width_hz = min(max_hz, 2 * (config.bands + 1) * frequencies[1])  # two bins between the centers of mel bands
    padding_hz = max(0, min_width_hz - (high_hz - low_hz)) / 2
    high_hz = min(max_hz, max(min_width_hz, high_hz + padding_hz)) if config.high_hz is None else config.high_hz
    low_hz = max(0, min(low_hz - padding_hz, high_hz - min_width_hz))
    if config.low_hz is not None:
        high_hz = min(max_hz, max(high_hz, config.low_hz + min_width_hz))
    return config.create_log_mel_config(round(low_hz), int(high_hz))


def _compute_contrast_db(waveforms: Sequence[LabeledWaveform], window: int) -> np.ndarray:
    """Return each frequency's mean power over its lower quartile, which does not depend on gain or stationary noise."""
    ratios = []
    for waveform in waveforms[:: -(-len(waveforms) // _MAX_WAVEFORMS_PER_CLASS)]:
        samples = np.pad(waveform.read_samples().astype(np.float32), (0, max(0, window - len(waveform.audio))))
        power = np.abs(librosa.stft(samples, n_fft=window, hop_length=window, center=False)) ** 2
        power += window / 32  # the quantization noise of 16 bits
        ratios.append(power.mean(axis=1) / np.quantile(power, 0.25, axis=1))
    return 10 * np.log10(ratios).mean(axis=0)
