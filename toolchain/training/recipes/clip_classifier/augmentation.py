"""Augments one clip, to imitate another individual, distance or habitat."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from toolchain.features.config import LogMelConfig
from toolchain.features.extraction import LogMelExtractor
from toolchain.training.recipes.clip_classifier.preset import AugmentationConfig
from toolchain.training.recipes.clip_classifier.waveforms import LabeledWaveform, estimate_frame_powers

_REVERB_FILTER_COUNT = 16
_REVERB_RANGE_FRAMES = 1, 12  # the time in which reverberation decays by 60 dB
_REVERB_RANGE_DB = -15, 5  # its energy relative to the direct sound
_WARP_FILTER_COUNT = 256
_WARP_KNOT_COUNT = 5  # of the random group delay, over the band
_EQUALIZER_KNOT_COUNT = 6  # over the band


@dataclass(frozen=True, kw_only=True)
class SourceSignal:
    """A clip, with the estimates that mixing needs. Powers are summed over the model's band."""

    samples: np.ndarray
    targets: np.ndarray
    call_fractions: np.ndarray  # of the call in each frame; a clip's label does not say where the call is
    call_power: float  # over the frames that hold the call
    noise_power: float
    mean_power: float

    @classmethod
    def from_waveform(cls, waveform: LabeledWaveform, extract_log_mel: LogMelExtractor) -> Self:
        samples = waveform.read_samples()
        excess, noise_power = estimate_frame_powers(extract_log_mel(samples))
        weights = np.sqrt(excess) + 1e-12
        call_fractions = weights / weights.sum()
        return cls(
            samples=samples,
            targets=waveform.targets,
            call_fractions=call_fractions,
            call_power=float(call_fractions @ excess) + 1e-3 * noise_power,
            noise_power=noise_power,
            mean_power=float(excess.mean()) + noise_power,
        )

    def scale_power(self, factor: float) -> Self:
        return replace(
            self,
            samples=self.samples * np.float32(np.sqrt(factor)),
            call_power=self.call_power * factor,
            noise_power=self.noise_power * factor,
            mean_power=self.mean_power * factor,
        )


class Augmenter:
    """Applies random tempo, pitch, equalization, group delay and reverberation, all in one pair of FFTs."""

    def __init__(
        self, config: AugmentationConfig, log_mel: LogMelConfig, clip_samples: int, rng: np.random.Generator
    ) -> None:
        self._config, self._log_mel = config, log_mel
        self._fft_size = fft.next_fast_len(clip_samples, real=True)
        self._edge_bins = np.array([log_mel.low_hz, log_mel.high_hz]) * self._fft_size / log_mel.sample_rate
        self._reverb_filters = [self._design_reverb_filter(rng) for _ in range(_REVERB_FILTER_COUNT)]
        self._warp_filters = [self._design_warp_filter(rng) for _ in range(_WARP_FILTER_COUNT if config.warp else 0)]
        sizes = self._fft_size / np.linspace(1 - config.tempo, 1 + config.tempo, 33)
        self._output_sizes = [fft.next_fast_len(int(size), real=True) for size in sizes]

    def augment_source(self, source: SourceSignal, rng: np.random.Generator) -> SourceSignal:
        config, (low_bin, high_bin) = self._config, self._edge_bins
        spectrum = fft.rfft(source.samples.astype(np.float32), self._fft_size)
        if rng.random() < config.echo:
            spectrum *= self._reverb_filters[rng.integers(_REVERB_FILTER_COUNT)]
        if rng.random() < config.warp:
            spectrum *= self._warp_filters[rng.integers(_WARP_FILTER_COUNT)]
        gains = 10 ** (config.tilt_db / 20 * rng.uniform(-1, 1, _EQUALIZER_KNOT_COUNT))
        gains /= np.sqrt(np.mean(gains**2))
        knots = np.linspace(low_bin, high_bin, _EQUALIZER_KNOT_COUNT)
        spectrum *= np.interp(np.arange(len(spectrum)), knots, gains).astype(np.float32)

        # Another inverse FFT size changes tempo and pitch together. Shifting the bins then changes only the pitch.
        size = self._output_sizes[rng.integers(len(self._output_sizes))]
        stretch, pitch = size / self._fft_size, 1 + config.pitch * rng.uniform(-1, 1)
        shift = round((low_bin + high_bin) / 2 * (pitch * stretch - 1))
        padding = max(0, shift), max(0, size // 2 + 1 - shift - len(spectrum))
        shifted = np.pad(spectrum, padding, mode="reflect")[padding[0] - shift :][: size // 2 + 1]
        samples = fft.irfft(shifted, size)[: max(1, round(len(source.samples) * stretch))] * np.float32(stretch)

        frame_count = len(source.call_fractions)
        edges = np.linspace(0, frame_count, max(1, round(frame_count * stretch)) + 1)
        cumulative = np.interp(edges, np.arange(frame_count + 1), np.r_[0, source.call_fractions.cumsum()])
        return replace(source, samples=samples, call_fractions=np.diff(cumulative))

    def _design_warp_filter(self, rng: np.random.Generator) -> np.ndarray:
        """Return an all-pass filter with a random group delay, which reshapes every syllable and keeps the rhythm."""
        max_delay = self._config.warp_seconds * self._log_mel.sample_rate
        knots, delays = (
            np.linspace(self._edge_bins[0], self._edge_bins[1], _WARP_KNOT_COUNT),
            rng.uniform(-max_delay, max_delay, _WARP_KNOT_COUNT),
        )
        phase_cycles = np.interp(np.arange(self._fft_size // 2 + 1), knots, delays).cumsum() / self._fft_size
        return np.exp(-2j * np.pi * phase_cycles).astype(np.complex64)

    def _design_reverb_filter(self, rng: np.random.Generator) -> np.ndarray:
        length = min(self._fft_size, round(rng.uniform(*_REVERB_RANGE_FRAMES) * self._log_mel.hop) + 1)
        response = rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
        response *= 10 ** (rng.uniform(*_REVERB_RANGE_DB) / 20) / np.linalg.norm(response)
        response[0] += 1
        return fft.rfft((response / np.linalg.norm(response)).astype(np.float32), self._fft_size)
