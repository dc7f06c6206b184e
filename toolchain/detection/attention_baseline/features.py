"""Computes the network's three channels: enhanced spectrogram, its frequency derivative, and wavelet energy."""

from collections.abc import Iterable, Iterator

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from toolchain.model.attention_spec import AttentionFeatureConfig, Standardization

_MAX_BATCH_WINDOWS = 8  # computed together; more would exceed the CPU cache
_MIN_POWER = 1e-10  # far below the rounding noise of 16-bit samples
_MIN_SPREAD_DB = 1.0  # so that silence is not amplified


class AttentionFeatureExtractor:
    def __init__(self, config: AttentionFeatureConfig, standardization: Standardization | None = None) -> None:
        self._config, self._standardization = config, standardization or Standardization()
        self._filter = signal.butter(
            config.filter_order, config.filter_band_hz, "bandpass", output="sos", fs=config.sample_rate
        )
        self._hann = signal.get_window("hann", config.window).astype(np.float32)

    def generate_segments(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield band-passed segments for `compute_features`, each a whole number of windows, as audio arrives."""
        length, step = self._config.window_samples, self._config.step * self._config.hop
        buffer = np.empty(0, np.float32)
        for chunk in self.filter_and_pad(chunks):
            buffer = np.concatenate([buffer, chunk])
            while len(buffer) >= length:
                count = min(_MAX_BATCH_WINDOWS, (len(buffer) - length) // step + 1)
                yield buffer[: length + (count - 1) * step]
                buffer = buffer[count * step :]

    def filter_and_pad(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the band-passed audio, reflection-padded to center frame 0 on sample 0 and to fill the last window.

        Zero padding would distort the normalization, which each window computes from its own frames.
        """
        config, sample_count = self._config, 0
        length, step, left_padding = config.window_samples, config.step * config.hop, config.window // 2
        tail = np.empty(0, np.float32)
        for chunk in self._apply_band_pass(chunks):
            tail = np.concatenate([tail[-length:], chunk])
            if sample_count > left_padding:
                yield chunk
            elif len(tail) > left_padding:
                yield np.pad(tail, (left_padding, 0), "reflect")
            sample_count += len(chunk)
        if sample_count:
            step_count = max(0, -((length - config.window - sample_count) // step))
            right_padding = length + step_count * step - left_padding - sample_count
            padded = np.pad(tail[-length:], (left_padding, right_padding), "reflect")
            yield padded[-right_padding:] if sample_count > left_padding else padded

    def _apply_band_pass(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        state = None
        for chunk in filter(len, chunks):
            if state is None:  # start in the steady state, so that a DC offset causes no transient
                state = signal.sosfilt_zi(self._filter) * chunk[0]
            filtered, state = signal.sosfilt(self._filter, chunk, zi=state)
            yield filtered.astype(np.float32)

    def compute_features(self, segment: np.ndarray) -> np.ndarray:
        """Return float32 windows x bins x frames x 3. Before standardization, a channel is 0 outside its band."""
        config, band = self._config, self._config.band
        spectrogram = self._enhance_contrast(self._compute_spectrogram(segment))
        stack = np.zeros((len(spectrogram), *config.shape), np.float32)
        stack[:, band, :, 0] = spectrogram
        stack[:, band, :, 1] = np.gradient(spectrogram, axis=1)
        octave = (config.fft // 2) >> config.wavelet_levels
        for index, energy in enumerate(self._compute_wavelet_energies(segment)):
            stack[:, max(band.start, index * octave) : min(band.stop, (index + 1) * octave), :, 2] = energy[:, None]
        # NumPy is slow along a last axis of 3, so the statistics are repeated for each frame.
        rows = stack.reshape(-1, config.block * 3)
        rows -= np.tile(np.array(self._standardization.mean, np.float32), config.block)
        rows /= np.tile(np.array(self._standardization.deviation, np.float32), config.block)
        return stack

    def _compute_spectrogram(self, segment: np.ndarray) -> np.ndarray:
        """Return dB relative to each window's maximum, windows x band bins x frames, with one FFT per frame."""
        config = self._config
        frames = sliding_window_view(segment, config.window)[:: config.hop] * self._hann
        spectra = fft.rfft(frames, config.fft)[:, config.band]
        levels = _convert_to_db(spectra.real**2 + spectra.imag**2)
        windows = np.ascontiguousarray(sliding_window_view(levels, config.block, axis=0)[:: config.step])
        windows -= windows.max(axis=(1, 2), keepdims=True)
        return windows

    def _enhance_contrast(self, levels: np.ndarray) -> np.ndarray:
        config = self._config
        levels -= ndimage.gaussian_filter1d(levels.mean(axis=2), config.smoothing_bins, axis=1)[..., None]
        sorted_levels = np.sort(levels.reshape(len(levels), -1))  # several times faster than np.percentile
        low, high = (
            sorted_levels[:, round(p / 100 * (sorted_levels.shape[1] - 1)), None, None] for p in config.percentiles
        )
        levels -= (low + high) / 2
        levels *= 2 * config.range_db / np.maximum(high - low, _MIN_SPREAD_DB)
        return levels

    def _compute_wavelet_energies(self, segment: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the approximation's energy, then the coarsest detail's: zero-mean dB, windows x frames."""
        config = self._config
        length, margin = config.block * config.hop, (config.window - config.hop) // 2
        audio = sliding_window_view(segment, config.window_samples)[:: config.step * config.hop]
        subbands = pywt.wavedec(
            audio[:, margin : margin + length].copy(), config.wavelet, "periodization", config.wavelet_levels
        )
        for subband in subbands[:2]:
            power = np.repeat(subband**2, 2**config.wavelet_levels, axis=1)[:, :length]
            levels = _convert_to_db(power.reshape(len(audio), config.block, config.hop).mean(axis=2))
            yield levels - levels.mean(axis=1, keepdims=True)


def _convert_to_db(power: np.ndarray) -> np.ndarray:
    levels: np.ndarray = 10 * np.log10(power + _MIN_POWER)
    return levels
