"""Label-preserving perturbations that reveal shortcuts in a model. Each maps 1-D int16 samples to int16 samples."""

from collections.abc import Callable
from functools import partial

import numpy as np

type Perturbation = Callable[[np.ndarray, np.random.Generator], np.ndarray]

AS_RECORDED = "as_recorded"  # the name of the condition without a perturbation

TARGET_RMS_DBFS = -40  # leaves headroom for the peaks of a short call in a quiet clip
WIND_CUTOFF_HZ = 200
WIND_GAIN_DB = 30

_MAX_WIND_SAMPLES = 2**19  # the noise is periodic beyond this length, since one FFT of a long file takes gigabytes
_MIN_WIND_SAMPLE_RATE = 10 * WIND_CUTOFF_HZ  # at lower sample rates, the calls are in the band of the noise


def _convert_to_int16(audio: np.ndarray) -> np.ndarray:
    """Round float samples to int16, after attenuating them if they would clip."""
    return np.rint(audio * (32767 / np.abs(audio).max(initial=32767))).astype(np.int16)


def rotate_samples(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a circular shift by a random offset."""
    return np.roll(samples, rng.integers(len(samples)))


def normalize_rms(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Remove the DC offset, and scale the samples to TARGET_RMS_DBFS."""
    audio = samples - samples.mean()
    return _convert_to_int16(audio * (32768 * 10 ** (TARGET_RMS_DBFS / 20) / (audio.std() or 1)))


def add_wind_noise(samples: np.ndarray, rng: np.random.Generator, *, sample_rate: int) -> np.ndarray:
    """Add noise that is flat below WIND_CUTOFF_HZ, at WIND_GAIN_DB above the RMS of `samples`."""
    period = min(len(samples), _MAX_WIND_SAMPLES)
    spectrum = np.fft.rfft(rng.standard_normal(period))
    spectrum[np.fft.rfftfreq(period, 1 / sample_rate) >= WIND_CUTOFF_HZ] = spectrum[0] = 0
    noise = np.resize(np.fft.irfft(spectrum, period), len(samples))
    return _convert_to_int16(samples + noise * (samples.std() * 10 ** (WIND_GAIN_DB / 20) / (noise.std() or 1)))


def list_perturbations(sample_rate: int) -> dict[str, Perturbation]:
    """Return the perturbations that apply at `sample_rate`, by the name of their condition in the JSON output."""
    perturbations: dict[str, Perturbation] = {"rotated": rotate_samples, "equal_level": normalize_rms}
    if sample_rate >= _MIN_WIND_SAMPLE_RATE:
        perturbations["wind"] = partial(add_wind_noise, sample_rate=sample_rate)
    return perturbations
