"""The parts that come from librosa: the mel filterbank, and the float reference for the C front end."""

import warnings

import librosa
import numpy as np

from toolchain.errors import ToolchainError
from toolchain.features.config import MAX_FILTER_WEIGHT, FrontEnd, LogMelConfig, MelFilter


def compute_mel_filterbank(config: LogMelConfig) -> np.ndarray:
    """Return Slaney-normalized mel weights, shape (bands, window // 2 + 1)."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # empty bands are an error below
        return librosa.filters.mel(
            sr=config.sample_rate,
            n_fft=config.window,
            n_mels=config.bands,
            fmin=config.low_hz,
            fmax=config.high_hz,
            htk=False,
            norm="slaney",
        )


def design_front_end(config: LogMelConfig) -> FrontEnd:
    """Return `config` with its quantized filters. Raises `ToolchainError` if a band contains no FFT bin."""
    filters = []
    for band_weights in compute_mel_filterbank(config)[
        :, 1:-1
    ]:  # triangles give no weight to 0 Hz or to the Nyquist bin
        peak = float(band_weights.max())
        if peak < 1e-9:
            raise ToolchainError(
                f"A window of {config.window} cannot resolve {config.bands} bands from {config.low_hz:g} to "
                f"{config.high_hz:g} Hz. Use fewer bands, a wider range or a longer window."
            )
        weights = np.round(band_weights / peak * MAX_FILTER_WEIGHT).astype(int)
        first_index, last_index = np.flatnonzero(weights)[[0, -1]]
        filters.append(
            MelFilter(
                first_bin=int(first_index) + 1, peak=peak, weights=tuple(weights[first_index : last_index + 1].tolist())
            )
        )
    return FrontEnd(filters=tuple(filters), **{name: getattr(config, name) for name in LogMelConfig.__struct_fields__})


def compute_reference_log_mel_db(config: LogMelConfig, samples: np.ndarray) -> np.ndarray:
    """Return the float log-mel in dB, shape (frames, bands), of at least one window of int16 `samples`."""
    audio = samples / 32768
    if config.preemphasis:
        audio = librosa.effects.preemphasis(audio, coef=1.0)
    segments = [audio, audio[-config.window :]] if (len(audio) - config.window) % config.hop else [audio]
    spectrum = np.hstack([librosa.stft(y, n_fft=config.window, hop_length=config.hop, center=False) for y in segments])
    return librosa.power_to_db(compute_mel_filterbank(config) @ np.abs(spectrum) ** 2, top_db=None).T
