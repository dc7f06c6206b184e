"""Random effects of underwater propagation: gain, coloration, noise, reverberation and multipath arrivals."""

import numpy as np
from scipy import fft

from toolchain.training.recipes.frame_detector.preset import AugmentationConfig

_COLORATION_KNOT_COUNT = 11  # from 0 Hz to half the sample rate
_NOISE_FLOOR_BINS = 32  # that share one estimate of the noise floor
_MAX_ECHO_COUNT = 3
_PRECURSOR_PROBABILITY = 1 / 3  # that an arrival comes before the annotated one
_DECAY_RANGE = (0.08, 0.8)  # the time constant of reverberation, in call durations
_MAX_REVERBERANT_FRACTION = 0.8  # of a call's energy


def draw_gain(rng: np.random.Generator, range_db: tuple[float, float]) -> float:
    """Return an amplitude factor that is uniform in decibels."""
    return float(10 ** (rng.uniform(*range_db) / 20))


def draw_coloration(rng: np.random.Generator, bin_count: int, deviation_db: float) -> np.ndarray:
    """Return amplitude factors that vary smoothly over a spectrum."""
    knots = 10 ** (rng.normal(0, deviation_db, _COLORATION_KNOT_COUNT) / 20)
    return np.interp(np.linspace(0, len(knots) - 1, bin_count), np.arange(len(knots)), knots).astype(np.float32)


def generate_matched_noise(
    rng: np.random.Generator, spectrum: np.ndarray, signal: np.ndarray | None = None
) -> np.ndarray:
    """Return the spectrum of Gaussian noise with the noise floor of `spectrum`.

    The samples `signal` are added at the signal-to-noise ratio that they would have over white noise of variance 1.
    """
    bin_count = len(spectrum)
    groups = np.resize(np.abs(spectrum), (-(-bin_count // _NOISE_FLOOR_BINS), _NOISE_FLOOR_BINS))
    medians = np.sort(groups)[:, _NOISE_FLOOR_BINS // 2].repeat(_NOISE_FLOOR_BINS)[:bin_count]
    white = rng.standard_normal(2 * bin_count, np.float32).view(np.complex64)
    if signal is not None:
        white += fft.rfft(signal) * np.sqrt(2 / len(signal))
    return medians / np.float32(np.sqrt(2 * np.log(2))) * white


def add_reverberation(rng: np.random.Generator, samples: np.ndarray, call_sample_count: float) -> np.ndarray:
    """Move a random fraction of each call's energy into an exponentially decaying tail."""
    decay, fraction = rng.uniform(*_DECAY_RANGE) * call_sample_count, rng.uniform(0, _MAX_REVERBERANT_FRACTION)
    times = np.arange(max(1, round(5 * decay)))
    response = rng.standard_normal(len(times)) * np.exp(-times / decay)
    response *= np.sqrt(fraction) / np.linalg.norm(response)
    response[0] += np.sqrt(1 - fraction)
    return fft.irfft(fft.rfft(samples) * fft.rfft(response.astype(np.float32), len(samples)), len(samples))


def apply_multipath(
    rng: np.random.Generator, samples: np.ndarray, call_s: float, sample_rate: int, config: AugmentationConfig
) -> np.ndarray:
    """Return `samples` with reverberation and delayed copies, each with its probability in `config`."""
    if rng.random() < config.reverberation:
        samples = add_reverberation(rng, samples, call_s * sample_rate)
    received, (min_delay_s, max_delay_s) = samples.copy(), config.echo_seconds
    for _ in range(rng.integers(_MAX_ECHO_COUNT) + 1 if rng.random() < config.echo else 0):
        sign, range_db = (-1, config.precursor_db) if rng.random() < _PRECURSOR_PROBABILITY else (1, config.echo_db)
        delay = round(rng.uniform(max(min_delay_s, 2 * call_s), max_delay_s) * sample_rate)
        received += np.roll(samples, sign * delay) * draw_gain(rng, range_db)
    return received
